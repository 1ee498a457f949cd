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


class _Port(Wire, frozen=True):
    node_port: Int32 = 0


class _ServiceSpec(Wire, frozen=True):
    selector: dict[str, str] = {}
    type: str = ""
    ports: tuple[_Port, ...] = ()
    allocate_load_balancer_node_ports: bool = True


class _Service(_Object, frozen=True):
    spec: _ServiceSpec = _ServiceSpec()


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
    meta, spec, selector = wire.metadata, wire.spec, selector_of(wire.spec.selector) or None
    charges = {"services.loadbalancers": 1} if spec.type == "LoadBalancer" else {}
    if charges or spec.type == "NodePort":
        charges["services.nodeports"] = sum(
            spec.allocate_load_balancer_node_ports or one.node_port > 0 for one in spec.ports
        )
    return workloads.Service(uid=meta.uid, name=meta.name, namespace=meta.namespace, selector=selector, charges=charges)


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
