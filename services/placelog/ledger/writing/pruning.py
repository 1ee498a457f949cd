"""Dropping old history in short transactions. One that is cut short leaves a sound ledger, and the next finishes it."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, delete, exists, not_, or_, select, text, update

from placelog.ledger.databases.database import Database, Session
from placelog.ledger.databases.sqlite import WRITERS_GAP_S
from placelog.ledger.entries import Pruned
from placelog.ledger.format.tables import (
    POD_IS_GONE,
    changes,
    clusters,
    decisions,
    node_changes,
    pods,
    rounds,
    snapshots,
)
from placelog.ledger.reading.history import clamp, latest_seq

BATCH_ROWS = 1000
DENSE_SNAPSHOTS = 32
_SNAPSHOTS_PER_BATCH = 8
_HOUR_MS = 3_600_000


class _Base(NamedTuple):
    """The snapshot from which what is kept replays."""

    round: int
    time_ms: int


async def prune(database: Database, before_ms: int) -> Pruned:
    return await _Pruning(database).run(clamp(before_ms))


class _Pruning:
    def __init__(self, database: Database) -> None:
        self._database, self._cluster = database, database.cluster
        self._base = _Base(0, 0)
        self._examined_seq = 0
        self._dropped = dict.fromkeys((rounds, decisions, pods, node_changes, snapshots), 0)

    async def run(self, before_ms: int) -> Pruned:
        self._base = await self._database.write(partial(self._move_base, before_ms))
        if self._base.round:
            for step in (self._drop_rounds, self._drop_decisions, self._drop_pods):
                await self._repeat(step)
            await self._repeat(partial(self._drop_changes, node_changes, node_changes.c.time_ms < self._base.time_ms))
            await self._repeat(partial(self._drop_changes, changes, changes.c.round <= self._base.round))
        await self._repeat(self._thin_snapshots)
        await self._database.shrink()
        return Pruned(self._base.round + 1, *self._dropped.values())

    async def _repeat(self, step: Callable[[Session], bool]) -> None:
        def locked(session: Session) -> tuple[bool, bool]:
            self._lock(session)
            return step(session), session.on_postgres

        more = True
        while more:
            more, on_postgres = await self._database.write(locked)
            if more and not on_postgres:
                await asyncio.sleep(WRITERS_GAP_S)

    def _lock(self, session: Session) -> tuple[int, int]:
        """Commits take this lock first too, so the two cannot deadlock over old rows."""
        c = clusters.c
        row = session.execute(select(c.first_round, c.last_round).where(c.id == self._cluster).with_for_update()).one()
        return row.first_round, row.last_round

    def _move_base(self, before_ms: int, session: Session) -> _Base:
        first_round, last_round = self._lock(session)
        s = snapshots.c
        usable = (s.cluster == self._cluster, s.round.between(first_round - 1, last_round))
        query = select(s.round, s.time_ms).where(*usable, or_(s.time_ms < before_ms, s.round == first_round - 1))
        row = session.execute(query.order_by(s.round.desc()).limit(1)).first()
        if row is None:
            return _Base(first_round - 1, 0)
        session.execute(update(clusters).where(clusters.c.id == self._cluster).values(first_round=row.round + 1))
        return _Base(*row)

    def _drop_rounds(self, session: Session) -> bool:
        number = rounds.c.number
        oldest = select(number).where(rounds.c.cluster == self._cluster).order_by(number).limit(1)
        first = session.execute(oldest).scalar()
        if first is None or first > self._base.round:
            return False
        self._delete(session, rounds, number.between(first, min(first + BATCH_ROWS - 1, self._base.round)))
        return True

    def _drop_decisions(self, session: Session) -> bool:
        d = decisions.c
        query = select(d.seq, d.round).where(d.cluster == self._cluster, d.seq > self._examined_seq)
        rows = session.execute(query.order_by(d.seq).limit(BATCH_ROWS)).all()
        old = [row.seq for row in rows if row.round <= self._base.round]
        if not old:
            return False
        still_there = or_(pods.c.gone_ms.is_(None), pods.c.gone_ms > self._base.time_ms)
        # A scalar subquery is always a lookup; EXISTS may be planned as a scan of all pods for each batch.
        lives = select(still_there).where(pods.c.cluster == self._cluster, pods.c.uid == d.uid).scalar_subquery()
        needless = or_(lives.is_not(True), d.seq != latest_seq(self._cluster, d.uid))
        self._delete(session, decisions, d.seq.between(old[0], old[-1]), d.round <= self._base.round, needless)
        self._examined_seq = old[-1]
        return True

    def _drop_pods(self, session: Session) -> bool:
        p = pods.c
        has_decisions = exists().where(decisions.c.cluster + 0 == self._cluster, decisions.c.uid == p.uid)
        gone = (p.cluster == self._cluster, text(POD_IS_GONE), p.gone_ms <= self._base.time_ms, not_(has_decisions))
        uids = session.execute(select(p.uid).where(*gone).order_by(p.gone_ms).limit(BATCH_ROWS)).scalars().all()
        return bool(uids) and self._delete(session, pods, p.uid.in_(uids))

    def _drop_changes(self, table: Table, is_old: ColumnElement[bool], session: Session) -> bool:
        old = select(table.c.id).where(table.c.cluster == self._cluster, is_old).limit(BATCH_ROWS)
        ids = session.execute(old).scalars().all()
        return bool(ids) and self._delete(session, table, table.c.id.in_(ids))

    def _thin_snapshots(self, session: Session) -> bool:
        """Keep the base, the newest few, and between them the first of each hour."""
        s = snapshots.c
        base_round = self._lock(session)[0] - 1  # another pruning may have moved it on
        rows = session.execute(select(s.round, s.time_ms).where(s.cluster == self._cluster).order_by(s.round)).all()
        usable = [row for row in rows if row.round >= base_round]
        hourly = {row.time_ms // _HOUR_MS: row.round for row in reversed(usable)}
        kept = {*hourly.values(), *(row.round for row in usable[-DENSE_SNAPSHOTS:])}
        surplus = [row.round for row in rows if row.round not in kept][:_SNAPSHOTS_PER_BATCH]
        return bool(surplus) and self._delete(session, snapshots, s.round.in_(surplus))

    def _delete(self, session: Session, table: Table, *conditions: ColumnElement[bool]) -> bool:
        count = session.execute(delete(table).where(table.c.cluster == self._cluster, *conditions)).rowcount
        if table in self._dropped:
            self._dropped[table] += count
        return count > 0
