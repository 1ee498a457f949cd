"""A throw-away SQLite ledger, filled from recorded rounds by the code that fills a real one."""

import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import URL, NullPool, create_engine, exc, select, update

from placelog.engine import State, enter_round, evolve, note_seen
from placelog.ledger.databases.database import Session, one_line
from placelog.ledger.entries import TimedDecision
from placelog.ledger.format.codec import decision_row
from placelog.ledger.format.tables import clusters
from placelog.ledger.open import open_ledger
from placelog.ledger.port import Commit
from placelog.ledger.restore import Restored, folding
from placelog.ledger.writing.commits import PreparedCommit, add_decisions
from placelog.model.facts import Mode
from placelog.model.notes import Note, PodBound, PodDisrupted
from placelog.model.rounds import Round
from placelog.runtime.errors import Unavailable

_EPOCH = 1
_empty_ledgers: dict[tuple[str, Mode], bytes] = {}  # migrating one costs more than checking a short record


class Scratch:
    """Nothing here waits, so it can be used inside a transaction on another ledger."""

    def __init__(self, session: Session, restored: Restored, directory: Path, keep_facts: bool) -> None:
        self.session, self.restored, self.directory = session, restored, directory
        self.cluster: int = session.execute(select(clusters.c.id)).scalar_one()
        self.base = restored.state.round  # the last that it has no record of
        self._keep_facts, self._rounds = keep_facts, list[Round]()
        self.wants: Callable[[Note], bool] | None = None  # by default, every note
        head = {"first_round": self.base.number + 1, "last_round": self.base.number, "last_hash": restored.last_hash}
        with folding(self.base.number), self.writing():
            session.execute(update(clusters).values(decider_epoch=_EPOCH, **head))
            self._commit(_opening_notes(restored.state))

    @property
    def last_round(self) -> int:
        return self.restored.state.round.number

    def add(self, recorded: Round) -> None:
        """Raises Damaged unless it is the next link of the chain."""
        self.restored.check_next(recorded)
        with folding(recorded.start.number):
            enter_round(self.restored.state, recorded)
            for attempt in recorded.attempts:
                evolve(self.restored.state, attempt)
            self.restored.passed(recorded)
            self._rounds.append(recorded if self._keep_facts else replace(recorded, facts=(b"",) * len(recorded.facts)))
            if recorded.start.witness is None:  # a shadow commits its witnesses with the round that follows
                self.flush()

    def add_earlier(self, found: Iterable[TimedDecision]) -> None:
        """Nothing vouches for these, so none may pass for one of the rounds'."""
        state = self.restored.state
        earlier = {one.decision.seq: one for one in found if one.round <= self.base.number}
        rows = [decision_row(one.decision, one.round, one.time_ms) for seq, one in earlier.items() if seq <= state.seq]
        with folding(self.base.number), self.writing():
            add_decisions.run(self.session, self.cluster, rows)

    def flush(self) -> None:
        self._commit(list(filter(self.wants, self.restored.state.drain_notes())))

    def _commit(self, notes: list[Note]) -> None:
        rounds, self._rounds = self._rounds, []
        with self.writing():
            PreparedCommit(Commit(_EPOCH, rounds, (), notes)).apply(self.session, self.cluster)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps a full disk here from being blamed on the record."""
        try:
            yield
        except exc.OperationalError as error:
            cause = one_line(error.orig or error)
            raise Unavailable(f"cannot write in {self.directory}: {cause}; set TMPDIR to a disk with room") from None


@asynccontextmanager
async def scratch_ledger(restored: Restored, cluster: str, keep_facts: bool = True) -> AsyncIterator[Scratch]:
    """It begins after the restored round. Only its owner can read it, and it is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="placelog-") as name:
        directory = Path(name)
        mode: Mode = "shadow" if restored.state.mode == "shadow" else "live"
        path = directory / "ledger.db"
        if (cluster, mode) in _empty_ledgers:
            path.write_bytes(_empty_ledgers[cluster, mode])
        else:
            await (await open_ledger(None, cluster, directory, mode)).close()
            _empty_ledgers[cluster, mode] = path.read_bytes()
        url = URL.create("sqlite", database=str(path))
        with create_engine(url, poolclass=NullPool, connect_args={"check_same_thread": False}).connect() as connection:
            for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -64000"):
                connection.exec_driver_sql(f"PRAGMA {setting}")
            yield Scratch(Session(connection), restored, directory, keep_facts)


def _opening_notes(state: State) -> list[Note]:
    """As if each pod had been first seen when it was bound, or else when it was created."""
    now_ms = state.round.time_ms
    for pod in state.pods.values():
        then_ms = (pod.bound_ms if pod.node else 0) or pod.created_ms
        note_seen(state, pod, seen_ms := then_ms if 0 < then_ms < now_ms else now_ms)
        if pod.node:
            state.notes.append(PodBound(seen_ms, pod.uid, pod.node, pod.decision_id))
        if pod.disruption:
            state.notes.append(PodDisrupted(now_ms, pod.uid, pod.disruption))
    return state.drain_notes()
