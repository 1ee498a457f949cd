"""Choosing a range of rounds, and reading it with the hash chain checked."""

from collections.abc import AsyncIterator, Collection
from typing import Protocol

from msgspec import Struct

from placelog.ledger.entries import RoundEntry, Signed, TimedDecision
from placelog.ledger.restore import Recording, Restored, folding, restore
from placelog.model.rounds import Round
from placelog.runtime.errors import Damaged, NotFound


class TimedRecording(Recording, Protocol):
    """A ledger or an archive."""

    async def round_at(self, time_ms: int) -> RoundEntry | None: ...

    async def signatures(self, first: int) -> list[Signed]: ...

    async def decisions_at(self, seqs: Collection[int]) -> list[TimedDecision]: ...


class Wanted(Struct, frozen=True):
    """Every bound is inclusive, and all that are given hold."""

    first_round: int | None = None
    last_round: int | None = None
    since_ms: int | None = None
    until_ms: int | None = None


async def rounds_within(source: TimedRecording, wanted: Wanted) -> tuple[int, int]:
    """The first and last round on record within the bounds. The first is the greater if there are none."""
    head = await source.head()
    first = max(head.first_round, wanted.first_round or 0)
    last = head.last_round if wanted.last_round is None else min(head.last_round, wanted.last_round)
    if wanted.since_ms is not None and (before := await source.round_at(wanted.since_ms - 1)):
        first = max(first, before.number + 1)
    if wanted.until_ms is not None:
        latest = await source.round_at(wanted.until_ms)
        last = min(last, latest.number if latest else 0)
    return first, last


async def nothing_in_range(source: Recording) -> str:
    head = await source.head()
    if head.first_round > head.last_round:
        return "the record holds no rounds"
    return f"no round lies in that range; the record holds rounds {head.first_round} to {head.last_round}"


async def state_after(source: Recording, number: int) -> Restored:
    with folding(number):
        return await restore(source, number)


async def raise_if_pruned(source: Recording, number: int) -> None:
    """Pruning may overtake a reader, and that is no fault in the record."""
    if (await source.head()).first_round > number:
        raise NotFound(f"round {number} was pruned while it was being read; run again, on a later range")


class Walk:
    """The rounds of a range, and the state before the first. The caller folds each round into `state`, or none."""

    def __init__(self, source: Recording, restored: Restored, last: int) -> None:
        self._source, self.state, self.last_hash = source, restored.state, restored.last_hash
        self.first, self.last = restored.state.round.number + 1, last
        self.since_ms = self.until_ms = 0

    @classmethod
    async def over(cls, source: TimedRecording, wanted: Wanted) -> "Walk":
        first, last = await rounds_within(source, wanted)
        if first > last:
            raise NotFound(await nothing_in_range(source))
        return cls(source, await state_after(source, first - 1), last)

    async def __aiter__(self) -> AsyncIterator[Round]:
        expected = self.first
        async for recorded in self._source.rounds(self.first, self.last):
            if recorded.start.number != expected:
                break
            if recorded.previous_hash != self.last_hash or not recorded.is_intact():
                raise Damaged(f"the hash chain is broken at round {expected}; placelog replay --verify says how")
            self.last_hash, self.until_ms = recorded.hash, recorded.start.time_ms
            if expected == self.first:
                self.since_ms = self.until_ms
            yield recorded
            expected += 1
        if expected <= self.last:
            await raise_if_pruned(self._source, expected)
            raise Damaged(f"round {expected} is missing from the record")
