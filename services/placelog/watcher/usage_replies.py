"""Reading the servers' replies into one integer for each node."""

import math
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from placelog.model.load import FULL, MAX_VALUE, LoadSource, deviation_of
from placelog.model.quantity import QuantityError, to_units
from placelog.model.read.wire import printable

_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_UNITS = {"cpu": 1, "memory": 1 << 20}  # millicores and MiB
_WATCHER_METRICS = {
    **{name: (kind, ("AVG", "Latest", "")) for name, kind in (("cpu", "CPU"), ("memory", "Memory"))},
    **{deviation_of(name): (kind, ("STD",)) for name, kind in (("cpu", "CPU"), ("memory", "Memory"))},
}


class BadReply(ValueError):
    """The message reads on from the server's name."""


class Usage(NamedTuple):
    values: dict[str, int]  # by whatever the server calls a node
    unit: int = 0  # as in Sample


class _Name(Struct):
    name: str = ""


class _NodeMetrics(Struct):
    metadata: _Name
    timestamp: datetime | None = None
    usage: dict[str, str] = field(default_factory=dict)


class _NodeMetricsList(Struct):
    items: list[msgspec.Raw] | None


class _Series(Struct):
    metric: dict[str, str]
    value: tuple[float, str] | None = None  # absent for a native histogram


class _Result(Struct, rename="camel"):
    result_type: str
    result: msgspec.Raw


class _Answer(Struct):
    data: _Result


class _Failure(Struct):
    error: str


class _Watched(Struct):
    type: str
    value: float
    operator: str = ""


class _WatchedNode(Struct):
    metrics: list[_Watched] | None = None


class _WatchedNodes(Struct, rename="pascal"):
    node_metrics_map: dict[str, _WatchedNode] | None


class _Watch(Struct):
    timestamp: int
    data: _WatchedNodes


def read_usage(source: LoadSource, body: bytes, now_ms: int) -> Usage:
    """A node with no usable value is left out."""
    oldest_s = now_ms / 1000 - source.stale_after_s
    try:
        if source.kind == "Prometheus":
            return _prometheus(source, body)
        return (_load_watcher if source.kind == "load-watcher" else _node_metrics)(source.metric, body, oldest_s)
    except _MALFORMED as error:
        raise BadReply(f"sent something else than metrics ({printable(str(error))})") from None


def complaint_in(body: bytes) -> str:
    """What Prometheus says of a query that it refuses."""
    try:
        return printable(msgspec.json.decode(body, type=_Failure).error)
    except _MALFORMED:
        return ""


def _node_metrics(resource: str, body: bytes, oldest_s: float) -> Usage:
    values, unit = {}, _UNITS[resource]
    for raw in msgspec.json.decode(body, type=_NodeMetricsList).items or ():
        try:
            item = msgspec.json.decode(raw, type=_NodeMetrics)
            if resource in item.usage and (item.timestamp is None or item.timestamp.timestamp() >= oldest_s):
                values[item.metadata.name] = min(to_units(resource, item.usage[resource]) // unit, MAX_VALUE)
        except (*_MALFORMED, QuantityError, ValueError):
            continue  # one bad node must not cost the others their samples
    return Usage(values, unit)


def _prometheus(source: LoadSource, body: bytes) -> Usage:
    data, label = msgspec.json.decode(body, type=_Answer).data, source.node_label
    if data.result_type != "vector":
        raise BadReply(f"answers the query with a {printable(data.result_type)}, not with one value a node")
    found = msgspec.json.decode(data.result, type=list[_Series])
    labelled = [series for series in found if label in series.metric]
    if found and not labelled:
        others = printable(", ".join(sorted(found[0].metric.keys() - {"__name__"})) or "none")
        raise BadReply(f'has no label "{printable(label)}" on these series; set nodeLabel to one of: {others}')
    return _shares((one.metric[label], _number(one.value[1]) / source.full_at) for one in labelled if one.value)


def _load_watcher(metric: str, body: bytes, oldest_s: float) -> Usage:
    watch, (kind, operators) = msgspec.json.decode(body, type=_Watch), _WATCHER_METRICS[metric]
    if watch.timestamp < oldest_s:
        raise BadReply("has only stale metrics")
    return _shares(
        (name, one.value / 100)
        for name, node in (watch.data.node_metrics_map or {}).items()
        for one in node.metrics or ()
        if one.type == kind and one.operator in operators
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _shares(parts: Iterable[tuple[str, float]]) -> Usage:
    """Of several series for one node, such as one for each GPU, the highest counts."""
    values: dict[str, int] = {}
    for name, part in parts:
        if math.isfinite(part):
            values[name] = max(values.get(name, 0), round(max(0.0, min(part * FULL, MAX_VALUE))))
    return Usage(values)
