"""Folding in object changes and syncs."""

from msgspec.structs import replace

from placelog.engine.fold import differences, pods
from placelog.engine.framework.registry import HOOKS
from placelog.engine.queue import requeue
from placelog.engine.queue.queue import NODES
from placelog.engine.state.state import State, compact_node
from placelog.model.facts import SyncEnd, Unreadable
from placelog.model.kinds import AnyView
from placelog.model.node import Node
from placelog.model.notes import NodeChanged
from placelog.model.pod import Pod
from placelog.model.workloads import PodDisruptionBudget


def upsert(state: State, view: AnyView, time_ms: int) -> None:
    _reopen(state, view.uid)
    if isinstance(view, Pod):
        pods.upsert_pod(state, view, time_ms)
    elif isinstance(view, Node):
        _upsert_node(state, view, time_ms)
    else:
        old = state.cluster.objects.get(type(view), view.name, view.namespace)
        if state.cluster.objects.put(view):
            _object_changed(state, old, view)


def delete(state: State, kind: str, uid: str, time_ms: int) -> None:
    _reopen(state, uid)
    if kind == "Pod":
        pods.remove_pod(state, uid, time_ms)
    elif kind == "Node":
        if (name := state.node_names.pop(uid)) is not None:
            _put_node(state, name, None, time_ms)
    elif (view := state.cluster.objects.remove(uid)) is not None:
        _object_changed(state, view, None)


def unreadable(state: State, fact: Unreadable, time_ms: int) -> None:
    """Keep the last view. With none to keep, or for a node that may have been tainted, close the node."""
    known = state.pods.get(fact.uid)
    if known is not None:
        if fact.node and not known.node:
            held = state.held.get(fact.uid)
            decision_id = held.decision_id if held is not None and held.node == fact.node else ""
            pods.upsert_pod(state, replace(known, node=fact.node, decision_id=decision_id), time_ms)
    elif node := {"Pod": fact.node, "Node": fact.name}.get(fact.kind):
        state.cluster.closed[fact.uid] = (fact.kind, node)
        state.disturbed.add(node)
        state.reshuffled.add(node)


def end_sync(state: State, marker: SyncEnd, time_ms: int) -> None:
    kind, existing = marker.kind, state.feed.end(marker, time_ms)
    if existing is None:
        return
    if kind in ("Pod", "Node"):
        known = [uid for uid, _ in (state.pods if kind == "Pod" else state.node_names).items()]
        known += [uid for uid, (closer, _) in state.cluster.closed.items() if closer == kind]
    else:
        known = [view.uid for view in state.cluster.objects if view.kind == kind]
    for uid in sorted(set(known) - existing):
        delete(state, kind, uid, time_ms)
    if kind == "Pod":
        pods.release_undone_bindings(state, time_ms)


def _reopen(state: State, uid: str) -> None:
    if uid in state.cluster.closed:
        state.queue.offer((state.cluster.closed.pop(uid)[1], NODES))


def _upsert_node(state: State, node: Node, time_ms: int) -> None:
    old = state.cluster.nodes.get(node.name)
    if old == node:
        return
    if state.node_names.get(node.uid) not in (None, node.name):
        delete(state, "Node", node.uid, time_ms)
    if old is not None:
        state.node_names.pop(old.uid)
    state.node_names[node.uid] = node.name
    _put_node(state, node.name, compact_node(node), time_ms)


def _put_node(state: State, name: str, node: Node | None, time_ms: int) -> None:
    old = state.cluster.nodes.get(name)
    state.cluster.nodes.put(name, node)
    for on_change in HOOKS.on_change:
        on_change(state, old, node)
    if change := _describe(old, node):
        state.notes.append(NodeChanged(time_ms, name, change))
        differences.node_changed(state, old, node)
        if state.held:
            state.disturbed.add(name)
        if state.evicting:
            state.reshuffled.add(name)
        requeue.node_changed(state, name, old, node)


def _describe(old: Node | None, node: Node | None) -> str:
    if node is None:
        return "removed"
    if old is None or old.uid != node.uid:
        return "added"
    watched = ("labels", "taints", "allocatable", "gpus", "features")
    changes = [name for name in watched if getattr(old, name) != getattr(node, name)]
    cordon = ["cordoned" if node.unschedulable else "uncordoned"] if old.unschedulable != node.unschedulable else []
    return ", ".join(cordon + [f"{name} changed" for name in changes])


def _object_changed(state: State, old: AnyView | None, new: AnyView | None) -> None:
    if isinstance(old, PodDisruptionBudget | None) and isinstance(new, PodDisruptionBudget | None):
        differences.budget_changed(state, old, new)
    for on_change in HOOKS.on_change:
        on_change(state, old, new)
    requeue.changed(state, old, new)
