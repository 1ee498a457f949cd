"""Manifests that the engine's tests share, beyond plain nodes and pods."""

from placelog.model.node import HOSTNAME_LABEL
from placelog.model.pod import GANG_LABEL
from tests.support.objects import pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NO_SCHEDULE = {"key": "dedicated", "effect": "NoSchedule"}


def container(name="main", ports=(), **requests):
    return {"name": name, "image": "nginx", "ports": list(ports), "resources": {"requests": requests}}


def resident(name, node, cpu=None, **spec):
    """A pod that another scheduler has bound."""
    return pod(name, cpu=cpu, node=node, scheduler="default-scheduler", **spec)


def terminating(manifest):
    return {**manifest, "metadata": {**manifest["metadata"], "deletionTimestamp": "2024-01-01T00:00:00Z"}}


def affinity(kind, app, key=HOSTNAME_LABEL, **term):
    return {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **term}]}}


def member(name, cpu="1", gang="g", **spec):
    return pod(name, cpu=cpu, labels={GANG_LABEL: gang}, **spec)


def pod_group(min_member, name="g", **spec):
    metadata = {"name": name, "namespace": "default"}
    return {"kind": "PodGroup", "metadata": metadata, "spec": {"minMember": min_member, **spec}}


def budget(app, allowed=0):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": app}}},
        "status": {"disruptionsAllowed": allowed},
    }
