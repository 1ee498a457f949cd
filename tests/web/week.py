"""Six days of a real API server's cluster, recorded in Postgres by services whose clock was set back."""

import asyncio
import re
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from placelog.cli.options import Storage
from placelog.cli.run.pipeline import ALL_ROLES, Pipeline, open_stores
from placelog.kube.client import connect
from placelog.model.config import Config
from placelog.model.node import ZONE_LABEL
from placelog.model.queues import QueueRules
from placelog.runtime.clock import wall_ms
from placelog.stack import Kubelet
from tests.api.hosting import another_loop
from tests.api.tenants import SECRET, THEIRS, account, grant, namespace
from tests.support.live import Installation, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import all_objects, remove_all_but, wait_for

DAY_MS = 86_400_000
CONFIG = Config(queues=(QueueRules("shop", ("shop",), (("cpu", 6000),)), QueueRules("labs", (THEIRS,))))
TAINT = {"key": "maintenance", "value": "true", "effect": "NoSchedule"}


def replica(workload, index, team="shop", cpu=1, **spec):
    labels = {"app": workload, "pod-template-hash": "5d9c"}
    manifest = pod(f"{workload}-{index}", team, cpu, "1Gi", labels=labels, **spec)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{workload}-5d9c", "uid": workload}
    manifest["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return manifest


def _days(kube):
    """Yields how many days ago each step is, before taking it."""

    def run(*pods):
        for created in [kube.create(one) for one in pods]:
            wait_until_bound(kube, created)

    on_ssd = {"nodeSelector": {"disk": "ssd"}}
    yield 6
    run(replica("web", 0), replica("web", 1), replica("db", 0, **on_ssd), replica(SECRET, 0, THEIRS, 2))
    yield 4
    kube.patch("/api/v1/nodes/n0?fieldManager=ops", {"spec": {"taints": [TAINT]}})
    run(replica(SECRET, 1, THEIRS, 2))
    wait_until_unschedulable(kube, kube.create(replica("db", 1, **on_ssd)))
    kube.create_node(node("spare") | {"spec": {"unschedulable": True}})  # a new cause at db-1's next try
    run(replica("web", 2))
    yield 2
    run(replica("web", 3))  # by when the watch is open, which alone sees the eviction's condition
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web-0", "namespace": "shop"}}
    kube.create("/api/v1/namespaces/shop/pods/web-0/eviction", eviction)
    wait_for(lambda: kube.find(replica("web", 0)) is None)
    wait_until_unschedulable(kube, kube.create(replica(SECRET, 2, THEIRS, 9)))
    yield 0
    kube.patch("/api/v1/nodes/n1?fieldManager=ops", {"metadata": {"labels": {"disk": "hdd"}}})
    run(replica("web", 4))


@asynccontextmanager
async def _scheduling(kubeconfig, storage, days_ago):
    async with AsyncExitStack() as stack:
        stack.enter_context(patch("placelog.cli.run.pipeline.wall_ms", lambda: wall_ms() - days_ago * DAY_MS))
        kube = await connect(kubeconfig)
        stack.push_async_callback(kube.close)
        log, ledger = await open_stores(stack, storage, "live")
        pipeline = Pipeline(kube, log, ledger, "default", "placelog-0", lambda: CONFIG, None)
        services = asyncio.create_task(pipeline.run(ALL_ROLES))
        try:
            yield ledger
        finally:
            services.cancel()
            await asyncio.wait([services])


@contextmanager
def week_of(apiserver, db, directory):
    """The services go on today, and `placelog api --auth` serves the record from a process of its own."""
    with ExitStack() as stack:
        kube = stack.enter_context(apiserver.client())
        stack.callback(remove_all_but, kube, set(all_objects(kube)))
        stack.enter_context(Kubelet(apiserver.access))
        installation = stack.enter_context(Installation(directory, apiserver.kubeconfig, db=db))
        kube.create_all([namespace("shop"), namespace(THEIRS)])
        for index in range(4):
            labels = {ZONE_LABEL: f"zone-{'ab'[index % 2]}"} | ({} if index else {"disk": "ssd"})
            kube.create_node(node(f"n{index}", labels=labels))
        tokens = {name: account(kube, name) for name in ("tenant", "senior")} | {"admin": apiserver.token}
        for name in ("tenant", "senior"):
            grant(kube, name, "pods", within="shop")
        grant(kube, "senior", "nodes")

        def is_recorded():
            unbound = {one["metadata"]["uid"] for one in kube.list("/api/v1/pods") if "nodeName" not in one["spec"]}
            return ledger is None or unbound == {one.pod.uid for one in run(ledger.pending_pods())}

        day, ledger = stack.enter_context(ExitStack()), None
        storage = Storage(None, db, "default", directory / "data")
        for days_ago in _days(kube):
            wait_for(is_recorded)
            day.close()
            run, enter = day.enter_context(another_loop())
            ledger = enter(_scheduling(apiserver.kubeconfig, storage, days_ago))
            if days_ago == 6:
                installation.start("api", "--port", 0, "--auth")
        url = wait_for(lambda: re.search(r"http://127.0.0.1:\d+", installation.output("api")), 90)[0]
        yield SimpleNamespace(url=url, kube=kube, tokens=tokens, installation=installation)
