"""Reads the objects by which the API server admits pods."""

from typing import Literal

import msgspec

from placelog.model import admission
from placelog.model.quantity import MAX_UNITS, to_units
from placelog.model.read.wire import Amounts, Int32, Json, Meta, Reader, Wire, by_key, milli_amounts, unit_amounts
from placelog.model.selectors import Requirement


class _PriorityClass(Wire, frozen=True):
    metadata: Meta
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: str = ""


class _Overhead(Wire, frozen=True):
    pod_fixed: Amounts = {}


class _Toleration(Wire, frozen=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: Int32 | None = None


class _Scheduling(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[_Toleration, ...] = ()


class _RuntimeClass(Wire, frozen=True):
    metadata: Meta
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class _Item(Wire, frozen=True):
    type: str
    min: Amounts = {}
    max: Amounts = {}
    default: Amounts = {}
    default_request: Amounts = {}
    max_limit_request_ratio: Amounts = {}


class _RangeSpec(Wire, frozen=True):
    limits: tuple[_Item, ...] = ()


class _LimitRange(Wire, frozen=True):
    metadata: Meta
    spec: _RangeSpec = _RangeSpec()


class _ScopeNeed(Wire, frozen=True):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class _ScopeSelector(Wire, frozen=True):
    match_expressions: tuple[_ScopeNeed, ...] = ()


class _QuotaSpec(Wire, frozen=True):
    hard: Amounts = {}
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _QuotaStatus(Wire, frozen=True):
    used: Amounts = {}


class _Quota(Wire, frozen=True):
    metadata: Meta
    spec: _QuotaSpec = _QuotaSpec()
    status: _QuotaStatus = _QuotaStatus()


_PRIORITY_CLASS, _RUNTIME_CLASS = Reader(_PriorityClass), Reader(_RuntimeClass)
_LIMIT_RANGE, _QUOTA = Reader(_LimitRange), Reader(_Quota)


def read_priority_class(raw: Json) -> admission.PriorityClass:
    wire = _PRIORITY_CLASS.read(raw)
    return admission.PriorityClass(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        value=wire.value,
        global_default=wire.global_default,
        preempts=wire.preemption_policy != "Never",
    )


def read_runtime_class(raw: Json) -> admission.RuntimeClass:
    wire = _RUNTIME_CLASS.read(raw)
    return admission.RuntimeClass(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        overhead=unit_amounts(wire.overhead.pod_fixed, "overhead.podFixed"),
        node_selector=by_key(wire.scheduling.node_selector),
        tolerations=tuple(map(msgspec.to_builtins, wire.scheduling.tolerations)),
    )


def read_limit_range(raw: Json) -> admission.LimitRange:
    wire = _LIMIT_RANGE.read(raw)
    limits = tuple(_bounds(item, f"spec.limits[{index}]") for index, item in enumerate(wire.spec.limits))
    meta = wire.metadata
    return admission.LimitRange(uid=meta.uid, name=meta.name, namespace=meta.namespace, limits=limits)


def _bounds(item: _Item, path: str) -> admission.Bounds:
    """A file lacks the defaults that the API server derives from one another."""
    least, most = unit_amounts(item.min, f"{path}.min"), unit_amounts(item.max, f"{path}.max")
    ratios = milli_amounts(item.max_limit_request_ratio, f"{path}.maxLimitRequestRatio")
    ratios = {resource: min(ratio, MAX_UNITS) for resource, ratio in by_key(ratios).items()}
    if item.type != "Container":
        return admission.Bounds(item.type, least, most, ratios)
    limits = most | unit_amounts(item.default, f"{path}.default")
    requests = least | limits | unit_amounts(item.default_request, f"{path}.defaultRequest")
    return admission.Bounds(item.type, least, most, ratios, by_key(limits), by_key(requests))


def read_quota(raw: Json) -> admission.ResourceQuota:
    wire = _QUOTA.read(raw)
    meta, spec = wire.metadata, wire.spec
    scopes = [Requirement(name, "Exists") for name in spec.scopes]
    scopes += [Requirement(one.scope_name, one.operator, one.values) for one in spec.scope_selector.match_expressions]
    used = {
        name: amount
        for name, amount in wire.status.used.items()
        if name.startswith(("count/", "secrets", "configmaps"))
    }
    return admission.ResourceQuota(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        hard=quota_amounts(spec.hard, "spec.hard"),
        scopes=tuple(scopes),
        used=quota_amounts(used, "status.used"),
    )


def quota_amounts(amounts: Amounts, path: str) -> dict[str, int]:
    milli_amounts(amounts, path)  # for its errors
    return {name: to_units(admission.resource_of(name), amounts[name]) for name in sorted(amounts)}
