"""A pod's effective requests, as kube-scheduler counts them. Sums are in thousandths, and rounded up at the end."""

from typing import NamedTuple, TypeAlias

from placelog.model.pod import ExtendedRequest, Size
from placelog.model.quantity import to_milli
from placelog.model.read.pod_wire import Container, ContainerStatus, WirePodSpec, WirePodStatus
from placelog.model.read.wire import in_units, milli_amounts

_Milli: TypeAlias = dict[str, int]

# What NodeResourcesFit's score assumes of a container that names no request.
_ASSUMED: _Milli = {"cpu": 100, "memory": 200 * 2**20 * 1000}
_LIMITED = ("cpu", "ephemeral-storage", "memory")  # the only resources whose limits a quota counts


class Requests(NamedTuple):
    effective: dict[str, int]
    placed_score: dict[str, int]  # only where it differs from `effective`
    incoming_score: dict[str, int]


def effective_requests(spec: WirePodSpec, status: WirePodStatus) -> Requests:
    main = [
        _container_requests(container, f"spec.containers[{index}]", status, "containerStatuses")
        for index, container in enumerate(spec.containers)
    ]
    init = [
        (_container_requests(container, f"spec.initContainers[{index}]", status, "initContainerStatuses"), True)
        if container.is_sidecar
        else (_asked(container, f"spec.initContainers[{index}]"), False)
        for index, container in enumerate(spec.init_containers)
    ]
    overhead = milli_amounts(spec.overhead, "spec.overhead")
    pod_level = _pod_level(spec, status)

    def total(assumed: _Milli, override: _Milli) -> dict[str, int]:
        amounts = aggregate(main, init, assumed) | override
        _add(amounts, overhead)
        return in_units(amounts)

    effective = total({}, pod_level)
    placed = incoming = total(_ASSUMED, {})
    if pod_level:
        # With pod-level requests, an amount is assumed only for a resource that the pod names nowhere.
        placed = total({name: amount for name, amount in _ASSUMED.items() if name not in effective}, pod_level)
    return Requests(
        {name: amount for name, amount in effective.items() if amount},
        _differences(placed, effective),
        _differences(incoming, effective),
    )


def effective_limits(spec: WirePodSpec) -> dict[str, int]:
    main = [_most(one, f"spec.containers[{index}]") for index, one in enumerate(spec.containers)]
    init = [(_most(one, f"spec.initContainers[{n}]"), one.is_sidecar) for n, one in enumerate(spec.init_containers)]
    if not (total := aggregate(main, init, {}) | _most(spec, "spec")):
        return {}
    overhead = milli_amounts(spec.overhead, "spec.overhead")
    return in_units({name: total[name] + overhead.get(name, 0) for name in _LIMITED if total.get(name)})


def is_best_effort(spec: WirePodSpec) -> bool:
    holders: tuple[Container | WirePodSpec, ...] = (*spec.containers, *spec.init_containers, spec)
    stated = (amounts for one in holders if one.resources for amounts in (one.resources.requests, one.resources.limits))
    return not any(to_milli(amounts[name]) for amounts in stated for name in _ASSUMED if name in amounts)


def _most(holder: Container | WirePodSpec, path: str) -> _Milli:
    return milli_amounts(holder.resources.limits, f"{path}.resources.limits") if holder.resources else {}


def sizes(spec: WirePodSpec) -> tuple[Size, ...]:
    found = []
    for key, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers):
            path = f"spec.{key}[{index}]"
            asked, most = in_units(_asked(container, path)), in_units(_most(container, path))
            amounts = asked.get("cpu", 0), asked.get("memory", 0), most.get("cpu", 0), most.get("memory", 0)
            found.append(Size(*amounts, init=key != "containers" and not container.is_sidecar))
    return tuple(found)


def extended_requests(spec: WirePodSpec) -> tuple[ExtendedRequest, ...]:
    found = []
    for index, container in enumerate(spec.init_containers + spec.containers):
        brief = index < len(spec.init_containers) and not container.is_sidecar
        for position, (name, amount) in enumerate(in_units(_asked(container, "spec.containers")).items()):
            if amount and "/" in name:
                found.append(ExtendedRequest(name, amount, container.name, index, position, brief))
    return tuple(found)


def _asked(container: Container, path: str) -> _Milli:
    if container.resources is None:
        return {}
    return milli_amounts(container.resources.requests, f"{path}.resources.requests")


def _container_requests(container: Container, path: str, status: WirePodStatus, key: str) -> _Milli:
    """While a resize is under way, a container holds the larger of what it asks and what it has."""
    amounts = _asked(container, path)
    states: tuple[ContainerStatus, ...]
    states = status.container_statuses if key == "containerStatuses" else status.init_container_statuses
    for index, state in enumerate(states):
        if state.name == container.name and state.resources is not None:
            if status.resize_is_infeasible:
                amounts = {}
            _raise_to(amounts, milli_amounts(state.resources.requests, f"status.{key}[{index}].resources.requests"))
            _raise_to(amounts, milli_amounts(state.allocated_resources, f"status.{key}[{index}].allocatedResources"))
            break
    return amounts


def _pod_level(spec: WirePodSpec, status: WirePodStatus) -> _Milli:
    """As with a container, a resize that is under way counts at its larger end."""
    if spec.resources is None:
        return {}
    amounts = milli_amounts(spec.resources.requests, "spec.resources.requests")
    named = [name for name in amounts if name in _ASSUMED or name.startswith("hugepages-")]
    if status.resources is not None and named:  # the status also has the containers' sums of other resources
        if status.resize_is_infeasible:
            amounts = {}
        _raise_to(amounts, milli_amounts(status.resources.requests, "status.resources.requests"))
        _raise_to(amounts, milli_amounts(status.allocated_resources, "status.allocatedResources"))
    return {name: amounts[name] for name in named if name in amounts}


def aggregate(main: list[_Milli], init: list[tuple[_Milli, bool]], assumed: _Milli) -> _Milli:
    running: _Milli = {}
    start_peak: _Milli = {}
    for amounts, is_sidecar in init:
        if is_sidecar:
            _add(running, assumed | amounts)
        else:
            beside_sidecars = assumed | amounts
            _add(beside_sidecars, running)
            _raise_to(start_peak, beside_sidecars)
    for amounts in main:
        _add(running, assumed | amounts)
    _raise_to(running, start_peak)
    return running


def _add(total: _Milli, amounts: _Milli) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: _Milli, amounts: _Milli) -> None:
    for name, amount in amounts.items():
        total[name] = max(total.get(name, 0), amount)


def _differences(variant: dict[str, int], effective: dict[str, int]) -> dict[str, int]:
    if variant == effective:
        return {}
    names = sorted(variant.keys() | effective.keys())
    return {name: variant.get(name, 0) for name in names if variant.get(name, 0) != effective.get(name, 0)}
