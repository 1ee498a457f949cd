"""An operator's object, and the sets of pods that it asks for."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import BOOLEAN, TEXT, Shape, check, integer, map_of, open_record
from placelog.inputs.text import printable
from placelog.sim.importers.kinds import check_template, shown_kind
from placelog.sim.importers.manifest import Json


@dataclass(frozen=True)
class Custom:
    """As written, and checked only as far as it is read."""

    group: str
    kind: str
    at: Cursor
    position: int  # how many built-in objects came before it
    serial: int  # and how many such as this
    default_namespace: str = "default"

    @property
    def name(self) -> str:
        meta = self.at["metadata"]
        return str(meta["name"].value or f"{meta['generateName'].get('')}{self.serial}")

    @property
    def namespace(self) -> str:
        return str(self.at["metadata"]["namespace"].value or self.default_namespace)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def stored(self) -> bool:
        return bool(self.at["metadata"]["uid"].value)

    def __str__(self) -> str:
        return f"{shown_kind(self.kind, self.group)} {printable(self.key, 320)}"


@dataclass
class PodSet:
    """Pods of one template."""

    name: str
    at: Cursor  # what to blame
    template: Json  # a copy as deep as its labels, annotations and spec, which may therefore be changed
    count: int | None  # None if the object leaves it to an autoscaler
    labels: dict[str, str] = field(default_factory=dict)  # that the operator gives them, and that tell the set
    gang: str = ""
    kind: str = ""  # the built-in workload that runs them, if the operator does not own them itself
    spec: Json = field(default_factory=dict)  # more of that workload's spec
    blue_green: bool = False  # after a change, the old pods all stay until the new ones all run


@dataclass
class Reading:
    """What a reader of one object may look up, and what it finds besides pods."""

    others: Mapping[tuple[str, str], Cursor]  # the objects of the same files, by kind and key
    gangs: dict[str, Json] = field(default_factory=dict)  # specs of Volcano's PodGroup; by default all pods are needed
    claims: list[Json] = field(default_factory=list)
    scaled_down: list[str] = field(default_factory=list)  # keys of Deployments whose place it takes
    unread: list[str] = field(default_factory=list)  # why its pods may be other than these


Reader: TypeAlias = Callable[[Custom, Reading], Iterator[PodSet]]


def follow(at: Cursor, path: str) -> Cursor:
    return reduce(Cursor.__getitem__, path.split("."), at) if path else at.holding(None)


def value(at: Cursor, shape: Shape, default: Any) -> Any:
    if at.present:
        check(at, shape)
    return at.get(default)


def number(at: Cursor, default: int = 1) -> int:
    return int(value(at, integer(), default))


def flag(at: Cursor) -> bool:
    return bool(value(at, BOOLEAN, False))


def text(at: Cursor, default: str = "") -> str:
    return str(value(at, TEXT, "") or default)


def texts(at: Cursor) -> dict[str, str]:
    return dict(value(at, map_of(TEXT), {}))


def items(at: Cursor) -> Iterator[tuple[str, Cursor]]:
    """Of a map by key, or of a list by `name` or else position."""
    if at.present and not isinstance(at.value, dict | list):
        raise at.error("must be a list or a mapping")
    named = ((text(item["name"], str(index)), item) for index, item in enumerate(at))
    for name, item in ((str(key), at[key]) for key in at.value) if isinstance(at.value, dict) else named:
        if item.present:
            check(item, open_record())
            yield name, item


def pod_set(name: str, at: Cursor, count: int | None, labels: dict[str, str] | None = None, **more: Any) -> PodSet:
    """`at` is the pod template."""
    if not at.present:
        raise at.error("the pod template is missing")
    check_template(at)
    meta = {key: dict(at["metadata"][key].get({})) for key in ("labels", "annotations")}
    template = {"metadata": meta, "spec": dict(at["spec"].value)}
    return PodSet(re.sub("[^a-z0-9.]+", "-", name.lower()).strip("-."), at, template, count, labels or {}, **more)


def append(spec: Json, key: str, *more: Json) -> None:
    spec[key] = [*(spec.get(key) or ()), *more]
