"""Comparing a ledger's derived tables with its rounds, and mending them. Both are safe while the services run."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct
from sqlalchemy import Table, select

from placelog.ledger.databases.bulk import batches
from placelog.ledger.databases.database import Database, Session
from placelog.ledger.databases.sqlite import WRITERS_GAP_S
from placelog.ledger.derived.expected import Expected, Fault
from placelog.ledger.derived.rows import PAGE_ROWS, at_one_moment
from placelog.ledger.derived.scratch import scratch_ledger
from placelog.ledger.format.tables import clusters, rounds, snapshots
from placelog.ledger.restore import Restored, restore
from placelog.ledger.sql import SqlLedger
from placelog.runtime.errors import Damaged


class TablesChecked(Struct, frozen=True):
    rows: int
    unchecked_rows: int  # they are older than the first round that was read
    inherited_pods: int  # of `rows`: they existed before that round, so their past was not checked
    unfilled_rounds: int  # an earlier release stored them, without what `rebuild` fills in


class Rebuilt(Struct, frozen=True):
    first_round: int
    last_round: int
    rows: dict[str, int]  # written or deleted, by table


@asynccontextmanager
async def _following(database: Database, restored: Restored, in_full: bool) -> AsyncIterator[Expected]:
    async with scratch_ledger(restored, "scratch", keep_facts=False) as scratch:
        expected = await database.read(lambda session: Expected(scratch, session, database.cluster, in_full))
        await _catch_up(database, expected)
        yield expected


async def _catch_up(database: Database, expected: Expected) -> None:
    """Outside a transaction, so that little is left to do within one."""

    def step(session: Session) -> bool:
        session.expect_long_read()
        return expected.follow(session, pages=1)

    while await database.read(step):
        pass


async def _compare(database: Database, expected: Expected, found: Callable[[Fault], None]) -> None:
    def work(session: Session) -> None:
        with at_one_moment(session):
            for fault in expected.faults(session):
                found(fault)

    await database.read(work)


async def check_tables(ledger: SqlLedger, first: int, found: Callable[[Fault], None]) -> TablesChecked:
    """Against the rounds from `first` to the latest. Raises Damaged if their chain is broken."""
    restored = await restore(ledger, first - 1)
    inherited = len(restored.state.pods)
    async with _following(ledger.database, restored, in_full=False) as expected:
        await _compare(ledger.database, expected, found)
        unfilled = max(0, (expected.full_from or restored.state.round.number + 1) - first)
        return TablesChecked(expected.rows, expected.unchecked_rows, inherited, unfilled)


async def rebuild(ledger: SqlLedger) -> Rebuilt:
    """Write only the rows that differ, in short transactions. If it is cut short, the next run finishes it."""
    database, first = ledger.database, (await ledger.head()).first_round
    restored = await restore(ledger, first - 1)
    keys: defaultdict[Table, list[Any]] = defaultdict(list)
    counts: Counter[str] = Counter()

    def note(fault: Fault) -> None:
        row = fault.stored or fault.expected or {}
        if fault.table is rounds and fault.expected is None:
            raise Damaged(f"round {row['number']} lies after the cluster's last round, so nothing was rebuilt")
        keys[fault.table].append(row[next(one.name for one in fault.table.primary_key if one.name != "cluster")])

    async with _following(database, restored, in_full=True) as expected:

        async def write(table: Table, change: Callable[[Session], int]) -> None:
            def locked(session: Session) -> bool:
                session.execute(select(clusters.c.id).where(clusters.c.id == database.cluster).with_for_update())
                expected.follow(session)  # commits wait for that lock, so the two ledgers are now level
                counts[table.name] += change(session)
                return session.on_postgres

            await _catch_up(database, expected)
            if not await database.write(locked):
                await asyncio.sleep(WRITERS_GAP_S)

        def mend_head(session: Session) -> int:
            head = expected.head(session)
            mended = expected.expected_head(head)
            ours = clusters.update().where(clusters.c.id == database.cluster)
            session.execute(ours.values(mended | {"derived_from_round": min(first, expected.full_from or first)}))
            return mended != head

        def drop_snapshots(session: Session) -> int:
            wrong = snapshots.c.cluster == database.cluster, snapshots.c.round.in_(expected.wrong_snapshots)
            return session.execute(snapshots.delete().where(*wrong)).rowcount

        await _compare(database, expected, note)
        await write(snapshots, drop_snapshots)
        for table in (one for one in keys if one not in (clusters, snapshots)):
            if expected.derived(table).is_list:
                await write(table, partial(_mend_list, expected, table))
            else:
                for batch in batches(keys[table], PAGE_ROWS // 2):
                    await write(table, partial(_mend_rows, expected, table, batch))
        await write(clusters, mend_head)
    return Rebuilt(first, restored.state.round.number, dict(+counts))


def _mend_rows(expected: Expected, table: Table, keys: Sequence[Any], session: Session) -> int:
    stored = expected.stored(session, table)
    theirs, ours = stored.find(keys), expected.derived(table).find(keys)
    rows = {key: expected.expected_row(table, theirs.get(key), ours.get(key)) for key in keys}
    rows = {key: row for key, row in rows.items() if row != theirs.get(key)}
    stored.delete([key for key, row in rows.items() if row is None])
    stored.update([row for key, row in rows.items() if row and key in theirs])
    stored.insert([row for key, row in rows.items() if row and key not in theirs])
    return len(rows)


def _mend_list(expected: Expected, table: Table, session: Session) -> int:
    """Whole, as ids must give the rows' order."""
    stored = expected.stored(session, table)
    old = [row[stored.key] for row in expected.after_the_cut(stored)]
    for batch in batches(old):
        stored.delete(batch)
    written, rows = 0, expected.after_the_cut(expected.derived(table))
    while page := list(islice(rows, PAGE_ROWS)):
        stored.insert(page)
        written += len(page)
    return max(written, len(old))
