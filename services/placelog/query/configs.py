"""The configs on record."""

from collections.abc import Awaitable, Callable

from placelog.ledger.reading.changes import ChangeFilter
from placelog.model.config import Config
from placelog.model.rounds import RoundStart
from placelog.query import lookback, parsing
from placelog.query.answers import ConfigOnRecord
from placelog.query.changes.differences import settings_of
from placelog.query.changes.reading import ChangeLog
from placelog.runtime.errors import BadInput, NotFound


async def config(
    log: ChangeLog, digest: str, at: str, now_ms: int, restored: Callable[[int], Awaitable[Config]]
) -> ConfigOnRecord:
    """`restored` gives the config after a round, for one whose own fact has been pruned."""
    parsing.check_text(digest=digest)
    if digest and at:
        raise BadInput("name a config by its digest or by a time, not both")
    start = await _named(log, digest) if digest else await _in_force(log, at, now_ms)
    found = await lookback.config_of(log.ledger, start) or await restored(start.number)
    before = await log.ledger.round_start(start.number - 1)
    previous = before.config_hash if before and before.config_hash != start.config_hash else ""
    since = await lookback.in_force(log.ledger, start)
    return ConfigOnRecord(since.digest, since.since, previous, settings_of(found), since.or_earlier)


async def _in_force(log: ChangeLog, at: str, now_ms: int) -> RoundStart:
    ledger, at_ms = log.ledger, parsing.parse_time("at", at, now_ms)
    then = await (ledger.last_round() if at_ms is None else ledger.round_at(at_ms))
    if then is None or (last := await ledger.round_start(then.number)) is None:
        none = "every round has been pruned" if (await ledger.cluster()).last_round else "no config is on record yet"
        raise NotFound(f"the record does not reach back to {at}" if at else none)
    # The search by strides could pass over a brief change, so it starts from the last one that has a row.
    rows = await log.read(ChangeFilter(since_ms=0, until_ms=2**62, kinds=["Config"]), most_rounds=0)
    first = (await ledger.cluster()).first_round
    return await lookback.config_start(
        ledger, last, max([first, *(one.round for one in rows if one.round <= last.number)])
    )


async def _named(log: ChangeLog, digest: str) -> RoundStart:
    """The last time that it came into force."""
    changes = await log.read(ChangeFilter(since_ms=0, until_ms=2**62, kinds=["Config"]))
    rounds = [(await log.ledger.cluster()).first_round, *(change.round for change in changes)]
    starts = {start.config_hash: start for number in rounds if (start := await log.ledger.round_start(number))}
    named = [start for known, start in starts.items() if known.startswith(digest.lower())]
    if len(named) > 1:
        raise BadInput(f"several configs begin with {digest}: {', '.join(start.config_hash for start in named)}")
    if not named:
        raise NotFound(f"config {digest[:80]} is not on record, which has {', '.join(list(starts)[-10:]) or 'none'}")
    return named[0]
