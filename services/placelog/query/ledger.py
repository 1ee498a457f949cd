"""The questions, answered from one cluster's ledger. The engine is imported only for those that need a state."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from placelog.ledger.entries import PodEntry
from placelog.ledger.sql import SqlLedger
from placelog.model.config import Config
from placelog.model.rounds import RoundStart
from placelog.query import (
    configs,
    facts,
    finding,
    health,
    history,
    lookback,
    parsing,
    pending,
    search,
    timelines,
    why,
    workloads,
)
from placelog.query.answers import (
    Changes,
    ConfigOnRecord,
    FactPage,
    HistoryPage,
    NodeState,
    NodeTable,
    Overview,
    Pending,
    Queues,
    Remedies,
    Search,
    Timeline,
    Usage,
    Why,
    Workload,
)
from placelog.query.beats import Beats
from placelog.query.changes import listing
from placelog.query.changes.reading import ChangeLog
from placelog.query.port import ChangeQuery, FactQuery, HistoryQuery, NeedsState, PodRef, Visible
from placelog.query.stages import Setting
from placelog.query.stats.answers import Stats, StatsQuery
from placelog.query.status_answers import Status
from placelog.runtime.clock import Clock, wall_ms
from placelog.runtime.errors import BadInput, NotFound
from placelog.runtime.text import duration, iso_time

if TYPE_CHECKING:
    from placelog.engine import State
    from placelog.query.states import States


class LedgerQuestions:
    """Implements placelog.query.port.Questions, which documents these methods.

    Keep one for as long as the ledger, as it holds restored states, and use it from one event loop.
    """

    def __init__(self, ledger: SqlLedger, clock: Clock = wall_ms, *, rows_only: bool = False) -> None:
        """`rows_only` is for a loop that must not be held up for the seconds that restoring a state takes."""
        self._ledger, self._rows_only = ledger, rows_only
        self._clock: Clock = (lambda: archive.end_ms) if (archive := ledger.archive) else clock
        self._shadow: bool | None = None
        self._beats = Beats(ledger, clock)
        self._changes = ChangeLog(ledger, rows_only)
        self._config = Config()
        self._config_span: tuple[RoundStart, int] | None = None  # its first round, and the last that was looked at

    async def history(self, query: HistoryQuery, visible: Visible = None) -> HistoryPage:
        return await history.history(self._ledger, query, visible, self._clock())

    async def search(self, text: str, namespace: str = "", limit: int = 20, visible: Visible = None) -> Search:
        return await search.search(self._ledger, text, namespace, limit, visible)

    async def stats(self, query: StatsQuery, visible: Visible = None) -> Stats:
        from placelog.query.stats.report import stats

        return await stats(self._ledger, query, (await self._setting(visible)).freshness, visible, self._clock())

    async def why(self, ref: PodRef, visible: Visible = None) -> Why:
        found = await self._find(ref, visible)
        answer = await why.why(self._changes, found, await self._setting(visible, _waits(found.pod)), visible)
        if start := await self._config_start():
            answer = replace(answer, config=await lookback.in_force(self._ledger, start))
        if answer.stage.name != "queued":
            return answer
        from placelog.query.backlog import place_in_line

        line = place_in_line(await self._states.latest(), answer.uid, self._clock())
        return replace(answer, stage=replace(answer.stage, detail=f"{answer.stage.detail}; {line}")) if line else answer

    async def workload(self, namespace: str, workload: str, visible: Visible = None) -> Workload:
        return await workloads.workload(self._changes, namespace, workload, await self._setting(visible, True), visible)

    async def changes(self, query: ChangeQuery, visible: Visible = None, with_nodes: bool = True) -> Changes:
        return await listing.changes(self._changes, query, visible, with_nodes, self._clock())

    async def config(self, digest: str = "", at: str = "") -> ConfigOnRecord:
        async def restored(number: int) -> Config:
            return (await self._states.after(number)).config

        return await configs.config(self._changes, digest, at, self._clock(), restored)

    async def status(self) -> Status:
        from placelog.query.status import read_status

        if self._ledger.archive:
            raise BadInput("an archive has no services, and so no status")
        state, cluster = await self._states.latest(), await self._ledger.cluster()
        return await read_status(self._ledger, cluster.name, state, await self._beats.look(), None)

    async def node_table(self, ref: PodRef, node: str = "", visible: Visible = None) -> NodeTable:
        from placelog.query.table import node_table

        return await node_table(self._states, await self._find(ref, visible), bool(ref.decision), node, visible)

    async def remedies(self, ref: PodRef, visible: Visible = None, with_nodes: bool = True) -> Remedies:
        from placelog.query.changes.undoing import recent_changes
        from placelog.query.remedies import remedies
        from placelog.query.starts import estimates

        found = await self._find(ref, visible)
        state, uid = await self._states.latest(), found.pod.uid
        recent = await recent_changes(self._changes, found.pod) if _waits(found.pod) else None
        answer = await remedies(state, found.pod, visible, self._clock(), recent, with_nodes and visible is None)
        return replace(answer, expected_start=(await estimates(self._ledger, state, [uid], self._clock())).get(uid))

    async def pod_timeline(self, ref: PodRef, visible: Visible = None) -> Timeline:
        return await timelines.pod_timeline(self._changes, (await self._find(ref, visible)).pod, visible)

    async def node_timeline(self, node: str, since: str = "", limit: int = 100, visible: Visible = None) -> Timeline:
        since_ms = parsing.parse_time("since", since, self._clock())
        return await timelines.node_timeline(self._changes, node, since_ms, limit, visible)

    async def pending(self, namespace: str = "", visible: Visible = None, offset: int = 0) -> Pending:
        answer = await pending.pending(self._ledger, namespace, offset, await self._setting(visible, True), visible)
        if (
            answer.total
            or not namespace
            or (await self.history(HistoryQuery(namespace=namespace, limit=1), visible)).rows
        ):
            return answer
        return replace(answer, note=pending.unknown_namespace(await self._states.latest(), namespace, visible))

    async def queues(self, name: str = "", limit: int = 100, visible: Visible = None) -> Queues:
        from placelog.query.queues import queues

        state = await self._states.latest()
        return await queues(self._ledger, state, name, limit, await self._setting(visible), visible)

    async def usage(self, at: str = "", visible: Visible = None) -> Usage:
        from placelog.query.usage import usage

        return usage(await self._state_at(at), visible)

    async def node_state(self, node: str, at: str = "", visible: Visible = None) -> NodeState:
        from placelog.query.usage import node_state

        parsing.check_text(node=node)
        return node_state(await self._state_at(at), node, visible)

    async def overview(self, visible: Visible = None) -> Overview:
        cluster, last = await self._ledger.cluster(), await self._ledger.last_round()
        first = await self._ledger.round_start(cluster.first_round)
        last_time = iso_time(last.time_ms) if last else None
        first_time = iso_time(first.time_ms) if first else last_time
        freshness = (await self._setting(visible)).freshness
        rounds = cluster.first_round, cluster.last_round
        return Overview(cluster.name, cluster.mode, first_time, last_time, *rounds, freshness)

    async def facts(self, query: FactQuery, visible: Visible = None) -> FactPage:
        return await facts.facts(self._ledger, query, visible, self._clock())

    @cached_property
    def _states(self) -> "States":
        if self._rows_only:
            raise NeedsState
        from placelog.query.states import States

        return States(self._ledger)

    async def _state_at(self, at: str) -> "State":
        at_ms = parsing.parse_time("at", at, self._clock())
        if at_ms is None:
            return await self._states.latest()
        if (then := await self._ledger.round_at(at_ms)) is None:
            raise NotFound(f"the record does not reach back to {at}")
        return await self._states.after(then.number)

    async def _find(self, ref: PodRef, visible: Visible) -> finding.Found:
        try:
            return await finding.find(self._ledger, ref, visible)
        except finding.Ambiguous:
            raise
        except NotFound as error:
            freshness = (await self._setting(visible)).freshness
            text = str(error) + ("" if freshness.age_ms is None else f" as of {duration(freshness.age_ms)} ago")
            behind = [health.problem(one) for one in freshness.services if one.role != "binder" and one.state != "up"]
            hints = await finding.hints(self._ledger, ref, visible)
            hints += [f"It may not have been seen yet, as {problem}." for problem in behind]
            default = "Check the namespace, the name and --cluster. What ended long ago may have been pruned."
            raise NotFound("\n".join([text, *(hints or [default])])) from None

    async def _setting(self, visible: Visible, with_config: bool = False) -> Setting:
        if self._shadow is None:
            self._shadow = (await self._ledger.cluster()).mode == "shadow"
        served = await self._served() if with_config and not self._shadow else None
        now_ms = self._clock()
        freshness = await health.freshness(self._ledger, await self._beats.look(), self._shadow, visible, now_ms)
        return Setting(now_ms, freshness, self._shadow, served)

    async def _served(self) -> list[str]:
        start = await self._config_start()
        if start is None or self._config.digest() != start.config_hash:
            found = await lookback.config_of(self._ledger, start) if start else None
            self._config = found or (await self._states.latest()).config
        return [profile.scheduler_name for profile in self._config.profiles]

    async def _config_start(self) -> RoundStart | None:
        cluster = await self._ledger.cluster()
        if (last := await self._ledger.round_start(cluster.last_round)) is None:
            return None
        known, checked = self._config_span or (None, 0)
        if known is None or known.config_hash != last.config_hash or checked > last.number:
            known, checked = None, cluster.first_round
        start = await lookback.config_start(self._ledger, last, checked)
        self._config_span = known if known and start.number == checked else start, last.number
        return self._config_span[0]


def _waits(pod: PodEntry) -> bool:
    return not pod.node and pod.gone_ms is None
