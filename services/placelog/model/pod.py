"""The scheduling view of a pod. It holds no env values, commands or args."""

import re
from typing import Literal

from msgspec.structs import replace

from placelog.model.base import Allocation, Record, View
from placelog.model.gpu import GpuNeed, GpuShare
from placelog.model.guards import DAEMON_POD, MIRROR, Guards
from placelog.model.node import Taint
from placelog.model.selectors import NodeAffinity, Operator, Requirement, Selector

DECISION_ANNOTATION = "placelog.io/decision"
DEFAULTED_ANNOTATION = "placelog.io/defaulted"
GANG_LABEL = "scheduling.x-k8s.io/pod-group"
NOT_YET = 2**62  # `bound_ms` of a pod that is placed, and not yet seen bound
# Views before 3 spell these Gt and Lt, and there they tolerate nothing.
_COMPARISONS: dict[str, Operator] = {">": "Gt", "<": "Lt"}
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


class Toleration(Record, frozen=True, cache_hash=True):
    key: str = ""
    op: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        if self.op in _COMPARISONS:
            canonical = all(_CANONICAL_INTEGER.fullmatch(value) for value in (self.value, taint.value))
            return canonical and Requirement(self.key, _COMPARISONS[self.op], (self.value,)).accepts(taint.value)
        return self.op == "Exists" or (self.op == "Equal" and self.value == taint.value)


class HostPort(Record, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = "0.0.0.0"


class PodTerm(Record, frozen=True, cache_hash=True):
    """A pod affinity or anti-affinity term."""

    topology_key: str
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()  # holds the pod's own when the term names neither a list nor a selector
    namespace_selector: Selector | None = None
    weight: int = 0  # preferred terms only: positive attracts, negative repels


class Spread(Record, frozen=True, cache_hash=True):
    """A topology spread constraint, with matchLabelKeys already merged into the selector."""

    topology_key: str
    max_skew: int
    hard: bool = True
    selector: Selector | None = None
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class ClaimUse(Record, frozen=True):
    claim: str  # for a generic ephemeral volume, POD-VOLUME
    ephemeral: bool = False


class InlineDisk(Record, frozen=True):
    """A disk named in the pod itself, which two pods on one node may be unable to share."""

    type: Literal["gcePersistentDisk", "awsElasticBlockStore", "iscsi", "rbd", "azureDisk", "cinder", "portworxVolume"]
    id: str  # pdName, volumeID, iqn, diskName or POOL/IMAGE
    read_only: bool = False
    monitors: tuple[str, ...] = ()  # rbd only


class Size(Record, frozen=True, array_like=True):
    """One container's own amounts; 0 where it names none."""

    cpu_request: int = 0
    memory_request: int = 0
    cpu_limit: int = 0
    memory_limit: int = 0
    init: bool = False


class ClaimSource(Record, frozen=True):
    """An entry of spec.resourceClaims. It names a claim or a template."""

    name: str
    claim: str = ""
    template: str = ""


class ExtendedRequest(Record, frozen=True, array_like=True):
    """One container's request of an extended resource, which devices may provide."""

    resource: str
    amount: int
    container: str
    index: int  # of the container, counting init containers first
    position: int  # of the resource among the container's requests, by name
    brief: bool = False  # an init container that ends before the next starts


class PodSpec(Record, frozen=True):
    """What replicas have in common. CPU is in millicores, every other resource in units; zero amounts are left out."""

    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preempts: bool = True
    requests: dict[str, int] = {}
    # Where NodeResourcesFit's score counts other amounts than `requests`: it assumes 100m and 200Mi for a container
    # that names none, and it ignores the pod-level requests of the pod being placed. A zero here is meant.
    placed_score_requests: dict[str, int] = {}
    incoming_score_requests: dict[str, int] = {}
    node_selector: Selector = ()
    node_affinity: NodeAffinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    images: tuple[str, ...] = ()  # one per container and init container, with :latest added where untagged
    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[InlineDisk, ...] = ()
    gates: tuple[str, ...] = ()
    resource_claims: tuple[str, ...] = ()
    unknown_keys: tuple[str, ...] = ()  # paths without indexes, such as spec.tolerations.newKey
    sizes: tuple[Size, ...] = ()
    gpu: GpuNeed | None = None
    claim_sources: tuple[ClaimSource, ...] = ()  # before view 3 there are only their names, in `resource_claims`
    extended: tuple[ExtendedRequest, ...] = ()
    node_features: tuple[str, ...] = ()  # that its node must declare
    volume_images: tuple[str, ...] = ()
    deadline_s: int = 0  # it ends within this long of its start
    limits: dict[str, int] = {}  # of the whole pod, as a ResourceQuota counts them
    scopes: tuple[str, ...] = ()  # a quota's that it is in: BestEffort, Terminating, CrossNamespacePodAffinity


class LocalVolume(Record, frozen=True, array_like=True):
    name: str
    source: Literal["emptyDir", "memory", "hostPath"]  # memory is an emptyDir of that medium


class Owner(Record, frozen=True):
    """The controlling owner."""

    kind: str
    name: str
    uid: str = ""


class GroupRef(Record, frozen=True, cache_hash=True):
    kind: str  # of the group's view
    name: str


def gang_key(namespace: str, group: GroupRef) -> str:
    return f"{namespace}/{group.name}" + ("" if group.kind == "PodGroup" else f"/{group.kind}")


class Pod(View, frozen=True, kw_only=True):
    spec: PodSpec
    labels: dict[str, str] = {}
    owner: Owner | None = None
    created_ms: int = 0
    node: str = ""
    nominated_node: str = ""
    decision_id: str = ""  # from DECISION_ANNOTATION
    started_ms: int = 0
    terminating: bool = False
    preempted: bool = False  # DisruptionTarget=True with reason PreemptionByScheduler
    unschedulable: bool = False  # PodScheduled=False with reason Unschedulable
    finished: Literal["", "Succeeded", "Failed"] = ""
    finish_reason: str = ""  # status.reason, such as OutOfcpu
    bound_ms: int = 0  # when PodScheduled turned true, to the second
    defaulted: str = ""  # from DEFAULTED_ANNOTATION: what placelog changed as the pod was created
    gpus: tuple[GpuShare, ...] = ()
    generated_claims: dict[str, str] = {}  # by the entry that names a template; empty if it needs no claim
    group: GroupRef | None = None  # unless GANG_LABEL names it
    role: str = ""  # in its group
    running: bool = False  # for its group's status; a pod in none is spared the fact
    unready: Literal["", "Pending", "Running"] = ""  # the phase of a bound pod that is not Ready
    disruption: str = ""  # the reason of a true DisruptionTarget condition
    local_data: tuple[LocalVolume, ...] = ()
    guards: Guards = ()
    priority_class: str = ""
    runs_once: bool = False  # its restartPolicy is not Always
    finalizers: tuple[str, ...] = ()  # while it is terminating

    @property
    def gang(self) -> GroupRef | None:
        if self.group is None and (name := self.labels.get(GANG_LABEL)):
            return GroupRef("PodGroup", name)
        return self.group

    @property
    def gang_key(self) -> str:
        """Equal for the members of one gang; empty if it is in none."""
        return gang_key(self.namespace, gang) if (gang := self.gang) else ""

    @property
    def is_tied_to_node(self) -> bool:
        """A DaemonSet's or a static pod, which would come straight back."""
        return self.owner is not None and self.owner.kind in ("DaemonSet", "Node")

    @property
    def is_static(self) -> bool:
        return (self.owner is not None and self.owner.kind == "Node") or MIRROR in dict(self.guards)

    @property
    def is_daemon(self) -> bool:
        """Tied to its node, or declared so to the autoscaler by a controller of another kind."""
        return self.is_tied_to_node or self.is_static or (DAEMON_POD, "true") in self.guards

    def placed_on(self, node: str, allocations: tuple[Allocation, ...] = ()) -> "Pod":
        """The pod as it holds room before it is seen bound."""
        pod = replace(self, node=node, gpus=(), bound_ms=NOT_YET)
        for allocation in allocations:
            pod = replace(pod, **allocation.pod_fields())
        return pod

    @property
    def workload(self) -> str:
        """The workload as people name it: Deployment/web rather than ReplicaSet/web-5d9c."""
        if self.owner is None:
            return ""
        suffix = "-" + self.labels.get("pod-template-hash", "\0")
        if self.owner.kind == "ReplicaSet" and self.owner.name.endswith(suffix):
            return f"Deployment/{self.owner.name.removesuffix(suffix)}"
        return f"{self.owner.kind}/{self.owner.name}"
