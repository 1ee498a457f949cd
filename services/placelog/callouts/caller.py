"""Calls to extenders, each of which has its own few slots, so that a slow one holds up no other."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from placelog.callouts.port import Transport
from placelog.model.endpoints import Endpoint
from placelog.model.extenders import Verb

SLOTS = 16  # for each extender's questions, and as many for its Bindings


class Caller:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self._slots: defaultdict[tuple[str, bool], asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(SLOTS))

    @asynccontextmanager
    async def turn(self, endpoint: Endpoint, verb: Verb) -> AsyncIterator[Transport]:
        async with self._slots[endpoint.extender.name, verb == "bind"]:
            yield self.transport
