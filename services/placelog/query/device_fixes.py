"""Changes, to a pod's claims or to who holds devices, that end a shortage."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from placelog.engine import (
    CycleContext,
    Shortage,
    brief,
    device_users,
    edit_claims,
    release_devices,
    shortages_on,
    whose_devices_suffice,
)
from placelog.model.devices import ClaimSpec, Constraint, DeviceRequest
from placelog.model.node import Node, Taint
from placelog.model.pod import Pod, Toleration
from placelog.query import harm, words
from placelog.query.fixes import FREES_ROOM, Fix


@dataclass(frozen=True)
class _OfRequest(Fix):
    request: str

    def on_request(self, request: DeviceRequest) -> DeviceRequest:
        raise NotImplementedError

    def on_cluster(self, ctx: CycleContext) -> None:
        def edit(spec: ClaimSpec) -> ClaimSpec:
            requests = (
                tuple(self.on_request(one) if one.name == self.request else one for one in each)
                for each in spec.requests
            )
            return replace(spec, requests=tuple(requests))

        edit_claims(ctx, edit)


@dataclass(frozen=True)
class FewerDevices(_OfRequest):
    kind = "device-count"
    count: int = field(compare=False)

    @property
    def size(self) -> float:
        return 1 / self.count

    def on_request(self, request: DeviceRequest) -> DeviceRequest:
        return replace(request, count=min(request.count or self.count, self.count))

    def text(self, nodes: Sequence[str]) -> str:
        return f"with {words.count(self.count, 'device')} for request {self.request}"


@dataclass(frozen=True)
class DropDeviceSelector(_OfRequest):
    kind = "device-selector"
    selector: str

    def on_request(self, request: DeviceRequest) -> DeviceRequest:
        return replace(request, selectors=tuple(one for one in request.selectors if one != self.selector))

    def text(self, nodes: Sequence[str]) -> str:
        return f"without the selector {brief(self.selector)} of request {self.request}"


@dataclass(frozen=True)
class TolerateDevice(_OfRequest):
    kind = "device-toleration"
    taint: Taint

    def on_request(self, request: DeviceRequest) -> DeviceRequest:
        toleration = Toleration(self.taint.key, "Equal", self.taint.value, self.taint.effect)
        return replace(request, tolerations=(*request.tolerations, toleration))

    def text(self, nodes: Sequence[str]) -> str:
        return f"if request {self.request} tolerates {self.taint}"


@dataclass(frozen=True)
class DropConstraint(Fix):
    kind = "device-constraint"
    constraint: Constraint

    def on_cluster(self, ctx: CycleContext) -> None:
        edit_claims(
            ctx,
            lambda spec: replace(spec, constraints=tuple(one for one in spec.constraints if one != self.constraint)),
        )

    def text(self, nodes: Sequence[str]) -> str:
        return f"without its {'distinct' if self.constraint.distinct else 'match'}Attribute {self.constraint.attribute}"


@dataclass(frozen=True)
class FreeDevices(Fix):
    kind = "free-devices"
    rank = FREES_ROOM
    pods: Sequence[Pod] = field(compare=False)
    named: str = field(compare=False)

    @property
    def size(self) -> float:
        return len(self.pods)

    def on_cluster(self, ctx: CycleContext) -> None:
        for pod in self.pods:
            release_devices(ctx.cluster, pod)

    def text(self, nodes: Sequence[str]) -> str:
        return f"if the devices of {self.named} are freed"


def holders_of(ctx: CycleContext, shortages: list[Shortage]) -> list[Pod]:
    users = device_users(ctx.cluster)
    return [users[uid] for uid in sorted({uid for one in shortages for uid in one.holders}) if uid in users]


def ways_out_of(
    shortage: Shortage, ctx: CycleContext, node: Node, named: Callable[[list[Pod]], str]
) -> Iterator[tuple[Fix, ...]]:
    """Freeing devices, changing the claim, or both where the changed claim would still find its devices taken."""

    def freeing(ctx: CycleContext) -> tuple[Fix, ...]:
        holders = holders_of(ctx, shortages_on(ctx, node))
        to_leave = whose_devices_suffice(ctx, node, holders) if holders else []
        return (FreeDevices(to_leave, named(to_leave)),) if to_leave else ()

    if way := freeing(ctx):
        yield way
    for edit in _edits(shortage):
        yield (edit,)
        edit.on_cluster(edited := ctx._replace(cluster=ctx.cluster.fork()))
        if way := freeing(edited):
            yield edit, *way


def _edits(shortage: Shortage) -> Iterator[Fix]:
    if shortage.constraint:
        yield DropConstraint(shortage.constraint)
    if shortage.request and shortage.fewer:
        yield FewerDevices(shortage.request.name, shortage.fewer)
    if shortage.request and shortage.selector:
        yield DropDeviceSelector(shortage.request.name, shortage.selector)
    if shortage.request and shortage.taint and not harm.condition_of(shortage.taint):
        yield TolerateDevice(shortage.request.name, shortage.taint)
