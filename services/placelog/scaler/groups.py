"""The configured node groups as they stand in the cluster."""

from dataclasses import dataclass

from msgspec.structs import replace

from placelog.engine import State
from placelog.model import gpu
from placelog.model.devices import ResourceSlice
from placelog.model.node import Node
from placelog.model.scale_up import NodeGroup, ScaleUp
from placelog.sim.whatif.groups import drivers_of, template_of
from placelog.sim.whatif.slices import slices_of

_KARPENTER_LABEL = "karpenter.sh/nodepool"
_LEAVING = "ToBeDeletedByClusterAutoscaler"
# Cluster Autoscaler leaves these out of its templates too.
_STARTUP_TAINTS = (
    "node.cloudprovider.kubernetes.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)


@dataclass(frozen=True)
class Group:
    config: NodeGroup
    members: list[Node]
    template: Node | None  # None if none is configured and no member can stand in
    slices: tuple[ResourceSlice, ...] = ()  # of a member, as the config cannot describe them
    without_slices: frozenset[str] = frozenset()  # the members whose drivers have yet to publish theirs
    like: str = ""  # the member whose static pods and CSI drivers a new node has too

    @property
    def is_karpenters(self) -> bool:
        nodes = [*self.members, self.template] if self.template else self.members
        return _KARPENTER_LABEL in self.config.labels or any(_KARPENTER_LABEL in node.labels for node in nodes)

    def unfinished(self) -> list[tuple[Node, Node]]:
        """The members that may still be starting, each with what it will be once it has."""
        if (template := self.template) is None:
            return []
        pairs = []
        for node in self.members:
            barred = any(one.effect != "PreferNoSchedule" and one not in template.taints for one in node.taints)
            lacking = {name: n for name, n in template.allocatable.items() if n and not node.allocatable.get(name)}
            gpus, leaving = node.gpus or template.gpus, any(one.key == _LEAVING for one in node.taints)
            lacks_devices = gpus != node.gpus or node.name in self.without_slices
            if (barred or lacking or lacks_devices) and not (node.unschedulable or leaving):
                ready = replace(node, taints=template.taints, allocatable=node.allocatable | lacking, gpus=gpus)
                pairs.append((node, ready))
        return pairs


def groups_in(state: State, settings: ScaleUp) -> dict[str, Group]:
    nodes = sorted((node for node in state.cluster.nodes.views if node is not None), key=lambda node: node.name)
    groups = {}
    for config in settings.groups:
        members = [node for node in nodes if config.includes(node)]
        published = {node.name: slices_of(state.cluster, node.name) for node in members}
        slices = max(published.values(), key=len, default=())
        without = frozenset(name for name, own in published.items() if slices and not own)
        member = _like_a_member(state, members)
        template = _template(config.template, member)
        groups[config.name] = Group(config, members, template, slices, without, member.name if member else "")
    return groups


def _template(configured: Node | None, member: Node | None) -> Node | None:
    """The config cannot describe shared GPUs, so a member's stand in."""
    if configured is None or member is None or not member.gpus:
        return configured or member
    slots = {gpu.COUNT: member.allocatable.get(gpu.COUNT, 0)}
    return replace(configured, gpus=member.gpus, allocatable=configured.allocatable | slots)


def _like_a_member(state: State, members: list[Node]) -> Node | None:
    """One that has finished starting has the fewest taints, and shows its devices and CSI drivers."""

    def unreadiness(node: Node) -> tuple[int, int, int]:
        shown = sum(map(bool, (*node.allocatable.values(), node.gpus)))
        return len(node.taints), -shown, -drivers_of(state.cluster, node)

    if not members:
        return None
    template = template_of(min(members, key=unreadiness))
    return replace(template, taints=tuple(one for one in template.taints if not one.key.startswith(_STARTUP_TAINTS)))
