"""The ledger that the API reads. It has connections of its own, so that readers never queue ahead of a commit."""

import asyncio
from pathlib import Path

from msgspec import Struct

from placelog.ledger.entries import Unpacked
from placelog.ledger.open import open_ledger, open_unpacked
from placelog.ledger.sql import SqlLedger
from placelog.query.ledger import LedgerQuestions
from placelog.runtime.errors import NotFound, Unavailable


class Location(Struct, frozen=True):
    db: str | None
    cluster: str
    data_dir: str
    archive: Unpacked | None = None  # read in place of the others


class Source:
    """Opens on first use, as the API may start before any decider has made the ledger."""

    def __init__(self, location: Location, *, rows_only: bool) -> None:
        self._location, self._rows_only = location, rows_only
        self._opened: tuple[SqlLedger, LedgerQuestions] | None = None
        self._opening: asyncio.Task[None] | None = None

    async def ledger(self) -> SqlLedger:
        return (await self._both())[0]

    async def questions(self) -> LedgerQuestions:
        return (await self._both())[1]

    async def close(self) -> None:
        if self._opening is not None:
            self._opening.cancel()
            await asyncio.gather(self._opening, return_exceptions=True)
        if self._opened is not None:
            await self._opened[0].close()

    async def _both(self) -> tuple[SqlLedger, LedgerQuestions]:
        while self._opened is None:
            if self._opening is None or self._opening.done():
                self._opening = asyncio.create_task(self._open())
            await asyncio.shield(self._opening)
        return self._opened

    async def _open(self) -> None:
        where = self._location
        try:
            if where.archive:
                ledger = await open_unpacked(where.archive)
            else:
                ledger = await open_ledger(where.db, where.cluster, Path(where.data_dir), None)
        except NotFound as error:
            raise Unavailable(str(error)) from None
        self._opened = ledger, LedgerQuestions(ledger, rows_only=self._rows_only)
