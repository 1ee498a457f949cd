"""Notes: what folding in a record means for the ledger's tables. They are derived, so they are not hashed."""

from typing import Literal, TypeAlias

from placelog.model.base import Record
from placelog.model.pod import Pod


class PodSeen(Record, frozen=True):
    """A pod appeared, its labels changed, or it is unbound again. It may already be bound."""

    time_ms: int
    pod: Pod
    queue: str = ""
    requests: dict[str, int] = {}  # with the devices of its claims, by class
    gpu_milli: int = 0  # thousandths of a GPU, however it asks for them


class PodRecounted(PodSeen, frozen=True):
    """Only its queue or its requests may have changed. The rest of its row stays, as it did before these were kept."""


class PodBound(Record, frozen=True):
    time_ms: int
    uid: str
    node: str
    decision_id: str  # the pod's annotation; empty when another scheduler bound it


class PodGone(Record, frozen=True):
    time_ms: int
    uid: str
    reason: str  # Deleted, Succeeded, Failed, or the kubelet's reason


class PodPreempted(Record, frozen=True):
    """An eviction was decided; if it is refused or withdrawn, a note with an empty decision_id follows."""

    time_ms: int
    uid: str
    decision_id: str


class PodDisrupted(Record, frozen=True):
    """The reason of the pod's DisruptionTarget condition changed. It is empty if the condition no longer holds."""

    time_ms: int
    uid: str
    reason: str


class ObjectChanged(Record, frozen=True):
    """A node, a budget, the config or the pause changed. Readers find the differences and put them in words."""

    round: int
    time_ms: int
    kind: str  # Node, PodDisruptionBudget, Config or Paused
    namespace: str
    name: str  # a config's digest
    # JSON, or empty where there was or is none. A node lacks its images, and the labels that did not change.
    before: str
    after: str


class NodeChanged(Record, frozen=True):
    time_ms: int
    node: str
    change: str  # added, removed, cordoned, uncordoned, or what else changed


# `rejected` means the kubelet turned the pod down, and `superseded` that something else bound it to another node.
Settlement: TypeAlias = Literal["bound", "refused", "withdrawn", "gone", "superseded", "rejected"]


class DecisionSettled(Record, frozen=True):
    """A placement's outcome. Only `rejected` may replace `bound`."""

    time_ms: int
    decision_id: str
    uid: str
    outcome: Settlement
    message: str = ""


class CommandSettled(Record, frozen=True):
    """The engine has no more use for this command or its outcome."""

    command_id: str


Note: TypeAlias = (
    PodSeen
    | PodBound
    | PodGone
    | PodPreempted
    | PodDisrupted
    | ObjectChanged
    | NodeChanged
    | DecisionSettled
    | CommandSettled
)
