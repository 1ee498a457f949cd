"""A recorded change, taken apart into single differences."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from placelog.model.config import Config
from placelog.model.facts import Paused
from placelog.model.node import Node
from placelog.model.notes import ObjectChanged
from placelog.model.workloads import PodDisruptionBudget
from placelog.query import words
from placelog.runtime.errors import Damaged

T = TypeVar("T")

KINDS = {"node": "Node", "budget": "PodDisruptionBudget", "config": "Config", "pause": "Paused"}
CORDON_KEY = "node.kubernetes.io/unschedulable"


class Difference(NamedTuple):
    change: ObjectChanged
    kind: str  # a key of KINDS
    part: str  # empty if it is the whole object
    action: str
    key: str = ""
    old: str = ""
    new: str = ""
    manager: str = ""
    details: tuple[str, ...] = ()

    @property
    def object(self) -> str:
        return f"{self.change.namespace}/{self.change.name}".lstrip("/")


def sides(change: ObjectChanged, shape: type[T]) -> tuple[T | None, T | None]:
    try:
        old, new = (msgspec.json.decode(text, type=shape) if text else None for text in (change.before, change.after))
    except msgspec.DecodeError as error:
        raise Damaged(f"a change of round {change.round} cannot be read: {error}") from None
    return old, new


def differences(change: ObjectChanged, private: bool = False) -> Iterator[Difference]:
    """`private` leaves out a config's settings and a pause's reason, which may name any namespace."""
    if change.kind == "Node":
        yield from _of_node(change, *sides(change, Node))
    elif change.kind == "PodDisruptionBudget":
        yield from _of_budget(change, *sides(change, PodDisruptionBudget))
    elif change.kind == "Paused" and (now := sides(change, Paused)[1]):
        reason = "" if private else now.reason
        yield Difference(change, "pause", "", "paused" if now.paused else "resumed", new=reason)
    elif change.kind == "Config":
        old, new = sides(change, Config)
        details = tuple(settings_changed(*map(settings_of, (old, new)))) if old and new and not private else ()
        action, was = ("changed", old.digest()) if old else ("added", "")
        yield Difference(change, "config", "", action, old=was, new=change.name, details=details)


def _unlike(old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, str]]:
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            yield key, "added" if key not in old else "removed" if key not in new else "changed"


def _of_node(change: ObjectChanged, old: Node | None, new: Node | None) -> Iterator[Difference]:
    if old is None or new is None or old.uid != new.uid:
        yield Difference(change, "node", "", "added" if old is None else "removed" if new is None else "replaced")
        return
    if old.unschedulable != new.unschedulable:
        action = "cordoned" if new.unschedulable else "uncordoned"
        yield Difference(change, "node", "", action, manager=new.managers.get("unschedulable", ""))
    for part, values in _PARTS.items():
        before, after = values(old), values(new)
        for key, action in _unlike(before, after):
            # Kubernetes keeps who wrote a field, but not who removed one. Taints are one field.
            field = {"label": f"label:{key}", "taint": "taints", "allocatable": "allocatable"}.get(part, "")
            manager = new.managers.get(field, "") if action != "removed" or part == "taint" else ""
            was, now = (_spelt(key, one.get(key, "")) for one in (before, after))
            yield Difference(change, "node", part, action, key, was, now, manager)


def taints_of(node: Node) -> dict[str, str]:
    """Values by KEY:EFFECT, without the taint that only repeats a cordon."""
    return {f"{one.key}:{one.effect}": one.value for one in node.taints if one.key != CORDON_KEY}


_PARTS: dict[str, Any] = {
    "taint": taints_of,
    "label": lambda node: node.labels,
    "allocatable": lambda node: {name: amount for name, amount in node.allocatable.items() if amount},
    "GPU": lambda node: {one.id: "usable" if one.usable else "unusable" for one in node.gpus},
    "feature": lambda node: dict.fromkeys(node.features, ""),
}


def _spelt(key: str, value: str | int) -> str:
    return words.number_of(key, value) if isinstance(value, int) else value


def _of_budget(
    change: ObjectChanged, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None
) -> Iterator[Difference]:
    before, after = _budget_spec(old), _budget_spec(new)
    manager = new.manager if new else ""
    if old is None or new is None or old.uid != new.uid:
        action = "added" if old is None else "removed" if new is None else "replaced"
        was, now = (", ".join(f"{key} {value}" for key, value in spec.items()) for spec in (before, after))
        yield Difference(change, "budget", "", action, "", was, now, manager)
        return
    if None in (_amount(old), _amount(new)):  # a watcher before view 4 recorded only the selector
        before, after = ({"selector": spec["selector"]} for spec in (before, after))
    for key, action in _unlike(before, after):
        by = manager if key in ("minAvailable", "maxUnavailable") else ""
        yield Difference(change, "budget", "spec", action, key, before.get(key, ""), after.get(key, ""), by)


def _amount(budget: PodDisruptionBudget) -> int | str | None:
    return budget.max_unavailable if budget.min_available is None else budget.min_available


def _budget_spec(budget: PodDisruptionBudget | None) -> dict[str, str]:
    if budget is None:
        return {}
    spec = {
        "selector": words.selector(budget.selector),
        "minAvailable": budget.min_available,
        "maxUnavailable": budget.max_unavailable,
        "unhealthyPodEvictionPolicy": budget.unhealthy_policy or None,
    }
    return {key: str(value) for key, value in spec.items() if value is not None}


def settings_of(config: Config) -> dict[str, Any]:
    """In placelog's own format. An extender has no address on record, so it is given by what is."""
    from placelog.inputs.config.summary import as_own_format

    settings = as_own_format(config) | ({"extenders": config.extenders} if config.extenders else {})
    return msgspec.json.decode(msgspec.json.encode(settings), type=dict[str, Any])  # as it would come from the API


def settings_changed(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    return _changed("", old, new)


def _changed(path: str, old: Any, new: Any) -> Iterator[str]:
    before, after = _by_name(path, old), _by_name(path, new)
    if before is None or after is None:
        yield f"{path} from {_shown(old)} to {_shown(new)}"
        return
    for key, action in _unlike(before, after):
        if action == "changed" or key == "queues":  # a config with none leaves the key out
            yield from _changed(key, before.get(key, []), after.get(key, []))
        else:
            value = after[key] if action == "added" else before[key]
            yield f"{key} {action}" + ("" if key.endswith("]") else f" ({_shown(value)})")
    if before == after and list(before) != list(after) and not isinstance(old, dict):
        yield f"{path} reordered"


def _by_name(path: str, value: Any) -> dict[str, Any] | None:
    """The parts of a mapping, or of a list of named things, by their paths."""
    if isinstance(value, dict):
        return {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        named = {f"{path}[{item.get('schedulerName') or item.get('name')}]": item for item in value}
        return named if len(named) == len(value) and f"{path}[None]" not in named else None
    return None


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
