"""The changes on record: from their table, or from the facts where a release before 0.4.0 wrote the rounds."""

from collections import deque
from typing import NamedTuple

from placelog.ledger.reading.changes import ChangeFilter
from placelog.ledger.sql import SqlLedger
from placelog.model.facts import decode_fact
from placelog.model.notes import ObjectChanged
from placelog.query.port import NeedsState

MOST_CHANGES = 20_000
FEW_ROUNDS = 5_000  # of an earlier release, for an answer in which changes are only a part
_CLOCK_SLACK_MS = 60_000  # between the clocks that stamp facts and rounds


class ChangeLog(NamedTuple):
    ledger: SqlLedger
    rows_only: bool = False

    async def read(self, wanted: ChangeFilter, most_rounds: int | None = None) -> list[ObjectChanged]:
        """The latest MOST_CHANGES, oldest first. `most_rounds` leaves out all but that many of the old rounds."""
        cluster = await self.ledger.cluster()
        before = await self.ledger.round_at(wanted.since_ms - _CLOCK_SLACK_MS)
        first = max(before.number + 1 if before else 0, cluster.first_round)
        with_rows = cluster.derived_from_round or cluster.last_round + 1
        found = await self.ledger.changes(wanted, with_rows, MOST_CHANGES) if with_rows <= cluster.last_round else []
        if first < with_rows and most_rounds is not None:
            end = await self.ledger.round_at(wanted.until_ms)
            first = max(first, min(end.number if end else 0, with_rows) - most_rounds) if most_rounds else with_rows
        if first < with_rows and len(found) < MOST_CHANGES:
            found = [*await self._folded(wanted, first, with_rows - 1), *found]
        return found[-MOST_CHANGES:]

    async def _folded(self, wanted: ChangeFilter, first: int, last: int) -> deque[ObjectChanged]:
        if self.rows_only:
            raise NeedsState
        from placelog.engine import apply_attempts, evolve
        from placelog.ledger.restore import restore

        restored, found = await restore(self.ledger, first - 1), deque[ObjectChanged](maxlen=MOST_CHANGES)
        state = restored.state
        async for recorded in self.ledger.rounds(first, last):
            restored.check_next(recorded)
            facts = list(map(decode_fact, recorded.facts))
            for fact in facts:
                evolve(state, fact)
            found += (note for note in state.notes if isinstance(note, ObjectChanged) and wanted.accepts(note))
            if any(one.source == "watcher" and one.time_ms > wanted.until_ms + _CLOCK_SLACK_MS for one in facts):
                break
            evolve(state, recorded.start)
            apply_attempts(state, recorded.attempts)
            restored.passed(recorded)
        return found
