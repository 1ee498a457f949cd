"""Publishing outcomes as facts, again and again until the decider has folded them in."""

import asyncio
from collections.abc import Callable, Iterable
from itertools import islice

from placelog.binder.job import logger
from placelog.ledger.port import Ledger
from placelog.log.port import Log
from placelog.model.facts import FORMAT_VERSION, Answered, Fact, Outcome, encode_fact
from placelog.runtime.clock import Clock
from placelog.runtime.errors import Unavailable
from placelog.runtime.retry import Backoff, until_available

REPUBLISH_S = 5.0
_BATCH = 1000


class Publisher:
    def __init__(self, log: Log, ledger: Ledger, clock: Clock, epoch: Callable[[], int]) -> None:
        self._log, self._ledger, self._clock, self._epoch = log, ledger, clock, epoch
        # One for each command at most. While the log is down nothing new is decided, which bounds it.
        self.unpublished: dict[str, Outcome | Answered] = {}
        self._awaited: dict[str, asyncio.Event] = {}
        self.trouble = ""
        self._added = asyncio.Event()

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.unpublished[outcome.command_id] = outcome
            self._added.set()

    async def announce(self, answered: Answered) -> None:
        """Return once it is in the log. Answers are not stored, so the command's outcome must wait for that."""
        self.unpublished[answered.command_id] = answered
        published = self._awaited[answered.command_id] = asyncio.Event()
        self._added.set()
        await published.wait()

    async def publish(self) -> None:
        backoff = Backoff(logger)
        while True:
            await self._added.wait()
            self._added.clear()
            while batch := list(islice(self.unpublished.values(), _BATCH)):
                now_ms, epoch = self._clock(), self._epoch()
                try:
                    await self._log.append(
                        [encode_fact(Fact(FORMAT_VERSION, now_ms, "binder", each, epoch)) for each in batch]
                    )
                except Unavailable as error:
                    self.trouble = str(error)
                    await backoff.failed(error)
                    continue
                self.trouble = ""
                backoff.succeeded()
                for outcome in batch:
                    if self.unpublished[outcome.command_id] is outcome:
                        del self.unpublished[outcome.command_id]
                    if isinstance(outcome, Answered):
                        self._awaited.pop(outcome.command_id).set()

    async def republish(self) -> None:
        """Publish what an earlier binder left, and from then on whatever two looks in a row find unfolded."""
        earlier: set[str] | None = None
        while True:
            outcomes = await until_available(self._ledger.unfolded_outcomes, logger)
            self.add(outcome for outcome in outcomes if earlier is None or outcome.command_id in earlier)
            earlier = {outcome.command_id for outcome in outcomes}
            await asyncio.sleep(REPUBLISH_S)
