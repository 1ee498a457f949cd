"""What happened to one pod, or on one node, in order."""

from collections.abc import Iterator
from typing import NamedTuple

from placelog.ledger.entries import DecisionEntry, HistoryEntry, HistoryFilter, NodeEntry, PodEntry
from placelog.ledger.reading.changes import ChangeFilter
from placelog.model.decisions import NOTICE_RESULTS
from placelog.query import finding, parsing, removal, words
from placelog.query.answers import Event, Preemptor, Removal, Timeline
from placelog.query.changes.differences import differences
from placelog.query.changes.groups import by_whom, what_changed
from placelog.query.changes.reading import FEW_ROUNDS, ChangeLog
from placelog.query.port import Visible
from placelog.query.privacy import sees, told
from placelog.query.why import message_of
from placelog.runtime.errors import NotFound
from placelog.runtime.text import iso_time

MOST_DECISIONS = 500

_FAILED = ("refused", "withdrawn", "superseded", "rejected")
_CREATION_SLACK_MS = 2000  # creation times are in whole seconds


class _Moment(NamedTuple):
    order_ms: int
    event: Event


def _moment(time_ms: int, kind: str, text: str, pod: PodEntry | HistoryEntry, node: str, decision: str) -> _Moment:
    return _Moment(
        time_ms, Event(iso_time(time_ms), kind, text, f"{pod.namespace}/{pod.name}", pod.uid, node, decision)
    )


async def pod_timeline(log: ChangeLog, pod: PodEntry, visible: Visible) -> Timeline:
    """In the order of cause and effect, as the times come from the clocks of several machines."""
    ledger = log.ledger
    decisions = await ledger.decisions_of(pod.uid, MOST_DECISIONS + 1)
    moments = []
    if 0 < pod.created_ms < pod.seen_ms - _CREATION_SLACK_MS:
        moments.append(_moment(pod.created_ms, "created", "created", pod, "", ""))
    moments.append(_moment(pod.seen_ms, "seen", f"seen, with schedulerName {pod.scheduler_name}", pod, "", ""))
    for decided in reversed(decisions[:MOST_DECISIONS]):
        moments += _of_decision(decided, visible)
    moments += _on_its_node(pod, await finding.preemptor(ledger, pod, visible), await removal.traced(log, pod, visible))
    moments.sort(key=lambda moment: moment.event.kind in ("rejected", "gone"))  # a kubelet rejects only a bound pod
    events, namesakes = [moment.event for moment in moments], await finding.namesakes(ledger, pod)
    name = f"{pod.namespace}/{pod.name}"
    return Timeline(name, pod.uid, pod.node, events, len(decisions) > MOST_DECISIONS, namesakes)


def _of_decision(decided: DecisionEntry, visible: Visible) -> Iterator[_Moment]:
    entry, decision = decided.entry, decided.decision
    kind, text = str(decision.result), words.gist(told(message_of(decision), visible))
    if decision.result == "placed":
        kind = "decided"
    elif decision.result == "nominated":
        names = [f"{one.namespace}/{one.name}" for one in decision.victims if sees(visible, one.namespace)]
        hidden = len(decision.victims) - len(names)
        others = f"{words.count(hidden, 'pod')} of other namespaces" if hidden else ""
        evicted = " and ".join(filter(None, (words.some(names, 10), others)))
        kind, text = "preempting", f"makes room on {decision.node} by evicting {evicted}"
        if not evicted:  # one member's decision names the victims of all
            text = f"is to have {decision.node} once its gang's victims have left"
    elif decision.result in NOTICE_RESULTS:
        text = told(decision.message, visible)
    elif decision.result == "shadow":
        text = f"reconstructed: {text}"
    yield _moment(entry.time_ms, kind, text, entry, entry.node, entry.id)
    if entry.repeats:
        text = f"tried {words.count(entry.repeats, 'more time')}, failing for the same reasons"
        yield _moment(entry.last_tried_ms, "retried", text, entry, entry.node, entry.id)
    if entry.outcome in _FAILED:
        yield _failed(entry, visible)


def _failed(entry: HistoryEntry, visible: Visible) -> _Moment:
    text = f"its placement on {entry.node} was {entry.outcome}: {told(entry.outcome_message, visible)}"
    time_ms = entry.settled_ms or entry.time_ms
    return _moment(time_ms, entry.outcome, text.removesuffix(": "), entry, entry.node, entry.id)


def _on_its_node(pod: PodEntry, preemptor: Preemptor | None, removed_by: Removal | None) -> Iterator[_Moment]:
    if pod.node:
        text = f"bound to {pod.node}" + ("" if pod.bound_by else " without placelog")
        if pod.bound_ms in (None, pod.seen_ms):
            text = f"already on {pod.node} when first seen"
        yield _moment(pod.bound_ms or pod.seen_ms, "bound", text, pod, pod.node, pod.bound_by)
    if preemptor is not None and pod.preempted_ms is not None:
        text = finding.preemption_text(preemptor)
        yield _moment(pod.preempted_ms, "preempted", text, pod, pod.node, preemptor.decision)
    if removed_by and pod.disrupted_ms is not None:
        yield _moment(pod.disrupted_ms, "disrupted", removed_by.text, pod, pod.node, "")
    if pod.gone_ms is not None:
        cause = removal.in_brief(removed_by) if removed_by else pod.gone_reason
        yield _moment(pod.gone_ms, "gone", f"gone ({cause})", pod, pod.node, "")


async def _of_node(log: ChangeLog, node: str, changes: list[NodeEntry]) -> list[_Moment]:
    """A row says only which parts changed, so what they changed to is added, as far as that is quickly found."""
    if not changes:
        return []
    wanted = ChangeFilter(since_ms=changes[-1].time_ms, until_ms=changes[0].time_ms, kinds=["Node"], name=node)
    in_detail: dict[int, list[str]] = {}
    for change in await log.read(wanted, FEW_ROUNDS):
        text = ", ".join(what_changed([one]) + by_whom(one.manager) for one in differences(change))
        if text not in ("added", "replaced", "removed"):
            in_detail.setdefault(change.time_ms, []).append(text)
    moments = []
    for one in reversed(changes):
        texts = in_detail.get(one.time_ms) if one.change not in ("added", "removed") else None
        if text := texts.pop(0) if texts else one.change:  # empty for the taint that repeats a cordon
            moments.append(_Moment(one.time_ms, Event(iso_time(one.time_ms), "node", text, node=node)))
    return moments


async def node_timeline(log: ChangeLog, node: str, since_ms: int | None, limit: int, visible: Visible) -> Timeline:
    parsing.check_text(node=node)
    parsing.check_limit(limit)
    ledger = log.ledger
    changes = await ledger.node_changes(node, None, limit + 1)
    pods = await ledger.pods_lately_on(node, visible, limit + 1) if node else []
    if not changes and not pods:
        raise NotFound(f"node {node} is not on record")
    moments = await _of_node(log, node, changes)
    for pod in reversed(pods):
        moments += _on_its_node(pod, await finding.preemptor(ledger, pod, visible), removal.removal(pod))
    failures = await ledger.history(HistoryFilter(namespaces=visible, node=node, outcomes=_FAILED), limit + 1)
    moments += [_failed(entry, visible) for entry in reversed(failures)]
    moments = sorted((one for one in moments if one.order_ms >= (since_ms or 0)), key=lambda one: one.order_ms)
    more = len(moments) > limit or (len(changes) > limit and changes[-1].time_ms >= (since_ms or 0))
    return Timeline("", "", node, [moment.event for moment in moments[-limit:]], more)
