"""Node groups, and the nodes that they would add."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from placelog.engine import Cluster, Sandbox, State, Transaction
from placelog.model.devices import ResourceSlice
from placelog.model.facts import Upsert
from placelog.model.kinds import AnyView
from placelog.model.node import Node
from placelog.model.pod import Owner, Pod
from placelog.model.selectors import Requirement, matches
from placelog.model.storage import CSINode, CSIStorageCapacity
from placelog.query.words import some
from placelog.sim.importers.controllers import runs_on
from placelog.sim.whatif import daemons
from placelog.sim.whatif.slices import copied_to
from placelog.sim.whatif.topology import cluster_wide, topology_for

# What the node controller says of one node at one time, and so no part of a template.
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler")


@dataclass(frozen=True)
class NodeGroup:
    name: str
    template: Node  # its name, UID and hostname label are replaced
    max_new: int
    cost: float = 1.0  # of one node, in any unit
    daemons: tuple[Pod, ...] | None = None  # on each new node; None works them out
    slices: tuple[ResourceSlice, ...] = ()  # each new node gets copies
    like: str = ""  # the node that the template was taken from


def template_of(node: Node) -> Node:
    """What a new node of the same group as this one would look like."""
    taints = tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS))
    return replace(node, taints=taints, unschedulable=False, images={})


def stays_with_its_node(pod: Pod) -> bool:
    """A DaemonSet's pod, or the mirror of a static one."""
    return pod.owner is not None and pod.owner.kind in ("DaemonSet", "Node")


def drivers_of(cluster: Cluster, node: Node) -> int:
    csi_node = cluster.objects.get(CSINode, node.name)
    return len(csi_node.limits) + len(csi_node.unlimited) if csi_node else 0


class Mould:
    """Makes a group's nodes. What a template cannot say comes from a model: its `like`, or the most similar node."""

    def __init__(self, group: NodeGroup, state: State) -> None:
        cluster, self.group = state.cluster, group
        named = cluster.nodes.get(group.like)
        models = [named] if named else daemons.most_like(cluster, group.template)
        # One that has just joined has no drivers yet.
        model = max(models, key=lambda node: drivers_of(cluster, node), default=None)
        labels, self._own_labels = topology_for(cluster, group.template, model)
        self.template = replace(group.template, labels=labels)
        self._csi_node: CSINode | None = None
        self._capacities: list[CSIStorageCapacity] = []
        self.notes: list[str] = []
        self.daemons = self._daemons(state, models, model) if group.daemons is None else group.daemons
        if model is None:
            return
        self._csi_node = cluster.objects.get(CSINode, model.name)
        for view in cluster.objects.everywhere(CSIStorageCapacity):
            if any(need.key in self._own_labels for need in view.topology or ()) and matches(
                view.topology, model.labels
            ):
                self._capacities.append(view)
        lent = ["static pods"] * any(pod.is_static for pod in self.daemons)
        lent += ["volume limits"] * bool(self._csi_node and self._csi_node.limits)
        if lent and not named:
            what = " and ".join(lent)
            self.notes.append(f"New nodes of {group.name} get the {what} of {model.name}, the most similar node")

    def _daemons(self, state: State, models: list[Node], model: Node | None) -> tuple[Pod, ...]:
        cluster, node = state.cluster, self.node(next(self.free_names(state.cluster)))
        # No waiting pod may count on these labels, but the DaemonSets that select them are likely to come.
        likely = replace(node, labels=cluster_wide(cluster, node) | node.labels)
        known = tuple(daemons.of_templates(state, node, likely))
        if model is None:
            return known
        copied = daemons.copied(cluster, model, likely)
        if assumed := [daemons.stem(pod) for pod in known if not runs_on(pod, node)]:
            self.notes.append(f"New nodes of {self.group.name} run {some(assumed)}, for labels that every node has")
        instead = f"so new nodes of {self.group.name} run those of {model.name}, and may run more"
        if lacking := state.feed.lacks("DaemonSet"):
            self.notes.append(f"The record holds no DaemonSets, as {lacking}, {instead}")
        elif any(pod.is_tied_to_node for pod in copied):
            self.notes.append(f"Some DaemonSets are known only by their pods, {instead}")
        return (*known, *copied, *daemons.static(cluster, models, node, is_named=model.name == self.group.like))

    def room(self, resource: str) -> int:
        """What an empty node has left once its daemons run."""
        used = sum(1 if resource == "pods" else pod.spec.requests.get(resource, 0) for pod in self.daemons)
        return max(0, self.template.allocatable.get(resource, 0) - used)

    def free_names(self, cluster: Cluster) -> Iterator[str]:
        names = (f"{self.group.name}-new-{number}" for number in count(1))
        return (name for name in names if name not in cluster.nodes.rows)

    def node(self, name: str) -> Node:
        labels = self.template.labels | dict.fromkeys(self._own_labels, name)
        return replace(self.template, uid=f"whatif/{name}", name=name, labels=labels)

    def daemons_on(self, name: str, now_ms: int) -> list[Pod]:
        return [
            Pod(
                uid=f"whatif/{name}/{index}",
                name=f"{daemons.stem(pod)}-{name}",
                namespace=pod.namespace,
                spec=pod.spec,
                labels=pod.labels,
                owner=Owner("Node", name) if pod.is_static else pod.owner,
                guards=pod.guards,
                node=name,
                created_ms=now_ms,
                bound_ms=now_ms,
            )
            for index, pod in enumerate(self.daemons)
        ]

    def storage_of(self, name: str) -> Iterator[AnyView]:
        """What the node's CSI drivers publish. A local driver has as much room as the model has left."""
        if self._csi_node:
            yield replace(self._csi_node, uid=f"whatif/{name}/CSINode", name=name)
        for view in self._capacities:
            here = (
                Requirement(need.key, "In", (name,)) for need in view.topology or () if need.key in self._own_labels
            )
            yield replace(view, uid=f"whatif/{name}/{view.key}", name=f"{name}/{view.name}", topology=tuple(here))

    def add_to(self, sandbox: Sandbox, name: str) -> None:
        for view in (*copied_to(name, self.group.slices), *self.storage_of(name)):
            sandbox.tell(Upsert(view))
        sandbox.tell(Upsert(self.node(name)))
        for pod in self.daemons_on(name, sandbox.now_ms):
            sandbox.tell(Upsert(pod))

    def try_in(self, trial: Transaction, name: str) -> int:
        """Returns the new node's row. A rollback leaves its slices and storage, which no other node reaches."""
        for view in (*copied_to(name, self.group.slices), *self.storage_of(name)):
            trial.cluster.objects.put(view)
        trial.put_node(name, self.node(name))
        for pod in self.daemons_on(name, trial.cluster.now_ms):
            trial.place(pod, name)
        return trial.cluster.nodes.rows[name]
