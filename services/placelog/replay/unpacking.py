"""An archive as a temporary ledger, so that it answers whatever a ledger does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from placelog.engine import dump_state
from placelog.ledger.derived.scratch import Scratch, scratch_ledger
from placelog.ledger.entries import Unpacked
from placelog.ledger.reading.journal import save_snapshot
from placelog.model.rounds import Snapshot
from placelog.replay.archive import open_archive
from placelog.replay.span import state_after
from placelog.runtime.errors import Damaged
from placelog.runtime.text import printable

_SNAPSHOT_EVERY = 15_000  # records, as a decider saves them


@asynccontextmanager
async def unpacked(path: Path) -> AsyncIterator[Unpacked]:
    with open_archive(path) as archive:
        head = await archive.head()
        restored = await state_after(archive, head.first_round - 1)
        async with scratch_ledger(restored, archive.cluster) as scratch:
            if scratch.last_round:
                _save_snapshot(scratch)
                scratch.add_earlier(archive.earlier_decisions)
            async for recorded in archive.rounds(head.first_round):
                scratch.add(recorded)
                if restored.since_snapshot >= max(_SNAPSHOT_EVERY, len(restored.state.pods) // 2):
                    _save_snapshot(scratch)
                await asyncio.sleep(0)  # so that a signal can end it
            if (scratch.last_round, restored.last_hash) != (head.last_round, head.last_hash):
                raise Damaged(f"{printable(str(path))} is damaged: its rounds do not end where it says they do")
            scratch.flush()
            with scratch.writing():
                scratch.session.connection.commit()
            yield Unpacked(printable(path.name), archive.cluster, str(scratch.directory), restored.state.round.time_ms)


def _save_snapshot(scratch: Scratch) -> None:
    restored, start = scratch.restored, scratch.restored.state.round
    restored.since_snapshot = 0
    snapshot = Snapshot(start.number, restored.last_hash, start.time_ms, start.position, dump_state(restored.state))
    with scratch.writing():
        save_snapshot(scratch.session, scratch.cluster, snapshot)
