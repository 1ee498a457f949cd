"""`placelog stream`."""

from contextlib import AsyncExitStack
from typing import Annotated

import typer

from placelog.cli.options import Storage
from placelog.cli.run import serve
from placelog.runtime.errors import BadInput, NotFound, Unavailable

To = Annotated[
    str | None,
    typer.Option("--to", envvar="PLACELOG_STREAM_TO", help="kafka://HOST:PORT. Default: the Kafka of --log."),
]


def stream(
    to: To = None,
    *,
    storage: Storage,
    metrics_port: serve.MetricsPort = 0,
    metrics_host: serve.MetricsHost = "127.0.0.1",
    log_level: serve.LogLevel = serve.Level.info,
    log_format: serve.LogLines = serve.LogFormat.text,
) -> None:
    """Publish decisions and their outcomes to the Kafka topic placelog.CLUSTER.decisions."""
    import uvloop
    from prometheus_client import CollectorRegistry

    from placelog.cli.run.pipeline import until_signalled
    from placelog.ledger.open import open_ledger
    from placelog.ledger.sql import SqlLedger
    from placelog.log.kafka.log import KafkaLog
    from placelog.log.kafka.url import parse_url
    from placelog.ops.metrics import OfCluster
    from placelog.runtime.health import Health
    from placelog.runtime.logs import log_to_stderr
    from placelog.runtime.metrics import serving
    from placelog.runtime.retry import until_available
    from placelog.runtime.tasks import first_to_end
    from placelog.stream.service import Stream, StreamMetrics, logger

    if not (url := to or storage.log):
        raise BadInput("give --to kafka://HOST:PORT, the Kafka to publish to")
    settings = parse_url(url, "--to" if to else "--log")
    log_to_stderr(log_level, log_format == serve.LogFormat.json)
    inner, registry, health = CollectorRegistry(), CollectorRegistry(), Health()
    metrics = StreamMetrics(inner)
    registry.register(OfCluster(inner, storage.cluster))

    async def existing_ledger() -> SqlLedger:
        try:
            return await open_ledger(storage.db, storage.cluster, storage.data_dir, None)
        except NotFound as error:  # the decider may be about to create it
            raise Unavailable(str(error)) from None

    async def publish() -> None:
        async with AsyncExitStack() as stack:
            if metrics_port:
                stack.enter_context(serving(metrics_host, metrics_port, registry, health))
            ledger = await until_available(existing_ledger, logger)
            stack.push_async_callback(ledger.close)
            topic = KafkaLog(settings, f"placelog.{storage.cluster}.decisions", None)
            stack.push_async_callback(topic.close)
            health.waiting_for = ""
            await Stream(ledger, topic, storage.cluster, metrics).run()

    uvloop.run(first_to_end(publish(), health.keep_ticking(), until_signalled()))
