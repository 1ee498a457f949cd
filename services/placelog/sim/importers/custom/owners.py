"""Which pods belong to a stand-in: the built-in workload that takes the place of a set of an operator's pods."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from placelog.model.pod import Owner, Pod
from placelog.sim.importers.manifest import Json, Manifest

STANDS_FOR = "placelog.io/stands-for"  # KIND/NAME of the operator's object
OWNER_UID = "placelog.io/owner-uid"  # that object's, if it owns the pods itself
BLUE_GREEN = "placelog.io/blue-green"

_AnyPod = TypeVar("_AnyPod", Pod, Manifest)
# Pods name only their direct owner, so the object above it is told from that owner's kind and name.
_ABOVE = {
    "ReplicaSet": [("Rollout", "-[a-z0-9]{1,10}")],
    "Job": [("CronJob", "-[0-9]{8,}"), ("MPIJob", "-launcher")],
    "RayCluster": [(kind, "(-raycluster)?-[a-z0-9]{5}") for kind in ("RayJob", "RayService")],
    "StatefulSet": [("LeaderWorkerSet", ""), ("LeaderWorkerSet", "-[0-9]+")],
    "SparkApplication": [("ScheduledSparkApplication", "-[0-9]+")],
    "Pod": [("SparkApplication", "-driver"), ("ScheduledSparkApplication", "-[0-9]+-driver")],
}
_NAMED_BY = {
    "sparkoperator.k8s.io/app-name": "SparkApplication",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
}


def stands_for(workload: Manifest) -> str:
    return str(workload.meta.get("annotations", {}).get(STANDS_FOR, ""))


def is_blue_green(workload: Manifest) -> bool:
    return BLUE_GREEN in workload.meta.get("annotations", {})


def pods_owner(workload: Manifest) -> Json:
    """The ownerReferences entry of a workload's pods."""
    if uid := workload.meta.get("annotations", {}).get(OWNER_UID):
        kind, _, name = stands_for(workload).partition("/")
        return {"kind": kind, "name": name, "uid": str(uid), "controller": True}
    return workload.reference()


def present(workloads: Iterable[Manifest], pods: Iterable[_AnyPod]) -> dict[tuple[str, str], list[_AnyPod]]:
    """By the kind and key of each stand-in among `workloads`, the pods of its set that name another owner."""
    sets = defaultdict(list)
    for workload in filter(stands_for, workloads):
        sets[workload.namespace, stands_for(workload)].append(workload)
    longest_first = {id(among): sorted(among, key=lambda one: -len(one.name)) for among in sets.values()}
    found: dict[tuple[str, str], list[_AnyPod]] = defaultdict(list)
    for pod in pods if sets else ():
        owner, labels = _owner_and_labels(pod)
        among = next(filter(None, (sets.get((pod.namespace, name)) for name in _above(owner, labels))), [])
        if among and not any((one.kind, one.name) == (owner.kind, owner.name) for one in among):
            # Without the operator's labels or names, a pod counts toward the first set that lacks one.
            ways = (
                (one for one in among if _is_labelled(labels, one)),
                (one for one in longest_first[id(among)] if pod.name.startswith(one.name)),
                (one for one in among if len(found[one.kind, one.key]) < one.spec.get("parallelism", 1)),
            )
            chosen = next((one for way in ways for one in way), among[-1])
            found[chosen.kind, chosen.key].append(pod)
    return dict(found)


def _owner_and_labels(pod: Pod | Manifest) -> tuple[Owner, dict[str, str]]:
    if isinstance(pod, Pod):
        return pod.owner or Owner("", ""), pod.labels
    return Owner(pod.owner.get("kind", ""), pod.owner.get("name", "")), pod.meta.get("labels", {})


def _above(owner: Owner, labels: dict[str, str]) -> Iterator[str]:
    if "pod-template-hash" in labels and owner.kind == "ReplicaSet":  # a Deployment's
        return
    yield f"{owner.kind}/{owner.name}"
    yield from (f"{kind}/{labels[label]}" for label, kind in _NAMED_BY.items() if label in labels)
    for kind, suffix in _ABOVE.get(owner.kind, ()):
        if named := re.fullmatch(f"(.+?){suffix}", owner.name):
            yield f"{kind}/{named[1]}"


def _is_labelled(labels: dict[str, str], workload: Manifest) -> bool:
    wanted = workload.spec.get("selector", {}).get("matchLabels", {})
    return bool(wanted) and wanted.items() <= labels.items()
