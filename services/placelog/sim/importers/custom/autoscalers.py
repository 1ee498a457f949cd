"""The bounds that HorizontalPodAutoscalers and KEDA's ScaledObjects keep a workload's replicas within."""

from collections.abc import Iterable
from typing import NamedTuple

from placelog.inputs.shapes import NAME, check, open_record
from placelog.sim.importers.custom.objects import Custom, number, text
from placelog.sim.importers.custom.owners import stands_for
from placelog.sim.importers.manifest import Json, Manifest

_KINDS = {
    ("autoscaling", "HorizontalPodAutoscaler"): ("minReplicas", 1, "maxReplicas"),
    ("keda.sh", "ScaledObject"): ("minReplicaCount", 0, "maxReplicaCount"),
}
SCALED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")


class Autoscaler(NamedTuple):
    custom: Custom
    kind: str  # of its target
    name: str
    least: int
    most: int

    @property
    def target(self) -> tuple[str, str]:
        return self.kind, f"{self.custom.namespace}/{self.name}"

    def bounded(self, replicas: int) -> int:
        """An HPA leaves alone a workload that was scaled to zero. KEDA does not."""
        if not replicas and self.custom.kind != "ScaledObject":
            return 0
        return max(self.least, min(replicas, self.most))

    def body(self) -> Json:
        """Without its metrics and triggers, which may hold credentials."""
        custom = self.custom
        least, _, most = _KINDS[custom.group, custom.kind]
        return {
            "apiVersion": f"{custom.group}/v1",
            "kind": custom.kind,
            "metadata": {"name": custom.name, "namespace": custom.namespace},
            "spec": {"scaleTargetRef": {"kind": self.kind, "name": self.name}, least: self.least, most: self.most},
        }


def read_autoscaler(custom: Custom) -> Autoscaler | None:
    if (custom.group, custom.kind) not in _KINDS:
        return None
    (least, default, most), spec = _KINDS[custom.group, custom.kind], custom.at["spec"]
    check(
        custom.at,
        open_record("spec", spec=open_record("scaleTargetRef", scaleTargetRef=open_record("name", name=NAME))),
    )
    target = text(spec["scaleTargetRef"]["kind"], "Deployment"), text(spec["scaleTargetRef"]["name"])
    return Autoscaler(custom, *target, number(spec[least], default), number(spec[most], 2**31 - 1))


def scale(workloads: Iterable[Manifest], autoscalers: Iterable[Autoscaler]) -> None:
    """Of two autoscalers for one workload, the later counts."""
    by_target = {one.target: one for one in autoscalers}
    for workload in workloads:
        kind, _, name = stands_for(workload).partition("/")
        target = (kind, f"{workload.namespace}/{name}") if kind else (workload.kind, workload.key)
        if workload.kind in SCALED and (autoscaler := by_target.get(target)):
            workload.spec["replicas"] = autoscaler.bounded(workload.spec.get("replicas", 1))
