"""Whether pods fit a node, worked out from their manifests with none of the engine's code."""

from placelog.model.pod import DECISION_ANNOTATION, GANG_LABEL


def uid(manifest):
    return manifest["metadata"]["uid"]


def name(manifest):
    return manifest["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName", "")


def decision_of(pod):
    return pod["metadata"].get("annotations", {}).get(DECISION_ANNOTATION, "")


def gang_of(pod):
    return pod["metadata"].get("labels", {}).get(GANG_LABEL, "")


def is_finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def residents(pods, node_name):
    return [pod for pod in pods if node_of(pod) == node_name and not is_finished(pod)]


def cpu(pod):
    return int(pod["spec"]["containers"][0].get("resources", {}).get("requests", {}).get("cpu", 0))


def _ports(pod):
    return {port["hostPort"] for port in pod["spec"]["containers"][0].get("ports", ())}


def _repels(pod, other):
    rules = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
    labels = other["metadata"].get("labels", {}).items()
    terms = rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
    return any(term["labelSelector"]["matchLabels"].items() <= labels for term in terms)


def conflict(pod, others, cores):
    """Why the pod cannot join the others on a node with that many cores; empty if it can."""
    if cpu(pod) and (total := cpu(pod) + sum(map(cpu, others))) > cores:
        return f"{total} of {cores} cores are asked for, with {', '.join(map(name, others))}"
    for other in others:
        if _ports(pod) & _ports(other):
            return f"{name(other)} has its host port"
        if _repels(pod, other) or _repels(other, pod):
            return f"it must be apart from {name(other)}"
    return ""


def cores_of(node):
    return int(node["status"]["allocatable"]["cpu"])
