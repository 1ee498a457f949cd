"""NodeResourcesBalancedAllocation: prefer the node whose resources would be used most evenly.

kube-scheduler computes this in float64. Only operations that IEEE 754 rounds exactly are used, in its order.
"""

from typing import Any

import numpy as np

from placelog.engine.columns import Column, Rows
from placelog.engine.nodes import Nodes, Take, capped
from placelog.engine.plugins.base import MAX_SCORE, Ask, Skip
from placelog.engine.plugins.node_resources_fit import ALWAYS_SCORED, Demand, at_most, nonzero

_NO_REQUESTS = Skip("the pod requests none of these resources")


def _score(nodes: Nodes, asked: Demand, take: Take) -> Any:
    shares = []  # each resource's used fraction, and whether the node has it at all
    count: Any = 0
    gap: Any = 0.0
    for resource, amount in asked:
        has = take(nodes.has(resource))
        share, counts = at_most(take(nodes.used(resource)) + amount, has) * 1.0 / nonzero(has), has > 0
        shares.append((share, counts))
        gap, count = gap + share * (1 - 2 * count), count + counts
    deviation = abs(gap) / 2 * (count == 2)
    if len(shares) > 2:
        total: Any = 0.0
        squares: Any = 0.0
        for share, _ in shares:
            total = total + share
        mean = total / nonzero(count)
        for share, counts in shares:
            squares = squares + (share - mean) * (share - mean) * counts
        deviation = deviation + np.sqrt(squares / nonzero(count)) * (count > 2)
    return (1 - deviation) * MAX_SCORE


def score_nodes(ask: Ask, rows: Rows) -> Column | Skip:
    nodes, requests = ask.cluster.nodes, ask.pod.spec.requests
    if not any(requests.get(resource) for resource in ask.profile.balanced_resources):
        return _NO_REQUESTS
    scored = [name for name in ask.profile.balanced_resources if name in ALWAYS_SCORED or requests.get(name)]
    asked = tuple([(name, capped(requests.get(name, 0))) for name in scored])
    return nodes.by_usage(("balance", asked), lambda take: _score(nodes, asked, take))[rows]
