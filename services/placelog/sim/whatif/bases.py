"""Where a base comes from: a moment in a ledger, or files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from placelog.engine import Sandbox, State
from placelog.inputs.config import load_config, read_config, workload_kinds_of
from placelog.inputs.documents import Cursor
from placelog.inputs.text import printable
from placelog.ledger.sql import SqlLedger
from placelog.model.config import Config
from placelog.model.rounds import Position, RoundStart
from placelog.plugins.loading import load_plugins
from placelog.query.parsing import parse_time
from placelog.query.states import KEPT, States
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput, Damaged, NotFound
from placelog.sim.importers.cluster import load_cluster
from placelog.sim.simulate import settle
from placelog.sim.whatif.world import Origin


def trusted_config(path: Path | None) -> Config | None:
    """Of a file that the user named, which may therefore name Python modules to import."""
    return None if path is None else load_plugins(load_config(path).require_honoured(), named_file=path)


def from_files(paths: Sequence[str | Path], nodes: Sequence[str] = (), config_path: Path | None = None) -> Origin:
    """The cluster as `simulate` leaves it: the files' pending pods are placed where they fit."""
    config = trusted_config(config_path)
    shares = config is not None and any(profile.gpus for profile in config.profiles)
    cluster = load_cluster(paths, nodes, share_gpus=shares, rolling=True, workload_kinds=workload_kinds_of(config_path))
    if config is None and cluster.scheduler_config is not None:
        config = read_config(cluster.scheduler_config, "KubeSchedulerConfiguration").require_honoured()
    sandbox = Sandbox(load_plugins(config or cluster.recorded_config or Config()), cluster.views)
    simulation, state = settle(cluster, sandbox)
    cluster, notes = simulation.cluster, list(simulation.cluster.notes)
    if cluster.passed_over:
        notes.append("Passed over: " + ", ".join(f"{count} {kind}" for kind, count in cluster.passed_over.items()))
    if placed := len(simulation.settled.placements):
        notes.append(f"The base is the files with {placed:,} pending pod(s) placed, as by placelog simulate")
    if cluster.refused:
        pod, reason = next(iter(cluster.refused.items()))
        notes.append(f"The base lacks {len(cluster.refused):,} pod(s), such as {pod}: {reason}")
    return Origin(state, False, notes, cluster.unread, cluster.autoscalers, cluster.omits_budgets)


def refuse_base(request: Cursor) -> None:
    if any(request["base"][key].present for key in ("round", "offset", "time")):
        raise request["base"].error("a round, offset or time names a moment in a ledger, and this base is files")


class _Kept(States):
    async def own(self, number: int) -> State:
        """Not a fork, so that the caches which questions fill carry over to later rounds."""
        await self.after(number)
        return self._kept[number].state


class Bases:
    """The moments of one ledger, the last few kept. Use it for one request at a time."""

    def __init__(self, ledger: SqlLedger) -> None:
        self._ledger, self._states = ledger, _Kept(ledger)
        self._origins: dict[RoundStart, Origin] = {}
        self._found: dict[tuple[str, int], RoundStart] = {}  # by the position asked for

    async def origin(self, base: Cursor) -> Origin:
        number = await self._number(base)
        start = await self._ledger.round_start(number)  # None for a pruned round that lives on as a snapshot
        origin = self._origins.pop(start, None) if start else None
        if origin is None:
            state = await self._states.own(number)
            if start not in (None, state.round):  # the ledger was restored from a backup, and went another way
                self._states = _Kept(self._ledger)
                state = await self._states.own(number)
            origin = Origin(state, recorded=True)
        self._origins[origin.state.round] = origin
        _trim(self._origins, KEPT)
        _check_agreement(base, origin.state.round)
        return origin

    async def _number(self, base: Cursor) -> int:
        head = await self._ledger.head()
        if not head.last_round:
            raise NotFound("nothing is on record yet")
        if base["round"].present:
            if not head.first_round - 1 <= base["round"].value <= head.last_round or not base["round"].value:
                held = f"rounds {head.first_round} to {head.last_round}"
                raise NotFound(f"round {base['round'].value} is not on record, which holds {held}")
            return int(base["round"].value)
        if base["offset"].present and base["time"].present:
            raise base.error("give an offset or a time, not both")
        if base["offset"].present:
            return await self._at_offset(
                base["incarnation"].get(""), base["offset"].value, head.first_round, head.last_round
            )
        archive = self._ledger.archive
        try:
            time_ms = parse_time("time", base["time"].get(""), archive.end_ms if archive else wall_ms())
        except BadInput as error:
            raise base.error(str(error)) from None
        if time_ms is None:
            return head.last_round
        if (then := await self._ledger.round_at(time_ms)) is None:
            raise NotFound(f"the record does not reach back to {printable(base['time'].value)}")
        return then.number

    async def _at_offset(self, incarnation: str, offset: int, first: int, last: int) -> int:
        """The first round that had read the log up to the offset. Later rounds never change which that is."""
        if first > last:
            raise NotFound("every round has been pruned")
        end = await self._position(last)
        incarnation = incarnation or end.incarnation
        known = self._found.get((incarnation, offset))
        if known is not None and known == await self._ledger.round_start(known.number):
            return known.number
        begin = await self._start_of_log(end, first, last)
        while end.incarnation != incarnation:
            if begin == first:
                raise NotFound(f'no round on record read a log of incarnation "{printable(incarnation)}"')
            last, end = begin - 1, await self._position(begin - 1)
            begin = await self._start_of_log(end, first, last)
        if end.offset < offset:
            raise NotFound(f"offset {offset} is not on record, which ends at offset {end.offset}")
        number = await self._first(begin, last, lambda position: position.offset >= offset)
        start = await self._start(number)
        if number == first > 1 and start.position.offset > offset:
            raise NotFound(f"offset {offset} has been pruned; the record begins at offset {start.position.offset}")
        self._found[incarnation, offset] = start
        _trim(self._found, 256)
        return number

    async def _start_of_log(self, end: Position, first: int, last: int) -> int:
        if (await self._position(first)).incarnation == end.incarnation:
            return first
        return await self._first(first, last, lambda position: position.incarnation == end.incarnation)

    async def _first(self, low: int, high: int, reached: Callable[[Position], bool]) -> int:
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if reached(await self._position(middle)) else (middle + 1, high)
        return low

    async def _position(self, number: int) -> Position:
        return (await self._start(number)).position

    async def _start(self, number: int) -> RoundStart:
        if (start := await self._ledger.round_start(number)) is None:
            raise Damaged(f"round {number} is missing from the record, or has just been pruned")
        return start


def _check_agreement(base: Cursor, start: RoundStart) -> None:
    """A ledger that was restored from a backup uses round numbers again."""
    offset = base["offset"].value if base["round"].present else None
    if offset not in (None, start.position.offset) or base["incarnation"].get("") not in (
        "",
        start.position.incarnation,
    ):
        where = f"offset {start.position.offset} of incarnation {start.position.incarnation}"
        raise NotFound(f"that base is not on record: round {start.number} is at {where}")


def _trim(kept: dict[Any, Any], most: int) -> None:
    while len(kept) > most:
        del kept[next(iter(kept))]
