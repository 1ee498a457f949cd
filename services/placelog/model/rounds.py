"""Rounds: the unit that is committed, hashed and replayed."""

import hashlib
from collections.abc import Sequence

import msgspec

from placelog.model.base import Record
from placelog.model.decisions import Attempt, Decision


class Position(Record, frozen=True):
    incarnation: str  # a recreated log reuses offsets, so they mean nothing without this
    offset: int  # of the next record to read


class RoundStart(Record, frozen=True):
    """All that a round's decisions depend on besides the facts. It is folded in after them."""

    number: int  # counts from 1, with no gaps
    epoch: int
    time_ms: int
    position: Position
    engine: str  # the versions of the engine and of the plugins in use
    config_hash: str
    window: int  # how many more Bindings may be unsettled
    shadow: bool = False
    witness: tuple[str, str] | None = None  # shadow: the pod UID and node of the binding that comes next in the log
    view: int = 0  # the newest version of the views that its decider could read; 0 before 0.4.0

    @property
    def newest_view(self) -> int:
        return self.view or (2 if self.engine == "1" else 3)


class Round(Record, frozen=True):
    start: RoundStart
    facts: tuple[bytes, ...]  # as they stood in the log
    attempts: tuple[Attempt, ...]
    exhausted: bool  # false when the time budget ended the round before the engine did
    previous_hash: str  # empty for round 1
    hash: str

    @property
    def decisions(self) -> list[Decision]:
        return [attempt for attempt in self.attempts if isinstance(attempt, Decision)]

    def is_intact(self) -> bool:
        return self.hash == seal(self.start, self.facts, self.attempts, self.exhausted, self.previous_hash).hash


def seal(
    start: RoundStart, facts: Sequence[bytes], attempts: Sequence[Attempt], exhausted: bool, previous_hash: str
) -> Round:
    digest = hashlib.sha256(msgspec.json.encode((previous_hash, start, attempts, exhausted)))
    for fact in facts:
        digest.update(len(fact).to_bytes(4, "big"))
        digest.update(fact)
    return Round(start, tuple(facts), tuple(attempts), exhausted, previous_hash, digest.hexdigest())


class Snapshot(Record, frozen=True):
    """The engine's state after a round."""

    round: int
    round_hash: str
    time_ms: int
    position: Position
    data: bytes  # compressed, with its own format version and checksum
