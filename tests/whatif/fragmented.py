"""Clusters that arrivals and departures have left in fragments, with every pod placed by the engine."""

import json
import random

from placelog.engine import Sandbox
from placelog.model.config import Config
from placelog.model.controllers import ReplicaSet
from placelog.model.facts import Delete, Upsert
from placelog.model.guards import SAFE_TO_EVICT
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node, Taint
from placelog.model.pod import Owner, Pod, PodSpec, PodTerm, Toleration
from placelog.model.selectors import selector_of
from placelog.model.workloads import PodDisruptionBudget
from placelog.sim.whatif.answering import answer
from placelog.sim.whatif.request import parse_request
from placelog.sim.whatif.world import Origin

GIB, GPU = 2**30, "nvidia.com/gpu"
_CPUS = (100, 250, 250, 500, 500, 1000, 1000, 1500, 2000, 3000, 4000, 6000)


def ask(state, **question):
    request = parse_request(json.dumps({"questions": [question]}).encode())
    return answer(Origin(state, recorded=False), request).answers[0]


def _node(rng, number, gpus):
    name, cpus = f"node-{number:04}", 64 if gpus else rng.choice((8, 16, 16, 32))
    batch = not gpus and number % 6 == 5
    labels = {HOSTNAME_LABEL: name, ZONE_LABEL: f"zone-{number % 3}", "pool": "batch" if batch else "main"}
    allocatable = {"cpu": cpus * 1000, "memory": cpus * 4 * GIB, "pods": 110} | ({GPU: 8} if gpus else {})
    return Node(
        uid=name, name=name, labels=labels, allocatable=allocatable, taints=(Taint("batch", "NoSchedule"),) * batch
    )


def _workload(rng, app, gpus):
    """Some need a tainted pool, keep one replica to a node, have a budget, or may not be evicted."""
    mine, rules, cpu = selector_of({"app": app}), {}, rng.choice(_CPUS)
    requests = {"cpu": cpu, "memory": int(cpu * rng.choice((1, 2, 4, 4, 8)) * GIB / 1000)}
    if gpus:
        count = rng.choice((1, 1, 1, 2, 2, 4))
        requests = {"cpu": count * rng.choice((2000, 6000, 10_000)), "memory": count * 16 * GIB, GPU: count}
    elif rng.random() < 0.15:
        rules |= {"node_selector": selector_of({"pool": "batch"}), "tolerations": (Toleration("batch", "Exists"),)}
    if rng.random() < 0.15:
        rules["anti_affinity"] = (PodTerm(HOSTNAME_LABEL, mine, ("shop",)),)
    guards = ((SAFE_TO_EVICT, "false"),) * (rng.random() < 0.04)
    replicas = 1 if guards else rng.choice((1, 1, 2, 3, 3, 5, 8))
    named = {"name": app, "namespace": "shop", "selector": mine}
    views = [ReplicaSet(uid=app, replicas=replicas, **named)]
    if rng.random() < 0.2:
        views.append(PodDisruptionBudget(uid=f"{app}/budget", max_unavailable=1, **named))
    own = {"namespace": "shop", "spec": PodSpec(requests=requests, **rules), "owner": Owner("ReplicaSet", app, app)}
    return views + [
        Pod(uid=f"{app}-{n}", name=f"{app}-{n}", labels={"app": app}, guards=guards, **own) for n in range(replicas)
    ]


def fragmented(seed, nodes, *, gpus=False, left=None):
    """Twice, workloads arrive until 85% is requested, and others leave until 45% to 75% is. None is left pending."""
    rng, resource = random.Random(seed), GPU if gpus else "cpu"
    views = [_node(rng, number, gpus) for number in range(nodes)]
    total, left = sum(view.allocatable[resource] for view in views), left or rng.uniform(0.45, 0.75)
    agent = {"namespace": "system", "spec": PodSpec(requests={"cpu": 100}), "owner": Owner("DaemonSet", "agent")}
    agents = [Pod(uid=f"agent-{view.name}", name=f"agent-{view.name}", node=view.name, **agent) for view in views]
    sandbox, running, used = Sandbox(Config(), views + agents), {}, 0

    def amount(workload):
        return sum(view.spec.requests[resource] for view in workload if view.kind == "Pod")

    def remove(app):
        for view in running[app]:
            sandbox.tell(Delete(view.kind, view.uid))
        return amount(running.pop(app))

    for wave in range(2):
        for number in range(20 * nodes):
            if used >= 0.85 * total:
                break
            app = f"app-{wave}-{number}"
            running[app] = _workload(rng, app, gpus)
            used += amount(running[app])
            for view in running[app]:
                sandbox.tell(Upsert(view))
            if sandbox.settle().pending:
                used -= remove(app)
        for app in rng.sample(sorted(running), len(running)):
            used -= remove(app) if used > left * total else 0
    return sandbox
