"""What kubectl drain and the autoscalers refuse before they evict anything."""

import re
from dataclasses import dataclass

from placelog.engine import State
from placelog.model import guards
from placelog.model.controllers import DaemonSet
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.sim.whatif.answers import Blocker, BlockerKind

_CONTROL_PLANE = {f"node-role.kubernetes.io/{role}" for role in ("control-plane", "controlplane", "master", "etcd")}
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"  # which its controller removes at once
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|h|m|s)")
_UNIT_MS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def blocker(kind: BlockerKind, pod: Pod, message: str) -> Blocker:
    return Blocker(kind=kind, pod=pod.key, node=pod.node, message=message)


@dataclass(frozen=True)
class Kubectl:
    """kubectl drain --ignore-daemonsets, with these flags."""

    delete_emptydir_data: bool = False
    force: bool = False

    def objection(self, pod: Pod, now_ms: int) -> Blocker | None:
        if pod.owner is None and not self.force:
            return blocker("bare_pod", pod, "no controller would create it again, so kubectl drain needs --force")
        scratch = [volume.name for volume in pod.local_data if volume.source != "hostPath"]
        if scratch and not self.delete_emptydir_data:
            message = f"its emptyDir {', '.join(scratch)} would be lost, so kubectl drain needs --delete-emptydir-data"
            return blocker("local_data", pod, message)
        return None

    def hindrance(self, state: State, pod: Pod, node: Node) -> Blocker | None:
        """What stops kubectl at any pod of the node, even one that needs no new place."""
        objects, owner = state.cluster.objects, pod.owner
        if pod.is_static:
            return None
        if owner and owner.kind == "DaemonSet":
            all_known = not state.feed.lacks("DaemonSet") if state.feed.epoch else objects.everywhere(DaemonSet)
            if all_known and not objects.get(DaemonSet, owner.name, pod.namespace) and not self.force:
                return blocker("bare_pod", pod, f"its DaemonSet {owner.name} is gone, so kubectl drain needs --force")
        elif is_unreachable(node):
            return blocker("stuck", pod, "its node is unreachable, so no kubelet would confirm that it is gone")
        elif held := [name for name in pod.finalizers if name != _JOB_TRACKING]:
            return blocker("stuck", pod, f"it is terminating, and kubectl would wait for the finalizer {held[0]}")
        return None


@dataclass(frozen=True)
class Autoscaler:
    """The cluster autoscaler's default rules, with Karpenter's annotations."""

    def objection(self, pod: Pod, now_ms: int) -> Blocker | None:
        notes = dict(pod.guards)
        if annotation := opt_out(pod, now_ms):
            return blocker("opt_out", pod, f"it has the annotation {annotation}")
        if notes.get(guards.SAFE_TO_EVICT) == "true":
            return None
        if pod.owner is None:
            return blocker("bare_pod", pod, "no controller would create it again")
        safe = {name.strip() for name in notes.get(guards.SAFE_LOCAL_VOLUMES, "").split(",")}
        if lost := [
            f"{one.source} {one.name}" for one in pod.local_data if one.source != "memory" and one.name not in safe
        ]:
            message = f"it keeps data in {', '.join(lost)}, which {guards.SAFE_LOCAL_VOLUMES} does not list"
            return blocker("local_data", pod, message)
        return None


@dataclass(frozen=True)
class Planner(Autoscaler):
    """A plan is nobody's duty, so it also heeds a mere preference, and loses no pod."""

    def objection(self, pod: Pod, now_ms: int) -> Blocker | None:
        if guards.PREFER_NO_EVICTION in dict(pod.guards):
            return blocker("opt_out", pod, f"it has the annotation {guards.PREFER_NO_EVICTION}")
        if pod.owner is None:
            return blocker("bare_pod", pod, "no controller would create it again")
        return super().objection(pod, now_ms)


def opt_out(pod: Pod, now_ms: int) -> str:
    """The annotation that asks autoscalers to leave the pod alone."""
    for key, value in pod.guards:
        if key == guards.SAFE_TO_EVICT:
            asks = value in ("false", "on-completion")
        elif key == guards.DO_NOT_DISRUPT and value and not _DURATION.sub("", value):
            for_ms = sum(float(amount) * _UNIT_MS[unit] for amount, unit in _DURATION.findall(value))
            asks = not pod.started_ms or now_ms < pod.started_ms + for_ms
        else:
            asks = key in (guards.DO_NOT_DISRUPT, guards.DO_NOT_EVICT) and value == "true"
        if asks:
            return f"{key}={value}"
    return ""


def keeps_node(state: State, node: Node) -> Blocker | None:
    """Why no autoscaler would remove the node, whatever could leave it."""
    roles = (*node.labels, *(taint.key for taint in node.taints))
    statics = (pod.name for pod in state.cluster.residents.on_node[node.name].values() if pod.is_static)
    if _CONTROL_PLANE.intersection(roles) or any(name.startswith(("kube-apiserver-", "etcd-")) for name in statics):
        return Blocker(kind="control_plane", pod="", node=node.name, message="it is a control-plane node")
    for key, value in node.guards:
        if value == "true":
            return Blocker(kind="opt_out", pod="", node=node.name, message=f"it has the annotation {key}={value}")
    return None


def is_unreachable(node: Node) -> bool:
    return any(taint.key == "node.kubernetes.io/unreachable" for taint in node.taints)
