"""Numbers the watcher's facts and appends them to the log in that order."""

import asyncio
import logging
from typing import NoReturn

from placelog.log.port import Log
from placelog.model.facts import FORMAT_VERSION, AnyBody, Fact, encode_fact
from placelog.runtime.clock import Clock
from placelog.runtime.errors import Unavailable
from placelog.runtime.retry import Backoff

logger = logging.getLogger("placelog.watcher")

# At either limit `publish` waits, and so the watches are no longer read.
MAX_QUEUED_FACTS = 2_000
MAX_QUEUED_BYTES = 4_000_000
# Facts that arrive during an append mean a burst. An append for every few would cost more than reading them did.
_GATHER_S = 0.02
_WORTH_AN_APPEND = 100


class Publisher:
    """One append is in flight at a time; whatever is queued meanwhile is the next batch."""

    def __init__(self, log: Log, clock: Clock) -> None:
        self._log, self._clock = log, clock
        self._epoch = self._seq = 0
        self._queue: list[bytes] = []
        self._queued_bytes = 0
        self._has_facts = asyncio.Event()
        self._has_room = asyncio.Event()
        self._queue_stored = asyncio.Event()
        self.trouble = ""  # why the log is not taking facts

    def start_epoch(self, epoch: int) -> None:
        """Facts already queued still go first, so epochs never interleave in the log."""
        self._epoch, self._seq = epoch, 0

    async def publish(self, body: AnyBody) -> None:
        while len(self._queue) >= MAX_QUEUED_FACTS or self._queued_bytes >= MAX_QUEUED_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
        self._seq += 1
        record = encode_fact(Fact(FORMAT_VERSION, self._clock(), "watcher", body, self._epoch, self._seq))
        self._queue.append(record)
        self._queued_bytes += len(record)
        self._has_facts.set()

    async def publish_durably(self, body: AnyBody) -> None:
        await self.publish(body)
        await self._queue_stored.wait()

    async def run(self) -> NoReturn:
        while True:
            await self._has_facts.wait()
            self._has_facts.clear()
            batch, stored = self._queue, self._queue_stored
            self._queue, self._queued_bytes, self._queue_stored = [], 0, asyncio.Event()
            self._has_room.set()
            await self._append(batch)
            stored.set()
            if self._queue and len(self._queue) < _WORTH_AN_APPEND:
                await asyncio.sleep(_GATHER_S)

    async def _append(self, batch: list[bytes]) -> None:
        backoff = Backoff(logger)
        while True:
            try:
                # The same bytes each time: the decider drops the repeats by their numbers.
                await self._log.append(batch)
            except Unavailable as error:
                self.trouble = str(error)
                await backoff.failed(error)
            else:
                self.trouble = ""
                return
