"""Nodes that the scheduler would accept for a moved pod, and on which it may still crash, waste a GPU or move again."""

from collections.abc import Hashable

import numpy as np

from placelog.engine import Mask, State
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.query.harm import condition_of, names_part, platform_of, wastes_accelerators

_PARTS = ("os", "arch")


def _owner(pod: Pod) -> list[tuple[str, str]]:
    return [(pod.namespace, pod.workload)] if pod.owner else []


def known_platforms(state: State, pod: Pod) -> frozenset[tuple[str, str]]:
    """Each OS and architecture on which its workload runs, and "*" where the pod itself says which will do."""
    kin = state.cluster.residents.by(_owner)[pod.namespace, pod.workload].values()
    names = {pod.node, *(one.node for one in kin if not one.unready)}
    nodes = list(filter(None, map(state.cluster.nodes.get, names)))
    stated = {(part, "*") for part in _PARTS if names_part(pod.spec, part)}
    return frozenset(stated | {(part, platform_of(node, part)) for part in _PARTS for node in nodes})


def foreign(known: frozenset[tuple[str, str]], node: Node) -> str:
    """The node's OS or architecture, if the pod's images may lack it. A node with no label may be either."""
    for part in _PARTS:
        if (name := platform_of(node, part)) and known.isdisjoint({(part, name), (part, "*"), (part, "")}):
            return name
    return ""


def is_mixed(state: State) -> bool:
    labels = (state.cluster.nodes.label(f"kubernetes.io/{part}").ids for part in _PARTS)
    return any(len(np.unique(ids[ids > 0])) > 1 for ids in labels)


class Destinations:
    """Those to which a plan may send a pod."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._masks: dict[Hashable, Mask] = {}

    def of(self, pod: Pod) -> Mask:
        views, home = self._state.cluster.nodes.views, self._state.cluster.nodes.get(pod.node)
        known, spares_gpus = known_platforms(self._state, pod), not (home and wastes_accelerators(pod.spec, home))
        key = (known, spares_gpus, *pod.spec.requests, bool(pod.spec.gpu or pod.spec.resource_claims))
        if key not in self._masks:
            self._masks[key] = np.array(
                [
                    node is not None
                    and not (
                        foreign(known, node)
                        or any(condition_of(taint) == "leaving" for taint in node.taints)
                        or (spares_gpus and wastes_accelerators(pod.spec, node))
                    )
                    for node in views
                ],
                np.bool_,
            )
        return self._masks[key]
