"""The questions, answered from one cluster's ledger."""

from placelog.ledger.sql import SqlLedger
from placelog.query import finding, health, history, why
from placelog.query.answers import HistoryPage, Why
from placelog.query.port import HistoryQuery, PodRef, Visible
from placelog.query.stages import Setting
from placelog.runtime.clock import Clock, wall_ms


class LedgerQuestions:
    """Implements placelog.query.port.Questions, which documents these methods. Keep one for as long as the ledger."""

    def __init__(self, ledger: SqlLedger, clock: Clock = wall_ms) -> None:
        self._ledger, self._clock = ledger, clock
        self._shadow: bool | None = None

    async def history(self, query: HistoryQuery, visible: Visible = None) -> HistoryPage:
        return await history.history(self._ledger, query, visible, self._clock())

    async def why(self, ref: PodRef, visible: Visible = None) -> Why:
        found = await finding.find(self._ledger, ref, visible)
        return await why.why(self._ledger, found, await self._setting(visible), visible)

    async def _setting(self, visible: Visible) -> Setting:
        if self._shadow is None:
            self._shadow = (await self._ledger.head()).mode == "shadow"
        now_ms = self._clock()
        return Setting(now_ms, await health.freshness(self._ledger, self._shadow, visible, now_ms), self._shadow, None)
