"""Single changes, to a pod or to nodes, that take away one objection."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from msgspec.structs import replace

from placelog.engine import CORDON, CycleContext
from placelog.model.node import Node, Taint
from placelog.model.pod import HostPort, PodSpec, PodTerm, Spread, Toleration
from placelog.model.quantity import format_amount
from placelog.model.selectors import NodeAffinity, Requirement
from placelog.query import words

# The order in which remedies are offered: what leaves the pod as its owner wrote it comes first.
FREES_ROOM, CHANGES_CLUSTER, CHANGES_POD, AWAITS_NODES = range(4)


@dataclass(frozen=True)
class Fix:
    """Two fixes are equal if they change the same thing, by whatever amount."""

    kind: ClassVar[str]
    rank: ClassVar[int] = CHANGES_POD

    @property
    def size(self) -> float:
        """Orders equal fixes."""
        return 0

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return spec

    def on_node(self, node: Node) -> Node:
        return node

    def on_cluster(self, ctx: CycleContext) -> None:
        """Any other change, made in place on a fork."""

    def text(self, nodes: Sequence[str]) -> str:
        """Completes "fits on 3 nodes …". `nodes` are those that it is made for."""
        raise NotImplementedError


Way: TypeAlias = tuple[Fix, ...]  # all of them are needed


@dataclass(frozen=True)
class AskLess(Fix):
    kind = "request"
    resource: str
    asked: int
    amount: int = field(compare=False)

    @property
    def size(self) -> float:
        return 1 - self.amount / self.asked

    def on_pod(self, spec: PodSpec) -> PodSpec:
        if spec.requests.get(self.resource, 0) <= self.amount:
            return spec
        return replace(spec, requests=spec.requests | {self.resource: self.amount})

    def text(self, nodes: Sequence[str]) -> str:
        # The API server warns of a request such as 1.65Gi, which is no whole number of bytes.
        spelt = format_amount if words.is_bytes(self.resource) else words.number_of
        return f"with {self.resource} at most {spelt(self.resource, self.amount)}"


@dataclass(frozen=True)
class FreeRoom(Fix):
    kind = "free"
    rank = FREES_ROOM
    resource: str
    asked: int
    amount: int = field(compare=False)

    @property
    def size(self) -> float:
        return self.amount / self.asked

    def on_node(self, node: Node) -> Node:
        more = node.allocatable.get(self.resource, 0) + self.amount
        return replace(node, allocatable=node.allocatable | {self.resource: more})

    def text(self, nodes: Sequence[str]) -> str:
        if self.resource == "pods":
            return f"if {nodes[0]} runs {words.count(self.amount, 'pod')} fewer"
        return f"if {words.amount_of(self.resource, self.amount, up=True)} is freed on {nodes[0]}"


@dataclass(frozen=True)
class RaiseLimit(Fix):
    kind = "limit"
    rank = CHANGES_CLUSTER
    queue: str
    resource: str
    limit: int
    amount: int = field(compare=False)

    def on_cluster(self, ctx: CycleContext) -> None:
        config = ctx.cluster.config
        queues = tuple(
            replace(one, limit=tuple((dict(one.limit) | {self.resource: self.amount}).items()))
            if one.name == self.queue
            else one
            for one in config.queues
        )
        if queues != config.queues:  # a new tree has the use of every queue counted again
            ctx.cluster.config = replace(config, queues=queues)

    def text(self, nodes: Sequence[str]) -> str:
        old, new = words.number_of(self.resource, self.limit), words.number_of(self.resource, self.amount, up=True)
        return f"if queue {self.queue}'s limit of {self.resource} is raised from {old} to {new}"


@dataclass(frozen=True)
class Tolerate(Fix):
    kind = "toleration"
    taint: Taint

    def on_pod(self, spec: PodSpec) -> PodSpec:
        toleration = Toleration(self.taint.key, "Equal", self.taint.value, self.taint.effect)
        return replace(spec, tolerations=(*spec.tolerations, toleration))

    def text(self, nodes: Sequence[str]) -> str:
        return f"if it tolerates {self.taint}"


@dataclass(frozen=True)
class Uncordon(Fix):
    kind = "uncordon"
    rank = CHANGES_CLUSTER

    def on_node(self, node: Node) -> Node:
        return replace(node, unschedulable=False, taints=tuple(one for one in node.taints if one.key != CORDON.key))

    def text(self, nodes: Sequence[str]) -> str:
        return f"if {words.some(nodes)} {'is' if len(nodes) == 1 else 'are'} uncordoned"


@dataclass(frozen=True)
class Recover(Fix):
    """For the taints that mark a node as failing or in maintenance, which it would be bad advice to tolerate."""

    kind = "recover"
    rank = AWAITS_NODES
    key: str

    def on_node(self, node: Node) -> Node:
        return replace(node, taints=tuple(taint for taint in node.taints if taint.key != self.key))

    def text(self, nodes: Sequence[str]) -> str:
        if not self.key.startswith("node.kubernetes.io/"):
            return f"if the taint {self.key} is lifted from {words.some(nodes)}"
        return f"if {words.some(nodes)} {'recovers' if len(nodes) == 1 else 'recover'} from {self.key}"


@dataclass(frozen=True)
class DropSelector(Fix):
    kind = "node-selector"
    need: Requirement

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return replace(spec, node_selector=tuple(need for need in spec.node_selector if need != self.need))

    def text(self, nodes: Sequence[str]) -> str:
        return f"without the nodeSelector {words.selector((self.need,))}"


@dataclass(frozen=True)
class DropNodeAffinity(Fix):
    kind = "node-affinity"
    need: Requirement

    def on_pod(self, spec: PodSpec) -> PodSpec:
        affinity = spec.node_affinity or NodeAffinity()
        if affinity.required is None:
            return spec
        terms = tuple(
            replace(term, labels=tuple(need for need in term.labels if need != self.need))
            for term in affinity.required
            if term.labels or term.fields
        )
        # A term with nothing left would match no node, where the point is that it matches all.
        emptied = any(not term.labels and not term.fields for term in terms)
        return replace(spec, node_affinity=replace(affinity, required=None if emptied else terms))

    def text(self, nodes: Sequence[str]) -> str:
        return f"without the node affinity {words.selector((self.need,))}"


@dataclass(frozen=True)
class DropPort(Fix):
    kind = "port"
    port: HostPort

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return replace(spec, host_ports=tuple(port for port in spec.host_ports if port != self.port))

    def text(self, nodes: Sequence[str]) -> str:
        return f"without host port {self.port.port}/{self.port.protocol}"


@dataclass(frozen=True)
class AllowSkew(Fix):
    kind = "spread"
    rule: Spread
    skew: int = field(compare=False)

    @property
    def size(self) -> float:
        return self.skew

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return _with_rule(spec, self.rule, replace(self.rule, max_skew=self.skew))

    def text(self, nodes: Sequence[str]) -> str:
        return f"with maxSkew {self.skew} over {self.rule.topology_key}"


@dataclass(frozen=True)
class SoftenSpread(Fix):
    kind = "spread"
    rule: Spread

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return _with_rule(spec, self.rule, replace(self.rule, hard=False))

    def text(self, nodes: Sequence[str]) -> str:
        return f"with ScheduleAnyway for its spread over {self.rule.topology_key}"


def _with_rule(spec: PodSpec, old: Spread, new: Spread) -> PodSpec:
    return replace(spec, spread=tuple(new if rule == old else rule for rule in spec.spread))


@dataclass(frozen=True)
class DropAffinity(Fix):
    kind = "pod-affinity"

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return replace(spec, affinity=())

    def text(self, nodes: Sequence[str]) -> str:
        return "without its required pod affinity"


@dataclass(frozen=True)
class DropAntiAffinity(Fix):
    kind = "pod-anti-affinity"
    term: PodTerm

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return replace(spec, anti_affinity=tuple(term for term in spec.anti_affinity if term != self.term))

    def text(self, nodes: Sequence[str]) -> str:
        return (
            f"without its anti-affinity to pods with {words.selector(self.term.selector)}, by {self.term.topology_key}"
        )


@dataclass(frozen=True)
class Ungate(Fix):
    kind = "gates"

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return replace(spec, gates=())

    def text(self, nodes: Sequence[str]) -> str:
        return "once its scheduling gates are removed"


@dataclass(frozen=True)
class NameScheduler(Fix):
    kind = "scheduler-name"
    name: str

    def on_pod(self, spec: PodSpec) -> PodSpec:
        return replace(spec, scheduler_name=self.name)

    def text(self, nodes: Sequence[str]) -> str:
        return f"with schedulerName {self.name}"
