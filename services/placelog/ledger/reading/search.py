"""Finding pods by a part of their name or their workload's.

The pods that exist are few enough to read. Of those that are gone, the latest are read first, which answers for common
text. Rare text is then looked up in placelog_pods_trigrams, an index that only Postgres has.
"""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Select, Text, cast, false, func, literal_column, select, text
from sqlalchemy.dialects.postgresql import TSQUERY

from placelog.ledger.databases.database import Session
from placelog.ledger.entries import HistoryFilter, Match, Matches
from placelog.ledger.format.tables import POD_EXISTS, POD_IS_EARLIER, POD_IS_GONE, decisions, pods
from placelog.ledger.format.text import escape

LATEST_ROWS = 10_000
_MOST_MATCHES = 1000
_COMMON = 30  # matches among the latest rows; with more, the index would name thousands of pods
_MOST_SAMPLES = 6  # a page is read in order if it should fill within this many times LATEST_ROWS
_MOST_UIDS = 20_000
_MOST_TRIGRAMS = 24
_MOST_NAMESPACES = 100
_IS_INDEXED = f"{POD_IS_GONE} AND cpu_milli IS NOT NULL"
_p = pods.c


def contains(rows: FromClause, part: str, on_postgres: bool) -> ColumnElement[bool]:
    """For rows with a name and a workload. The workload's kind is not searched."""
    if " " in part:
        return false()
    return (func.strpos if on_postgres else func.instr)(_names(rows, on_postgres), _lower(part)) > 0


def matches(session: Session, cluster: int, part: str, namespaces: Collection[str] | None, limit: int) -> Matches:
    fields = select(*(_p[field] for field in Match.__struct_fields__))
    columns = fields.where(_p.cluster + 0 == cluster)

    def read(query: Select[*tuple[Any, ...]]) -> list[Match]:
        return [Match(*row) for row in session.execute(query.limit(_MOST_MATCHES))]

    def wanted(rows: FromClause) -> list[ColumnElement[bool]]:
        return [contains(rows, part, session.on_postgres), *_within(rows, namespaces)]

    named = columns.where(_p.name == _lower(part), *_within(pods, namespaces))
    whole = read(named.order_by((_p.gone_ms + 0).desc().nulls_first(), _p.namespace))
    existing = columns.where(text(POD_EXISTS), *wanted(pods))
    present = read(existing.order_by((_p.seen_ms + 0).desc(), _p.name))
    by_time = fields.where(text(POD_IS_GONE), _p.cluster == cluster).order_by(_p.gone_ms.desc())
    latest = by_time.limit(LATEST_ROWS).subquery()
    gone = read(select(latest).where(*wanted(latest)).order_by(latest.c.gone_ms.desc()))
    is_common = len({(one.namespace, one.name) for one in gone}) > max(_COMMON, limit)
    if not is_common:
        gone = []
        for source in _gone(session, part, namespaces):
            gone += read(columns.where(source, *wanted(pods)).order_by((_p.gone_ms + 0).desc()))
        gone.sort(key=lambda one: -(one.gone_ms or 0))
    found = [*whole, *present, *gone]
    workloads = [(one.namespace, one.workload) for one in found]
    if len(present) == _MOST_MATCHES:  # a large workload must not hide a small one
        every = existing.with_only_columns(_p.namespace, _p.workload).distinct()
        workloads += [(namespace, workload) for namespace, workload in session.execute(every)]
    own = [one for one in dict.fromkeys(workloads) if _lower(part) in _lower(one[1].partition("/")[2])]
    own.sort(key=lambda one: _lower(one[1].partition("/")[2]) != _lower(part))
    by_name: dict[tuple[str, str], Match] = {}
    for one in found:
        by_name.setdefault((one.namespace, one.name), one)
    more = max(len(by_name), len(own)) > limit or max(len(present), len(gone)) >= _MOST_MATCHES
    return Matches(list(by_name.values())[:limit], own[:limit], more)


def few_pods(
    session: Session, cluster: int, wanted: HistoryFilter, limit: int, before_seq: int | None, after_seq: int | None
) -> list[str] | None:
    """The UIDs that match a search of the history, if looking them up is quicker than reading decisions in order."""
    part, d = wanted.search, decisions.c
    if part is None or not session.on_postgres or wanted.uid is not None or wanted.name is not None:
        return None
    newest = session.execute(select(func.max(d.seq)).where(d.cluster == cluster)).scalar() or 0
    low, high = max(after_seq or 0, 0), newest if before_seq is None else min(before_seq, newest)
    if high - low <= LATEST_ROWS:
        return None
    first = high - LATEST_ROWS if after_seq is None else low
    sample = select(d.namespace, d.name, d.workload).where(d.cluster == cluster, d.seq >= first).order_by(d.seq)
    rows = sample.limit(LATEST_ROWS).subquery()
    hits = select(rows.c.name).where(contains(rows, part, True), *_within(rows, wanted.namespaces))
    enough = limit // _MOST_SAMPLES + 1
    if limit and len(session.execute(hits.limit(enough)).all()) == enough:
        return None
    query = select(_p.uid).where(_p.cluster + 0 == cluster, contains(pods, part, True))
    uids: list[str] = []
    for source in (text(POD_EXISTS), *_gone(session, part, wanted.namespaces)):
        uids += session.execute(query.where(source, *_within(pods, wanted.namespaces)).limit(_MOST_UIDS)).scalars()
        if len(uids) >= _MOST_UIDS:
            return None
    return uids


def _gone(session: Session, part: str, namespaces: Collection[str] | None) -> Iterator[Any]:
    """Conditions that between them take in every gone pod that could match."""
    if not session.on_postgres or session.stand_ins:
        yield (_p.gone_ms + 0).is_not(None)
        return
    part = _lower(part)
    trigrams = list(dict.fromkeys(part[at : at + 3] for at in range(len(part) - 2)))[-_MOST_TRIGRAMS:]
    terms = [_quoted(one) for one in trigrams] or [f"{_quoted(part)}:*"]
    if namespaces and len(namespaces) <= _MOST_NAMESPACES:
        terms.append("(" + " | ".join(_quoted(f"  {escape(name)}") for name in sorted(namespaces)) + ")")
    indexed = func.placelog_trigrams(_p.namespace, _names(pods, True))
    yield indexed.bool_op("@@")(cast(" & ".join(terms), TSQUERY)) & text(_IS_INDEXED)
    yield (_p.gone_ms + 0).is_not(None) & text(POD_IS_EARLIER)


def _names(rows: FromClause, on_postgres: bool) -> ColumnElement[str]:
    """On Postgres, exactly as in the index."""
    name, workload = rows.c.name, rows.c.workload
    if on_postgres:
        own = func.split_part(workload, literal_column("'/'"), literal_column("2"))
        return func.lower(name.concat(literal_column("' '")).concat(own).self_group().collate("C"), type_=Text)
    return func.lower(name.concat(" ").concat(func.substr(workload, func.instr(workload, "/") + 1)), type_=Text)


def _within(rows: FromClause, namespaces: Collection[str] | None) -> list[ColumnElement[bool]]:
    return [] if namespaces is None else [rows.c.namespace.in_(sorted(namespaces))]


def _lower(name: str) -> str:
    """Only ASCII letters, as both databases do it here. Kubernetes allows no others in a name."""
    return escape(name).encode().lower().decode()


def _quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
