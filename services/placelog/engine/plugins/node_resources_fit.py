"""NodeResourcesFit: the pod's requests must fit, and the strategy scores what would be left.

The formulas avoid branches, so that each works on one row's integers and on whole columns alike.
"""

from itertools import pairwise
from typing import Any

from placelog.engine.columns import Column, Rows
from placelog.engine.nodes import Nodes, Take, capped
from placelog.engine.plugins.base import MAX_REASONS, MAX_SCORE, UNRESOLVABLE, Ask, Refusal, Verdict, code
from placelog.model.config import FitArgs
from placelog.model.pod import Pod, PodSpec

# Every node is scored on these; any other resource counts only for a pod that requests it.
ALWAYS_SCORED = ("cpu", "memory", "ephemeral-storage")

Demand = tuple[tuple[str, int], ...]


def demand(spec: PodSpec, args: FitArgs) -> Demand:
    """What the pod needs of a node, its place in the pod count first."""
    amounts = [("pods", 1)]
    for resource, amount in spec.requests.items():
        domain, slash, _ = resource.partition("/")
        extended = slash and "kubernetes.io/" not in resource
        ignored = extended and (resource in args.ignored_resources or domain in args.ignored_resource_groups)
        if amount > 0 and resource != "pods" and not ignored:
            amounts.append((resource, capped(amount)))
    return tuple(amounts)


def use_of(pod: Pod, resource: str) -> int:
    return 1 if resource == "pods" else capped(pod.spec.requests.get(resource, 0))


def _shortfalls(nodes: Nodes, needs: Demand, take: Take) -> Any:
    codes: Any = 0
    for index, (resource, amount) in enumerate(needs):
        has = take(nodes.has(resource))
        codes = codes | (has - take(nodes.used(resource)) < amount) * code(index)
        if index:
            codes = codes | (has < amount) * UNRESOLVABLE
    return codes


class FitTrial:
    def __init__(self, nodes: Nodes, needs: Demand, row: int) -> None:
        self._resources = [resource for resource, _ in needs]
        self._spare = [nodes.has(name).item(row) - nodes.used(name).item(row) - amount for name, amount in needs]
        self._hopeless = any(nodes.has(name).item(row) < amount for name, amount in needs[1:])

    def shift(self, pod: Pod, sign: int) -> None:
        for index, resource in enumerate(self._resources):
            self._spare[index] -= sign * use_of(pod, resource)

    def code(self) -> int:
        if min(self._spare) >= 0:
            return 0
        return sum(code(index) for index, spare in enumerate(self._spare) if spare < 0) | self._hopeless


def filter_nodes(ask: Ask) -> Verdict | Refusal:
    nodes, needs = ask.cluster.nodes, demand(ask.pod.spec, ask.profile.fit)
    if len(needs) > MAX_REASONS:
        return Refusal(f"pod requests more than {MAX_REASONS - 1} kinds of resource")
    return Verdict(
        nodes.by_usage(("fit", needs), lambda take: _shortfalls(nodes, needs, take)),
        ("Too many pods", *[f"Insufficient {resource}" for resource, _ in needs[1:]]),
        lambda row: FitTrial(nodes, needs, row),
    )


def at_most(value: Any, limit: Any) -> Any:
    return value - (value - limit) * (value > limit)


def nonzero(divisor: Any) -> Any:
    return divisor + (divisor == 0)


def _on_curve(shape: tuple[tuple[int, int], ...], utilization: Any) -> Any:
    score = shape[0][1] * 10
    for (left, low), (right, high) in pairwise(shape):
        along = at_most(utilization - left, right - left) * (utilization > left)
        # Go's division truncates toward zero, so a falling segment rounds up.
        score = score + (1 if high > low else -1) * (abs(high - low) * 10 * along // (right - left))
    return score


def _score(nodes: Nodes, args: FitArgs, asked: tuple[int, ...], take: Take) -> Any:
    total: Any = 0
    weights: Any = 0
    for (resource, weight), amount in zip(args.resources, asked, strict=True):
        if not amount and resource not in ALWAYS_SCORED:
            continue
        has = take(nodes.has(resource))
        used = at_most(take(nodes.used(resource)) + take(nodes.score_extra.get(resource, nodes.zeros)) + amount, has)
        score = (has - used if args.strategy == "LeastAllocated" else used) * MAX_SCORE // nonzero(has)
        counts = has > 0
        if args.strategy == "RequestedToCapacityRatio":
            score = _on_curve(args.shape, score) * counts
            counts = score > 0
        total, weights = total + score * weight, weights + counts * weight
    if args.strategy == "RequestedToCapacityRatio":
        return (2 * total + weights) // nonzero(2 * weights)
    return total // nonzero(weights)


def score_nodes(ask: Ask, rows: Rows) -> Column:
    nodes, spec, args = ask.cluster.nodes, ask.pod.spec, ask.profile.fit
    asked = tuple(
        [capped(spec.incoming_score_requests.get(name, spec.requests.get(name, 0))) for name, _ in args.resources]
    )
    return nodes.by_usage(("fit score", args, asked), lambda take: _score(nodes, args, asked, take))[rows]
