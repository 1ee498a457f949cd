"""The ledger in Postgres or SQLite."""

from collections.abc import AsyncIterator, Collection, Sequence

from placelog.ledger.databases.database import Database
from placelog.ledger.databases.wakeups import Topic
from placelog.ledger.entries import Pruned, Signed, TimedDecision, Unpacked
from placelog.ledger.format import earlier
from placelog.ledger.port import Claimed, Commit, Head
from placelog.ledger.reading import journal
from placelog.ledger.reading.reader import Reader
from placelog.ledger.signing import Signer
from placelog.ledger.writing import epochs, outbox, pruning
from placelog.ledger.writing.commits import PreparedCommit
from placelog.model.facts import Outcome, Role
from placelog.model.rounds import Round, Snapshot


class SqlLedger(Reader):
    """Implements placelog.ledger.port.Ledger, which documents these methods."""

    archive: Unpacked | None = None  # that it was made from
    signer: Signer | None = None

    async def is_migrated(self) -> bool:
        return await earlier.is_migrated(self._database)

    @property
    def database(self) -> Database:
        return self._database

    async def head(self) -> Head:
        return await self._database.read(lambda session: epochs.head(session, self._key))

    async def take_epoch(self, role: Role, above: int, holder: str, now_ms: int) -> int:
        return await self._write(epochs.take_epoch, role, above, holder, now_ms)

    async def beat(self, role: Role, epoch: int, now_ms: int, status: str) -> None:
        await self._write(epochs.beat, role, epoch, now_ms, status)

    async def request_sync(self, above_epoch: int) -> None:
        await self._write(epochs.request_sync, above_epoch)

    async def commit(self, commit: Commit) -> list[Outcome]:
        return await self._write(PreparedCommit(commit, self.signer).apply)

    async def rounds(self, first: int, last: int | None = None) -> AsyncIterator[Round]:
        while page := await self._read(journal.read_page, first, last):
            for round_ in page.rounds():
                yield round_
            if page.next_round is None:
                return
            first = page.next_round

    async def save_snapshot(self, snapshot: Snapshot) -> None:
        await self._write(journal.save_snapshot, snapshot)

    async def snapshot(self, at_most_round: int | None = None) -> Snapshot | None:
        return await self._read(journal.snapshot, at_most_round)

    async def signatures(self, first: int) -> list[Signed]:
        """In order, those that cover that round or a later one."""
        return await self._read(journal.signatures_from, first)

    async def decisions_at(self, seqs: Collection[int]) -> list[TimedDecision]:
        return await self._read(journal.decisions_at, seqs)

    async def claim(self, epoch: int, limit: int, reports: int) -> list[Claimed]:
        return await self._write(outbox.claim, epoch, limit, reports)

    async def finish(self, epoch: int, outcomes: Sequence[Outcome], reported: Sequence[str]) -> list[Outcome]:
        return await self._write(outbox.finish, epoch, outcomes, reported)

    async def unfolded_outcomes(self) -> list[Outcome]:
        return await self._database.read(lambda session: outbox.unfolded_outcomes(session, self._key))

    async def wait(self, topic: Topic, timeout_s: float) -> None:
        await self._database.wait(topic, timeout_s)

    async def prune(self, before_ms: int) -> Pruned:
        """Drop the history up to the newest snapshot before that time. It is safe while the services run."""
        return await pruning.prune(self._database, before_ms)

    async def close(self) -> None:
        await self._database.close()
