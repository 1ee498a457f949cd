"""Queries on a workload's pods, and on where a name is used."""

from collections.abc import Collection

from sqlalchemy import select, text

from placelog.ledger.databases.database import Session
from placelog.ledger.entries import HistoryFilter, PodEntry
from placelog.ledger.format.tables import POD_EXISTS, pods
from placelog.ledger.reading import history
from placelog.ledger.reading.timelines import pod_entry, within

_p = pods.c
_LATEST_DECISIONS = 200


def namespaces_with(session: Session, cluster: int, name: str, namespaces: Collection[str] | None) -> list[str]:
    query = select(_p.namespace).where(_p.cluster + 0 == cluster, _p.name == name, *within(namespaces))
    return sorted(session.execute(query.distinct()).scalars())


def pods_of(session: Session, cluster: int, workload: str, namespaces: Collection[str] | None) -> list[PodEntry]:
    existing = select(pods).where(text(POD_EXISTS), _p.cluster == cluster, _p.workload == workload, *within(namespaces))
    found = {row.uid: pod_entry(row) for row in session.execute(existing)}
    wanted = HistoryFilter(namespaces=namespaces, workload=workload)
    gone = {one.uid for one in history.history(session, cluster, wanted, _LATEST_DECISIONS, None, None)} - found.keys()
    rows = session.execute(select(pods).where(_p.cluster == cluster, _p.uid.in_(sorted(gone))))
    return sorted([*found.values(), *map(pod_entry, rows)], key=lambda pod: (pod.seen_ms, pod.name))
