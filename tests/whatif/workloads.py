"""Running workloads, as a dump shows them, and the questions put to them."""

import json

from placelog import whatif
from tests.support.objects import pod


def running(name, *nodes, kind="ReplicaSet", ready=True, annotations=None, labels=None, spec=None, status=None, **own):
    """A controller, with one pod on each of the nodes. An empty name leaves that pod pending."""
    labels = {"app": name} | (labels or {})
    template = {"metadata": {"labels": labels}, "spec": pod(name, **{"cpu": 1} | own)["spec"]}
    count = {"parallelism" if kind == "Job" else "replicas": len(nodes)}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template} | count | (spec or {})
    api = "batch/v1" if kind == "Job" else "apps/v1"
    made = [{"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": body, "status": status or {}}]
    for number, node in enumerate(nodes):
        one = pod(f"{name}-{number}", node=node or None, labels=labels, **{"cpu": 1} | own)
        one["metadata"] |= {"annotations": annotations or {}}
        one["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": name, "controller": True}]
        is_ready = ready if isinstance(ready, bool) else ready[number]
        if node:
            one["status"] = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(is_ready)}]}
        made.append(one)
    return made


def budget(app, name=None, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name or app}, "spec": spec}


def asking(folder):
    def ask(manifests, **question):
        (folder / "cluster.json").write_text(json.dumps(manifests))
        return whatif.from_files(folder / "cluster.json").ask(question)["answers"][0]

    return ask


def blocked(found):
    return {(row["pod"].removeprefix("default/") or row["node"], row["kind"]) for row in found["blockers"]}
