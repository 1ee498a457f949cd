"""Pausing and resuming. Both are facts, so they survive restarts, and replay sees them where the decider did."""

import asyncio

from placelog.ledger.port import Ledger
from placelog.log.port import Log
from placelog.model.facts import FORMAT_VERSION, Fact, Paused, encode_fact


async def record(log: Log, ledger: Ledger, body: Paused, now_ms: int, timeout_s: float) -> int | None:
    """The round that folded the fact in; None if it is in the log, but no decider has committed it in time."""
    raw = encode_fact(Fact(FORMAT_VERSION, now_ms, "user", body))
    seen = (await ledger.head()).last_round
    await log.append([raw])
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout_s
    while True:
        async for sealed in ledger.rounds(seen + 1):
            seen = sealed.start.number
            if raw in sealed.facts:
                return seen
        if loop.time() >= deadline:
            return None
        await ledger.wait("rounds", 0.25)
