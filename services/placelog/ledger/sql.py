"""The ledger in Postgres or SQLite."""

from collections.abc import AsyncIterator, Sequence

from placelog.ledger import epochs, journal, outbox
from placelog.ledger.commits import PreparedCommit
from placelog.ledger.database import Database
from placelog.ledger.port import Claimed, Commit, Head
from placelog.ledger.wakeups import Topic
from placelog.model.facts import Outcome, Role
from placelog.model.rounds import Round, Snapshot


class SqlLedger:
    """Implements placelog.ledger.port.Ledger, which documents these methods."""

    def __init__(self, database: Database) -> None:
        self._database, self._key = database, database.cluster

    async def head(self) -> Head:
        return await self._database.read(lambda session: epochs.head(session, self._key))

    async def take_epoch(self, role: Role, above: int, holder: str, now_ms: int) -> int:
        return await self._database.write(
            lambda session: epochs.take_epoch(session, self._key, role, above, holder, now_ms)
        )

    async def beat(self, role: Role, epoch: int, now_ms: int, status: str) -> None:
        await self._database.write(lambda session: epochs.beat(session, self._key, role, epoch, now_ms, status))

    async def request_sync(self, above_epoch: int) -> None:
        await self._database.write(lambda session: epochs.request_sync(session, self._key, above_epoch))

    async def commit(self, commit: Commit) -> list[Outcome]:
        prepared = PreparedCommit(commit)
        return await self._database.write(lambda session: prepared.apply(session, self._key))

    async def rounds(self, first: int, last: int | None = None) -> AsyncIterator[Round]:
        while page := await self._page(first, last):
            for round_ in page.rounds():
                yield round_
            if page.next_round is None:
                return
            first = page.next_round

    async def _page(self, first: int, last: int | None) -> journal.Page | None:
        return await self._database.read(lambda session: journal.read_page(session, self._key, first, last))

    async def save_snapshot(self, snapshot: Snapshot) -> None:
        await self._database.write(lambda session: journal.save_snapshot(session, self._key, snapshot))

    async def snapshot(self, at_most_round: int | None = None) -> Snapshot | None:
        return await self._database.read(lambda session: journal.snapshot(session, self._key, at_most_round))

    async def claim(self, epoch: int, limit: int, reports: int) -> list[Claimed]:
        return await self._database.write(lambda session: outbox.claim(session, self._key, epoch, limit, reports))

    async def finish(self, epoch: int, outcomes: Sequence[Outcome], reported: Sequence[str]) -> list[Outcome]:
        return await self._database.write(lambda session: outbox.finish(session, self._key, epoch, outcomes, reported))

    async def unfolded_outcomes(self) -> list[Outcome]:
        return await self._database.read(lambda session: outbox.unfolded_outcomes(session, self._key))

    async def wait(self, topic: Topic, timeout_s: float) -> None:
        await self._database.wait(topic, timeout_s)

    async def close(self) -> None:
        await self._database.close()
