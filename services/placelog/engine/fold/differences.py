"""Notes of what people and controllers changed in nodes, budgets and the config. No decision depends on them."""

import msgspec
from msgspec.structs import replace

from placelog.engine.state.state import State
from placelog.model.config import Config
from placelog.model.facts import Paused
from placelog.model.node import Node
from placelog.model.notes import ObjectChanged
from placelog.model.workloads import PodDisruptionBudget

_encode = msgspec.json.Encoder(order="deterministic").encode


def node_changed(state: State, old: Node | None, new: Node | None) -> None:
    if old and new and old.uid == new.uid:  # most of a node is labels that stay as they are
        same = old.labels.items() & new.labels.items()
        unchanged = {f"label:{key}" for key, _ in same}
        managers = {field: manager for field, manager in new.managers.items() if field not in unchanged}
        old = replace(old, labels=dict(old.labels.items() - same), images={}, managers={})
        new = replace(new, labels=dict(new.labels.items() - same), images={}, managers=managers)
    else:
        old, new = (one and replace(one, images={}, managers={}) for one in (old, new))
    _view_changed(state, old, new)


def budget_changed(state: State, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
    """Its status moves with every pod, so only its spec counts."""
    old, new = (one and replace(one, disruptions_allowed=0, disrupted_pods=()) for one in (old, new))
    if old != new:
        _view_changed(state, old, new)


def configured(state: State, config: Config) -> None:
    first = not state.config_epoch and state.config == Config()
    if first or config != state.config:
        _note(state, "Config", "", config.digest(), b"" if first else state.config.canonical(), config.canonical())


def paused(state: State, fact: Paused) -> None:
    if fact.paused != state.paused:
        _note(state, "Paused", "", "", _encode(Paused(state.paused)), _encode(fact))


def _view_changed(state: State, old: Node | PodDisruptionBudget | None, new: Node | PodDisruptionBudget | None) -> None:
    if (view := new or old) is None:
        return
    feed = state.feed.kinds.get(view.kind)
    if old is None and not state.seq and feed and feed.status == "syncing":
        return  # the first list shows what was there before the record began
    _note(state, view.kind, view.namespace, view.name, _encode(old) if old else b"", _encode(new) if new else b"")


def _note(state: State, kind: str, namespace: str, name: str, before: bytes, after: bytes) -> None:
    number, time_ms = state.round.number + 1, state.queue.now_ms
    state.notes.append(ObjectChanged(number, time_ms, kind, namespace, name, before.decode(), after.decode()))
