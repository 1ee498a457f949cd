"""Random pods: unbound ones, and those that a cluster starts with."""

from tests.differential import random_constraints as constraints
from tests.differential.dice import APPS, DONGLE, GPU, HUGE_PAGES, LONG_AGO, NAMESPACES, ZONE, ZONES, manifest

IMAGES = ("nginx", "nginx:1.27", "registry.example:5000/db", "example/model:v2", "example/tool@sha256:" + "ab" * 32)
_CPU = ("0", "10m", "100m", "250m", ".5", "0.0001", "1e-1", "+1", "333m", "150000u", "0.75")
_MEMORY = ("0", "64Mi", "128974848", "129e6", "300M", "0.5Gi", "1Gi", "100.1Ki", "1500m", "700000k")


def _requests(dice):
    return dice.maybe(75, {"cpu": dice.choice(_CPU)}) | dice.maybe(75, {"memory": dice.choice(_MEMORY)})


def _resources(dice):
    requests = _requests(dice) | dice.maybe(12, {"ephemeral-storage": dice.one("1Gi", "5G", "30Gi")})
    if dice.chance(4):
        requests |= dice.one({"cpu": "6"}, {"cpu": "30"}, {"memory": "20Gi"}, {"memory": "1Ti"})
    limits = dice.maybe(5, {GPU: dice.one("1", "2")}) | dice.maybe(4, {DONGLE: dice.one("0", "1", "3")})
    limits |= dice.maybe(4 * ("cpu" in requests), {HUGE_PAGES: dice.one("64Mi", "512Mi")})
    return {"limits": limits | requests} if dice.chance(15) else {"requests": requests, "limits": limits}


def _containers(dice):
    count, init_count = dice.one(1, 1, 1, 2, 3), dice.one(0, 0, 0, 1, 2, 3)
    containers = []
    for index, port in enumerate(dice.sample(range(8000, 8006), count + init_count)):
        listener = {"containerPort": port, "hostPort": port, "protocol": dice.one("TCP", "TCP", "UDP")}
        listener |= dice.maybe(40, {"hostIP": dice.one("0.0.0.0", "192.0.2.1", "192.0.2.2")})
        containers.append(
            {"name": f"c{index}", "image": dice.choice(IMAGES), "resources": _resources(dice)}
            | dice.maybe(12, {"ports": [listener]})
            | dice.maybe(50 * (index >= count), {"restartPolicy": "Always"})
        )
    spec = {"containers": containers[:count], "initContainers": containers[count:]}
    if dice.chance(10):
        # The pod's own requests must cover its containers'.
        for container in containers:
            small = dice.maybe(40, {"cpu": "50m"}) | dice.maybe(40, {"memory": "30Mi"})
            container["resources"] = {"requests": small}
        whole = dice.one({"cpu": "1100m"}, {"memory": "1Gi"}, {"cpu": "400m", "memory": "2G"})
        spec["resources"] = {dice.one("requests", "requests", "limits"): whole}
    return spec | dice.maybe(10, {"overhead": dice.one({"cpu": "120m"}, {"cpu": "0.25", "memory": "120Mi"})})


def _pod(dice, name, nodes, storage, *, bound):
    namespace, app = dice.choice(list(NAMESPACES)), dice.choice(APPS)
    labels = dice.maybe(95, {"app": app}) | dice.maybe(50, {"tier": dice.one("front", "back")})
    labels |= dice.maybe(60, {"revision": dice.one("1", "2")}) | dice.maybe(40, {"tenant": dice.one("x", "y")})
    api_version, kind = dice.one(
        ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController"), ("batch/v1", "Job")
    )
    owner = {"apiVersion": api_version, "kind": kind, "name": app, "uid": app, "controller": dice.chance(90)}
    affinity = (
        dice.maybe(35, {"nodeAffinity": constraints.node_affinity(dice, nodes)})
        | dice.maybe(22, {"podAffinity": constraints.pod_affinity(dice, app, anti=False, bound=bound)})
        | dice.maybe(22, {"podAntiAffinity": constraints.pod_affinity(dice, app, anti=True, bound=bound)})
    )
    spec = (
        _containers(dice)
        | {"affinity": affinity, "tolerations": dice.several(lambda: constraints.toleration(dice), 0, 3)}
        | dice.maybe(12, {"nodeSelector": dice.one({"disk": "ssd"}, {ZONE: dice.choice(ZONES)})})
        | dice.maybe(30, {"topologySpreadConstraints": constraints.spread(dice, app)})
    )
    if dice.chance(50 if bound else 30):
        spec["volumes"] = storage.volumes(namespace, bound=bound)
    meta = {"labels": labels} | dice.maybe(50, {"ownerReferences": [owner]})
    return manifest("Pod", name, namespace, meta, spec=spec)


def unbound_pod(dice, name, nodes, storage, profiles):
    pod = _pod(dice, name, nodes, storage, bound=False)
    spec = pod["spec"]
    # Each of kube-scheduler's profiles has its own record of the volumes it has promised, so two would race for one.
    spec["schedulerName"] = profiles[0] if storage.waits(spec.get("volumes", ())) else dice.choice(profiles)
    # No pod here may evict another, as kube-scheduler would see the victim go at a time of its own.
    spec |= dice.maybe(15, {"priority": dice.one(0, 10, 1000), "preemptionPolicy": "Never"})
    # No scheduler nominates a node that the pod's name pins leave out.
    if dice.chance(6) and "matchFields" not in str(spec["affinity"]):
        pod["status"] = {"nominatedNodeName": dice.choice(nodes)}
        # kube-scheduler heeds a nominee's anti-affinity only at times: see test_departures.py.
        spec["affinity"].get("podAntiAffinity", {}).pop(constraints.REQUIRED, None)
        # This one fits nowhere and keeps its nomination, so it holds room for the whole run.
        spec |= dice.maybe(40, {"priority": 10, "preemptionPolicy": "Never", "nodeSelector": {"disk": "tape"}})
    return pod


def resident(dice, name, nodes, storage):
    pod = _pod(dice, name, nodes, storage, bound=True)
    spec = pod["spec"]
    spec |= {"nodeName": dice.choice(nodes), "schedulerName": "another"}
    if dice.chance(12):
        pod["metadata"]["deletionTimestamp"] = LONG_AGO
    elif dice.chance(12):
        pod["status"] = {"phase": dice.one("Succeeded", "Failed")}
    elif dice.chance(40):
        pod["status"] = _resizing(dice, spec)
    return pod


def _resizing(dice, spec):
    def status(container):
        state = {"name": container["name"], "image": container["image"], "state": {"running": {}}}
        has = {"resources": {"requests": _requests(dice)}}
        return state | dice.maybe(80, has) | dice.maybe(70, {"allocatedResources": _requests(dice)})

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.one("Infeasible", "Deferred")}
    return {
        "phase": "Running",
        "containerStatuses": [status(container) for container in spec["containers"]],
        "initContainerStatuses": [status(container) for container in spec["initContainers"]],
    } | dice.maybe(50, {"conditions": [pending]})
