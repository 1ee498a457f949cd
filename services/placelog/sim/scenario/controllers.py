"""What Kubernetes' controllers do over time, beyond creating pods: scaling down, taint evictions, volumes."""

from collections import defaultdict
from collections.abc import Iterator

from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node, Taint
from placelog.model.pod import Pod, Toleration
from placelog.model.storage import VolumeChoice
from placelog.sim.importers.custom.owners import present
from placelog.sim.importers.manifest import Json, Manifest, made
from placelog.sim.scenario.objects import Objects, owner_of

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
_FROM_CLAIM = ("accessModes", "storageClassName", "volumeMode")


def pods_by_workload(objects: Objects, pods: dict[str, Pod]) -> dict[tuple[str, str], list[Pod]]:
    """By kind and key, oldest first. A Deployment's pods are listed under it and under their ReplicaSet."""
    owned = defaultdict(list)
    for pod in pods.values():
        if pod.owner is None:
            continue
        direct = pod.owner.kind, f"{pod.namespace}/{pod.owner.name}"
        kind, _, name = pod.workload.partition("/")
        owners = {direct, (kind, f"{pod.namespace}/{name}")}
        if direct in objects.objects:
            owners.add(owner_of(objects.objects[direct]))
        for owner in owners:
            owned[owner].append(pod)
    for key, theirs in present(objects.of("Deployment", "Job"), pods.values()).items():
        owned[key] += theirs
    return owned


def surplus(workload: Manifest, pods: list[Pod]) -> list[Pod]:
    """The pods that the workload no longer wants: pending ones first, then the newest."""
    spec, active = workload.spec, [pod for pod in pods if not pod.finished and not pod.terminating]
    if workload.kind == "StatefulSet":
        start = spec.get("ordinals", {}).get("start", 0)
        wanted = {f"{workload.name}-{ordinal}" for ordinal in range(start, start + spec.get("replicas", 1))}
        return [pod for pod in pods if pod.finished or pod.name not in wanted]
    if workload.kind == "DaemonSet" or "template" not in spec or owner_of(workload)[0] == "Deployment":
        return []
    return sorted(active, key=lambda pod: not pod.node)[wanted_pods(workload) :]


def wanted_pods(workload: Manifest) -> int:
    if workload.kind == "Job":
        return 0 if workload.spec.get("suspend") else int(workload.spec.get("parallelism", 1))
    return int(workload.spec.get("replicas", 1))


class TaintEvictions:
    """When NoExecute taints drive pods off their nodes."""

    def __init__(self) -> None:
        self._since_ms: dict[tuple[str, str, str], int] = {}

    def deadlines(
        self, objects: Objects, pods: dict[str, Pod], nodes: dict[str, Node], now_ms: int
    ) -> list[tuple[int, Pod, str]]:
        taints = {name: [one for one in node.taints if one.effect == "NoExecute"] for name, node in nodes.items()}
        since_ms, deadlines = {}, []
        for pod in pods.values():
            for taint in () if pod.finished else taints.get(pod.node, ()):
                key = pod.uid, taint.key, taint.value
                since_ms[key] = self._since_ms.get(key, now_ms)
                limits = list(_tolerated_s(objects.objects["Pod", pod.key], taint)) or [0]
                if timed := [limit for limit in limits if limit is not None]:
                    deadlines.append((since_ms[key] + max(0, min(timed)) * 1000, pod, taint.key))
        self._since_ms = since_ms
        return deadlines


def _tolerated_s(pod: Manifest, taint: Taint) -> Iterator[int | None]:
    """Kubernetes goes by the first toleration that matches."""
    for own in pod.spec.get("tolerations", ()):
        parts = own.get("key", ""), own.get("operator") or "Equal", own.get("value", ""), own.get("effect", "")
        if Toleration(*parts).tolerates(taint):
            seconds = own.get("tolerationSeconds")
            yield seconds if isinstance(seconds, int) else None
            return


def bind_claim(objects: Objects, namespace: str, choice: VolumeChoice, node: Node) -> None:
    """A provisioned volume is taken to be zonal, or local to a node that has no zone."""
    claim = objects.objects[CLAIM, f"{namespace}/{choice.claim}"]
    name = choice.volume or f"pvc-{claim.meta['uid']}"
    if (VOLUME, name) not in objects.objects:
        label = ZONE_LABEL if ZONE_LABEL in node.labels else HOSTNAME_LABEL
        here: Json = {"matchExpressions": [{"key": label, "operator": "In", "values": [node.labels.get(label)]}]}
        storage_class = objects.find("StorageClass", claim.spec.get("storageClassName", ""))
        spec = {key: value for key, value in claim.spec.items() if key in _FROM_CLAIM}
        spec["capacity"] = claim.spec.get("resources", {}).get("requests", {})
        if storage_class:
            spec["csi"] = {"driver": storage_class.body.get("provisioner", ""), "volumeHandle": name}
        if label in node.labels:
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
        objects.add(made(VOLUME, {"metadata": {"name": name}, "spec": spec}, claim.at))
    keep_bound(claim, objects.objects[VOLUME, name])


def keep_bound(claim: Manifest, volume: Manifest) -> None:
    claim.spec["volumeName"] = volume.name
    volume.spec["claimRef"] = {"namespace": claim.namespace, "name": claim.name, "uid": claim.meta["uid"]}
