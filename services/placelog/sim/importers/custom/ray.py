"""KubeRay's clusters, and the jobs and services that bring their own."""

from collections.abc import Iterator

from placelog.sim.importers.custom.objects import (
    Custom,
    PodSet,
    Reading,
    append,
    flag,
    follow,
    items,
    number,
    pod_set,
    text,
    texts,
)

_GANG_LABELS = {"ray.io/gang-scheduling-enabled", "ray.io/scheduler-name", "volcano.sh/queue-name"}
# The containers that KubeRay adds by itself.
_AUTOSCALER = {"limits": {"cpu": "500m", "memory": "512Mi"}}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


def cluster(path: str, custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec, name = follow(custom.at, path), custom.name
    if flag(spec["suspend"]):
        return
    asked = texts(custom.at["metadata"]["labels"])
    gang = name * any(asked.get(label, "false") != "false" for label in _GANG_LABELS)
    labels = {"ray.io/cluster": name, "ray.io/is-ray-node": "yes"}
    head = pod_set(f"{name}-head", spec["headGroupSpec"]["template"], 1, {"ray.io/node-type": "head"}, gang=gang)
    head.template["metadata"]["labels"] |= labels | {"ray.io/group": "headgroup"}
    if scales := flag(spec["enableInTreeAutoscaling"]):
        resources = spec["autoscalerOptions"]["resources"].get(_AUTOSCALER)
        append(head.template["spec"], "containers", {"name": "autoscaler", "resources": resources})
    yield head
    members = 1
    for index, at in items(spec["workerGroupSpecs"]):
        group, least = text(at["groupName"], index), number(at["minReplicas"], 0)
        hosts = 0 if flag(at["suspend"]) else number(at["numOfHosts"])
        count = max(least, min(number(at["replicas"], 0), number(at["maxReplicas"], 2**31 - 1)))
        members += (least if scales else count) * hosts
        own = {"ray.io/node-type": "worker", "ray.io/group": group}
        workers = pod_set(f"{name}-{group}-worker", at["template"], count * hosts, own, gang=gang)
        workers.template["metadata"]["labels"] |= labels
        yield workers
    reading.gangs[gang] = {"minMember": members}


def service(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    for pods in cluster("spec.rayClusterConfig", custom, reading):
        pods.blue_green = text(custom.at["spec"]["upgradeStrategy"]["type"]) != "None"
        yield pods


def job(path: str, custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec = follow(custom.at, path)
    mode, submitter = text(spec["submissionMode"], "K8sJobMode"), {"name": "ray-job-submitter", "resources": _SUBMITTER}
    for pods in () if spec["clusterSelector"].value else cluster(f"{path}.rayClusterSpec", custom, reading):
        if mode == "SidecarMode" and pods.labels["ray.io/node-type"] == "head":
            append(pods.template["spec"], "containers", submitter)
        yield pods
    if mode == "K8sJobMode":
        at = spec["submitterPodTemplate"]
        yield pod_set(custom.name, at.holding(at.get({"spec": {"containers": [submitter]}})), 1, kind="Job")
