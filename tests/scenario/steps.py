"""Building and running scenarios."""

import json

from placelog.inputs.documents import parse_documents
from placelog.model.config import Config
from placelog.sim.scenario.run import Run
from placelog.sim.scenario.scheduler import Scheduler
from placelog.sim.scenario.spec import read_scenario
from placelog.sim.scenario.start import load_start


def workload(name, replicas=1, kind="Deployment", cpu="1", pod_spec=None, **spec):
    containers = [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **(pod_spec or {})}}
    sized = {"Job": {"parallelism": replicas}, "DaemonSet": {}}.get(kind, {"replicas": replicas})
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"template": template} | sized | spec,
    }


def create(step, manifest):
    return {"step": step, "createOperation": {"object": manifest}}


def _target(kind, name):
    return {"typeMeta": {"kind": kind}, "objectMeta": {"name": name}}


def patch(step, kind, name, body, **more):
    return {"step": step, "patchOperation": _target(kind, name) | {"patch": body} | more}


def delete(step, kind, name, **more):
    return {"step": step, "deleteOperation": _target(kind, name) | more}


def done(step):
    return {"step": step, "doneOperation": {}}


def document(*operations, expect=()):
    spec = {"operations": operations, "expectations": expect}
    return {"apiVersion": "placelog.io/v1alpha1", "kind": "Scenario", "spec": spec}


def play(*operations, expect=(), nodes=("2x4cpu,16Gi,zones=2",), config=None, start=()):
    text = json.dumps(document(*operations, expect=expect), indent=1)
    scenario = read_scenario(parse_documents(text, "test.json")[0])
    run = Run(Scheduler(config or Config()), load_start(start, nodes))
    run.begin()
    return run.play(scenario)


def events(result, action):
    return [(one.step, one.name.removeprefix("default/")) for one in result.timeline if one.action == action]
