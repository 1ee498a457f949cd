"""What each node held at some moment."""

from placelog.engine import HARD, State, use_of
from placelog.model.node import ZONE_LABEL
from placelog.model.pod import Pod
from placelog.query.answers import NodeState, Resident, ResidentState, Usage
from placelog.query.port import Visible
from placelog.query.privacy import sees
from placelog.runtime.errors import NotFound
from placelog.runtime.text import iso_time

_ALWAYS = ("cpu", "memory", "pods")


def usage(state: State, visible: Visible) -> Usage:
    """Takes a private fork, from which it removes the pods that the caller may not see."""
    nodes, residents = state.cluster.nodes, state.cluster.residents
    if visible is not None:
        namespaces = set(visible)
        for pod in residents.everyone():
            if pod.namespace not in namespaces:
                residents.remove(pod)
    views = sorted(filter(None, nodes.views), key=lambda node: node.name)
    rows = [nodes.rows[node.name] for node in views]
    # Every node offers storage and huge pages, so other resources come only if they are devices or in use.
    others = sorted(
        name
        for name, column in nodes.allocatable.items()
        if name not in _ALWAYS and column.any() and ("/" in name or nodes.used(name).any())
    )
    return Usage(
        time=iso_time(state.round.time_ms),
        round=state.round.number,
        nodes=[node.name for node in views],
        zones=[node.labels.get(ZONE_LABEL, "") for node in views],
        cordoned=[position for position, node in enumerate(views) if node.unschedulable],
        allocatable={name: nodes.has(name)[rows].tolist() for name in (*_ALWAYS, *others)},
        requested={name: nodes.used(name)[rows].tolist() for name in (*_ALWAYS, *others)},
        partial=visible is not None,
        taints=[[str(taint) for taint in node.taints if taint.effect in HARD] for node in views],
    )


def node_state(state: State, name: str, visible: Visible) -> NodeState:
    cluster, time = state.cluster, iso_time(state.round.time_ms)
    row = cluster.nodes.rows.get(name)
    if row is None or (node := cluster.nodes.views[row]) is None:
        raise NotFound(f"the cluster had no node {name} at {time}")
    here = [pod for pod in cluster.residents.on_node[name].values() if sees(visible, pod.namespace)]
    pods = [
        _resident(pod, "terminating" if pod.terminating else "binding" if pod.uid in state.held else "bound")
        for pod in here
    ]
    pods += [_resident(pod, "nominated") for pod in cluster.nominated[name].values() if sees(visible, pod.namespace)]
    used = {resource for pod in here for resource in pod.spec.requests}
    offered = {resource for resource, amount in node.allocatable.items() if amount and "/" in resource}
    resources = (*_ALWAYS, *sorted((used | offered) - set(_ALWAYS)))
    return NodeState(
        node=name,
        time=time,
        labels=dict(sorted(node.labels.items())),
        taints=list(map(str, node.taints)),
        cordoned=node.unschedulable,
        allocatable={resource: node.allocatable.get(resource, 0) for resource in resources},
        requested={resource: sum(use_of(pod, resource) for pod in here) for resource in resources},
        pods=sorted(pods, key=lambda one: one.pod),
        partial=visible is not None,
    )


def _resident(pod: Pod, state: ResidentState) -> Resident:
    return Resident(pod.key, pod.uid, pod.workload, pod.spec.priority, state, pod.spec.requests)
