"""Verification: decide every recorded round again, compare, then fold in what was recorded."""

from dataclasses import dataclass, field

from placelog.engine.decide import decide
from placelog.engine.evolve import apply_attempts, enter_round
from placelog.engine.plugins.registry import ENGINE_VERSION
from placelog.engine.state import State
from placelog.ledger.restore import Recording, Restored, restore
from placelog.model.decisions import Attempt, Decision
from placelog.model.facts import FactError
from placelog.model.rounds import Round
from placelog.runtime.errors import Damaged


@dataclass
class Difference:
    round: int
    cause: str
    recorded: Attempt | None = None
    recomputed: Attempt | None = None


@dataclass
class Verification:
    decisions: int = 0  # decided again and compared
    mismatches: int = 0  # differing attempts, and breaks in the record
    rounds: int = 0
    repeats: int = 0
    first_round: int = 0
    last_round: int = 0
    # Another engine version made these, so they were folded in but not verified.
    other_version_rounds: int = 0
    other_version_decisions: int = 0
    other_versions: list[str] = field(default_factory=list)
    first_difference: Difference | None = None

    @property
    def passed(self) -> bool:
        return self.rounds > 0 and not self.mismatches

    def differs(self, difference: Difference) -> None:
        self.mismatches += 1
        self.first_difference = self.first_difference or difference


async def verify(source: Recording, first: int | None = None, last: int | None = None) -> Verification:
    head = await source.head()
    first = head.first_round if first is None else max(first, head.first_round)
    last = head.last_round if last is None else min(last, head.last_round)
    result = Verification(first_round=first, last_round=last)
    if first > last:
        return result
    at = first
    try:
        restored = await restore(source, first - 1)
        async for recorded in source.rounds(first, last):
            _verify_round(restored, recorded, result)
            at += 1
        if at <= last:
            raise Damaged(f"round {at} is missing from the record")
        if last == head.last_round and restored.last_hash != head.last_hash:
            at = last
            raise Damaged(f"round {last} is not the one that was committed last")
    except (Damaged, FactError) as error:  # the state is unknown from here on, so nothing later can be judged
        result.differs(Difference(at, str(error)))
    return result


def _verify_round(restored: Restored, recorded: Round, result: Verification) -> None:
    state, start = restored.state, recorded.start
    damage = None
    try:
        restored.check_next(recorded)
    except Damaged as error:
        if start.number != state.round.number + 1:
            raise
        damage = error  # raised after comparing, which can name the altered decision
    enter_round(state, recorded)
    if start.engine == ENGINE_VERSION:
        result.rounds += 1
        _compare(state, recorded, result, f"{damage}; " if damage else "")
    else:
        result.other_version_rounds += 1
        result.other_version_decisions += len(recorded.decisions)
        result.other_versions = sorted({*result.other_versions, start.engine})
        apply_attempts(state, recorded.attempts)
    if damage:
        raise damage
    restored.passed(recorded)


def _compare(state: State, recorded: Round, result: Verification, context: str) -> None:
    number, attempts = recorded.start.number, recorded.attempts
    steps, done = decide(state, recorded.start.time_ms), 0
    while done < len(attempts):
        computed: list[Attempt | None] = [*next(steps, [])] or [None]
        stored = attempts[done : done + len(computed)]
        for ours, theirs in zip(computed, stored, strict=False):
            result.decisions += isinstance(theirs, Decision)
            result.repeats += not isinstance(theirs, Decision)
            if ours != theirs:
                result.differs(Difference(number, f"{context}the engine decides otherwise", theirs, ours))
        if len(stored) < len(computed):
            result.differs(Difference(number, f"{context}the record lacks part of a gang", None, computed[len(stored)]))
        apply_attempts(state, stored)
        done += len(stored)
    state.notes.clear()
    if recorded.exhausted and (extra := next(steps, None)):
        result.differs(
            Difference(number, f"{context}the engine makes an attempt that is not on record", None, extra[0])
        )
