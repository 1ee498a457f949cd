"""The made-up cluster of `placelog demo`: small, and with something to explain."""

import asyncio
import itertools
import random
from typing import Any

from placelog.model.config import Config
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL
from placelog.model.pod import GANG_LABEL
from placelog.model.queues import QueueRules
from placelog.sim.apiserver import SimulatedCluster

Manifest = dict[str, Any]

PLACED_POD = ("shop", "db-0")
PENDING_POD = ("ml", "trainer")
PLACED_MEMBER = ("vision", "train-0")
WAITING_MEMBER = ("speech", "tune-0")

_DRIVER = "gpu.example.com"
_CLASS = "gpu"
_GPUS_OF_A_NODE = 4
_HALF = ((f"deviceclass.resource.kubernetes.io/{_CLASS}", _GPUS_OF_A_NODE),)
CONFIG = Config(queues=tuple(QueueRules(team, (team,), guarantee=_HALF) for team in ("speech", "vision")))

_JOB_EVERY_S = 1.5
_JOBS_AT_ONCE = 12


def _node(name: str, zone: str, cpu: int, memory: str, *, taint: str = "", ssd: bool = False) -> Manifest:
    labels = {HOSTNAME_LABEL: name, ZONE_LABEL: zone} | ({"disk": "ssd"} if ssd else {})
    return {
        "kind": "Node",
        "apiVersion": "v1",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": taint, "value": "yes", "effect": "NoSchedule"}] if taint else []},
        "status": {"allocatable": {"cpu": str(cpu), "memory": memory, "pods": "110"}},
    }


def _pod(namespace: str, name: str, cpu: str, memory: str, owner_kind: str = "", **spec: object) -> Manifest:
    app = name.partition("-")[0]
    labels, owner = {"app": app}, app
    if owner_kind == "ReplicaSet":  # as a Deployment makes them
        labels["pod-template-hash"], owner = "5d9c", f"{app}-5d9c"
    owners = [{"apiVersion": "apps/v1", "kind": owner_kind, "name": owner, "uid": owner, "controller": True}]
    container = {"name": app, "image": app, "resources": {"requests": {"cpu": cpu, "memory": memory}}}
    return {
        "kind": "Pod",
        "apiVersion": "v1",
        "metadata": {"namespace": namespace, "name": name, "labels": labels}
        | ({"ownerReferences": owners} if owner_kind else {}),
        "spec": {"schedulerName": "placelog", "containers": [container], **spec},
    }


def _object(kind: str, api_version: str, name: str, namespace: str = "", **spec: object) -> Manifest:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"kind": kind, "apiVersion": api_version, "metadata": metadata, "spec": spec}


def namespaces() -> list[Manifest]:
    return [_object("Namespace", "v1", name) for name in ("shop", "ml", "batch", "speech", "vision")]


def nodes() -> list[Manifest]:
    return [
        _node("node-1", "zone-a", 4, "16Gi"),
        _node("node-2", "zone-a", 8, "32Gi", ssd=True),
        _node("node-3", "zone-b", 4, "16Gi"),
        _node("node-4", "zone-b", 8, "32Gi"),
        _node("node-5", "zone-c", 4, "16Gi", ssd=True),
        _node("spot-1", "zone-c", 16, "64Gi", taint="spot"),
    ]


def pods() -> list[Manifest]:
    """In the order they are created."""
    web = {"labelSelector": {"matchLabels": {"app": "web"}}}
    spread = [{"maxSkew": 1, "topologyKey": ZONE_LABEL, "whenUnsatisfiable": "DoNotSchedule", **web}]
    on_ssd = {"weight": 50, "preference": {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}}
    prefers_ssd = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [on_ssd]}}
    return [
        *(
            _pod("shop", f"web-{index}", "1", "1Gi", "ReplicaSet", topologySpreadConstraints=spread)
            for index in range(3)
        ),
        _pod(*PLACED_POD, "2", "8Gi", "StatefulSet", affinity=prefers_ssd),
        _pod(*PENDING_POD, "10", "24Gi"),
    ]


def gpu_pool() -> list[Manifest]:
    """Two nodes, whose GPUs are had through device claims."""
    selectors = [{"cel": {"expression": f'device.driver == "{_DRIVER}"'}}]
    objects = [_object("DeviceClass", "resource.k8s.io/v1", _CLASS, selectors=selectors)]
    for name, zone in (("gpu-1", "zone-a"), ("gpu-2", "zone-b")):
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        devices = [{"name": f"gpu{index}"} for index in range(_GPUS_OF_A_NODE)]
        offered = {"driver": _DRIVER, "nodeName": name, "pool": pool, "devices": devices}
        objects.append(_node(name, zone, 8, "64Gi", taint="gpu"))
        objects.append(_object("ResourceSlice", "resource.k8s.io/v1", name, "", **offered))
    return objects


def gangs() -> list[list[Manifest]]:
    """The first borrows from the second's queue, which leaves room for only half of the second."""
    return [_gang("vision", "train", 3), _gang("speech", "tune", 2)]


def _gang(team: str, name: str, members: int) -> list[Manifest]:
    objects = [_object("PodGroup", "scheduling.x-k8s.io/v1alpha1", name, team, minMember=members)]
    request = {"name": "gpus", "exactly": {"deviceClassName": _CLASS, "allocationMode": "ExactCount", "count": 2}}
    for member in (f"{name}-{index}" for index in range(members)):
        claims = [{"name": "gpus", "resourceClaimName": member}]
        pod = _pod(team, member, "500m", "2Gi", "Job", resourceClaims=claims)
        pod["metadata"]["labels"][GANG_LABEL] = name
        pod["spec"]["tolerations"] = [{"key": "gpu", "operator": "Exists"}]
        objects += [_object("ResourceClaim", "resource.k8s.io/v1", member, team, devices={"requests": [request]}), pod]
    return objects


async def run_jobs(cluster: SimulatedCluster) -> None:
    """A steady trickle of short jobs, so that a served demo has live decisions."""
    sizes = random.Random(1)
    for index in itertools.count():
        await asyncio.sleep(_JOB_EVERY_S)
        cluster.tend_claims()  # after a minute one queue reclaims from the other, whose devices must then be released
        cpu, memory = sizes.choice(("250m", "500m", "1", "2")), sizes.choice(("512Mi", "1Gi", "4Gi"))
        cluster.apply(_pod("batch", f"report-{index}", cpu, memory, "Job"))
        if index >= _JOBS_AT_ONCE:
            cluster.delete("Pod", "batch", f"report-{index - _JOBS_AT_ONCE}")
