"""Retention: dropping old history, so that what is kept still replays."""

import asyncio
import logging
from contextlib import suppress

from placelog.engine import SnapshotError, dump_state, load_state
from placelog.ledger.entries import Pruned
from placelog.ledger.restore import Restored, restore
from placelog.ledger.sql import SqlLedger
from placelog.ledger.writing import pruning
from placelog.model.rounds import Snapshot
from placelog.runtime.clock import Clock
from placelog.runtime.errors import PlacelogError
from placelog.runtime.text import duration

logger = logging.getLogger("placelog.retention")

_LEAST_PAUSE_S, _LONGEST_PAUSE_S = 1, 3600


async def prune(ledger: SqlLedger, before_ms: int) -> Pruned:
    """The ledger can cut only at a snapshot, and a quiet cluster has few, so one is made at the cut."""
    cut = await ledger.round_at(before_ms - 1)
    if cut is not None and cut.number >= (await ledger.head()).first_round:
        restored = await _state_after(ledger, cut.number)
        data = await asyncio.to_thread(dump_state, restored.state)
        await ledger.save_snapshot(Snapshot(cut.number, restored.last_hash, cut.time_ms, cut.position, data))
    # No later than the cut, in case the decider has since saved a snapshot that nobody has read back.
    return await ledger.prune(min(before_ms, cut.time_ms + 1) if cut else before_ms)


async def preview(ledger: SqlLedger, before_ms: int) -> Pruned:
    """What `prune` would drop."""
    first = (await ledger.head()).first_round
    cut = await ledger.round_at(before_ms - 1)
    if cut is None:  # then only what an interrupted run left is dropped
        base = await ledger.snapshot(first - 1)
        number, time_ms = first - 1, base.time_ms if base else 0
    else:
        number, time_ms = cut.number, cut.time_ms
    return await ledger.database.read(
        lambda session: pruning.preview(session, ledger.database.cluster, number, time_ms)
    )


async def _state_after(ledger: SqlLedger, number: int) -> Restored:
    """A large snapshot takes seconds to load, which a decider in the same process must not wait for."""
    if (snapshot := await ledger.snapshot(number)) is not None:
        with suppress(SnapshotError):
            restored = Restored(await asyncio.to_thread(load_state, snapshot.data), snapshot.round_hash)
            await restored.advance(ledger, number)
            return restored
    return await restore(ledger, number)


async def keep_pruned(ledger: SqlLedger, retain_ms: int, clock: Clock) -> None:
    """Runs until cancelled. No failure here may stop scheduling."""
    pause_s = min(max(retain_ms / 10_000, _LEAST_PAUSE_S), _LONGEST_PAUSE_S)
    await asyncio.sleep(min(pause_s, 60))  # out of the way of a decider that is starting
    while True:
        try:
            pruned = await prune(ledger, clock() - retain_ms)
            if pruned.rounds:
                message = "Pruned what is older than %s: %d rounds, %d decisions"
                logger.info(message, duration(retain_ms), pruned.rounds, pruned.decisions)
        except PlacelogError as error:
            logger.warning("Could not prune: %s", error)
        except Exception:
            logger.exception("Could not prune")
        await asyncio.sleep(pause_s)
