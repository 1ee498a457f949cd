"""Whether the ledger's commands may be claimed. Those of a ledger restored from a backup may be long outdated."""

import asyncio
from contextlib import suppress

from placelog.binder.job import logger
from placelog.ledger.port import Head, Ledger
from placelog.log.port import Log, PositionLost
from placelog.model.facts import FactError, Heartbeat, Outcome, decode_fact
from placelog.model.rounds import Position, Round
from placelog.runtime.errors import Damaged
from placelog.runtime.retry import until_available

_TRUST_S = 3.0  # claims come every second, so a longer gap means a pause or an outage, which can hide a restore
_FIRST_POLL_S, _LONGEST_POLL_S = 0.02, 0.5
_PAGE = 200


class Rewound(Exception):
    """The ledger no longer has rounds that it had."""


class Gate:
    def __init__(self, log: Log, ledger: Ledger) -> None:
        self._log, self._ledger = log, ledger
        self._head: Head | None = None  # at least as new as every command claimed
        self._trusted_until_s = 0.0
        self.trouble = ""

    @property
    def is_open(self) -> bool:
        return asyncio.get_running_loop().time() < self._trusted_until_s

    def close(self) -> None:
        self._trusted_until_s = 0.0

    async def claimed(self, any_commands: bool) -> None:
        if any_commands:
            await self._read_head()
        if self.is_open:
            self._trust()

    async def open(self) -> None:
        """Return once the ledger has every fact that the log had when we looked. Raises Rewound."""
        await until_available(self._wait_until_level, logger)
        self.trouble = ""
        self._trust()

    def _trust(self) -> None:
        self._trusted_until_s = asyncio.get_running_loop().time() + _TRUST_S

    async def _wait_until_level(self) -> None:
        if (known := self._head) is not None and known.last_round:
            recorded = await self._round(known.last_round)
            if recorded is not None and recorded.hash != known.last_hash:
                raise Rewound(f"its round {known.last_round} has been replaced")
        head, poll_s = await self._read_head(), _FIRST_POLL_S
        _, end = await self._log.bounds()
        while head.last_round and not await self._is_level(head, end):
            self.trouble = "waiting for the decider to catch up with the log"
            while (await self._read_head()).last_round == head.last_round:
                await asyncio.sleep(poll_s)
                poll_s = min(poll_s * 2, _LONGEST_POLL_S)
            head = await self._read_head()

    async def _read_head(self) -> Head:
        head = await self._ledger.head()
        if self._head is not None and head.last_round < self._head.last_round:
            raise Rewound(f"it ends at round {head.last_round}, and had reached round {self._head.last_round}")
        self._head = head
        return head

    async def _round(self, number: int) -> Round | None:
        with suppress(Damaged):
            return next(iter([recorded async for recorded in self._ledger.rounds(number, number)]), None)
        return None

    async def _is_level(self, head: Head, end: Position) -> bool:
        if (recorded := await self._round(head.last_round)) is None:
            return False
        position, stored = recorded.start.position, set(await self._ledger.unfolded_outcomes())
        try:
            while True:
                batch = await self._log.read(position, _PAGE, 0)
                due = [raw for offset, raw in batch.records if offset < end.offset]
                if any(_is_news(raw, stored) for raw in due):
                    return False
                if batch.next.offset >= end.offset or batch.next.incarnation != end.incarnation:
                    return True
                if batch.next == position:
                    await asyncio.sleep(_FIRST_POLL_S)
                position = batch.next
        except PositionLost:
            return False


def _is_news(raw: bytes, stored: set[Outcome]) -> bool:
    try:
        body = decode_fact(raw).body
    except FactError:
        return True
    if isinstance(body, Outcome):
        return body.result != "waiting" and body not in stored
    return not isinstance(body, Heartbeat)
