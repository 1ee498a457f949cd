"""The pods that the workload controllers would create. Each adds only what the files do not already hold."""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import count, islice
from typing import cast

from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.selectors import matches
from placelog.model.workloads import Selecting
from placelog.sim.apiserver.admission import REQUIRED
from placelog.sim.importers.custom import owners
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.manifest import Json, Manifest, made, private_copy

MAX_PODS = 150_000
WORKLOADS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")

_HASH_LABEL = "pod-template-hash"
_REVISION_LABEL = "controller-revision-hash"
_INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
_DAEMON_TOLERATIONS = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
}


def _labels(manifest: Json) -> dict[str, str]:
    return dict(manifest.get("metadata", {}).get("labels", {}))


def _revision(workload: Manifest) -> str:
    """Stands in for the controllers' hash of the template. A rollout puts another in the status."""
    own = hashlib.sha256(f"{workload.kind} {workload.key}".encode()).hexdigest()[:10]
    return str(workload.status.get("updateRevision") or own)


class Controllers:
    def __init__(self, inventory: Inventory, nodes: list[Node], taken: Container[str] = ()) -> None:
        """`taken` are the keys of pods that exist outside the inventory."""
        self._inventory, self._taken = inventory, taken
        self._nodes = nodes
        self._room = MAX_PODS
        # Owners are known by name, not UID, so that a manifest can stand in for a dumped workload.
        self._owned: dict[tuple[str, str, str], list[Manifest]] = defaultdict(list)
        for item in inventory.of("Pod", "ReplicaSet"):
            kind, name = item.owner.get("kind", ""), item.owner.get("name", "")
            self._owned[item.namespace, kind, name].append(item)
            suffix = "-" + _labels(item.body).get(_HASH_LABEL, "")
            if kind == "ReplicaSet" and name.endswith(suffix):
                self._owned[item.namespace, "Deployment", name.removesuffix(suffix)].append(item)
        for (kind, key), pods in owners.present(inventory.of(*WORKLOADS), inventory.of("Pod")).items():
            namespace, _, name = key.partition("/")
            self._owned[namespace, kind, name] += pods
        # A StatefulSet's pod names are fixed, so no other pod may take one.
        self._stateful = {item.key for item in inventory.of("StatefulSet")}
        self.without_nodes: list[Manifest] = []

    def pods_of(self, workload: Manifest) -> list[Manifest]:
        _default_selector(workload)
        if "deletionTimestamp" in workload.meta:
            return []
        expand = {
            "Deployment": self._deployment,
            "StatefulSet": self._stateful_set,
            "DaemonSet": self._daemon_set,
            "Job": self._job,
        }.get(workload.kind, self._replica_set)
        return list(expand(workload))

    def active_pods(self, workload: Manifest) -> list[Manifest]:
        return [pod for owner in (workload, *self._children(workload, "ReplicaSet")) for pod in self._active(owner)]

    def _children(self, workload: Manifest, kind: str) -> list[Manifest]:
        return [item for item in self._owned[workload.namespace, workload.kind, workload.name] if item.kind == kind]

    def _active(self, workload: Manifest) -> list[Manifest]:
        return [pod for pod in self._children(workload, "Pod") if pod.is_active]

    def _reserve(self, workload: Manifest, pods: int, key: str = "replicas") -> int:
        self._room -= max(pods, 0)
        if self._room < 0:
            cause = f"{workload} takes the pods to be created past the limit of {MAX_PODS:,}"
            raise workload.at["spec"][key].error(cause)
        return max(pods, 0)

    def _free_names(self, workload: Manifest, stem: str, suffixes: Iterator[str]) -> Iterator[str]:
        if f"{workload.namespace}/{stem}" in self._stateful:
            stem = f"{stem}-{workload.kind.lower()}"
        names = (f"{stem}-{suffix}" for suffix in suffixes)
        names = (name for name in names if f"{workload.namespace}/{name}" not in self._taken)
        return (name for name in names if not self._inventory.find("Pod", name, workload.namespace))

    def _numbered_names(self, workload: Manifest) -> Iterator[str]:
        return self._free_names(workload, workload.name, map(str, count()))

    def _create(self, workload: Manifest, name: str, labels: dict[str, str], owner: Json | None = None) -> Manifest:
        pod = _from_template(workload, name, labels, owner or owners.pods_owner(workload))
        self._inventory.add(pod)
        return pod

    def _replica_set(self, workload: Manifest) -> Iterator[Manifest]:
        owner = workload.owner
        if owner.get("kind") == "Deployment" and self._inventory.find(
            "Deployment", owner.get("name", ""), workload.namespace
        ):
            return
        missing = self._reserve(workload, workload.spec.get("replicas", 1) - len(self._active(workload)))
        for name in islice(self._numbered_names(workload), missing):
            yield self._create(workload, name, {})

    def _deployment(self, workload: Manifest) -> Iterator[Manifest]:
        sets = self._children(workload, "ReplicaSet")
        active = {pod.key: pod for owner in (workload, *sets) for pod in self._active(owner)}
        missing = self._reserve(workload, workload.spec.get("replicas", 1) - len(active))
        if not missing:
            return
        current = self._current_set(workload, sets, list(active.values()))
        labels = {key: value for key, value in _labels(current.body).items() if key == _HASH_LABEL}
        for name in islice(self._numbered_names(workload), missing):
            yield self._create(workload, name, labels, current.reference())

    def _current_set(self, workload: Manifest, sets: list[Manifest], pods: list[Manifest]) -> Manifest:
        """The ReplicaSet that new pods join: that of the newest pod, else the newest in the files, else a new one."""
        newest = max(pods or sets, key=lambda item: item.meta.get("creationTimestamp", ""), default=None)
        if newest is not None and newest.kind == "ReplicaSet":
            return newest
        revision = _labels(newest.body).get(_HASH_LABEL, "") if newest else _revision(workload)
        known = newest.owner if newest else {}
        name = known.get("name") or f"{workload.name}-{revision}"
        if found := self._inventory.find("ReplicaSet", name, workload.namespace):
            return found
        selector = private_copy(workload.spec["selector"])
        selector.setdefault("matchLabels", {})[_HASH_LABEL] = revision
        meta = {"name": name, "namespace": workload.namespace, "uid": known.get("uid", "")}
        body = {"metadata": meta | {"labels": {_HASH_LABEL: revision}}, "spec": {"selector": selector}}
        created = made("ReplicaSet", body, workload.at)
        self._inventory.add(created)
        return created

    def _stateful_set(self, workload: Manifest) -> Iterator[Manifest]:
        start = workload.spec.get("ordinals", {}).get("start", 0)
        replicas = workload.spec.get("replicas", 1)
        self._reserve(workload, replicas - len(self._active(workload)))
        revision = workload.status.get("updateRevision") or f"{workload.name}-{_revision(workload)}"
        for ordinal in range(start, start + replicas):
            name = f"{workload.name}-{ordinal}"
            if self._inventory.find("Pod", name, workload.namespace):
                continue
            labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
            pod = self._create(workload, name, labels | {_REVISION_LABEL: revision})
            self._mount_claims(workload, pod)
            yield pod

    def _mount_claims(self, workload: Manifest, pod: Manifest) -> None:
        for at in workload.at["spec"]["volumeClaimTemplates"]:
            claim = private_copy(at.value)
            volume = claim["metadata"]["name"]
            name = f"{volume}-{pod.name}"
            others = [own for own in pod.spec.get("volumes", ()) if own.get("name") != volume]
            pod.spec["volumes"] = [*others, {"name": volume, "persistentVolumeClaim": {"claimName": name}}]
            if not self._inventory.find("PersistentVolumeClaim", name, pod.namespace):
                meta = claim["metadata"] | {"name": name, "namespace": pod.namespace, "uid": ""}
                self._inventory.add(made("PersistentVolumeClaim", {"metadata": meta, "spec": claim["spec"]}, at))

    def _job(self, workload: Manifest) -> Iterator[Manifest]:
        spec, succeeded = workload.spec, workload.status.get("succeeded", 0)
        conditions = [own.get("type") for own in workload.status.get("conditions", ()) if own.get("status") == "True"]
        if spec.get("suspend") or "Complete" in conditions or "Failed" in conditions:
            return
        pods = self._children(workload, "Pod")
        done = [pod for pod in pods if pod.status.get("phase") == "Succeeded"]
        succeeded = max(succeeded, len(done))
        wanted = spec.get("parallelism", 1)
        if "completions" in spec:
            wanted = min(wanted, spec["completions"] - succeeded)
        elif succeeded:
            return
        active = self._active(workload)
        missing = self._reserve(workload, wanted - len(active), "parallelism")
        labels = {"job-name": workload.name, "controller-uid": workload.meta["uid"]}
        labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
        taken = {_labels(pod.body).get(_INDEX_LABEL) for pod in (*active, *done)}
        indexes = (index for index in map(str, count()) if index not in taken)
        for name in islice(self._numbered_names(workload), missing):
            indexed = {_INDEX_LABEL: next(indexes)} if spec.get("completionMode") == "Indexed" else {}
            yield self._create(workload, name, labels | indexed)

    def _daemon_set(self, workload: Manifest) -> Iterator[Manifest]:
        given, workload = workload, replace(workload, body=private_copy(workload.body))
        add_daemon_tolerations(workload.spec["template"]["spec"])
        sample = cast(Pod, _from_template(workload, workload.name, {}, workload.reference()).view())
        eligible = [node.name for node in self._nodes if runs_on(sample, node)]
        if not eligible:
            self.without_nodes.append(given)
        served = {daemon_node(pod) for pod in self._active(workload)}
        bare = [node for node in eligible if node not in served]
        self._reserve(workload, len(bare), "template")
        for node in bare:
            suffixes = (f"{node}-{number}" if number else node for number in count())
            name = next(self._free_names(workload, workload.name, suffixes))
            pod = self._create(workload, name, {_REVISION_LABEL: _revision(workload), "pod-template-generation": "1"})
            pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            pod.spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})[REQUIRED] = {"nodeSelectorTerms": [pin]}
            yield pod


def _from_template(workload: Manifest, name: str, labels: dict[str, str], owner: Json) -> Manifest:
    template = workload.spec["template"]
    meta = {"name": name, "namespace": workload.namespace, "labels": _labels(template) | labels}
    if annotations := template.get("metadata", {}).get("annotations"):
        meta["annotations"] = private_copy(annotations)
    body = {"metadata": meta | {"ownerReferences": [owner]}, "spec": private_copy(template["spec"])}
    return made("Pod", body, workload.at["spec"]["template"])


def _default_selector(workload: Manifest) -> None:
    """The beta APIs took the selector from the template's labels. One that is given must match them."""
    labels = _labels(workload.spec["template"])
    if workload.kind == "ReplicationController":
        workload.spec["selector"] = workload.spec.get("selector") or labels
        selector = cast(Selecting, workload.view()).selector
    else:
        workload.spec.setdefault("selector", {"matchLabels": labels})
        as_set = Manifest("ReplicaSet", {"metadata": workload.meta, "spec": workload.spec}, workload.at)
        selector = cast(Selecting, as_set.view()).selector
    if selector and not matches(selector, labels):
        raise workload.at["spec"]["selector"].error(f"does not match the labels of the template of {workload}")


def add_daemon_tolerations(spec: Json) -> None:
    network = {"NoSchedule": ("network-unavailable",)} if spec.get("hostNetwork") else {}
    spec["tolerations"] = spec.get("tolerations", []) + [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for effect, keys in (*_DAEMON_TOLERATIONS.items(), *network.items())
        for key in keys
    ]


def tolerates(pod: Pod, node: Node) -> bool:
    barring = (taint for taint in node.taints if taint.effect in ("NoSchedule", "NoExecute"))
    return all(any(own.tolerates(taint) for own in pod.spec.tolerations) for taint in barring)


def runs_on(pod: Pod, node: Node) -> bool:
    spec = pod.spec
    terms = spec.node_affinity.required if spec.node_affinity else None
    return (
        pod.node in ("", node.name)
        and matches(spec.node_selector, node.labels)
        and (terms is None or any(term.accepts(node.name, node.labels) for term in terms))
        and tolerates(pod, node)
    )


def daemon_node(manifest: Manifest) -> str:
    """The node that a DaemonSet's pod is on, or is pinned to."""
    if node := manifest.spec.get("nodeName"):
        return str(node)
    affinity = cast(Pod, manifest.view()).spec.node_affinity
    terms = affinity.required or () if affinity else ()
    return next((value for term in terms for need in term.fields for value in need.values), "")
