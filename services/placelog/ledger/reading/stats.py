"""The rows that statistics are made of. A range is from `since_ms` up to, and without, `until_ms`."""

from collections.abc import Collection
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Text,
    case,
    cast,
    func,
    literal,
    literal_column,
    or_,
    select,
    text,
    true,
    union_all,
)

from placelog.ledger.databases.database import Session
from placelog.ledger.format.tables import POD_EXISTS, decisions, pods
from placelog.ledger.format.text import unescape
from placelog.ledger.reading.history import unindexed

By: TypeAlias = Literal["namespace", "workload", "queue"]

NEVER = 2**53
_CLOCKS_AGREE_MS = 10_000
_NOT_PLACED = ("pending", "gated", "error", "preempting")
_NOT_IN_TEXT = "\ufffd,"  # as stored, that character is always followed by four hex digits
_p, _d = pods.c, decisions.c


class Scope(NamedTuple):
    by: By
    namespaces: Collection[str] | None
    since_ms: int
    until_ms: int


class Lives(NamedTuple):
    """Pods by column. They travel as text, since making a row for each would take longer than all the rest."""

    groups: list[str]  # sorted
    group: list[int]  # each pod's, as its place in `groups`
    # Each has a number for each pod, with commas between. Times count from the range's start, and may be NEVER.
    seen: str
    unseen: str  # how long it had waited when placelog first saw it
    bound: str
    gone: str
    preempted: str
    cpu: str  # -1 where an earlier release stored no requests
    gpu: str


def lives(session: Session, cluster: int, scope: Scope, most: int) -> Lives:
    """Of the pods that existed at some time in the range, `most` at most."""
    bound = func.coalesce(_p.bound_ms, case((_p.node != "", _p.seen_ms)))
    preempted = func.coalesce(_p.preempted_ms, case((_p.disruption == "PreemptionByScheduler", _p.disrupted_ms)))
    is_late = _p.created_ms.between(1, _p.seen_ms - _CLOCKS_AGREE_MS)
    values = [
        _p.seen_ms - scope.since_ms,
        case((is_late, _p.seen_ms - _p.created_ms), else_=0),
        *(func.coalesce(time - scope.since_ms, NEVER) for time in (bound, _p.gone_ms, preempted)),
        func.coalesce(_p.cpu_milli, -1),
        func.coalesce(_p.gpu_milli, 0),
    ]
    each = select(_group(scope.by).label(None), *(value.label(None) for value in values))
    group, *numbers = each.where(*_existed(cluster, scope, scope.until_ms)).limit(most).subquery().c
    listed = (func.coalesce(func.aggregate_strings(cast(number, Text), ","), "") for number in numbers)
    joined, *texts = session.execute(select(func.aggregate_strings(group, _NOT_IN_TEXT), *listed)).one()
    names = [] if joined is None else joined.split(_NOT_IN_TEXT)
    places = {name: place for place, name in enumerate(sorted(set(names)))}
    return Lives([unescape(name) for name in places], [places[name] for name in names], *texts)


def causes(session: Session, cluster: int, scope: Scope) -> list[tuple[str, str, int]]:
    """Group, message and pods, by the last decision that did not place each pod that waited in the range."""
    failed = _d.cluster + 0 == cluster, unindexed(_d.outcome).in_(_NOT_PLACED)
    within = select(_d.uid, _d.seq, _d.message).where(
        *failed, _d.time_ms >= scope.since_ms, _d.time_ms < scope.until_ms
    )
    if scope.namespaces is not None:
        within = within.where(unindexed(_d.namespace).in_(sorted(scope.namespaces)))
    # A scalar subquery is always a lookup, and few pods are waiting at any one time.
    earlier = select(_d.message).where(*failed, _d.uid == _p.uid, _d.time_ms + 0 < scope.since_ms)
    message = earlier.order_by((_d.seq + 0).desc()).limit(1).scalar_subquery()
    waited = func.coalesce(_p.bound_ms, _p.gone_ms, NEVER) >= scope.since_ms
    before = select(_p.uid, literal(0), message).where(*_existed(cluster, scope, scope.since_ms), waited)
    tried = union_all(within, before).subquery().c
    place = func.row_number().over(partition_by=tried.uid, order_by=tried.seq.desc())
    ranked = select(tried.uid, tried.message, place.label("place")).subquery().c
    group = select(_group(scope.by)).where(_p.uid == ranked.uid, _p.cluster == cluster).scalar_subquery()
    last = select(group.label("name"), ranked.message).where(ranked.place == 1).subquery().c
    counted = select(last.name, last.message, func.count()).group_by(last.name, last.message)
    return [(name, message, count) for name, message, count in session.execute(counted) if message is not None]


def _group(by: By) -> ColumnElement[str]:
    return _p.namespace.concat(literal_column("'/'")).concat(_p.workload) if by == "workload" else _p[by]


def _existed(cluster: int, scope: Scope, seen_before_ms: int) -> list[ColumnElement[bool]]:
    stayed = or_(text(POD_EXISTS), _p.gone_ms >= scope.since_ms)
    visible = true() if scope.namespaces is None else _p.namespace.in_(sorted(scope.namespaces))
    return [_p.cluster == cluster, _p.seen_ms < seen_before_ms, stayed, visible]
