"""Which parked pods a change could help. It may wake too many, never too few."""

from collections.abc import Iterable

from placelog.engine.plugins import node_affinity, taint_toleration
from placelog.engine.plugins.base import Ask
from placelog.engine.plugins.node_resources_fit import FitTrial, demand
from placelog.engine.plugins.pod_topology_spread import constraints_of
from placelog.engine.plugins.volume_slots import handles_of
from placelog.engine.preemption import awaits_victims
from placelog.engine.queue import GANG_PREFIX, Waiting
from placelog.engine.state import State
from placelog.model.config import Profile
from placelog.model.decisions import Decision
from placelog.model.pod import GANG_LABEL, Pod
from placelog.model.selectors import matches

NODES = 1  # a node appears or changes, or the config does
ROOM = 2  # a pod leaves a node
PEERS = 4  # a pod that it attracts, avoids, spreads from or shares a volume with comes or goes
STORAGE = 8
ANY_ROOM = 16  # a pod leaves any node, even one that it could not use

MIN_RESOURCES = "minResources"
# Pods leaving cannot change what these say of a node. Any other may only have spoken first, ahead of a lack of room.
_FIXED_PLUGINS = {"NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity", "VolumeZone"}
_FIXED_PLUGINS |= {"Cluster", "Profile", "Unreadable", "Unsupported", "Watcher"}


def concerns_of(state: State, pod: Pod) -> int:
    """The changes that could help this pod, whatever it was turned down for."""
    spec, profile = pod.spec, state.profile_for(pod)
    if GANG_LABEL in pod.labels:  # its wakes may have to stand for the other members'
        return NODES | ROOM | PEERS | STORAGE
    spreads = any(rule.hard for rule in spec.spread or (profile and profile.default_spread) or ())
    social = spec.affinity or spec.anti_affinity or spreads or spec.claims or spec.disks
    return NODES | PEERS * bool(social) | STORAGE * bool(spec.claims or spec.disks)


def wakes_after(state: State, pod: Pod, decision: Decision) -> int:
    if decision.result == "gated":
        return 0
    rejections = decision.explanation.rejections
    wants_room = decision.node or any(rejection.plugin not in _FIXED_PLUGINS for rejection in rejections)
    wants_total = any(MIN_RESOURCES in rejection.reason for rejection in rejections)
    return concerns_of(state, pod) | ROOM * bool(wants_room) | ANY_ROOM * wants_total


def wake_all(state: State, change: int) -> None:
    for oldest in state.queue.oldest_parked():
        if oldest.wakes & change:
            state.queue.wake(oldest.group)


def pod_moved(state: State, old: Pod | None, new: Pod | None) -> None:
    """A resident or a nominee came, went or changed."""
    if old and new and _footprint(old) == _footprint(new):
        return
    moved = [pod for pod in (old, new) if pod is not None]
    for pod in moved:
        if GANG_LABEL in pod.labels:  # it counts toward its gang's quorum, whoever placed it
            state.queue.wake(f"{GANG_PREFIX}{pod.namespace}/{pod.labels[GANG_LABEL]}")
    for oldest in state.queue.oldest_parked():
        if new is not None and oldest.signature.startswith("shadow|"):
            state.queue.wake(oldest.group)  # a shadow holds no room, so the room that it found may now be taken
            continue
        # Any pod may have been kept out by the anti-affinity of the one that left.
        may_care = oldest.wakes & PEERS or (old is not None and oldest.wakes)
        if may_care and any(_is_helped(state, oldest, pod, old, moved) for pod in _speakers(state, oldest)):
            state.queue.wake(oldest.group)


def _footprint(pod: Pod) -> tuple[object, ...]:
    return pod.node, pod.terminating, pod.preempted, pod.labels, pod.spec


def _speakers(state: State, oldest: Waiting) -> Iterable[Pod]:
    uids = state.queue.gangs[oldest.group] if oldest.group.startswith(GANG_PREFIX) else (oldest.uid,)
    return (state.pods[uid] for uid in uids)


def _is_helped(state: State, entry: Waiting, pod: Pod, old: Pod | None, moved: list[Pod]) -> bool:
    profile = state.profile_for(pod)
    if profile is None or pod.uid == moved[0].uid:
        return False
    if old is not None:
        if entry.wakes & ANY_ROOM or any(state.cluster.term_matches(term, pod) for term in old.spec.anti_affinity):
            return True
        if entry.wakes & ROOM and _could_use(state, profile, pod, old.node):
            return True
    return bool(entry.wakes & PEERS) and _concerns(Ask(pod, profile, state.cluster), old, moved)


def _concerns(ask: Ask, old: Pod | None, moved: list[Pod]) -> bool:
    pod, _, cluster = ask
    if old is not None and any(cluster.term_matches(term, old) for term in pod.spec.anti_affinity):
        return True
    for other in moved:
        if any(cluster.term_matches(term, other) for term in pod.spec.affinity):
            return True
        # A volume that a pod on the node already uses needs no new slot.
        mounts = other.spec.claims or other.spec.disks
        if mounts and handles_of(cluster.objects, other) & handles_of(cluster.objects, pod):
            return True
        if other.namespace == pod.namespace and (
            any(matches(rule.selector, other.labels) for rule in constraints_of(ask, hard=True))
            or {use.claim for use in pod.spec.claims} & {use.claim for use in other.spec.claims}
        ):
            return True
    return False


def _could_use(state: State, profile: Profile, pod: Pod, node_name: str) -> bool:
    """Whether the node's labels, taints and resources allow the pod, if need be by preemption."""
    cluster, spec = state.cluster, pod.spec
    node = cluster.nodes.get(node_name)
    if node is None:
        return False
    row = cluster.nodes.rows[node_name]
    if "NodeResourcesFit" in profile.filters:
        trial = FitTrial(cluster.nodes, demand(spec, profile.fit), row)
        for other in cluster.nominated[node_name].values():
            if other.spec.priority >= spec.priority and other.uid != pod.uid:
                trial.shift(other, 1)
        nominated = state.nominations.get(pod.uid, "")
        if trial.code() and spec.preempts and profile.preemption and not awaits_victims(cluster, pod, nominated):
            if nominated == node_name:
                return True  # its victims are gone and it still does not fit, so the nomination must be rethought
            for other in cluster.residents.on_node[node_name].values():
                if other.spec.priority < spec.priority:
                    trial.shift(other, -1)
        if trial.code():
            return False
    if "NodeAffinity" in profile.filters and not node_affinity.allowed_by_pod(cluster.nodes, spec)[row]:
        return False
    blocking = taint_toleration.untolerated(node.taints, spec.tolerations, taint_toleration.HARD)
    return not (blocking and "TaintToleration" in profile.filters)
