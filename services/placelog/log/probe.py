"""Looking at a cluster's log without creating or claiming it, as opening it would."""

from pathlib import Path
from typing import NamedTuple

from placelog.log.open import opened
from placelog.log.sqlite import SqliteLog
from placelog.model.facts import Mode
from placelog.model.rounds import Position
from placelog.runtime.errors import NotFound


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
    from placelog.log.kafka.brokers import Brokers
    from placelog.log.kafka.topic import Topic
    from placelog.log.kafka.url import parse_url

    brokers = Brokers(parse_url(url))
    try:
        topic = Topic(brokers, name)
        found, partition = await topic.find()
        settings = await topic.settings(partition)
        setup = TopicSetup(len(found.brokers), found.partitions, len(found.replicas), len(found.in_sync), settings)
        return LogSeen(f"{name} on {brokers.name}", *await topic.bounds(partition), setup)
    finally:
        await brokers.close()
