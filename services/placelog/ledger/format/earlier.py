"""Reading a ledger that no service has migrated yet. It looks as it will just after the migration."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import CTE, Column, ColumnElement, cast, column, false, func, inspect, literal, null, select, table

from placelog.ledger.databases.database import Database, Session, T
from placelog.ledger.databases.wakeups import Topic
from placelog.ledger.format import schema
from placelog.ledger.format.tables import REVISIONS, metadata, services
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput

_RUNNING_MS = 60_000  # since a service's last heartbeat


async def is_migrated(database: Database) -> bool:
    return await database.read(lambda session: schema.revision(session, database.name)) == REVISIONS[-1]


class Unmigrated(Database):
    """A service may migrate it at any time, so each read looks."""

    def __init__(self, database: Database) -> None:
        self._database, self.name, self.cluster = database, database.name, database.cluster
        self._stand_ins: list[CTE] = []

    async def read(self, work: Callable[[Session], T]) -> T:
        def adapted(session: Session) -> T:
            if schema.revision(session, self.name) != REVISIONS[-1]:
                session.stand_ins = self._stand_ins = self._stand_ins or _stand_ins(session)
            return work(session)

        return await self._database.read(adapted)

    async def write(self, work: Callable[[Session], T]) -> T:
        if not await is_migrated(self._database):
            await self._database.write(self._migrate)
        return await self._database.write(work)

    def _migrate(self, session: Session) -> None:
        """Not under services of an earlier release, which could not start again afterwards."""
        if abs(wall_ms() - (session.execute(select(func.max(services.c.beat_ms))).scalar() or 0)) < _RUNNING_MS:
            advice = "upgrade them first, or stop them and wait a minute"
            raise BadInput(f"the ledger in {self.name} has an older schema, and its services still run; {advice}")
        schema.migrate(session, self.name)

    async def wait(self, topic: Topic, timeout_s: float) -> None:
        await self._database.wait(topic, timeout_s)

    async def shrink(self) -> None:
        await self._database.shrink()

    async def close(self) -> None:
        await self._database.close()


def _stand_ins(session: Session) -> list[CTE]:
    """For each table that lacks a column or does not exist, a query of the same name, which hides it."""
    found, stored = [], inspect(session.connection).get_multi_columns(filter_names=list(metadata.tables))
    for name, wanted in metadata.tables.items():
        has = {one["name"] for one in stored.get((None, name), ())}
        if not has.issuperset(wanted.c.keys()):
            rows = select(*(column(one.name) if one.name in has else _default(one) for one in wanted.c))
            source = table(name, schema=None if session.on_postgres else "main")
            found.append((rows.select_from(source) if has else rows.where(false())).cte(name))
    return [one.prefix_with("NOT MATERIALIZED") for one in found]


def _default(added: Column[Any]) -> ColumnElement[Any]:
    return cast(null() if added.server_default is None else literal(""), added.type).label(added.name)
