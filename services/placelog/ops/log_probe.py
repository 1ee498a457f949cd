"""Looking at a cluster's log without creating or claiming it, as opening it would."""

from pathlib import Path
from typing import NamedTuple

from placelog.log.open import opened
from placelog.log.sqlite import SqliteLog
from placelog.model.facts import Mode
from placelog.model.rounds import Position
from placelog.runtime.errors import BadInput, NotFound

_TOPIC_RESOURCE = 2


class TopicSetup(NamedTuple):
    brokers: int
    partitions: int
    replicas: int
    in_sync: int
    settings: dict[str, str] | None  # None without the right to read them


class LogSeen(NamedTuple):
    name: str
    first: Position
    end: Position
    topic: TopicSetup | None = None


async def probe_log(url: str | None, cluster: str, data_dir: Path, mode: Mode) -> LogSeen:
    """Raises NotFound if the log does not exist yet, Unavailable, or BadInput."""
    if url:
        return await _probe_topic(url, f"placelog.{cluster}")
    path = data_dir / f"{cluster}.log.sqlite"
    try:
        exists = path.stat().st_size > 0
    except OSError:
        exists = False
    if not exists:
        raise NotFound(f"there is no log at {path}")
    log = await opened(SqliteLog(path, mode))
    try:
        return LogSeen(str(path), *await log.bounds())
    finally:
        await log.close()


async def _probe_topic(url: str, name: str) -> LogSeen:
    from aiokafka import errors
    from aiokafka.protocol.admin import DescribeConfigsRequest

    from placelog.log.kafka.brokers import Brokers, Transient
    from placelog.log.kafka.metadata import MetadataRequest, parse_metadata
    from placelog.log.kafka.partition import Partition
    from placelog.log.kafka.url import parse_url

    brokers = Brokers(parse_url(url))
    try:
        for seed in brokers.seeds:
            try:
                response = await brokers.send(seed, MetadataRequest(name))
                break
            except Transient:
                if seed == brokers.seeds[-1]:
                    raise
        found = parse_metadata(response)
        if found.error_code == errors.UnknownTopicOrPartitionError.errno:
            raise NotFound(f"{brokers.name} has no topic {name}")
        if found.error_code:
            raise brokers.refusal(found.error_code, f"find the topic {name}", "Describe")
        if not found.topic_id:
            raise BadInput(f"{brokers.name} gives topics no ids. Set inter.broker.protocol.version to 2.8 or up.")
        _, _, leader_id, _, replicas, in_sync, _ = min(response.topics[0][4], key=lambda partition: partition[1])
        if (leader := found.brokers.get(leader_id)) is None:
            raise Transient(f"The topic {name} on {brokers.name} has no leader. Check the brokers.")
        described = await brokers.send(leader, DescribeConfigsRequest([(_TOPIC_RESOURCE, name, None)]))
        code, *_, entries = described.resources[0]
        settings = None if code else {entry[0]: entry[1] or "" for entry in entries}
        first, end = await Partition(brokers, name, found.topic_id, leader).offsets()
        setup = TopicSetup(len(found.brokers), len(found.leaders), len(replicas), len(in_sync), settings)
        return LogSeen(
            f"{name} on {brokers.name}", Position(found.topic_id, first), Position(found.topic_id, end), setup
        )
    finally:
        brokers.close()
