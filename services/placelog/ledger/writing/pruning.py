"""Dropping old history in short transactions. One that is cut short leaves a sound ledger, and the next finishes it."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Table, and_, delete, exists, func, not_, or_, select, text, update

from placelog.ledger.databases.database import Database, Session
from placelog.ledger.databases.sqlite import WRITERS_GAP_S
from placelog.ledger.derived.rows import at_one_moment
from placelog.ledger.entries import Pruned
from placelog.ledger.format.tables import (
    POD_IS_GONE,
    changes,
    clusters,
    decisions,
    node_changes,
    pods,
    rounds,
    signatures,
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


def preview(session: Session, cluster: int, number: int, time_ms: int) -> Pruned:
    """What a cut after that round would drop. It only reads."""
    base = _Base(number, time_ms)

    def count(table: Table, is_old: ColumnElement[bool]) -> int:
        query = select(func.count()).select_from(table).where(table.c.cluster == cluster, is_old)
        return int(session.execute(query).scalar_one()) if number else 0

    session.expect_long_read()
    with at_one_moment(session):
        saved = {*_snapshots(session, cluster), *([base] if number else ())}
        return Pruned(
            number + 1,
            count(rounds, rounds.c.number <= number),
            count(decisions, _is_old_decision(cluster, base)),
            count(pods, _is_old_pod(cluster, base)),
            count(node_changes, _dated(base)[0][1]),
            len(_surplus(sorted(saved), number)),
        )


def _is_old_decision(cluster: int, base: _Base) -> ColumnElement[bool]:
    d = decisions.c
    still_there = or_(pods.c.gone_ms.is_(None), pods.c.gone_ms > base.time_ms)
    # A scalar subquery is always a lookup; EXISTS may be planned as a scan of all pods for each batch.
    lives = select(still_there).where(pods.c.cluster == cluster, pods.c.uid == d.uid).scalar_subquery()
    return and_(d.round <= base.round, or_(lives.is_not(True), d.seq != latest_seq(cluster, d.uid)))


def _is_old_pod(cluster: int, base: _Base) -> ColumnElement[bool]:
    d = decisions.c
    has_decisions = exists().where(d.cluster + 0 == cluster, d.uid == pods.c.uid, d.round + 0 > base.round)
    return and_(text(POD_IS_GONE), pods.c.gone_ms <= base.time_ms, not_(has_decisions))


def _dated(base: _Base) -> list[tuple[Column[int], ColumnElement[bool]]]:
    """The other tables' keys, each with the condition for its old rows."""
    return [
        (node_changes.c.id, node_changes.c.time_ms < base.time_ms),
        (changes.c.id, changes.c.round <= base.round),
        (signatures.c.first_round, signatures.c.last_round <= base.round),
    ]


def _snapshots(session: Session, cluster: int) -> list[_Base]:
    s = snapshots.c
    return [
        _Base(*row) for row in session.execute(select(s.round, s.time_ms).where(s.cluster == cluster).order_by(s.round))
    ]


def _surplus(saved: list[_Base], base_round: int) -> list[int]:
    """All snapshots but the base, the newest few, and between them the first of each hour."""
    usable = [one for one in saved if one.round >= base_round]
    hourly = {one.time_ms // _HOUR_MS: one.round for one in reversed(usable)}
    kept = {*hourly.values(), *(one.round for one in usable[-DENSE_SNAPSHOTS:])}
    return [one.round for one in saved if one.round not in kept]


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
            for key, is_old in _dated(self._base):
                await self._repeat(partial(self._drop_dated, key, is_old))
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
        self._delete(session, decisions, d.seq.between(old[0], old[-1]), _is_old_decision(self._cluster, self._base))
        self._examined_seq = old[-1]
        return True

    def _drop_pods(self, session: Session) -> bool:
        p = pods.c
        gone = p.cluster == self._cluster, _is_old_pod(self._cluster, self._base)
        uids = session.execute(select(p.uid).where(*gone).order_by(p.gone_ms).limit(BATCH_ROWS)).scalars().all()
        return bool(uids) and self._delete(session, pods, p.uid.in_(uids))

    def _drop_dated(self, key: Column[int], is_old: ColumnElement[bool], session: Session) -> bool:
        old = select(key).where(key.table.c.cluster == self._cluster, is_old).limit(BATCH_ROWS)
        keys = session.execute(old).scalars().all()
        return bool(keys) and self._delete(session, key.table, key.in_(keys))

    def _thin_snapshots(self, session: Session) -> bool:
        base_round = self._lock(session)[0] - 1  # another pruning may have moved it on
        surplus = _surplus(_snapshots(session, self._cluster), base_round)[:_SNAPSHOTS_PER_BATCH]
        return bool(surplus) and self._delete(session, snapshots, snapshots.c.round.in_(surplus))

    def _delete(self, session: Session, table: Table, *conditions: ColumnElement[bool]) -> bool:
        count = session.execute(delete(table).where(table.c.cluster == self._cluster, *conditions)).rowcount
        if table in self._dropped:
            self._dropped[table] += count
        return count > 0
