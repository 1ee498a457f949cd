"""What the API server fills in and refuses as a pod is created or changed, as far as it matters to a scheduler."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol, TypeVar

from placelog.inputs.text import printable
from placelog.model.admission import Bounds, LimitRange, PriorityClass, RuntimeClass
from placelog.model.base import View
from placelog.model.quantity import QuantityError, format_amount, to_milli, to_units
from placelog.model.read.requests import aggregate
from placelog.sim.apiserver.resources import Manifest, Refusal, invalid

V = TypeVar("V", bound=View)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
CONTAINER_LISTS = ("initContainers", "containers")
_CHANGEABLE = {*CONTAINER_LISTS, "tolerations", "schedulingGates", "activeDeadlineSeconds"}
_CHANGEABLE_WHILE_GATED = {"nodeSelector", "affinity"}
_SYSTEM_CLASSES = {
    name: PriorityClass(uid=name, name=name, value=value)
    for name, value in (("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000))
}


class Named(Protocol):
    def named(self, kind: type[V], namespace: str = "") -> Mapping[str, V]: ...


class Findings(NamedTuple):
    missing: dict[str, str]  # by kind, the classes that the pod names and the cluster lacks
    refusal: str  # by a LimitRange


def admit_pod(pod: Manifest, cluster: Named, *, stored: bool = False) -> Findings:
    """Fill in the pod's defaults. A `stored` pod has been through an API server before.

    A pod that is invalid in itself raises a Refusal, whose message is "PATH: cause".
    """
    spec, missing, refusal = pod.setdefault("spec", {}), {}, ""
    default_requests(spec)
    _default_tolerations(spec)
    if not stored:
        check_limits(spec)
        _merge_label_keys(spec, pod["metadata"].get("labels") or {})
        if runtime := cluster.named(RuntimeClass).get(name := spec.get("runtimeClassName") or ""):
            _apply_runtime_class(spec, runtime)
        elif name:
            missing["RuntimeClass"] = name
        if ranges := cluster.named(LimitRange, pod["metadata"].get("namespace", "")):
            refusal = _apply_limit_ranges(spec, [ranges[name] for name in sorted(ranges)])
    if spec.get("hostNetwork"):
        for port in (port for container in containers(spec) for port in container.get("ports", ())):
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    if name := _apply_priority_class(spec, cluster.named(PriorityClass)):
        missing["PriorityClass"] = name
    return Findings(missing, refusal)


def _apply_priority_class(spec: Manifest, classes: Mapping[str, PriorityClass]) -> str:
    """Gives the class's name if it is missing."""
    if name := spec.get("priorityClassName") or "":
        if (chosen := _SYSTEM_CLASSES.get(name) or classes.get(name)) is None:
            return str(name)
    else:
        defaults = (each for each in classes.values() if each.global_default)
        chosen = min(defaults, key=lambda each: (each.value, each.name), default=PriorityClass(uid="", name=""))
        if chosen.name and "priority" not in spec:
            spec["priorityClassName"] = chosen.name
    spec.setdefault("priority", chosen.value)
    spec.setdefault("preemptionPolicy", "PreemptLowerPriority" if chosen.preempts else "Never")
    return ""


def _apply_limit_ranges(spec: Manifest, ranges: list[LimitRange]) -> str:
    """Gives the refusal, if there is one. Of several ranges' defaults the API server takes any, and we the largest."""
    defaults: dict[str, dict[str, int]] = {"limits": {}, "requests": {}}
    for one in ranges:
        limits = {name: amount for item in one.limits for name, amount in item.default_limits.items()}
        requests = {name: amount for item in one.limits for name, amount in item.default_requests.items()}
        for chosen, own in zip(defaults.values(), (limits, requests), strict=True):
            chosen |= {name: max(amount, chosen.get(name, 0)) for name, amount in own.items()}
    for container in containers(spec):
        filled = {key: _spelt(chosen) | amounts(container, key) for key, chosen in defaults.items() if chosen}
        container["resources"] = (container.get("resources") or {}) | filled
    try:
        check_limits(spec)
        sizes = {
            "Container": [(_units(each, "requests"), _units(each, "limits")) for each in containers(spec)],
            "Pod": [(_of_whole_pod(spec, "requests"), _of_whole_pod(spec, "limits"))],
        }
    except Refusal as error:
        return f"with the defaults of LimitRange {', '.join(one.name for one in ranges)}, {error}"
    except QuantityError:  # it gets its own error when the view is made
        return ""
    for one in ranges:
        faults = [
            fault for item in one.limits for size in sizes.get(item.type, ()) for fault in out_of_bounds(item, *size)
        ]
        if faults:
            return f"LimitRange {one.name}: {'; '.join(dict.fromkeys(faults))}"
    return ""


def out_of_bounds(bounds: Bounds, requests: Mapping[str, int], limits: Mapping[str, int]) -> Iterator[str]:
    both = {"request": requests, "limit": limits}
    for word, sign, edges, needed in (("minimum", -1, bounds.min, "request"), ("maximum", 1, bounds.max, "limit")):
        for name, edge in edges.items():
            rule = f"{word} {name} usage per {bounds.type} is {format_amount(name, edge)}"
            beyond = [key for key, given in both.items() if sign * (given.get(name, edge) - edge) > 0]
            if name not in both[needed]:
                yield f"{rule}, but no {needed} is specified"
            elif beyond:
                key = needed if needed in beyond and bounds.type != "PersistentVolumeClaim" else beyond[0]
                yield f"{rule}, but {key} is {format_amount(name, both[key][name])}"
    for name, ratio in bounds.max_ratio.items():
        rule = f"{name} max limit to request ratio per {bounds.type} is {ratio / 1000:g}"
        if lacking := [key for key, given in both.items() if not given.get(name)]:
            yield f"{rule}, but no {lacking[0]} is specified"
        elif limits[name] * 1000 > ratio * requests[name]:
            yield f"{rule}, but provided ratio is {limits[name] / requests[name]:g}"


def _units(holder: Manifest, key: str) -> dict[str, int]:
    return {name: to_units(name, amount) for name, amount in amounts(holder, key).items()}


def _spelt(units: Mapping[str, int]) -> Manifest:
    return {name: format_amount(name, amount) for name, amount in units.items()}


def _of_whole_pod(spec: Manifest, key: str) -> dict[str, int]:
    init = [(_units(each, key), each.get("restartPolicy") == "Always") for each in spec.get("initContainers") or ()]
    return aggregate([_units(each, key) for each in spec.get("containers") or ()], init, {}) | _units(spec, key)


def check_pod_update(old: Manifest, new: Manifest) -> None:
    """Takes the two specs."""
    allowed = _CHANGEABLE | (_CHANGEABLE_WHILE_GATED if old.get("schedulingGates") else set())
    for key in sorted({*old, *new} - allowed):
        if old.get(key) != new.get(key):
            raise invalid(f"Kubernetes does not let spec.{printable(key)} of a pod change; delete and create it")
    if any(gate not in old.get("schedulingGates", ()) for gate in new.get("schedulingGates", ())):
        raise invalid("scheduling gates can only be removed")


def containers(spec: Manifest) -> list[Manifest]:
    return [container for key in CONTAINER_LISTS for container in spec.get(key) or ()]


def amounts(holder: Manifest, key: str) -> Manifest:
    """The requests or the limits of a container, or of a whole pod's spec."""
    return (holder.get("resources") or {}).get(key) or {}


def check_limits(spec: Manifest) -> None:
    holders = [(f"spec.{key}[{n}]", each) for key in CONTAINER_LISTS for n, each in enumerate(spec.get(key) or ())]
    for path, holder in [*holders, ("spec", spec)]:
        limits = amounts(holder, "limits")
        for name, request in amounts(holder, "requests").items():
            # A quantity that cannot be read gets its own error when the view is made.
            with suppress(QuantityError):
                limit = (amounts(holder, "requests") | limits)[name]
                excess = to_milli(request) - to_milli(limit) if request != limit else 0
                if excess > 0 or (excess and _is_never_overcommitted(name)):
                    side = "above" if excess > 0 else "below"
                    cause = f"the request {request} is {side} the limit {limit}, which the API server refuses"
                    raise invalid(f"{path}.resources.requests.{printable(name)}: {printable(cause, 200)}")
    with suppress(QuantityError):
        _check_pod_level(spec)


def _is_never_overcommitted(resource: str) -> bool:
    return resource.startswith("hugepages-") or ("/" in resource and "kubernetes.io/" not in resource)


def unlimited(spec: Manifest) -> set[str]:
    """The resources that a container requests without the limit that they need."""
    asked = (amounts(one, "requests").keys() - amounts(one, "limits") for one in containers(spec))
    return {name for names in asked for name in names if _is_never_overcommitted(name)}


def _check_pod_level(spec: Manifest) -> None:
    if not spec.get("resources"):
        return
    needs = {"requests": [_of_whole_pod(spec | {"resources": {}}, "requests")]}
    needs["limits"] = [*needs["requests"], *(_units(container, "limits") for container in spec.get("containers") or ())]
    for key, inner in needs.items():
        for name, own in _units(spec, key).items():
            if (most := max(one.get(name, 0) for one in inner)) > own:
                cause = f"is below the containers' {format_amount(name, most)}, which the API server refuses"
                raise invalid(f"spec.resources.{key}.{printable(name)}: {cause}")


def default_requests(spec: Manifest) -> None:
    for container in containers(spec):
        if limits := amounts(container, "limits"):
            container["resources"] = container["resources"] | {"requests": limits | amounts(container, "requests")}
    if limits := amounts(spec, "limits"):
        # Where a container asks for the resource, the pod's request is the containers' sum, which needs no entry.
        asked = {name for container in containers(spec) for name in amounts(container, "requests")}
        unasked = {name: limit for name, limit in limits.items() if name not in asked or name.startswith("hugepages-")}
        spec["resources"] = spec["resources"] | {"requests": unasked | amounts(spec, "requests")}


def _apply_runtime_class(spec: Manifest, runtime: RuntimeClass) -> None:
    spec.setdefault("overhead", _spelt(runtime.overhead))
    for key, value in runtime.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise invalid(f"spec.nodeSelector.{printable(key)}: conflicts with RuntimeClass {printable(runtime.name)}")
    spec["tolerations"] = [*spec.get("tolerations", ()), *map(dict, runtime.tolerations)]


def _default_tolerations(spec: Manifest) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if not any(
            own.get("key", "") in ("", key) and own.get("effect", "") in ("", "NoExecute") for own in tolerations
        ):
            tolerations.append({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})


def _affinity_terms(spec: Manifest) -> Iterator[Manifest]:
    for key in ("podAffinity", "podAntiAffinity"):
        rules = (spec.get("affinity") or {}).get(key, {})
        yield from rules.get(REQUIRED, ())
        yield from (weighted.get("podAffinityTerm", {}) for weighted in rules.get(_PREFERRED, ()))


def _merge_label_keys(spec: Manifest, labels: dict[str, str]) -> None:
    """A spread constraint's matchLabelKeys are merged when the view is read."""
    for term in _affinity_terms(spec):
        if "labelSelector" not in term:
            continue
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                need = {"key": key, "operator": operator, "values": [labels.get(key)]}
                if key in labels and need not in term["labelSelector"].setdefault("matchExpressions", []):
                    term["labelSelector"]["matchExpressions"].append(need)
