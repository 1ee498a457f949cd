"""What readers ask of the ledger, and what they get. Times are Unix milliseconds."""

from collections.abc import Collection
from typing import Literal, TypeAlias

from msgspec import Struct

from placelog.model.commands import Command
from placelog.model.decisions import Decision, NoticeResult
from placelog.model.facts import Mode, Role
from placelog.model.notes import Settlement
from placelog.model.rounds import Position
from placelog.model.selectors import Selector

HistoryOutcome: TypeAlias = Literal[
    "binding", "preempting", "pending", "gated", "error", "shadow", "external", Settlement, NoticeResult
]
# finished: it has an outcome that the decider has yet to settle.
CommandState: TypeAlias = Literal["queued", "claimed", "finished"]


class HistoryFilter(Struct, frozen=True, kw_only=True):
    """All that is given must hold. An empty collection matches nothing, so `namespaces` can limit access."""

    namespaces: Collection[str] | None = None
    name: str | None = None
    uid: str | None = None
    workload: str | None = None  # as KIND/NAME
    selector: Selector = ()  # on the pod's latest labels
    node: str | None = None
    outcomes: Collection[str] | None = None
    since_ms: int | None = None  # inclusive
    until_ms: int | None = None  # inclusive
    search: str | None = None  # a part of the pod's name or its workload's


class HistoryEntry(Struct, frozen=True):
    seq: int
    id: str
    round: int
    time_ms: int
    namespace: str
    name: str
    uid: str
    workload: str
    node: str
    outcome: HistoryOutcome
    outcome_message: str
    settled_ms: int | None
    message: str
    repeats: int  # later tries that ended the same way
    last_tried_ms: int

    @property
    def pod(self) -> str:
        return f"{self.namespace}/{self.name}"


class DecisionEntry(Struct, frozen=True):
    entry: HistoryEntry
    decision: Decision


class PodEntry(Struct, frozen=True):
    uid: str
    namespace: str
    name: str
    workload: str
    labels: dict[str, str]
    scheduler_name: str
    created_ms: int
    seen_ms: int
    node: str
    bound_ms: int | None  # None also for a pod that was already bound when first seen
    bound_by: str  # a decision's id; empty when another scheduler bound it
    preempted_ms: int | None
    preempted_by: str  # a decision's id
    gone_ms: int | None
    gone_reason: str
    disrupted_ms: int | None = None
    disruption: str = ""  # the reason of its DisruptionTarget condition


class Match(Struct, frozen=True):
    namespace: str
    name: str
    uid: str
    workload: str
    node: str
    seen_ms: int
    gone_ms: int | None


class Matches(Struct, frozen=True):
    pods: list[Match]  # the latest of each name: whole names first, then the pods that exist, then the last to go
    workloads: list[tuple[str, str]]  # namespace and KIND/NAME, whole names first
    more: bool


class PendingPod(Struct, frozen=True):
    pod: PodEntry
    latest: HistoryEntry | None


class NodeEntry(Struct, frozen=True):
    time_ms: int
    node: str
    change: str


class CommandEntry(Struct, frozen=True):
    command: Command
    state: CommandState
    created_ms: int
    result: str
    message: str


class CommandCount(Struct, frozen=True):
    kind: str
    state: CommandState
    count: int
    oldest_ms: int


WARNING = "warning: "  # begins the status of a service that goes on working


class ServiceEntry(Struct, frozen=True):
    role: Role
    holder: str
    epoch: int
    since_ms: int
    beat_ms: int
    status: str


class RoundEntry(Struct, frozen=True):
    number: int
    time_ms: int
    position: Position


class ClusterEntry(Struct, frozen=True):
    name: str
    mode: Mode
    first_round: int
    last_round: int
    derived_from_round: int | None = None  # earlier rounds were stored without requests, queues and changes


class Signed(Struct, frozen=True):
    first_round: int
    last_round: int
    statement: bytes  # a signing.Statement
    signature: bytes


class TimedDecision(Struct, frozen=True):
    """A decision apart from its round."""

    round: int
    time_ms: int
    decision: Decision


class Unpacked(Struct, frozen=True):
    """An archive that has been made into a temporary ledger."""

    name: str
    cluster: str
    data_dir: str
    end_ms: int  # of its last round, which stands for the present


class Pruned(Struct, frozen=True):
    first_round: int
    rounds: int
    decisions: int
    pods: int
    node_changes: int
    snapshots: int
