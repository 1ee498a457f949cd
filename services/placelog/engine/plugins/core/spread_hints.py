"""What PodTopologySpread needs besides its filter and score: the kinds it relies on, and what helps a pod."""

from collections.abc import Iterator

from placelog.engine.framework.plugin import Change, CycleContext, Plugin
from placelog.engine.plugins.core.pod_topology_spread import constraints_of, filter_nodes, score_nodes
from placelog.engine.plugins.core.topology import relabelled, topics_of_pod, topics_of_selector
from placelog.engine.queue.queue import Waiting
from placelog.engine.state.cluster import Cluster
from placelog.model.kinds import needed_by
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.selectors import matches

_NAME = "PodTopologySpread"
_KINDS = needed_by(_NAME)
_NODE_LABEL, _TAINTS, _SELECTORS = "spread over", "spread by taints", "selectors in"


def _by_default(ctx: CycleContext) -> bool:
    """Whether it has hard constraints that count whom its Services and its owner select."""
    defaults = ctx.profile.default_spread
    return defaults is not None and not ctx.pod.spec.spread and any(rule.hard for rule in defaults)


def _requeue_on(ctx: CycleContext, _: Waiting) -> Iterator[str]:
    pod, spec = ctx.pod, ctx.pod.spec
    if _by_default(ctx):
        yield f"{_SELECTORS} {pod.namespace}"
    for rule in constraints_of(ctx, hard=True):
        yield from topics_of_selector(f"spread in {pod.namespace}", rule.selector)
        # Any node that comes to count, or ceases to, may change the lowest domain.
        terms = (spec.node_affinity and spec.node_affinity.required) or ()
        needs = (*spec.node_selector, *ctx.profile.node_selector, *(need for term in terms for need in term.labels))
        yield from (f"{_NODE_LABEL} {key}" for key in (rule.topology_key, *(need.key for need in needs)))
        if rule.honor_taints:
            yield _TAINTS


def _hints(_: Cluster, old: Change, new: Change) -> Iterator[str]:
    if isinstance(old, Node | None) and isinstance(new, Node | None):
        yield from (f"{_NODE_LABEL} {key}" for key in relabelled(old, new))
        if old and new and old.taints != new.taints:
            yield _TAINTS
    for view in (old, new):
        if isinstance(view, Pod):
            yield from topics_of_pod(f"spread in {view.namespace}", view)
        elif view is not None and view.kind in _KINDS:
            yield f"{_SELECTORS} {view.namespace}"


def _helps(ctx: CycleContext, old: Change, new: Change) -> bool:
    moved = [view for view in (old, new) if isinstance(view, Pod)]
    return not moved or any(
        matches(rule.selector, pod.labels) for rule in constraints_of(ctx, hard=True) for pod in moved
    )


PLUGIN = Plugin(
    _NAME,
    filter_nodes,
    score_nodes,
    room_helps="preempting",
    kinds_needed=lambda ctx: _KINDS if _by_default(ctx) else (),
    requeue_on=_requeue_on,
    hints=_hints,
    helps=_helps,
)
