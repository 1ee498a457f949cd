"""Default limits for containers that have none."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from placelog.model.base import Settings
from placelog.model.pod import PodSpec
from placelog.model.quantity import format_amount, to_units

Manifest: TypeAlias = dict[str, Any]

RECREATED_NOTE = "Recreated from pod"
_MOST_DESCRIBED = 8


class DefaultLimit(Settings, frozen=True):
    resource: Literal["cpu", "memory"]
    limit: int  # CPU in millicores, memory in bytes
    request: int | None = None  # for a container with no request either; None means the limit


def lacks_a_limit(spec: PodSpec, defaults: tuple[DefaultLimit, ...]) -> bool:
    return any(
        not (size.cpu_limit if default.resource == "cpu" else size.memory_limit)
        for default in defaults
        for size in spec.sizes
    )


class Change(NamedTuple):
    """One limit for one container of a manifest."""

    group: str  # containers or initContainers
    place: int
    container: str
    resource: str
    limit: str
    request: str | None  # None: the container has its own


def changes_for(spec: Manifest, defaults: tuple[DefaultLimit, ...]) -> list[Change]:
    """What a pod's spec lacks. As in Kubernetes, a limit of zero is no limit."""
    changes = []
    for group in ("containers", "initContainers"):
        for place, container in enumerate(spec.get(group) or ()):
            for default in defaults:
                name = default.resource
                if _amount(container, "limits", name) or _amount(spec, "limits", name):
                    continue
                own, shared = _amount(container, "requests", name), _amount(spec, "requests", name)
                limit = max(default.limit, (shared or 0) if own is None else own)
                # Containers may not ask for more than a pod-level request, which already speaks for them.
                asked = 0 if shared is not None else limit if default.request is None else default.request
                request = format_amount(name, asked) if own is None else None
                changes.append(Change(group, place, container["name"], name, format_amount(name, limit), request))
    return changes


def changed_resources(spec: Manifest, changes: Sequence[Change]) -> dict[tuple[str, int], Manifest]:
    """The whole new `resources` of each changed container, by its group and place."""
    changed: dict[tuple[str, int], Manifest] = {}
    for change in changes:
        old = spec[change.group][change.place].get("resources") or {}
        resources = changed.setdefault((change.group, change.place), dict(old))
        for key, amount in (("limits", change.limit), ("requests", change.request)):
            if amount is not None:
                resources[key] = (resources.get(key) or {}) | {change.resource: amount}
    return changed


def describe(changes: Sequence[Change]) -> str:
    said = [
        f"{one.container} got {one.resource} limit {one.limit}" + (f" and request {one.request}" if one.request else "")
        for one in changes[:_MOST_DESCRIBED]
    ]
    return ", ".join(said) + (f" and {len(changes) - len(said)} more" if len(changes) > len(said) else "")


def _amount(holder: Manifest, key: str, resource: str) -> int | None:
    value = ((holder.get("resources") or {}).get(key) or {}).get(resource)
    return None if value is None else to_units(resource, value)
