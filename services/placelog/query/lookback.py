"""Single facts found in the rounds on record, without restoring a state."""

from contextlib import suppress
from typing import TypeVar

from placelog.ledger.sql import SqlLedger
from placelog.model.config import Config
from placelog.model.facts import Body, Configured, FactError, Heartbeat, decode_fact
from placelog.model.rounds import Round

B = TypeVar("B", bound=Body)

_HEARTBEAT_ROUNDS = 20


async def _round(ledger: SqlLedger, number: int) -> Round | None:
    return next(iter([recorded async for recorded in ledger.rounds(number, number)]), None)


def _bodies(recorded: Round | None, kind: type[B]) -> list[B]:
    marker = f'"{kind.__name__}"'.encode()
    bodies: list[B] = []
    for raw in recorded.facts if recorded else ():
        with suppress(FactError):
            if marker in raw and isinstance(body := decode_fact(raw).body, kind):
                bodies.append(body)
    return bodies


async def config_of(ledger: SqlLedger, digest: str, first_round: int, last_round: int) -> Config | None:
    """The config that `last_round` ran under, which is a fact of the round where the digest changed to it.

    None if that round has been pruned.
    """
    if digest == Config().digest():
        return Config()
    low, high = first_round, last_round
    while low < high:
        middle = (low + high) // 2
        start = await ledger.round_start(middle)
        low, high = (low, middle) if start and start.config_hash == digest else (middle + 1, high)
    configs = (body.config for body in _bodies(await _round(ledger, high), Configured))
    return next((config for config in configs if config.digest() == digest), None)


async def watched_until_ms(ledger: SqlLedger, last_round: int) -> int | None:
    """When the watches of pods and nodes were last known to be current, if a recent round says."""
    for number in range(last_round, max(0, last_round - _HEARTBEAT_ROUNDS), -1):
        for beat in reversed(_bodies(await _round(ledger, number), Heartbeat)):
            if known_ms := min(beat.progress_ms.get(kind, 0) for kind in ("Pod", "Node")):
                return known_ms
    return None
