"""Views of the objects by which the API server admits pods, and what a pod counts for in a quota.

Amounts are as in a pod's view: CPU in millicores, and every other resource in units.
"""

from typing import NamedTuple

from placelog.model.base import Record, View
from placelog.model.pod import Pod
from placelog.model.selectors import Selector

POD_COUNT = "count/pods"  # unlike "pods", it also counts those that have finished
OF_CLASS = ".storageclass.storage.k8s.io/"  # between a StorageClass and what is limited of it


class PriorityClass(View, frozen=True, kw_only=True):
    value: int = 0
    global_default: bool = False
    preempts: bool = True


class RuntimeClass(View, frozen=True, kw_only=True):
    overhead: dict[str, int] = {}
    node_selector: dict[str, str] = {}
    tolerations: tuple[dict[str, str | int], ...] = ()  # as in a manifest


class Bounds(Record, frozen=True):
    """An item of a LimitRange."""

    type: str  # Container, Pod or PersistentVolumeClaim
    min: dict[str, int] = {}
    max: dict[str, int] = {}
    max_ratio: dict[str, int] = {}  # of limit to request, in thousandths
    default_limits: dict[str, int] = {}
    default_requests: dict[str, int] = {}


class LimitRange(View, frozen=True, kw_only=True):
    limits: tuple[Bounds, ...] = ()


class Scope(NamedTuple):
    """All that a quota's scopes can ask of a pod."""

    names: tuple[str, ...]
    priority_class: str


class ResourceQuota(View, frozen=True, kw_only=True):
    """Use is counted from the pods and claims, so that it follows a fork, and a pod costs no second fact."""

    hard: dict[str, int] = {}
    scopes: Selector = ()  # keyed by the scope's name
    used: dict[str, int] = {}  # of its status, only counts: the engine lacks finished pods, Secrets and so on
    unseen: dict[str, int] = {}  # in a simulation: what its status counts beyond the objects at hand

    def covers(self, scope: Scope) -> bool:
        held = dict.fromkeys(scope.names, "")
        held |= {f"Not{name}": "" for name in ("BestEffort", "Terminating") if name not in held}
        held |= {"PriorityClass": scope.priority_class} if scope.priority_class else {}
        return all(need.accepts(held.get(need.key)) for need in self.scopes)


def scope_of(pod: Pod) -> Scope:
    return Scope(pod.spec.scopes, pod.priority_class)


def charges(pod: Pod) -> dict[str, int]:
    """By each name that a quota may limit it under."""
    found = {"pods": 1, POD_COUNT: 1}
    for resource, amount in pod.spec.requests.items():
        found[f"requests.{resource}"] = amount
        if "/" not in resource:
            found[resource] = amount
    return found | {f"limits.{resource}": amount for resource, amount in pod.spec.limits.items()}


def resource_of(name: str) -> str:
    """What a quota's name such as requests.cpu measures."""
    return name.rpartition(OF_CLASS)[2].removeprefix("requests.").removeprefix("limits.")
