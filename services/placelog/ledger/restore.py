"""The engine's state from the ledger alone: a snapshot, then the recorded rounds, none of them decided again."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from placelog.engine import SnapshotError, State, apply_round, load_state
from placelog.ledger.port import Head
from placelog.model.facts import FactError, NewerFactError
from placelog.model.rounds import Round, Snapshot
from placelog.runtime.errors import BadInput, Damaged, NotFound, PlacelogError


class Recording(Protocol):
    """The part of a ledger that replay needs, which an archive offers too."""

    async def head(self) -> Head: ...

    def rounds(self, first: int, last: int | None = None) -> AsyncIterator[Round]: ...

    async def snapshot(self, at_most_round: int | None = None) -> Snapshot | None: ...


@contextmanager
def folding(number: int) -> Iterator[None]:
    """Anyone can seal a round, so one with a sound hash may still hold what no decider would write."""
    try:
        yield
    except PlacelogError:
        raise
    except NewerFactError as error:
        raise BadInput(f"round {number}: {error}; upgrade placelog") from None
    except Exception as error:
        raise Damaged(f"round {number} cannot be replayed: {type(error).__name__}: {error}"[:400]) from error


@dataclass
class Restored:
    state: State
    last_hash: str = ""
    since_snapshot: int = 0  # the work that a restart would have to repeat

    def check_next(self, recorded: Round) -> None:
        """Raise Damaged unless this is the next link of the hash chain."""
        number, expected = recorded.start.number, self.state.round.number + 1
        if number != expected:
            raise Damaged(f"round {expected} is missing from the record")
        if recorded.previous_hash != self.last_hash:
            raise Damaged(f"round {number} does not follow from round {number - 1}: the hash chain is broken")
        if not recorded.is_intact():
            raise Damaged(f"round {number} was altered: its facts or decisions no longer match its hash")

    def passed(self, recorded: Round) -> None:
        self.last_hash = recorded.hash
        self.since_snapshot += 5 + len(recorded.facts) + len(recorded.attempts)

    async def advance(self, source: Recording, last: int) -> None:
        """Fold in the rounds up to `last`. Cancelling it leaves the state at a whole round."""
        if last <= self.state.round.number:
            return
        async for recorded in source.rounds(self.state.round.number + 1, last):
            self.check_next(recorded)
            try:
                apply_round(self.state, recorded)
            except FactError as error:
                raise Damaged(f"round {recorded.start.number} holds a fact that cannot be read: {error}") from None
            self.passed(recorded)
        if self.state.round.number < last:
            raise Damaged(f"round {self.state.round.number + 1} is missing from the record")


async def restore(source: Recording, round_number: int | None = None) -> Restored:
    """The state after that round, or after the latest. A damaged snapshot is passed over for an older one."""
    head = await source.head()
    last = head.last_round if round_number is None else round_number
    if not head.first_round - 1 <= last <= head.last_round:
        raise NotFound(f"round {last} is not on record, which holds rounds {head.first_round} to {head.last_round}")
    restored, at_most, problem = None, last, "no snapshot precedes it"
    while restored is None and (snapshot := await source.snapshot(at_most)) is not None:
        try:
            restored = Restored(load_state(snapshot.data), snapshot.round_hash)
        except SnapshotError as error:
            at_most, problem = snapshot.round - 1, f"after round {snapshot.round}, {error}"
    if restored is None:
        if head.first_round > 1:
            raise Damaged(f"the record begins at round {head.first_round}, but {problem}")
        restored = Restored(State(head.mode))
    await restored.advance(source, last)
    return restored
