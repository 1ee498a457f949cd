"""The rows that statistics are made of. A range is from `since_ms` up to, and without, `until_ms`."""

from collections.abc import Collection
from functools import reduce
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import ColumnElement, Text, case, cast, func, literal_column, or_, select, text, true, union_all

from placelog.ledger.databases.database import Session
from placelog.ledger.format.tables import POD_EXISTS, decisions, pods

By: TypeAlias = Literal["namespace", "workload", "queue"]

NEVER = 2**53
_CLOCKS_AGREE_MS = 10_000
_NOT_PLACED = ("pending", "gated", "error", "preempting")
_p, _d = pods.c, decisions.c


class Scope(NamedTuple):
    by: By
    namespaces: Collection[str] | None
    since_ms: int
    until_ms: int


class Lives(NamedTuple):
    """A group's pods. They travel as text, since making a row for each would take longer than all the rest."""

    group: str
    pods: int
    numbers: str  # FIELDS for each pod, with commas between


# Times count from the range's start, and are NEVER if they have not come. `unseen` is how long a pod had waited when
# placelog first saw it. `cpu` is -1 where an earlier release stored no requests.
FIELDS = ("seen", "unseen", "bound", "gone", "preempted", "cpu", "gpu")


def lives(session: Session, cluster: int, scope: Scope, most: int) -> list[Lives]:
    """Of the pods that existed at some time in the range, `most` at most."""
    bound = func.coalesce(_p.bound_ms, case((_p.node != "", _p.seen_ms)))
    preempted = func.coalesce(_p.preempted_ms, case((_p.disruption == "PreemptionByScheduler", _p.disrupted_ms)))
    is_late = _p.created_ms.between(1, _p.seen_ms - _CLOCKS_AGREE_MS)
    values = [
        _p.seen_ms - scope.since_ms,
        case((is_late, _p.seen_ms - _p.created_ms), else_=0),
        *(time - scope.since_ms for time in (bound, _p.gone_ms, preempted)),
        func.coalesce(_p.cpu_milli, -1),
        func.coalesce(_p.gpu_milli, 0),
    ]
    texts: list[ColumnElement[str]] = [func.coalesce(cast(value, Text), "n") for value in values]
    comma = literal_column("','", Text)
    numbers = func.concat_ws(comma, *texts) if session.on_postgres else reduce(lambda a, b: a + comma + b, texts)
    existed = _existed(cluster, scope, scope.until_ms)
    each = select(_group(scope.by).label("name"), numbers.label("numbers")).where(*existed).limit(most).subquery().c
    grouped = select(each.name, func.count(), func.aggregate_strings(each.numbers, ",")).group_by(each.name)
    return [Lives(group, count, numbers.replace("n", str(NEVER))) for group, count, numbers in session.execute(grouped)]


def causes(session: Session, cluster: int, scope: Scope) -> list[tuple[str, str, int]]:
    """Group, message and pods, by the last decision that did not place each pod that waited in the range."""
    failed = select(_d.uid, _d.seq, _d.message).where(_d.cluster + 0 == cluster, _d.outcome.concat("").in_(_NOT_PLACED))
    within = failed.where(_d.time_ms >= scope.since_ms, _d.time_ms < scope.until_ms)
    if scope.namespaces is not None:
        within = within.where(_d.namespace.concat("").in_(sorted(scope.namespaces)))
    waited = func.coalesce(_p.bound_ms, _p.gone_ms, NEVER) >= scope.since_ms
    already = select(_p.uid).where(*_existed(cluster, scope, scope.since_ms), waited)
    before = failed.where(_d.uid.in_(already), _d.time_ms + 0 < scope.since_ms)
    tried = union_all(within, before).subquery().c
    place = func.row_number().over(partition_by=tried.uid, order_by=tried.seq.desc())
    ranked = select(tried.uid, tried.message, place.label("place")).subquery().c
    group = select(_group(scope.by)).where(_p.uid == ranked.uid, _p.cluster == cluster).scalar_subquery()
    last = select(group.label("name"), ranked.message).where(ranked.place == 1).subquery().c
    counted = select(last.name, last.message, func.count()).group_by(last.name, last.message)
    return [(name, message, count) for name, message, count in session.execute(counted)]


def _group(by: By) -> ColumnElement[str]:
    return _p.namespace.concat(literal_column("'/'")).concat(_p.workload) if by == "workload" else _p[by]


def _existed(cluster: int, scope: Scope, seen_before_ms: int) -> list[ColumnElement[bool]]:
    stayed = or_(text(POD_EXISTS), _p.gone_ms >= scope.since_ms)
    visible = true() if scope.namespaces is None else _p.namespace.in_(sorted(scope.namespaces))
    return [_p.cluster == cluster, _p.seen_ms < seen_before_ms, stayed, visible]
