"""Pausing and resuming. Both are facts, so they survive restarts, and replay sees them where the decider did."""

import asyncio
from collections.abc import Iterator

from placelog.ledger.port import Ledger
from placelog.log.port import Log
from placelog.model.facts import FORMAT_VERSION, Fact, Paused, decode_fact, encode_fact
from placelog.model.rounds import Round

_PAGE = 250
_SEARCHED_ROUNDS = 20_000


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


async def latest_pause(ledger: Ledger, last_round: int) -> tuple[int, str] | None:
    """When and why. The engine keeps neither, so they are looked up in the recent rounds."""
    oldest = max((await ledger.head()).first_round, last_round - _SEARCHED_ROUNDS)
    for last in range(last_round, oldest - 1, -_PAGE):
        page = ledger.rounds(max(oldest, last - _PAGE + 1), last)
        if found := [pause async for sealed in page for pause in _pauses(sealed)]:
            return found[-1]
    return None


def _pauses(sealed: Round) -> Iterator[tuple[int, str]]:
    for fact in (decode_fact(raw) for raw in sealed.facts if b'"Paused"' in raw):
        if isinstance(fact.body, Paused) and fact.body.paused:
            yield fact.time_ms, fact.body.reason
