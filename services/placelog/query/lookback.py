"""Single facts found in the rounds on record, without restoring a state."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from placelog.ledger.entries import PodEntry
from placelog.ledger.sql import SqlLedger
from placelog.model.config import Config
from placelog.model.facts import Body, Configured, FactError, Heartbeat, Paused, Upsert, decode_fact
from placelog.model.pod import Pod
from placelog.model.rounds import Round, RoundStart
from placelog.query.answers import ConfigInForce
from placelog.runtime.text import iso_time

B = TypeVar("B", bound=Body)

_HEARTBEAT_ROUNDS = 20
_LEAVING_ROUNDS = 10
_PAGE = 250
_SEARCHED_ROUNDS = 20_000


async def _round(ledger: SqlLedger, number: int) -> Round | None:
    return next(iter([recorded async for recorded in ledger.rounds(number, number)]), None)


def _bodies(recorded: Round | None, kind: type[B], naming: str = "") -> list[B]:
    marker = f'"{naming or kind.__name__}"'.encode()
    bodies: list[B] = []
    for raw in recorded.facts if recorded else ():
        with suppress(FactError):
            if marker in raw and isinstance(body := decode_fact(raw).body, kind):
                bodies.append(body)
    return bodies


async def config_start(ledger: SqlLedger, last: RoundStart, first_round: int) -> RoundStart:
    """The round from which the config of `last` has been in force, or `first_round` if it was by then.

    Steps back in growing strides, so it can pass over another config that was in force for a short time long ago.
    """
    found, stride, floor = last, 1, first_round
    while floor < found.number:
        number = max(found.number - stride, (floor + found.number) // 2)
        start = await ledger.round_start(number)
        if start and start.config_hash == last.config_hash:
            found, stride = start, 2 * stride
        else:
            floor = number + 1
    return found


async def in_force(ledger: SqlLedger, start: RoundStart) -> ConfigInForce:
    pruned = 1 < start.number <= (await ledger.cluster()).first_round
    return ConfigInForce(start.config_hash, iso_time(start.time_ms), or_earlier=pruned)


async def config_of(ledger: SqlLedger, start: RoundStart) -> Config | None:
    """The config that came into force in that round. None if it did so in one that has been pruned."""
    if start.config_hash == Config().digest():
        return Config()
    configs = (body.config for body in _bodies(await _round(ledger, start.number), Configured))
    return next((config for config in configs if config.digest() == start.config_hash), None)


async def watched_until_ms(ledger: SqlLedger, last_round: int) -> int | None:
    """When the watches of pods and nodes were last known to be current, if a recent round says."""
    for number in range(last_round, max(0, last_round - _HEARTBEAT_ROUNDS), -1):
        for beat in reversed(_bodies(await _round(ledger, number), Heartbeat)):
            if known_ms := min(beat.progress_ms.get(kind, 0) for kind in ("Pod", "Node")):
                return known_ms
    return None


async def last_unnoted_view(ledger: SqlLedger, pod: PodEntry) -> Pod | None:
    """The pod as it was last shown, if it went while a release that noted no disruptions kept the record."""
    then = await ledger.round_at(pod.gone_ms) if pod.gone_ms else None
    start = await ledger.round_start(then.number) if then else None
    if start is None or start.view:
        return None
    last = None
    async for recorded in ledger.rounds(max(1, start.number - _LEAVING_ROUNDS), start.number + 2):
        for body in _bodies(recorded, Upsert, pod.uid):
            last = body.object if isinstance(body.object, Pod) and body.object.uid == pod.uid else last
    return last


async def latest_pause(ledger: SqlLedger, last_round: int) -> tuple[int, str] | None:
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
