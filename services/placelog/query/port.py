"""The questions that placelog answers, whether from a ledger or over HTTP."""

from collections.abc import Collection
from typing import Protocol, TypeAlias

from msgspec import Struct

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
from placelog.query.stats.answers import Stats, StatsQuery
from placelog.query.status_answers import Status

# The namespaces whose pods the caller may see; None for all. A hidden pod cannot be told from a missing one.
Visible: TypeAlias = Collection[str] | None

MAX_PAGE = 1000


class NeedsState(Exception):
    """The answer needs a restored state, and was asked for from rows only."""


class PodRef(Struct, frozen=True, kw_only=True):
    """All that is given must hold. A name alone means the latest pod to have it, in default or else anywhere."""

    namespace: str = ""
    name: str = ""
    uid: str = ""
    decision: str = ""  # a decision's id; by default the pod's latest


class HistoryQuery(Struct, frozen=True, kw_only=True):
    """Empty text sets no condition. Times are as people write them: 2h (ago), or ISO 8601."""

    namespace: str = ""
    name: str = ""
    uid: str = ""
    workload: str = ""  # KIND/NAME
    selector: str = ""  # as in kubectl -l
    node: str = ""
    outcomes: tuple[str, ...] = ()
    since: str = ""
    until: str = ""
    limit: int = 100  # 1..MAX_PAGE
    before: int | None = None  # a seq
    after: int | None = None  # a seq; the rows then come oldest first
    search: str = ""  # a part of the pod's name or its workload's


class FactQuery(Struct, frozen=True, kw_only=True):
    since: str = ""
    until: str = ""
    kinds: tuple[str, ...] = ()  # of object, as Pod, or of fact, as Outcome; heartbeats come only when named
    namespace: str = ""
    name: str = ""
    uid: str = ""
    limit: int = 100  # 1..MAX_PAGE
    after: str = ""  # a page's cursor


class ChangeQuery(Struct, frozen=True, kw_only=True):
    since: str = ""  # by default, a day before `until`
    until: str = ""
    kinds: tuple[str, ...] = ()  # node, budget, config or pause
    node: str = ""
    namespace: str = ""  # of the budgets
    limit: int = 100  # 1..MAX_PAGE; the latest groups are kept


class Questions(Protocol):
    """Methods raise BadInput, NotFound, Damaged and Unavailable."""

    async def history(self, query: HistoryQuery, visible: Visible = None) -> HistoryPage: ...

    async def search(self, text: str, namespace: str = "", limit: int = 20, visible: Visible = None) -> Search: ...

    async def stats(self, query: StatsQuery, visible: Visible = None) -> Stats: ...

    async def why(self, ref: PodRef, visible: Visible = None) -> Why:
        """Quick: it restores a state only to find a queued pod's place in line."""

    async def workload(self, namespace: str, workload: str, visible: Visible = None) -> Workload:
        """`workload` is KIND/NAME. With no namespace, it is looked for in default, then anywhere."""

    async def changes(self, query: ChangeQuery, visible: Visible = None, with_nodes: bool = True) -> Changes:
        """Restores a state only for rounds that a release before 0.4.0 stored."""

    async def config(self, digest: str = "", at: str = "") -> ConfigOnRecord:
        """By the start of its digest, or the one in force at that time, or now. Only for who sees all."""

    async def status(self) -> Status:
        """Without the log, which only the command reads. Restores a state. Only for who sees all."""

    async def node_table(self, ref: PodRef, node: str = "", visible: Visible = None) -> NodeTable:
        """Every node's verdict, or that one's, recomputed as of the decision. Restores a state.

        A pod that still waits is judged on the latest state, unless `ref` names a decision.
        """

    async def remedies(self, ref: PodRef, visible: Visible = None, with_nodes: bool = True) -> Remedies:
        """The smallest changes that would let a pending pod fit now, its standing and its start. Restores a state.

        Moves name any pod and node, so they are only for who sees all.
        """

    async def pod_timeline(self, ref: PodRef, visible: Visible = None) -> Timeline: ...

    async def node_timeline(self, node: str, since: str = "", limit: int = 100, visible: Visible = None) -> Timeline:
        """The node's latest `limit` events."""

    async def pending(self, namespace: str = "", visible: Visible = None, offset: int = 0) -> Pending:
        """Each group lists its pods from `offset` on. It restores a state only for a namespace with no decisions."""

    async def queues(self, name: str = "", limit: int = 100, visible: Visible = None) -> Queues:
        """Every queue with the front of its line, or one with `limit` jobs and their starts. Restores a state."""

    async def usage(self, at: str = "", visible: Visible = None) -> Usage:
        """What the nodes held at that time, or hold now. Restores a state."""

    async def node_state(self, node: str, at: str = "", visible: Visible = None) -> NodeState:
        """One node with its pods, at that time or now. Restores a state."""

    async def overview(self, visible: Visible = None) -> Overview: ...

    async def facts(self, query: FactQuery, visible: Visible = None) -> FactPage:
        """The work for one page is bounded, so a page may be empty although there is more."""
