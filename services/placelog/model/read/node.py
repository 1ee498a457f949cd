"""Reads a node."""

from typing import Annotated

import msgspec

from placelog.model import guards
from placelog.model.gpu import INVENTORY_ANNOTATION
from placelog.model.node import Node, Taint
from placelog.model.read import gpus
from placelog.model.read.managers import ManagedFields, managers
from placelog.model.read.wire import Amounts, Json, Meta, Reader, Wire, by_key, guards_in, unit_amounts


class _Taint(Wire, frozen=True):
    key: str = ""
    effect: str = ""
    value: str = ""


class _Spec(Wire, frozen=True):
    taints: tuple[_Taint, ...] = ()
    unschedulable: bool = False


class _Image(Wire, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] = 0


class _Status(Wire, frozen=True):
    allocatable: Amounts = {}
    capacity: Amounts = {}
    images: tuple[_Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class _Annotations(Wire, frozen=True):
    gpus: str = msgspec.field(name=INVENTORY_ANNOTATION, default="")
    cordoned_gpus: str = msgspec.field(name="hami.io/device-cordon", default="")
    scale_down_disabled: str | None = msgspec.field(name=guards.SCALE_DOWN_DISABLED, default=None)
    do_not_disrupt: str | None = msgspec.field(name=guards.DO_NOT_DISRUPT, default=None)
    do_not_consolidate: str | None = msgspec.field(name=guards.DO_NOT_CONSOLIDATE, default=None)


class _NodeMeta(Meta, frozen=True):
    annotations: _Annotations = _Annotations()
    managed_fields: tuple[ManagedFields, ...] = ()


class _Node(Wire, frozen=True):
    metadata: _NodeMeta
    spec: _Spec = _Spec()
    status: _Status = _Status()


_NODE = Reader(_Node)


def read_node(raw: Json) -> Node:
    node = _NODE.read(raw)
    allocatable = unit_amounts(node.status.allocatable, "status.allocatable")
    capacity = unit_amounts(node.status.capacity, "status.capacity")
    return Node(
        uid=node.metadata.uid,
        name=node.metadata.name,
        labels=by_key(node.metadata.labels),
        taints=tuple(Taint(taint.key, taint.effect, taint.value) for taint in node.spec.taints),
        unschedulable=node.spec.unschedulable,
        allocatable=allocatable,
        images=by_key({name: image.size_bytes for image in node.status.images for name in image.names}),
        capacity={
            name: capacity[name] for name in ("cpu", "memory") if capacity.get(name, 0) > allocatable.get(name, 0)
        },
        gpus=gpus.inventory(node.metadata.annotations.gpus, node.metadata.annotations.cordoned_gpus),
        features=node.status.declared_features,
        guards=guards_in(node.metadata.annotations),
        managers=managers(node.metadata.managed_fields, ("taints", "unschedulable")),
    )
