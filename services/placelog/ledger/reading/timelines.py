"""Queries on pods and nodes."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, func, select, text

from placelog.ledger.databases.database import Session
from placelog.ledger.entries import NodeEntry, PendingPod, PodEntry
from placelog.ledger.format.codec import AnyRow
from placelog.ledger.format.tables import POD_IS_GONE, POD_IS_PENDING, decisions, node_changes, pods
from placelog.ledger.format.text import unescape
from placelog.ledger.reading import history
from placelog.ledger.reading.history import at_most, clamp

_p = pods.c
_RAN_TO_ITS_END = ("Succeeded", "Failed", "DeadlineExceeded")


def pod(session: Session, cluster: int, uid: str) -> PodEntry | None:
    row = session.execute(select(pods).where(_p.cluster == cluster, _p.uid == uid)).first()
    return None if row is None else pod_entry(row)


def pods_named(session: Session, cluster: int, namespace: str, name: str, limit: int) -> list[PodEntry]:
    query = select(pods).where(_p.cluster == cluster, _p.name == name, _p.namespace == namespace)
    newest_first = query.order_by((_p.seen_ms + 0).desc(), _p.gone_ms.desc().nulls_first(), _p.created_ms.desc())
    return [pod_entry(row) for row in session.execute(newest_first.limit(at_most(limit)))]


def pods_on(
    session: Session, cluster: int, node: str, namespaces: Collection[str] | None, with_gone: bool, limit: int
) -> list[PodEntry]:
    query = select(pods).where(_p.cluster == cluster, _p.node == node, *within(namespaces))
    if not with_gone:
        query = query.where((_p.gone_ms + 0).is_(None))
    return [pod_entry(row) for row in session.execute(query.order_by(_p.seen_ms.desc()).limit(at_most(limit)))]


def pods_lately_on(
    session: Session, cluster: int, node: str, namespaces: Collection[str] | None, limit: int
) -> list[PodEntry]:
    query = select(pods).where(_p.cluster == cluster, _p.node == node, *within(namespaces))
    moved_ms = func.coalesce(_p.gone_ms, _p.preempted_ms, _p.bound_ms, _p.seen_ms)
    return [pod_entry(row) for row in session.execute(query.order_by(moved_ms.desc()).limit(at_most(limit)))]


def pending_pods(session: Session, cluster: int, namespaces: Collection[str] | None, limit: int) -> list[PendingPod]:
    query = select(pods, history.latest_seq(cluster, _p.uid).label("latest"))
    query = query.where(text(POD_IS_PENDING), _p.cluster == cluster, *within(namespaces))
    rows = session.execute(query.order_by(_p.seen_ms).limit(at_most(limit))).all()
    latest = history.entries_by_seq(session, cluster, (row.latest for row in rows if row.latest))
    return [PendingPod(pod_entry(row), latest.get(row.latest)) for row in rows]


def refused_pods(session: Session, cluster: int) -> list[tuple[str, str]]:
    d = decisions.c
    waiting = select(history.latest_seq(cluster, _p.uid, settled=True)).select_from(pods)
    waiting = waiting.where(text(POD_IS_PENDING), _p.cluster == cluster)
    refused = d.cluster == cluster, d.seq.in_(waiting), history.unindexed(d.outcome) == "refused"
    rows = session.execute(select(d.namespace, d.name, d.outcome_message).where(*refused))
    return [(f"{namespace}/{name}", message) for namespace, name, message in rows]


def recent_runs(session: Session, cluster: int, among: int) -> list[tuple[str, str, int]]:
    gone = select(_p.namespace, _p.workload, _p.seen_ms, _p.bound_ms, _p.preempted_ms, _p.gone_ms, _p.gone_reason)
    # The limit comes before the other conditions, so that it bounds the rows that are read.
    g = gone.where(text(POD_IS_GONE), _p.cluster == cluster).order_by(_p.gone_ms.desc()).limit(among).subquery().c
    whole = g.bound_ms > g.seen_ms, g.gone_ms > g.bound_ms, g.preempted_ms.is_(None), g.gone_reason.in_(_RAN_TO_ITS_END)
    query = select(g.namespace, g.workload, g.gone_ms - g.bound_ms).where(g.workload != "", *whole).order_by(g.gone_ms)
    return [(namespace, workload, run_ms) for namespace, workload, run_ms in session.execute(query)]


def changes_of(session: Session, cluster: int, node: str, since_ms: int | None, limit: int) -> list[NodeEntry]:
    n = node_changes.c
    query = select(n.time_ms, n.node, n.change).where(n.cluster == cluster, n.node == node)
    if since_ms is not None:
        query = query.where(n.time_ms >= clamp(since_ms))
    newest_first = query.order_by(n.time_ms.desc(), n.id.desc())
    return [NodeEntry(*row) for row in session.execute(newest_first.limit(at_most(limit)))]


def within(namespaces: Collection[str] | None) -> list[ColumnElement[bool]]:
    return [] if namespaces is None else [_p.namespace.in_(sorted(namespaces))]


def pod_entry(row: AnyRow) -> PodEntry:
    fields = {field: getattr(row, field) for field in PodEntry.__struct_fields__}
    fields["labels"] = {unescape(key): unescape(value) for key, value in row.labels.items()}
    return PodEntry(**fields)
