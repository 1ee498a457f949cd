"""Checks of the database and the log."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import text

from placelog.ledger.databases.postgres import Postgres
from placelog.ledger.databases.urls import PostgresUrl
from placelog.log.kafka.topic import MIN_MESSAGE_BYTES
from placelog.log.probe import LogSeen, TopicSetup
from placelog.ops.doctor.checks import Check, clock_check
from placelog.runtime.clock import Clock
from placelog.runtime.errors import PlacelogError
from placelog.runtime.text import duration

TESTED_POSTGRES = 18
_SHORT_RETENTION_MS = 3_600_000
_SERVER = text(
    "SELECT current_setting('server_version_num')::int, current_setting('server_encoding'), pg_is_in_recovery(),"
    " current_setting('fsync'), (extract(epoch FROM clock_timestamp()) * 1000)::bigint"
)


async def check_database(target: PostgresUrl | Path, clock: Clock) -> list[Check]:
    if isinstance(target, Path):
        return [Check("database", "ok", f"SQLite {sqlite3.sqlite_version}, in {target}")]
    # Of several hosts, look at the one that the services would take.
    database, before_ms = Postgres(target, primary_only=len(target.dsns) > 1), clock()
    try:
        version, encoding, is_standby, fsync, now_ms = await database.read(
            lambda session: session.execute(_SERVER).one()
        )
        after_ms = clock()
    except PlacelogError as error:
        return [Check("database", "failed", str(error))]
    finally:
        await database.close()
    major = version // 10_000
    found = f"{database.name}, version {major}.{version % 10_000}"
    if encoding != "UTF8":
        check = Check("database", "failed", f"{found}, has the encoding {encoding}; create it with ENCODING 'UTF8'")
    elif is_standby:
        check = Check("database", "failed", f"{found}, is a standby; the services need the primary")
    elif fsync != "on":
        check = Check("database", "warning", f"{found}, has fsync off, so a crash can lose decisions that were bound")
    else:
        check = Check("database", "ok", found + ("" if major == TESTED_POSTGRES else f" (tested: {TESTED_POSTGRES})"))
    return [check, clock_check("database.clock", "the database's", (now_ms, now_ms), (before_ms, after_ms))]


def check_log(log: LogSeen) -> list[Check]:
    holds = f"{log.name} holds {log.end.offset - log.first.offset:,} records"
    if (topic := log.topic) is None:
        return [Check("log", "ok", holds)]
    fine = Check("log.topic", "ok", f"one partition, {topic.in_sync} replicas in sync, and the settings are right")
    return [Check("log", "ok", f"{holds}; the protocol is Kafka 2.8's or later"), *(list(_faults(topic)) or [fine])]


def _faults(topic: TopicSetup) -> Iterator[Check]:
    def failed(message: str) -> Check:
        return Check("log.topic", "failed", message)

    def warning(message: str) -> Check:
        return Check("log.topic", "warning", message)

    if topic.partitions != 1:
        yield failed(f"it has {topic.partitions} partitions, and facts need one order; create it again with one")
    if topic.replicas == 1:
        yield warning("it has one replica, so scheduling waits whenever that broker is down")
    elif topic.in_sync < topic.replicas:
        yield warning(f"only {topic.in_sync} of its {topic.replicas} replicas are in sync")
    if (settings := topic.settings) is None:
        yield warning("its settings cannot be read; grant DescribeConfigs on it")
        return
    if "compact" in settings.get("cleanup.policy", ""):
        yield failed("it is compacted, which would drop facts; set cleanup.policy=delete")
    if int(settings.get("max.message.bytes") or MIN_MESSAGE_BYTES) < MIN_MESSAGE_BYTES:
        yield failed(f"it would refuse large facts; set max.message.bytes={MIN_MESSAGE_BYTES}")
    needed = int(settings.get("min.insync.replicas") or 1)
    if topic.in_sync < min(needed, topic.replicas):
        yield failed(f"it takes no writes: min.insync.replicas is {needed}, and {topic.in_sync} are in sync")
    elif needed == 1 and topic.replicas >= 3:
        yield warning("a fact may be confirmed by one broker alone; set min.insync.replicas=2")
    if settings.get("unclean.leader.election.enable") == "true":
        yield warning("an election may lose facts; set unclean.leader.election.enable=false")
    if 0 <= (retention_ms := int(settings.get("retention.ms") or -1)) < _SHORT_RETENTION_MS:
        yield warning(
            f"it keeps facts for {duration(retention_ms)}, and a longer outage loses some; raise retention.ms"
        )
