"""Pages of decisions."""

from typing import get_args

from placelog.ledger.entries import HistoryEntry, HistoryFilter, HistoryOutcome
from placelog.ledger.reading.reader import Reader
from placelog.query import parsing
from placelog.query.answers import HistoryPage, HistoryRow
from placelog.query.port import HistoryQuery, Visible
from placelog.query.privacy import narrowed, told
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time

OUTCOMES: tuple[str, ...] = get_args(HistoryOutcome)


async def history(ledger: Reader, query: HistoryQuery, visible: Visible, now_ms: int) -> HistoryPage:
    parsing.check_limit(query.limit)
    wanted = _filter(query, visible, now_ms)
    entries = await ledger.history(wanted, query.limit + 1, query.before, query.after)
    rows = [_row(entry, visible) for entry in entries[: query.limit]]
    return HistoryPage(rows, rows[-1].seq if len(entries) > query.limit else None)


def _filter(query: HistoryQuery, visible: Visible, now_ms: int) -> HistoryFilter:
    parsing.check_text(
        namespace=query.namespace, pod=query.name, uid=query.uid, workload=query.workload, node=query.node
    )
    for outcome in query.outcomes:
        if outcome not in OUTCOMES:
            raise BadInput(f"outcome {outcome[:80]!r}: choose from {', '.join(OUTCOMES)}")
    since_ms, until_ms = parsing.parse_range(query.since, query.until, now_ms)
    named, part = parsing.parse_search(query.search) if query.search else ("", None)
    return HistoryFilter(
        namespaces=narrowed(narrowed(visible, query.namespace), named),
        search=part,
        name=query.name or None,
        uid=query.uid or None,
        workload=parsing.parse_workload(query.workload) if query.workload else None,
        selector=parsing.parse_selector(query.selector),
        node=query.node or None,
        outcomes=set(query.outcomes) or None,
        since_ms=since_ms,
        until_ms=until_ms,
    )


def _row(entry: HistoryEntry, visible: Visible) -> HistoryRow:
    return HistoryRow(
        id=entry.id,
        time=iso_time(entry.time_ms),
        pod=entry.pod,
        uid=entry.uid,
        node=entry.node,
        outcome=entry.outcome,
        seq=entry.seq,
        workload=entry.workload,
        message=told(entry.message, visible),
        outcome_message=told(entry.outcome_message, visible),
        settled=None if entry.settled_ms is None else iso_time(entry.settled_ms),
        repeats=entry.repeats,
        last_tried=iso_time(entry.last_tried_ms),
    )
