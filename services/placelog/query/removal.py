"""Who removed a pod, from its DisruptionTarget condition and what happened to its node just before."""

from placelog.ledger.entries import PodEntry
from placelog.ledger.reading.changes import ChangeFilter
from placelog.query import lookback
from placelog.query.answers import Removal
from placelog.query.changes.differences import Difference, differences
from placelog.query.changes.groups import by_whom, text_of
from placelog.query.changes.listing import DAY_MS
from placelog.query.changes.reading import ChangeLog
from placelog.query.port import Visible
from placelog.runtime.text import iso_time

_EVICTION, _TAINT, _GARBAGE = "EvictionByEvictionAPI", "DeletionByTaintManager", "DeletionByPodGC"
_PREEMPTION, _KUBELET = "PreemptionByScheduler", "TerminationByKubelet"
_REASONS = {
    _EVICTION: "evicted through the Eviction API, as by a drain, an autoscaler or a descheduler",
    _TAINT: "evicted for a NoExecute taint on its node",
    _GARBAGE: "deleted by the pod garbage collector, as its node no longer exists",
    _KUBELET: "ended by the kubelet",
    _PREEMPTION: "preempted by another scheduler",
    "PreemptionByKubeScheduler": "preempted by another scheduler",
    "DeletionByDeviceTaintManager": "evicted for a NoExecute taint on one of its devices",
}
# By status.reason, which the kubelet set long before there was a condition.
_KUBELETS_CAUSES = {
    "Evicted": "as the node ran short of memory, disk or processes, or the pod passed a storage limit",
    "Preempting": "to admit a critical pod",
    **dict.fromkeys(("Terminated", "NodeShutdown", "Shutdown"), "as the node shut down"),
}
_WATCH_SLACK_MS = 2000  # pods and nodes are watched apart, so a cause can be on record after its effect


def removal(pod: PodEntry, reason: str = "") -> Removal | None:
    """None also for placelog's own preemptions, of which the decision says more."""
    cause = _KUBELETS_CAUSES.get(pod.gone_reason)
    reason = reason or pod.disruption or (_KUBELET if cause else "")
    if not reason or (reason == _PREEMPTION and pod.preempted_by):
        return None
    text = _REASONS.get(reason, f"disrupted, with the reason {reason}")
    time = iso_time(pod.disrupted_ms or pod.gone_ms or pod.seen_ms)
    return Removal(time, reason, f"{text}, {cause}" if reason == _KUBELET and cause else text)


async def traced(log: ChangeLog, pod: PodEntry, visible: Visible) -> Removal | None:
    """The same, with the change to the node that led to it."""
    found = removal(pod)
    if found is None:
        last = await lookback.last_unnoted_view(log.ledger, pod) if pod.gone_reason == "Deleted" else None
        return removal(pod, _PREEMPTION) if last and last.preempted else None
    if found.reason not in (_EVICTION, _TAINT, _GARBAGE) or not pod.node or pod.disrupted_ms is None:
        return found
    since_ms, until_ms = pod.disrupted_ms - DAY_MS, pod.disrupted_ms + _WATCH_SLACK_MS
    wanted = ChangeFilter(since_ms=since_ms, until_ms=until_ms, kinds=["Node"], name=pod.node)
    in_force: dict[str, Difference] = {}
    for change in await log.read(wanted, most_rounds=0):
        for one in differences(change):
            if (leads := _leads_to(found.reason, one)) or (leads is False and change.time_ms <= pod.disrupted_ms):
                in_force.pop(one.key, None)
                in_force |= {one.key: one} if leads else {}
    if len(in_force) != 1:  # of several taints, the record does not say which the pod did not tolerate
        return found
    (cause,) = in_force.values()
    text = "evicted by a drain" if found.reason == _EVICTION else found.text
    by = by_whom(cause.manager) if visible is None else ""
    return Removal(found.time, found.reason, f"{text}: {text_of([cause])}{by}")


def _leads_to(reason: str, one: Difference) -> bool | None:
    """False if it takes back such a change, and None if it has no bearing."""
    if reason == _TAINT:
        return one.action != "removed" if one.part == "taint" and one.key.endswith(":NoExecute") else None
    actions = {"cordoned": True, "uncordoned": False} if reason == _EVICTION else {"removed": True, "added": False}
    return None if one.part else actions.get(one.action)


def in_brief(found: Removal) -> str:
    return found.text.partition(": ")[0].partition(", ")[0]
