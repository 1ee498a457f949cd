"""Whether pods fit a node, worked out from their manifests with none of the engine's code."""

from placelog.model.gpu import ALLOCATED_ANNOTATION, MEMORY
from placelog.model.pod import DECISION_ANNOTATION, GANG_LABEL

SERIAL = "example.com/serial"
DEVICES, DEVICE_MIB = ("gpu-a", "gpu-b"), 1000  # on each node


def uid(manifest):
    return manifest["metadata"]["uid"]


def name(manifest):
    return manifest["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName", "")


def annotations(manifest):
    return manifest["metadata"].get("annotations", {})


def decision_of(pod):
    return annotations(pod).get(DECISION_ANNOTATION, "")


def serial_of(pod):
    return annotations(pod).get(SERIAL, "")


def gang_of(pod):
    return pod["metadata"].get("labels", {}).get(GANG_LABEL, "")


def is_finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def residents(pods, node_name):
    return [pod for pod in pods if node_of(pod) == node_name and not is_finished(pod)]


def requests(pod):
    return pod["spec"]["containers"][0].get("resources", {}).get("requests", {})


def limits(pod):
    return pod["spec"]["containers"][0].get("resources", {}).get("limits", {})


def cpu(pod):
    return int(requests(pod).get("cpu", 0))


def _ports(pod):
    return {port["hostPort"] for port in pod["spec"]["containers"][0].get("ports", ())}


def _repels(pod, other):
    rules = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
    labels = other["metadata"].get("labels", {}).items()
    terms = rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
    return any(term["labelSelector"]["matchLabels"].items() <= labels for term in terms)


def _gpu_mib(pod):
    return int(requests(pod).get(MEMORY, 0))


def _device(pod):
    return annotations(pod).get(ALLOCATED_ANNOTATION, "").lstrip(";").partition(",")[0]


def _has_no_device(pod, others):
    """Each pod gets the device that it names, or while it is unbound the first with room."""
    free = dict.fromkeys(DEVICES, DEVICE_MIB)
    for each in filter(_gpu_mib, (*others, pod)):
        device = _device(each) if node_of(each) else max(free, key=lambda id_: free[id_] >= _gpu_mib(each))
        free[device] = free.get(device, 0) - _gpu_mib(each)
    return free[device] < 0


def conflict(pod, others, cores):
    """Why the pod cannot join the others on a node with that many cores; empty if it can."""
    if cpu(pod) and (total := cpu(pod) + sum(map(cpu, others))) > cores:
        return f"{total} of {cores} cores are asked for, with {', '.join(map(name, others))}"
    if _gpu_mib(pod) and _has_no_device(pod, others):
        return f"no GPU has room, with {', '.join(map(name, others))}"
    for other in others:
        if _ports(pod) & _ports(other):
            return f"{name(other)} has its host port"
        if _repels(pod, other) or _repels(other, pod):
            return f"it must be apart from {name(other)}"
    return ""


def cores_of(node):
    return int(node["status"]["allocatable"]["cpu"])
