"""What-if at scale: one small question on a fork, a scale-up plan and a rollout.

python benchmarks/whatif.py [--nodes 5000] [--pods 150000] [--pending 1000] [--groups 10]

Times are CPU time. The peer is what a question would cost without forks: building the state again from its views.
Exits 1 if a target is missed.
"""

import argparse
import gc
import json
import random
import statistics
import time

from placelog.engine.framework.sandbox import Sandbox
from placelog.model.admission import ResourceQuota
from placelog.model.config import Config
from placelog.model.controllers import ReplicaSet
from placelog.model.facts import Upsert
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node, Taint
from placelog.model.pod import Owner, Pod, PodSpec, PodTerm, Spread, Toleration
from placelog.model.selectors import selector_of
from placelog.sim.admission import admit
from placelog.sim.importers.files import cursor_at
from placelog.sim.whatif import manifests
from placelog.sim.whatif.answering import answer
from placelog.sim.whatif.forks import no_limit, warm
from placelog.sim.whatif.groups import Mould, NodeGroup
from placelog.sim.whatif.request import parse_request
from placelog.sim.whatif.scale_up import plan_scale_up
from placelog.sim.whatif.world import Origin, World

GIB = 2**30
SIZES = (4, 8, 16, 32, 64)
FORK_TARGET_MS, PLAN_TARGET_S = 5, 2


def node(name, cpus, zone, pool="main", taints=()):
    labels = {HOSTNAME_LABEL: name, ZONE_LABEL: f"zone-{zone}", "pool": pool}
    allocatable = {"cpu": cpus * 1000, "memory": cpus * 4 * GIB, "pods": 110}
    return Node(uid=name, name=name, labels=labels, allocatable=allocatable, taints=taints)


def pod(name, app, spec, on="", kind="ReplicaSet"):
    return Pod(uid=name, name=name, namespace="shop", spec=spec, labels={"app": app}, owner=Owner(kind, app), node=on)


def replica_set(app):
    return ReplicaSet(uid=app, name=app, namespace="shop", selector=selector_of({"app": app}))


def full_cluster(nodes, pods):
    """Each node runs a daemon, and has less than 500m of CPU left."""
    each = pods // nodes
    spec = PodSpec(requests={"cpu": 15_700 // (each - 1), "memory": GIB})
    daemon = PodSpec(requests={"cpu": 100, "memory": GIB // 8}, tolerations=(Toleration(op="Exists"),))
    views = [node(f"node-{n}", 16, n % 3) for n in range(nodes)]
    views += [replica_set(f"app-{n}") for n in range(1499)]
    views += [pod(f"agent-{n}", "agent", daemon, f"node-{n}", "DaemonSet") for n in range(nodes)]
    return views + [pod(f"pod-{n}", f"app-{n % 1499}", spec, f"node-{n % nodes}") for n in range(nodes * (each - 1))]


def node_groups(count):
    groups = []
    for n in range(count):
        cpus, batch = SIZES[n % len(SIZES)], n % 4 == 3
        taints = (Taint("batch", "NoSchedule"),) * batch
        template = node("template", cpus, n % 3, "batch" if batch else "main", taints)
        groups.append(NodeGroup(f"group-{n}", template, 1000, cpus * (0.03 + 0.002 * n) + 0.02))
    return groups


def pending_views(count, workloads):
    """A tenth of the workloads each: want a tainted pool, spread over zones, or keep one replica to a node."""
    rng, views = random.Random(1), []
    for n in range(workloads):
        app = f"new-{n}"
        mine = selector_of({"app": app})
        rules = {
            1: {"node_selector": selector_of({"pool": "batch"}), "tolerations": (Toleration("batch", "Exists"),)},
            2: {"spread": (Spread(ZONE_LABEL, 1, selector=mine),)},
            3: {"anti_affinity": (PodTerm(HOSTNAME_LABEL, mine, ("shop",)),)},
        }.get(n % 10, {})
        requests = {"cpu": rng.randrange(500, 4000, 10), "memory": rng.randrange(512, 8192) * 2**20}
        spec = PodSpec(requests=requests, **rules)
        views += [replica_set(app), *(pod(f"{app}-{r}", app, spec) for r in range(count // workloads))]
    return views


def timed(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def small_question(base, mould, asked):
    fork = Sandbox.of(base)
    mould.add_to(fork, "extra")
    fork.tell(Upsert(asked))
    return fork.settle().placements


def whole_request(origin, number):
    """The same question as the API's worker gets it: from JSON with a manifest, to the answer."""
    container = {"name": "main", "image": "web", "resources": {"requests": {"cpu": f"{2000 + number}m"}}}
    manifest = {"kind": "Pod", "metadata": {"name": "ask", "namespace": "shop"}, "spec": {"containers": [container]}}
    request = {"changes": [{"add_nodes": {"like": "node-1"}}], "questions": [{"fit": [manifest]}]}
    if not answer(origin, parse_request(json.dumps(request).encode())).answers[0].ok:
        raise SystemExit("the manifest did not fit")


def with_pending(sandbox, count, workloads):
    """As a live scheduler leaves them: each tried, and parked."""
    fork = sandbox.fork()
    for view in pending_views(count, workloads):
        fork.tell(Upsert(view))
    if fork.settle().placements:
        raise SystemExit("the cluster was meant to be full")
    return fork.state


def rollout(views, replicas):
    """A Deployment's pods are created under a quota, and then rolled with the default strategy."""
    hard = {"requests.cpu": 2**50, "pods": 2**30}
    sandbox = Sandbox(Config(), [*views, ResourceQuota(uid="q", name="q", namespace="shop", hard=hard)])

    def web(image):
        container = {"name": "main", "image": image, "resources": {"requests": {"cpu": "10m"}}}
        template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}
        meta = {"name": "web", "namespace": "shop"}
        return {"kind": "Deployment", "metadata": meta, "spec": {"replicas": replicas, "template": template}}

    world = World(Origin(sandbox.state, recorded=False), no_limit)
    manifests.apply(world, manifests.inventory_of(cursor_at("web", 1, web("web:1"))))
    world.sandbox.settle()
    origin = Origin(world.state, recorded=False)
    request = parse_request(json.dumps({"questions": [{"fit": [web("web:2")]}]}).encode())
    runs = [timed(lambda: answer(origin, request).answers[0]) for _ in range(3)]
    if len(runs[0][1].placements) != replicas:
        raise SystemExit("the rollout did not end")
    sample = web("web:2")["spec"]["template"] | {"metadata": {"name": "p", "namespace": "shop", "uid": "p"}}
    admit_s, _ = timed(lambda: [admit(world.state, sample) for _ in range(1000)])
    print(
        f"fit, rolling {replicas} replicas under a quota: {statistics.median(seconds for seconds, _ in runs):.2f} s; "
        f"admitting one pod: {admit_s:.2f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default in (("nodes", 5000), ("pods", 150_000), ("pending", 1000), ("groups", 10)):
        parser.add_argument(f"--{flag}", type=int, default=default)
    args = parser.parse_args()
    gc.set_threshold(50_000, 20, 50)  # as the API's worker does
    views, groups = full_cluster(args.nodes, args.pods), node_groups(args.groups)
    build_s, sandbox = timed(lambda: Sandbox(Config(), views))
    base = sandbox.state
    print(f"{base.cluster.nodes.count:,} nodes, {len(base.pods):,} pods; building the state takes {build_s:.2f} s")

    mould = Mould(groups[1], base)
    asked = [pod(f"ask-{n}", "app-1", PodSpec(requests={"cpu": 2000 + n, "memory": GIB})) for n in range(200)]
    warm_s, _ = timed(lambda: warm(base, asked[:1]))
    runs = [timed(lambda one=one: small_question(base, mould, one)) for one in asked]
    if any(list(placements.values()) != ["extra"] for _, placements in runs):
        raise SystemExit("a pod was not placed on the new node")
    times = sorted(1000 * seconds for seconds, _ in runs)
    median = statistics.median(times)
    print(
        f"fork, add a node, place a pod: median {median:.2f} ms, p99 {times[-3]:.2f} ms (target {FORK_TARGET_MS} ms), "
        f"{1000 * build_s / median:,.0f} times quicker than building; filling the base's caches, once: "
        f"{1000 * warm_s:.0f} ms"
    )
    missed = median >= FORK_TARGET_MS
    origin = Origin(base, recorded=False)
    first, *later = (1000 * timed(lambda n=n: whole_request(origin, n))[0] for n in range(100))
    print(f"the same as a whole request: median {statistics.median(later):.2f} ms; the base's first, {first:.0f} ms")

    for workloads in (args.pending // 20, args.pending):
        state = with_pending(sandbox, args.pending, workloads)
        runs = [timed(lambda state=state: plan_scale_up(state, groups)) for _ in range(3)]
        seconds, plan = statistics.median(seconds for seconds, _ in runs), runs[0][1]
        placed = [one for new in plan.nodes for one in new.pods]
        cpus = {group.name: group.template.allocatable["cpu"] for group in groups}
        filled = sum(one.spec.requests["cpu"] for one in placed) / sum(cpus[new.group] for new in plan.nodes)
        print(
            f"plan for {args.pending:,} pods of {workloads:,} shapes over {len(groups)} groups: {seconds:.2f} s "
            f"(target {PLAN_TARGET_S} s); {len(placed):,} pods on {len(plan.nodes)} nodes in "
            f"{plan.nodes[-1].wave} wave(s), filling {filled:.0%} of their CPU; {len(plan.unhelped)} unhelped"
        )
        missed |= seconds >= PLAN_TARGET_S or bool(plan.unhelped)
    rollout(views, 100)
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
