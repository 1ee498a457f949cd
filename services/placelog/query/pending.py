"""The pods that have no node, grouped by cause."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

from placelog.ledger import entries
from placelog.ledger.reading.reader import Reader
from placelog.model.workloads import Namespace
from placelog.query import words
from placelog.query.answers import Pending, PendingGroup, PendingPod, StageName
from placelog.query.parsing import check_text
from placelog.query.port import Visible
from placelog.query.privacy import narrowed, sees, told
from placelog.query.stages import Setting, stage_of
from placelog.runtime.text import iso_time

if TYPE_CHECKING:
    from placelog.engine import State

PODS_LISTED = 100  # of each group

_CAUSES: dict[StageName, str] = {
    "queued": "waiting for a decision",
    "paused": "waiting for the decider",
    "preempting": "waiting for evicted pods to leave",
    "binding": "placed, and waiting for the Binding to take effect",
}


async def pending(ledger: Reader, namespace: str, offset: int, setting: Setting, visible: Visible) -> Pending:
    check_text(namespace=namespace)
    waiting = await ledger.pending_pods(narrowed(visible, namespace))
    return Pending(len(waiting), grouped(waiting, setting, visible, offset), setting.freshness)


def grouped(
    waiting: list[entries.PendingPod], setting: Setting, visible: Visible, offset: int = 0
) -> list[PendingGroup]:
    by_cause: dict[tuple[StageName, str], list[entries.PodEntry]] = {}
    for one in waiting:
        by_cause.setdefault(_cause(one, setting, visible), []).append(one.pod)
    groups = [
        PendingGroup(stage, cause, len(pods), [_listed(pod, setting.now_ms) for pod in pods[offset:][:PODS_LISTED]])
        for (stage, cause), pods in by_cause.items()
    ]
    return sorted(groups, key=lambda group: -group.count)


def unknown_namespace(state: "State", namespace: str, visible: Visible) -> str:
    """Empty if it is known. Without the right to watch Namespaces, the record knows only those of pods."""
    every = {*state.cluster.objects.named(Namespace), *(pod.namespace for pod in state.pods.values())}
    known = sorted(name for name in every if sees(visible, name))
    if namespace in known:
        return ""
    close = get_close_matches(namespace.lower(), known)
    return f"Namespace {namespace} is not on record." + (f" Did you mean {' or '.join(close)}?" if close else "")


def _cause(one: entries.PendingPod, setting: Setting, visible: Visible) -> tuple[StageName, str]:
    stage = stage_of(one.pod, one.latest, (), setting).name
    if stage == "other-scheduler":
        found_room = one.latest is not None and one.latest.outcome == "shadow"
        return stage, f"left to {one.pod.scheduler_name}" + (", although placelog finds room" if found_room else "")
    if stage in _CAUSES or one.latest is None:
        return stage, _CAUSES[stage]
    return stage, words.cause(told(one.latest.message, visible))


def _listed(pod: entries.PodEntry, now_ms: int) -> PendingPod:
    waited_ms = max(0, now_ms - pod.seen_ms)
    return PendingPod(f"{pod.namespace}/{pod.name}", pod.uid, pod.workload, iso_time(pod.seen_ms), waited_ms)
