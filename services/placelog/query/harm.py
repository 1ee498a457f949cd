"""What a remedy must not advise: a pod that fits on a node may still crash there, or be evicted at once."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal

from placelog.engine import HARD, CycleContext, untolerated
from placelog.model.node import Node, Taint
from placelog.model.pod import PodSpec
from placelog.model.selectors import matches

# Autoscalers, cloud providers and node agents each have keys of their own, so they are known by their words.
_TAINTS: dict[Literal["leaving", "failing", "in maintenance"], re.Pattern[str]] = {
    "leaving": re.compile(
        r"\b(delet(e|ed|ing|ion)|disrupt(ed|ing|ion)|terminat(e|ed|ing|ion)|shut(ting)? ?down|out of service|"
        r"drain(ed|ing)?|decommission\w*|evict(ed|ing|ion)?|outdated|retir(ed|ing|ement)|interrupt(ed|ion)|"
        r"scal(e|ing) down)\b"
    ),
    "failing": re.compile(
        r"\b(not ?ready|unready|readiness|unreachable|pressure|unavailable|uninitialized|unregistered|startup|"
        r"unhealthy|remediat\w+|fail(ed|ing|ure)|fault[y]?|broken|problem|deadlock|degraded|quarantined?|xid|"
        r"status taint|ignore taint)\b"
    ),
    "in maintenance": re.compile(r"\b(maintenance|reboot(ing)?|upgrad(e|ing)|unschedulable)\b"),
}
_WORD_BREAK = re.compile(r"[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])")
_PLATFORM = {
    "os": re.compile(r"(^|[/._-])(os|operating-system|windows-build)$"),
    "arch": re.compile(r"(^|[/._-])(arch|architecture)$"),
}
_FOREIGN = re.compile(r"windows|arm64|aarch64|graviton|s390x|ppc64le", re.IGNORECASE)
_ACCELERATOR = re.compile(r"gpu|nvidia|\btpu\b|neuron|gaudi", re.IGNORECASE)
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "CriticalAddonsOnly")


@lru_cache(maxsize=4096)
def condition_of(taint: Taint) -> str:
    """Whether the taint marks its node as leaving, failing or in maintenance; empty if it only reserves it."""
    text = _WORD_BREAK.sub(" ", f"{taint.key} {taint.value}").lower()
    of_kubernetes = taint.key.startswith("node.kubernetes.io/") and not is_for_a_platform(taint)
    return next((name for name, marks in _TAINTS.items() if marks.search(text)), "failing" if of_kubernetes else "")


def is_leaving(node: Node) -> bool:
    return any(taint.effect in HARD and condition_of(taint) == "leaving" for taint in node.taints)


def names_platform(key: str) -> bool:
    return any(pattern.search(key) for pattern in _PLATFORM.values())


def is_for_a_platform(taint: Taint) -> bool:
    return names_platform(taint.key) or bool(_FOREIGN.search(f"{taint.key}={taint.value}"))


def wastes_accelerators(spec: PodSpec, node: Node) -> bool:
    offered = [name for name, amount in node.allocatable.items() if amount]
    offered += [f"{taint.key}={taint.value}" for taint in node.taints]
    if not (node.gpus or any(map(_ACCELERATOR.search, offered))):
        return False
    return not (spec.gpu or spec.resource_claims or any(map(_ACCELERATOR.search, spec.requests)))


def foreign(ctx: CycleContext, opened: Sequence[Node]) -> list[set[str]]:
    """For each node, its OS and architecture as far as they differ from those of the pod's own nodes."""
    spec, nodes = ctx.pod.spec, list(filter(None, ctx.cluster.nodes.views))
    meant = [node for node in nodes if _is_meant_for(spec, node)]
    parts = [part for part in _PLATFORM if not names_part(spec, part)]  # where it does, no remedy changes that
    known = {part: {platform_of(node, part) for node in meant} or _usual(nodes, part) for part in parts}
    return [
        {name for part in parts if (name := platform_of(node, part)) and name not in known[part]} for node in opened
    ]


def cautions(ctx: CycleContext, opened: Sequence[Node], tolerated: Sequence[Taint]) -> Iterator[str]:
    """Against loosening the pod of `ctx` so that it tolerates these taints and fits on these nodes."""
    spec = ctx.pod.spec
    if others := set[str]().union(*foreign(ctx, opened)):
        yield f"it could land on {' or '.join(sorted(others))} nodes, where its images may not run"
    elif any(map(is_for_a_platform, tolerated)) and not any(names_part(spec, part) for part in _PLATFORM):
        yield "the taint keeps out pods whose images may not run there"
    opened = [node for node in opened if not _is_meant_for(spec, node)]
    if any(wastes_accelerators(spec, node) for node in opened):
        yield "it wants no GPU, and would take room on GPU nodes"
    if any(taint.key in _CONTROL_PLANE for taint in tolerated):
        yield "those nodes are kept for the cluster's own components"


def names_part(spec: PodSpec, part: str) -> bool:
    terms = (spec.node_affinity.required if spec.node_affinity else None) or ()
    needs = (*spec.node_selector, *(need for term in terms for need in term.labels))
    return any(_PLATFORM[part].search(need.key) for need in needs)


def _is_meant_for(spec: PodSpec, node: Node) -> bool:
    terms = spec.node_affinity.required if spec.node_affinity else None
    return (
        matches(spec.node_selector, node.labels)
        and (terms is None or any(term.accepts(node.name, node.labels) for term in terms))
        and all(map(condition_of, untolerated(node.taints, spec.tolerations, HARD)))
    )


def platform_of(node: Node, part: str) -> str:
    return node.labels.get(f"kubernetes.io/{part}") or node.labels.get(f"beta.kubernetes.io/{part}", "")


def _usual(nodes: Sequence[Node], part: str) -> set[str]:
    """For a pod whose own nodes are all gone: what images are usually built for, or else what most nodes run."""
    counts = Counter(sorted(platform_of(node, part) for node in nodes))
    return (counts.keys() & {"linux", "amd64"}) or {name for name, _ in counts.most_common(1)}
