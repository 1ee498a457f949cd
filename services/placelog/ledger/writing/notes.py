"""A commit's notes, merged into a few statements with the effect of taking them in order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Executable, and_, case, func, literal, null, or_, update

from placelog.ledger.databases.bulk import Given, bulk, insert_into, matching
from placelog.ledger.databases.database import Session
from placelog.ledger.format.tables import changes, decisions, node_changes, pods
from placelog.ledger.format.text import escape
from placelog.model.notes import (
    DecisionSettled,
    NodeChanged,
    Note,
    ObjectChanged,
    PodBound,
    PodDisrupted,
    PodGone,
    PodPreempted,
    PodRecounted,
    PodSeen,
)

_DECISION_ID = re.compile(r"(0|[1-9][0-9]{0,17})-([1-9][0-9]{0,17})")
_BINDING = ("node", "bound_ms", "bound_by")
_MARKS = {"preempted_by": "preempted_ms", "disruption": "disrupted_ms"}  # an empty text clears its time too
_UNCHANGED = dict.fromkeys((*_BINDING, "gone_ms", "gone_reason", *_MARKS, *_MARKS.values()))
_COUNTED = ("queue", "cpu_milli", "memory_bytes", "gpu_milli", "other_requests")


def parse_decision_id(decision_id: str) -> tuple[int, int] | None:
    """The epoch and seq. Ids also come from pod annotations, which anyone may write."""
    match = _DECISION_ID.fullmatch(decision_id)
    return (int(match[1]), int(match[2])) if match else None


@bulk(pods)
def _see(given: Given, on_postgres: bool) -> Executable:
    insert = insert_into(pods, {**given, "preempted_by": literal("")}, on_postgres)
    old, new = pods.c, insert.excluded
    same_node = old.node == new.node
    stays_gone = and_(old.gone_ms.is_not(None), new.gone_ms.is_not(None))
    return insert.on_conflict_do_update(
        index_elements=["uid", "cluster"],
        set_={
            **{name: new[name] for name in ("labels", "workload", "node", *_COUNTED)},
            "bound_ms": case((same_node, old.bound_ms)),
            "bound_by": case((and_(same_node, old.bound_ms.is_not(None)), old.bound_by), else_=new.bound_by),
            "gone_ms": case((stays_gone, old.gone_ms), else_=new.gone_ms),
            "gone_reason": case((stays_gone, old.gone_reason), else_=new.gone_reason),
        },
    )


@bulk(pods)
def _recount(given: Given, _: bool) -> Executable:
    return update(pods).where(*matching(pods, given, "uid")).values({name: given[name] for name in _COUNTED})


@bulk(pods)
def _change(given: Given, _: bool) -> Executable:
    """A null leaves its column as it is."""
    old = pods.c
    values: dict[str, Any] = {name: func.coalesce(given[name], old[name]) for name in (*_BINDING, *_MARKS)}
    for mark, time in _MARKS.items():
        values[time] = case((given[mark] == "", null()), else_=func.coalesce(given[time], old[time]))
    values["gone_ms"] = func.coalesce(old.gone_ms, given["gone_ms"])
    values["gone_reason"] = case(
        (old.gone_ms.is_(None), func.coalesce(given["gone_reason"], "")), else_=old.gone_reason
    )
    return update(pods).where(*matching(pods, given, "uid")).values(values)


@bulk(decisions)
def _settle(given: Given, _: bool) -> Executable:
    old = decisions.c
    replaceable = and_(old.outcome != "rejected", or_(old.outcome != "bound", given["outcome"] == "rejected"))
    return (
        update(decisions)
        .where(*matching(decisions, given, "seq", "epoch", "uid"), old.result == "placed", replaceable)
        .values({name: given[name] for name in ("outcome", "outcome_message", "settled_ms")})
    )


@bulk(node_changes)
def _add_node_changes(given: Given, on_postgres: bool) -> Executable:
    return insert_into(node_changes, given, on_postgres)


@bulk(changes)
def _add_changes(given: Given, on_postgres: bool) -> Executable:
    return insert_into(changes, given, on_postgres)


def _counted(note: PodSeen) -> dict[str, Any]:
    others = {escape(name): amount for name, amount in note.requests.items() if name not in ("cpu", "memory")}
    return {
        "queue": note.queue,
        "cpu_milli": note.requests.get("cpu", 0),
        "memory_bytes": note.requests.get("memory", 0),
        "gpu_milli": min(note.gpu_milli, 2**62),
        "other_requests": others or None,
    }


class Notes:
    def __init__(self, notes: Sequence[Note]) -> None:
        # Each wave is applied as sightings, then changes. A sighting that must follow other notes on its pod, which
        # is rare, goes in a later wave.
        self._seen: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
        self._changed: defaultdict[int, dict[str, dict[str, Any]]] = defaultdict(dict)
        self._recounted: dict[str, dict[str, Any]] = {}  # since each pod's last sighting
        self._wave: dict[str, int] = {}
        self._settled: dict[tuple[str, str], dict[str, Any]] = {}
        self._node_changes: list[dict[str, Any]] = []
        self._changes: list[dict[str, Any]] = []
        for note in notes:
            match note:
                case PodRecounted():
                    self._recounted[note.pod.uid] = {"uid": note.pod.uid, **_counted(note)}
                case PodSeen():
                    self._pod_seen(note)
                case PodBound():
                    self._pod(note.uid).update(node=note.node, bound_ms=note.time_ms, bound_by=note.decision_id)
                case PodGone() if self._pod(note.uid)["gone_ms"] is None:
                    self._pod(note.uid).update(gone_ms=note.time_ms, gone_reason=note.reason)
                case PodPreempted():
                    self._pod(note.uid).update(preempted_ms=note.time_ms, preempted_by=note.decision_id)
                case PodDisrupted():
                    self._pod(note.uid).update(disrupted_ms=note.time_ms, disruption=note.reason)
                case ObjectChanged():
                    self._changes.append(asdict(note))
                case NodeChanged():
                    self._node_changes.append({"time_ms": note.time_ms, "node": note.node, "change": note.change})
                case DecisionSettled():
                    self._decision_settled(note)

    def apply_to_pods_and_nodes(self, session: Session, cluster: int) -> None:
        for wave in sorted({*self._seen, *self._changed}):
            _see.run(session, cluster, self._seen[wave])
            _change.run(session, cluster, list(self._changed[wave].values()))
        _recount.run(session, cluster, list(self._recounted.values()))
        _add_node_changes.run(session, cluster, self._node_changes)
        _add_changes.run(session, cluster, self._changes)

    def apply_to_decisions(self, session: Session, cluster: int) -> None:
        _settle.run(session, cluster, list(self._settled.values()))

    def _pod(self, uid: str) -> dict[str, Any]:
        return self._changed[self._wave.setdefault(uid, 0)].setdefault(uid, {"uid": uid, **_UNCHANGED})

    def _pod_seen(self, note: PodSeen) -> None:
        """The view is the whole truth: after etcd is restored, a pod that was bound or gone can be pending again."""
        pod = note.pod
        wave = self._wave[pod.uid] = self._wave.get(pod.uid, -1) + 1
        self._recounted.pop(pod.uid, None)
        row = {
            "uid": pod.uid,
            "namespace": pod.namespace,
            "name": pod.name,
            "workload": pod.workload,
            "labels": {escape(key): escape(value) for key, value in pod.labels.items()},
            "scheduler_name": pod.spec.scheduler_name,
            "created_ms": pod.created_ms if abs(pod.created_ms) < 2**63 else 0,
            "seen_ms": note.time_ms,
            "node": pod.node,
            "bound_by": pod.decision_id if pod.node else "",
            "gone_ms": note.time_ms if pod.finished else None,
            "gone_reason": (pod.finish_reason or pod.finished) if pod.finished else "",
            **_counted(note),
        }
        self._seen[wave].append(row)

    def _decision_settled(self, note: DecisionSettled) -> None:
        key = (note.decision_id, note.uid)
        earlier = self._settled[key]["outcome"] if key in self._settled else ""
        parsed = parse_decision_id(note.decision_id)
        if parsed and earlier != "rejected" and (earlier != "bound" or note.outcome == "rejected"):
            self._settled[key] = {
                "epoch": parsed[0],
                "seq": parsed[1],
                "uid": note.uid,
                "outcome": note.outcome,
                "outcome_message": note.message,
                "settled_ms": note.time_ms,
            }
