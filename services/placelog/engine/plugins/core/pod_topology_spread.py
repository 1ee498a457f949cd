"""PodTopologySpread: hard and soft spread constraints, and the defaults for pods that have none."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from placelog.engine.framework.plugin import MAX_SCORE, CycleContext, Skip, Verdict, code
from placelog.engine.plugins.core import node_affinity, taint_toleration, topology
from placelog.engine.plugins.core.topology import per_domain
from placelog.engine.state.cluster import Cluster
from placelog.engine.state.columns import Column, Floats, Mask, Rows
from placelog.engine.state.nodes import Interned, Nodes
from placelog.model.controllers import ReplicaSet, ReplicationController, StatefulSet
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL
from placelog.model.pod import Pod, Spread
from placelog.model.selectors import Requirement, Selector, matches
from placelog.model.workloads import Selecting, Service

SYSTEM_DEFAULTS = (Spread(HOSTNAME_LABEL, 3, hard=False), Spread(ZONE_LABEL, 5, hard=False))
_OWNERS: dict[str, type[Selecting]] = {kind.__name__: kind for kind in (ReplicaSet, StatefulSet, ReplicationController)}
_REASONS = (
    "node(s) didn't match pod topology spread constraints",
    "node(s) didn't match pod topology spread constraints (missing required label)",
)
_SKEWED, _UNLABELLED = code(0), code(1, unresolvable=True)
_NO_CONSTRAINTS = Skip("the pod has no spread constraints")


def _default_selector(cluster: Cluster, pod: Pod) -> Selector:
    """What the pod's Services and its owner select."""
    needs: Selector = ()
    if cluster.objects.named(Service, pod.namespace):

        def of_services() -> Selector:
            services = cluster.objects.selecting(Service)(pod.namespace, pod.labels)
            return tuple(need for one in sorted(services, key=lambda one: one.name) for need in one.selector or ())

        needs = cluster.objects.memo(("services", pod.namespace, *pod.labels.items()), (Service,), of_services)
    if pod.owner is not None and pod.owner.kind in _OWNERS:
        owner = cluster.objects.get(_OWNERS[pod.owner.kind], pod.owner.name, pod.namespace)
        own = owner.selector or () if owner else ()
        if isinstance(owner, ReplicationController):
            # Its selector is merged with the Services' as a map, so it overrules theirs key by key.
            needs = tuple(need for need in needs if all(need.key != other.key for other in own))
        needs += own
    return needs


def constraints_of(ctx: CycleContext, *, hard: bool) -> list[Spread]:
    if ctx.pod.spec.spread:
        return [rule for rule in ctx.pod.spec.spread if rule.hard == hard]
    defaults = SYSTEM_DEFAULTS if ctx.profile.default_spread is None else ctx.profile.default_spread
    wanted = [rule for rule in defaults if rule.hard == hard]
    selector = _default_selector(ctx.cluster, ctx.pod) if wanted else ()
    return [replace(rule, selector=selector) for rule in wanted] if selector else []


def counts_toward(namespace: str, selector: Selector | None, pod: Pod) -> int:
    return pod.namespace == namespace and not pod.terminating and matches(selector, pod.labels)


def _peers(ctx: CycleContext, rule: Spread) -> Column:
    # As in kube-scheduler, an empty selector counts no placed pod, yet it does count the pods of a trial.
    if not rule.selector:
        return ctx.cluster.nodes.zeros
    residents, namespace = ctx.cluster.residents, ctx.pod.namespace
    weigh = partial(counts_toward, namespace, rule.selector)
    among = partial(residents.maybe_matching, rule.selector)
    counts = residents.count(("spread", namespace, rule.selector), weigh, among)
    return ctx.cluster.nodes.zeros if counts is None else counts


def _keys(rules: list[Spread]) -> tuple[str, ...]:
    return tuple([rule.topology_key for rule in rules])


def with_labels(nodes: Nodes, rules: list[Spread]) -> Mask:
    keys = _keys(rules)
    return nodes.memo(
        ("labelled", keys), lambda: node_affinity.selected(nodes, tuple(Requirement(key, "Exists") for key in keys))
    )


class _Eligible(NamedTuple):
    """The nodes whose pods count, by a rule's two policies."""

    mask: Mask
    ones: Column
    samples: Rows  # one of them in each domain; not the domains' ids, which may be handed out anew


def _eligible(ctx: CycleContext, rule: Spread, among: Mask, keys: tuple[str, ...]) -> _Eligible:
    """`among` is the nodes that have all the `keys`."""
    nodes, spec = ctx.cluster.nodes, ctx.pod.spec

    def find() -> _Eligible:
        mask = among
        if rule.honor_affinity:
            mask = mask & node_affinity.allowed_by_pod(nodes, spec)
            if ctx.profile.node_selector:
                mask = mask & node_affinity.selected(nodes, ctx.profile.node_selector)
        if rule.honor_taints:
            tainted = taint_toleration.count_untolerated(nodes, spec.tolerations, taint_toleration.HARD)
            mask = mask if tainted is None else mask & (tainted == 0)
        rows = mask.nonzero()[0]
        _, firsts = np.unique(nodes.label(rule.topology_key).ids[rows], return_index=True)
        return _Eligible(mask, mask.astype(np.int64), rows[firsts])

    affinity = (spec.node_selector, spec.node_affinity, ctx.profile.node_selector) if rule.honor_affinity else None
    return nodes.memo(
        ("eligible", rule.topology_key, keys, affinity, spec.tolerations if rule.honor_taints else None), find
    )


class Skew(NamedTuple):
    ids: Column
    eligible: Mask
    totals: Column  # by domain id
    open_totals: Column  # those of the domains that count; empty when there are too few, so the minimum is 0
    lowest: int
    allowance: int  # how far above the lowest domain one may already be
    weigh: Callable[[Pod], int]


def skew_of(ctx: CycleContext, rule: Spread, rules: list[Spread]) -> Skew:
    nodes = ctx.cluster.nodes
    domains, eligible = nodes.label(rule.topology_key), _eligible(ctx, rule, with_labels(nodes, rules), _keys(rules))
    totals = per_domain(domains, _peers(ctx, rule) * eligible.ones)
    open_totals = totals.take(domains.ids.take(eligible.samples))
    if len(open_totals) < rule.min_domains:
        open_totals = open_totals[:0]
    lowest = open_totals.item(open_totals.argmin()) if len(open_totals) else 0
    allowance = rule.max_skew - matches(rule.selector, ctx.pod.labels)
    weigh = partial(counts_toward, ctx.pod.namespace, rule.selector)
    return Skew(domains.ids, eligible.mask, totals, open_totals, lowest, allowance, weigh)


class _Trial:
    def __init__(self, skews: list[Skew], row: int) -> None:
        self._skews, self._row = skews, row
        self._shifts = [0] * len(skews)

    def shift(self, pod: Pod, sign: int) -> None:
        for index, skew in enumerate(self._skews):
            if skew.eligible[self._row]:
                self._shifts[index] += sign * skew.weigh(pod)

    def code(self) -> int:
        for skew, shift in zip(self._skews, self._shifts, strict=True):
            domain = skew.ids.item(self._row)
            if not domain:
                return _UNLABELLED
            before, lowest = skew.totals.item(domain), skew.lowest
            if shift and len(skew.open_totals):
                if shift > 0 and before == lowest:
                    # This domain was a lowest one, so the minimum may now be the runner-up.
                    lowest = np.partition(skew.open_totals, 1).item(1) if len(skew.open_totals) > 1 else before + shift
                lowest = min(lowest, before + shift)
            if before + shift - lowest > skew.allowance:
                return _SKEWED
        return 0


def filter_nodes(ctx: CycleContext) -> Verdict | Skip:
    rules = constraints_of(ctx, hard=True)
    if not rules:
        return _NO_CONSTRAINTS
    skews = [skew_of(ctx, rule, rules) for rule in rules]
    codes = ctx.cluster.nodes.zeros
    for skew in reversed(skews):  # the first rule that a node fails gives its reason
        by_domain = (skew.totals > skew.lowest + skew.allowance) * _SKEWED
        by_domain[0] = _UNLABELLED
        own = by_domain.take(skew.ids)
        codes = own if skew is skews[-1] else np.where(own, own, codes)

    def weighed() -> Iterator[Pod]:
        for rule in rules:
            yield from ctx.cluster.residents.maybe_matching(rule.selector)

    return Verdict(codes, _REASONS, partial(_Trial, skews), weighs=weighed)


def _crowding(ctx: CycleContext, rule: Spread, counted: Mask, keys: tuple[str, ...], rows: Rows) -> Floats:
    """For every row, though only `rows` count toward the number of domains."""
    nodes, key = ctx.cluster.nodes, rule.topology_key
    if key == HOSTNAME_LABEL:
        crowding = _peers(ctx, rule).astype(np.float64)
        crowding *= math.log(len(rows) + 2)
        crowding += rule.max_skew - 1
    else:
        # Here nodes without the label form a domain together with those whose value is empty.
        domains = nodes.interned(("label or empty", key), lambda node: node.labels.get(key, ""))
        if len(rows) == nodes.count:
            domain_count = nodes.memo(("domains", key), lambda: _distinct(domains, rows))
        else:
            domain_count = _distinct(domains, rows)
        totals = per_domain(domains, _peers(ctx, rule) * _eligible(ctx, rule, counted, keys).ones)
        crowding = (totals * math.log(domain_count + 2) + (rule.max_skew - 1)).take(domains.ids)
    if not _all_have(nodes, (key,)):
        crowding *= topology.labelled(nodes, key)
    return crowding


def _distinct(domains: Interned, rows: Rows) -> int:
    seen = np.zeros(len(domains.values), np.bool_)
    seen[domains.ids.take(rows)] = True
    return int(np.count_nonzero(seen))


def _all_have(nodes: Nodes, keys: tuple[str, ...]) -> bool:
    def check() -> bool:
        return all(np.count_nonzero(topology.labelled(nodes, key)) == nodes.count for key in keys)

    return nodes.memo(("all have", keys), check)


def score_nodes(ctx: CycleContext, rows: Rows) -> Column | int | Skip:
    rules, nodes = constraints_of(ctx, hard=False), ctx.cluster.nodes
    if not rules:
        return _NO_CONSTRAINTS
    # The system defaults also score nodes that lack a label; any other constraints give those nodes 0.
    lenient = not ctx.pod.spec.spread and ctx.profile.default_spread is None
    counted, keys = (nodes.present, ()) if lenient else (with_labels(nodes, rules), _keys(rules))
    scored = None if _all_have(nodes, keys) else counted.take(rows)
    scored_rows = rows if scored is None else rows[scored]
    if not len(scored_rows):
        return 0
    crowding = _crowding(ctx, rules[0], counted, keys, scored_rows)
    for rule in rules[1:]:
        crowding += _crowding(ctx, rule, counted, keys, scored_rows)
    crowding += 0.5
    raw = crowding.take(scored_rows).astype(np.int64)
    low, high = raw.item(raw.argmin()), raw.item(raw.argmax())
    normal: Column | int = (MAX_SCORE * (high + low) - MAX_SCORE * raw) // high if high else MAX_SCORE
    if scored is None:
        return normal
    scores = np.zeros(len(rows), np.int64)
    scores[scored] = normal
    return scores
