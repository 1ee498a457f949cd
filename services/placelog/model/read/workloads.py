"""Reads the objects that group pods."""

import msgspec

from placelog.model import workloads
from placelog.model.read.managers import ManagedFields, managers
from placelog.model.read.selectors import LabelSelector, label_selector
from placelog.model.read.wire import Int32, Json, Meta, Reader, Wire, by_key
from placelog.model.selectors import selector_of

_AMOUNTS = ("minAvailable", "maxUnavailable")


class _Object(Wire, frozen=True):
    metadata: Meta


class _MapSpec(Wire, frozen=True):
    selector: dict[str, str] = {}


class _Service(_Object, frozen=True):
    spec: _MapSpec = _MapSpec()


class _BudgetMeta(Meta, frozen=True):
    managed_fields: tuple[ManagedFields, ...] = ()


class _BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None
    min_available: Int32 | str | None = None
    max_unavailable: Int32 | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _BudgetStatus(Wire, frozen=True):
    disruptions_allowed: Int32 = 0
    disrupted_pods: dict[str, msgspec.Raw] = {}


class _Budget(Wire, frozen=True):
    metadata: _BudgetMeta
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


_OBJECT = Reader(_Object)
_SERVICE = Reader(_Service)
_BUDGET = Reader(_Budget)


def read_namespace(raw: Json) -> workloads.Namespace:
    meta = _OBJECT.read(raw).metadata
    return workloads.Namespace(uid=meta.uid, name=meta.name, labels=by_key(meta.labels))


def read_service(raw: Json) -> workloads.Service:
    wire = _SERVICE.read(raw)
    meta, selector = wire.metadata, selector_of(wire.spec.selector) or None
    return workloads.Service(uid=meta.uid, name=meta.name, namespace=meta.namespace, selector=selector)


def read_budget(raw: Json) -> workloads.PodDisruptionBudget:
    wire = _BUDGET.read(raw)
    return workloads.PodDisruptionBudget(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        namespace=wire.metadata.namespace,
        selector=label_selector(wire.spec.selector, "spec.selector"),
        disruptions_allowed=wire.status.disruptions_allowed,
        disrupted_pods=tuple(sorted(wire.status.disrupted_pods)),
        min_available=wire.spec.min_available,
        max_unavailable=wire.spec.max_unavailable,
        unhealthy_policy=wire.spec.unhealthy_pod_eviction_policy,
        manager=next(filter(None, map(managers(wire.metadata.managed_fields, _AMOUNTS).get, _AMOUNTS)), ""),
    )
