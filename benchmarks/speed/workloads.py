"""The clusters to drain: nodes, and the pods that wait for them."""

import random

from tests.support.objects import node, pod

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
SCHEDULER = "benchmark"

_PEERS = {"matchLabels": {"app": "web"}}


def nodes(count):
    return [node(f"node-{index}", "4", "32Gi", {ZONE: f"zone-{index % 3}"}) for index in range(count)]


def _replicas(count, **spec):
    return [
        pod(f"pod-{index}", "default", "100m", "500Mi", SCHEDULER, {"app": "web"}, **spec) for index in range(count)
    ]


def _spread(count, when):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when, "labelSelector": _PEERS}
    return _replicas(count, topologySpreadConstraints=[rule])


def _required(count, kind, terms):
    return _replicas(count, affinity={kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}})


def _all_different(count):
    sizes = random.Random(1)
    return [
        pod(f"pod-{index}", "default", f"{sizes.randrange(50, 900)}m", f"{100 + index}Mi", SCHEDULER)
        for index in range(count)
    ]


_TWO_ZONES = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["zone-0", "zone-1"]}]}

WORKLOADS = {
    "basic": _replicas,
    "node-affinity": lambda count: _required(count, "nodeAffinity", {"nodeSelectorTerms": [_TWO_ZONES]}),
    "spread": lambda count: _spread(count, "DoNotSchedule"),
    "preferred-spread": lambda count: _spread(count, "ScheduleAnyway"),
    "affinity": lambda count: _required(count, "podAffinity", [{"topologyKey": ZONE, "labelSelector": _PEERS}]),
    "anti-affinity": lambda count: _required(
        count, "podAntiAffinity", [{"topologyKey": HOSTNAME, "labelSelector": _PEERS}]
    ),
    "all-different": _all_different,
}
