"""Judging an expectation against the pods of one moment."""

from collections.abc import Iterable
from typing import NamedTuple

from placelog.inputs.documents import Cursor
from placelog.inputs.text import printable
from placelog.model.pod import Pod
from placelog.sim.scenario.result import Verdict

_EXAMPLES = 3


class Standing(NamedTuple):
    pod: Pod
    state: str  # Placed, Pending or Preempted
    node_labels: dict[str, str]
    message: str = ""


def judge(at: Cursor, step: int, standings: Iterable[Standing]) -> Verdict:
    """A selection of no pods is never met, so that a misspelt name cannot pass."""
    state, count = at["state"].get("Placed"), at["count"].value
    selected = _selected(at, standings)
    # A preempted pod is gone, and counts only where preemption is asked about.
    considered = [one for one in selected if (one.state == "Preempted") == (state == "Preempted")]
    if not considered or (state == "Preempted" and not at["pod"].present):
        considered = selected  # so that the verdict says what became of them
    good = [one for one in considered if _fits(at, state, one)]
    bad = [one for one in considered if not _fits(at, state, one)]
    found = f"{len(good)} of {len(considered)} pods"
    met = bool(considered) and (not bad if count is None else len(good) == count)
    if not met and (shown := (bad if count is None or len(good) < count else good)[:_EXAMPLES]):
        found += "; " + "; ".join(_describe(one, at) for one in shown)
    spreads = [(at["nodeCount"].value, "nodes", {one.pod.node for one in good})] if at["nodeCount"].present else []
    for label, number in _given(at["distinct"]).items():
        values = {one.node_labels[label] for one in good if label in one.node_labels}
        spreads.append((number, f"values of {label}", values))
    for number, what, values in spreads:
        found += f", on {len(values)} {what}"
        met = met and len(values) == number
    expected = _expected(at, state) + "".join(f", on {number} {what}" for number, what, _ in spreads)
    found = found if considered else "no such pod"
    return Verdict(printable(at["id"].value or at.dotted), step, met, printable(expected, 400), printable(found, 800))


def _given(at: Cursor) -> dict[str, object]:
    return {key: value for key, value in at.get({}).items() if value is not None}


def _selected(at: Cursor, standings: Iterable[Standing]) -> list[Standing]:
    namespace, _, name = at["pod"].get("").rpartition("/")
    workload, labels = at["workload"].get("").lower(), at["labels"].get({}).items()
    namespace = namespace or at["namespace"].get("default" if name or workload else "")
    return [
        one
        for one in standings
        if namespace in ("", one.pod.namespace)
        and name in ("", one.pod.name)
        and (not workload or workload == one.pod.workload.lower())
        and all(one.pod.labels.get(key) == (value or "") for key, value in labels)
    ]


def _fits(at: Cursor, state: str, one: Standing) -> bool:
    return (
        one.state == state
        and at.value.get("node") in (None, one.pod.node)
        and all(one.node_labels.get(key) == (value or "") for key, value in at["nodeLabels"].get({}).items())
        and at["reason"].get("") in one.message
    )


def _pairs(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value or ''}" for key, value in labels.items())


def _expected(at: Cursor, state: str) -> str:
    subject = " ".join(filter(None, (at["pod"].value, at["workload"].value, _pairs(at["labels"].get({})))))
    words = [subject or "all pods", f"in {at['namespace'].value}" if at["namespace"].present else ""]
    words += [f"has {at['count'].value}" if at["count"].present else "", state.lower()]
    words += [f"on {at['node'].value}" if at["node"].present else ""]
    words += [f"on a node with {_pairs(at['nodeLabels'].value)}" if at["nodeLabels"].value else ""]
    words += [f'for "{at["reason"].value}"' if at["reason"].present else ""]
    return " ".join(filter(None, words))


def _describe(one: Standing, at: Cursor) -> str:
    if one.state == "Pending":
        return f"{one.pod.key} is pending: {one.message[:200]}"
    labels = _pairs({key: one.node_labels.get(key, "(none)") for key in at["nodeLabels"].get({})})
    verb = "is on" if one.state == "Placed" else "was preempted from"
    return f"{one.pod.key} {verb} {one.pod.node}" + (f" ({labels})" if labels else "")
