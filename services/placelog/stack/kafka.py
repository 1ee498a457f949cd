"""A one-node Kafka cluster in KRaft mode."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from placelog.stack.maven import java_home, kafka_jars
from placelog.stack.server import HOST, Server, free_port

# A small heap and the quick compiler alone: start-up and idle cost matter more here than peak throughput.
_JVM_OPTIONS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
)


class Kafka(Server):
    """`settings` (server.properties) and `jvm_options` are read at every start, `format_args` at the first."""

    name = "kafka"

    def __init__(
        self,
        settings: Mapping[str, str | int] | None = None,
        *,
        format_args: Sequence[str] = (),
        jvm_options: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.url = f"kafka://{self.address}"
        self.format_args = list(format_args)
        self.jvm_options = list(jvm_options)
        controller = f"{HOST}:{free_port()}"
        self.settings: dict[str, str | int] = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": "data",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"
            ),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # After a crash the broker must wait for its old session to expire.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 1000,
            "num.network.threads": 2,
            "num.io.threads": 2,
            "background.threads": 2,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "metadata.max.idle.interval.ms": 0,
            **(settings or {}),
        }

    def add_listener(self, protocol: str) -> int:
        """From the next start, also listen with SSL, SASL_PLAINTEXT or SASL_SSL. Returns the port."""
        port = free_port()
        self.settings["listeners"] = f"{self.settings['listeners']},{protocol}://{HOST}:{port}"
        return port

    def _prepare(self) -> Sequence[str | Path]:
        java: list[str | Path] = [java_home() / "bin" / "java", *_JVM_OPTIONS, *self.jvm_options]
        java += ["-cp", kafka_jars() / "*"]
        lines = [f"{key}={_escape(str(value))}\n" for key, value in self.settings.items()]
        properties = self.write_file("server.properties", "".join(lines))
        if not (self.directory / "data" / "meta.properties").exists():
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            arguments = [f"--cluster-id={cluster_id}", f"--config={properties}", *self.format_args]
            self._set_up([*java, "kafka.tools.StorageTool", "format", *arguments])
        return [*java, "kafka.Kafka", properties]

    def _is_ready(self) -> bool:
        # The port opens before the broker serves, and the log reads the same under any security protocol.
        return "Kafka Server started" in self.read_log()


def _escape(value: str) -> str:
    return value.replace("\\", "\\\\").replace("\n", "\\n")
