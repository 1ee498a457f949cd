"""120 nodes with long names, most of them nearly full and some closed, and a backlog."""

from contextlib import contextmanager

from placelog.model.node import ZONE_LABEL
from tests.support.objects import node, pod
from tests.web.serving import site_of
from tests.web.week import replica

POOL = [f"gke-prod-europe-west1-pool-a-{0x1F3C + 97 * index:x}" for index in range(115)]
REPLICAS, BACKLOG = 104, 130


def _nodes():
    def taint(key):
        return [{"key": key, "effect": "NoSchedule"}]

    pool = [node(name, labels={ZONE_LABEL: f"europe-west1-{'bcd'[at % 3]}"}) for at, name in enumerate(POOL)]
    here = {ZONE_LABEL: "europe-west1-b"}
    return [
        *pool,
        node("gpu-worker-1", 16, labels=here, taints=taint("gpu"), **{"nvidia.com/gpu": 4}),
        node("worker-1", labels=here | {"disk": "ssd"}),
        node("lost", 8, labels=here, taints=taint("node.kubernetes.io/unreachable")),
        node("cordoned", 2, labels=here) | {"spec": {"unschedulable": True}},
        node("shy", labels=here, taints=[{"key": "shy", "effect": "PreferNoSchedule"}]),
    ]


@contextmanager
def untidy_site(directory):
    others = [pod(f"old-{at}", "legacy", f"{2600 + 50 * at}m", "3Gi", "other", node=POOL[at]) for at in range(29)]
    with site_of(directory, *_nodes(), *others) as site:
        site.run(site.rig.add(*(replica("storefront-checkout", at, cpu="750m") for at in range(REPLICAS))))
        site.run(site.rig.add(*(replica("report", at, "batch", 12) for at in range(BACKLOG - 1))))
        site.put(replica("report", BACKLOG - 1, "batch", 12), "unschedulable")
        site.run(site.rig.reaches(f"shop/storefront-checkout-{REPLICAS - 1}", "bound"))
        yield site
