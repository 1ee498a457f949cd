"""Queries on the decisions table."""

from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, exists, false, func, not_, or_, select, text, true, type_coerce
from sqlalchemy.dialects.postgresql import JSONB

from placelog.ledger.databases.bulk import batches
from placelog.ledger.databases.database import Session
from placelog.ledger.entries import DecisionEntry, HistoryEntry, HistoryFilter
from placelog.ledger.format import codec
from placelog.ledger.format.tables import BLOCK_SEQS, WAS_RETRIED, clusters, decisions, pods
from placelog.ledger.format.text import escape
from placelog.ledger.reading import search
from placelog.ledger.writing.notes import parse_decision_id
from placelog.model.decisions import NOTICE_RESULTS
from placelog.model.selectors import Requirement
from placelog.runtime.errors import BadInput

_d = decisions.c
_FIELDS = [field for field in HistoryEntry.__struct_fields__ if field != "id"]
_ENTRIES = select(_d.epoch, *(_d[field] for field in _FIELDS))


def clamp(number: int) -> int:
    """A number that a user gave, brought into the databases' range."""
    return max(-(2**62), min(number, 2**62))


def history(
    session: Session, cluster: int, wanted: HistoryFilter, limit: int, before_seq: int | None, after_seq: int | None
) -> list[HistoryEntry]:
    uids = search.few_pods(session, cluster, wanted, limit, before_seq, after_seq)
    conditions, order = _by_keys(cluster, wanted, uids, session.on_postgres)
    if wanted.selector:
        labelled = [_by_label(need, session.on_postgres) for need in wanted.selector]
        conditions.append(exists().where(pods.c.cluster == cluster, pods.c.uid == _d.uid, *labelled))
    if before_seq is not None:
        conditions += _before(clamp(before_seq))
    if after_seq is not None:
        conditions += _after(clamp(after_seq))
    if wanted.until_ms is not None:
        conditions += _until(session, cluster, clamp(wanted.until_ms))

    def page(*where: ColumnElement[bool], keys: list[ColumnElement[int]]) -> list[HistoryEntry]:
        query = _ENTRIES.where(*conditions, *where).order_by(
            *(key.desc() if after_seq is None else key for key in keys)
        )
        return [_entry(row) for row in session.execute(query.limit(at_most(limit)))]

    if wanted.since_ms is None:
        return page(keys=order)
    since_ms = clamp(wanted.since_ms)
    # A decision that is older, but was tried again since then, is of that time too.
    retried = select(_d.seq).where(text(WAS_RETRIED), _d.last_tried_ms >= since_ms, _d.cluster + 0 == cluster)
    entries = page(*_since(session, cluster, since_ms), keys=order)
    entries += page(_d.time_ms + 0 < since_ms, _d.seq.in_(retried.correlate(None)), keys=[_d.seq])
    return sorted(entries, key=lambda entry: entry.seq, reverse=after_seq is None)[: at_most(limit)]


def at_most(limit: int) -> int | None:
    return min(limit, 2**31 - 1) if limit > 0 else None


def decision(session: Session, cluster: int, decision_id: str) -> DecisionEntry | None:
    parsed = parse_decision_id(decision_id)
    if parsed is None:
        return None
    query = select(decisions).where(_d.cluster == cluster, _d.epoch == parsed[0], _d.seq == parsed[1])
    row = session.execute(query).first()
    return None if row is None else DecisionEntry(_entry(row), codec.decision_of(row))


def decisions_of(session: Session, cluster: int, uid: str, limit: int, notices: bool | None) -> list[DecisionEntry]:
    query = select(decisions).where(_d.cluster + 0 == cluster, _d.uid == uid).order_by((_d.seq + 0).desc())
    if notices is not None:
        query = query.where(_d.result.in_(NOTICE_RESULTS) if notices else _d.result.not_in(NOTICE_RESULTS))
    return [DecisionEntry(_entry(row), codec.decision_of(row)) for row in session.execute(query.limit(at_most(limit)))]


def latest_seq(cluster: int, uid: ColumnElement[str], *, settled: bool = False) -> ColumnElement[int]:
    """A notice says nothing of where the pod stands, so it is never the latest decision."""
    other = decisions.alias("other").c
    its = (other.cluster + 0 == cluster, other.uid == uid, other.result.not_in(NOTICE_RESULTS))
    return (
        select(func.max(other.seq + 0)).where(*its, other.outcome != "binding" if settled else true()).scalar_subquery()
    )


def entries_by_seq(session: Session, cluster: int, seqs: Iterable[int]) -> dict[int, HistoryEntry]:
    queries = (_ENTRIES.where(_d.cluster == cluster, _d.seq.in_(batch)) for batch in batches(list(seqs)))
    return {row.seq: _entry(row) for query in queries for row in session.execute(query)}


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """The column, in a form that keeps the planner off its index."""
    return column.concat("")


def _entry(row: codec.AnyRow) -> HistoryEntry:
    return HistoryEntry(id=f"{row.epoch}-{row.seq}", **{field: getattr(row, field) for field in _FIELDS})


def _before(seq: int) -> list[ColumnElement[bool]]:
    return [_d.seq < seq, _d.block <= seq // BLOCK_SEQS]


def _after(seq: int) -> list[ColumnElement[bool]]:
    return [_d.seq > seq, _d.block >= seq // BLOCK_SEQS]


def _by_keys(
    cluster: int, wanted: HistoryFilter, uids: list[str] | None, on_postgres: bool
) -> tuple[list[ColumnElement[bool]], list[ColumnElement[int]]]:
    """The conditions, and the order of seq in the form that the right index serves."""
    narrowest_first: dict[str, Collection[str] | None] = {
        "uid": uids if wanted.uid is None else [wanted.uid],
        "name": None if wanted.name is None else [wanted.name],
        "node": None if wanted.node is None else [wanted.node],
        "workload": None if wanted.workload is None else [wanted.workload],
        "outcome": wanted.outcomes,
        "namespace": wanted.namespaces,
    }
    given = [(_d[name], sorted(values)) for name, values in narrowest_first.items() if values is not None]
    # SQLite has no statistics to choose an index by, and for one pod no statistics are needed.
    one_pod = uids is not None or wanted.uid is not None or wanted.name is not None
    planner_chooses = on_postgres and not one_pod
    conditions: list[ColumnElement[bool]] = [
        (column if planner_chooses or index == 0 else unindexed(column)).in_(values)
        for index, (column, values) in enumerate(given)
    ]
    if wanted.search is not None:
        conditions.append(search.contains(decisions, wanted.search, on_postgres))
    if one_pod:  # adding 0 keeps the planner from walking the primary key
        return [_d.cluster + 0 == cluster, *conditions], [_d.seq + 0]
    by_block = any(len(values) == 1 for _, values in (given if planner_chooses else given[:1]))
    return [_d.cluster == cluster, *conditions], [_d.block, _d.seq] if by_block else [_d.seq]


# Times become bounds on seq, the order of the results, widened by the most that the clock has ever gone back.
def _since(session: Session, cluster: int, since_ms: int) -> list[ColumnElement[bool]]:
    seq = _nearest(session, cluster, _d.time_ms < since_ms - _slip_ms(session, cluster), _d.time_ms.desc())
    return [_d.time_ms + 0 >= since_ms, *(_after(seq) if seq else ())]


def _until(session: Session, cluster: int, until_ms: int) -> list[ColumnElement[bool]]:
    seq = _nearest(session, cluster, _d.time_ms > until_ms + _slip_ms(session, cluster), _d.time_ms)
    return [_d.time_ms + 0 <= until_ms, *(_before(seq) if seq else ())]


def _slip_ms(session: Session, cluster: int) -> int:
    return session.execute(select(clusters.c.clock_slip_ms).where(clusters.c.id == cluster)).scalar() or 0


def _nearest(session: Session, cluster: int, beyond: ColumnElement[bool], order: ColumnElement[int]) -> int | None:
    return session.execute(select(_d.seq).where(_d.cluster + 0 == cluster, beyond).order_by(order).limit(1)).scalar()


def _by_label(need: Requirement, on_postgres: bool) -> ColumnElement[bool]:
    if need.op in ("Gt", "Lt"):
        raise BadInput(f"a label selector cannot compare with {need.op}")
    key, values = escape(need.key), [escape(value) for value in need.values]
    by_value = need.op in ("In", "NotIn")
    holds: ColumnElement[bool]
    if on_postgres:
        labels = type_coerce(pods.c.labels, JSONB)
        holds = or_(false(), *(labels.contains({key: value}) for value in values)) if by_value else labels.has_key(key)
    else:
        label = func.json_each(pods.c.labels).table_valued("key", "value")
        holds = exists().where(label.c.key == key, label.c.value.in_(values) if by_value else true())
    return holds if need.op in ("In", "Exists") else not_(holds)
