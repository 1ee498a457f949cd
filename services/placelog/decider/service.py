"""The decider: it follows the ledger as a warm standby, and leads in epochs."""

import asyncio
import logging
from collections.abc import Callable

from placelog.decider.drafting import Draft, Poisoned
from placelog.decider.term import Term
from placelog.ledger.port import Ledger
from placelog.ledger.restore import Restored, restore
from placelog.log.port import Log
from placelog.model.config import Config
from placelog.model.rounds import Position
from placelog.runtime.clock import Clock
from placelog.runtime.errors import Damaged, Unavailable
from placelog.runtime.retry import Backoff

logger = logging.getLogger("placelog.decider")

_FOLLOW_EVERY_S = 0.5
_HEALTHY_TERM_MS = 10_000


class Decider:
    def __init__(self, log: Log, ledger: Ledger, clock: Clock, holder: str, config: Callable[[], Config]) -> None:
        self._log, self._ledger, self._clock, self._holder, self._config = log, ledger, clock, holder, config
        self._restored: Restored | None = None  # holds committed rounds only
        self._busy = asyncio.Lock()
        self._poisoned: dict[Position, str] = {}

    async def follow(self) -> None:
        """Keep the state level with the ledger whenever `run` is not running, so that taking over is quick."""
        backoff = Backoff(logger)
        while True:
            await asyncio.sleep(_FOLLOW_EVERY_S)
            try:
                async with self._busy:
                    await self._catch_up()
                backoff.succeeded()
            except Unavailable as error:
                await backoff.failed(error)

    async def run(self) -> None:
        """Lead until cancelled. Raises Fenced when another decider has taken over."""
        backoff = Backoff(logger)
        async with self._busy:
            while True:
                began_ms = self._clock()
                try:
                    await self._lead_one_epoch()
                except Poisoned as error:
                    if error.position in self._poisoned:
                        raise
                    self._poisoned[error.position] = str(error)
                except Unavailable as error:
                    if self._clock() - began_ms > _HEALTHY_TERM_MS:
                        backoff.succeeded()
                    await backoff.failed(error)

    async def _lead_one_epoch(self) -> None:
        above = await self._log.highest_epoch("decider")
        oldest, _ = await self._log.bounds()
        # The epoch comes first: once it is taken, no earlier commit can still land.
        epoch = await self._ledger.take_epoch("decider", above, self._holder, self._clock())
        restored = await self._catch_up()
        self._restored = None
        if restored.state.config_epoch >= epoch:
            await self._ledger.take_epoch("decider", restored.state.config_epoch, self._holder, self._clock())
            return
        position = restored.state.round.position if restored.state.round.number else oldest
        draft = Draft(restored, position, epoch, self._clock, self._poisoned)
        await Term(draft, epoch, self._log, self._ledger, self._clock, self._config).run()

    async def _catch_up(self) -> Restored:
        head = await self._ledger.head()
        restored = self._restored
        if restored is not None and head.first_round - 1 <= restored.state.round.number <= head.last_round:
            try:
                await restored.advance(self._ledger, head.last_round)
                if restored.last_hash == head.last_hash:
                    return restored
            except Damaged:
                pass  # the database may have been restored under us; a real fault shows again below
        self._restored = None
        self._restored = await restore(self._ledger)
        return self._restored
