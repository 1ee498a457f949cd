"""What changed in a range."""

from collections import Counter
from collections.abc import Iterable

from placelog.ledger.reading.changes import ChangeFilter
from placelog.model.node import Node
from placelog.model.notes import ObjectChanged
from placelog.query import parsing
from placelog.query.answers import Changes
from placelog.query.changes.differences import KINDS, differences, sides
from placelog.query.changes.groups import answer_of, grouped
from placelog.query.changes.reading import MOST_CHANGES, ChangeLog
from placelog.query.port import ChangeQuery, Visible
from placelog.query.privacy import narrowed
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time

DAY_MS = 86_400_000
STALE_MS = 60_000  # without a round, after which an answer says where the record ends
_SPELLINGS = {spelling: kind for kind, name in KINDS.items() for spelling in (kind, f"{kind}s", name.lower())}
_SPELLINGS |= {"pdb": "budget", "capacity": "node"}


async def changes(log: ChangeLog, query: ChangeQuery, visible: Visible, with_nodes: bool, now_ms: int) -> Changes:
    parsing.check_limit(query.limit)
    parsing.check_text(node=query.node, namespace=query.namespace)
    since_ms, until_ms = parsing.parse_range(query.since, query.until, now_ms)
    if since_ms is None:
        since_ms = max(0, (now_ms if until_ms is None else until_ms) - DAY_MS)
    kinds, notes = {KINDS[_kind(text)] for text in query.kinds or KINDS}, []
    if query.node:
        kinds &= {"Node"}
    if "Node" in kinds and not with_nodes:
        kinds.remove("Node")
        notes.append("Changes to nodes are left out, as they need the right to list nodes.")
    wanted = ChangeFilter(
        since_ms=since_ms,
        until_ms=2**62 if until_ms is None else until_ms,  # the watcher's clock may be ahead of this one
        kinds=kinds,
        name=query.node,
        namespaces=narrowed(visible, query.namespace),
    )
    found = await log.read(wanted)
    if cut := len(found) == MOST_CHANGES:
        notes.append(f"Only the latest {MOST_CHANGES:,} changes were read, back to {iso_time(found[0].time_ms)}.")
    cluster = await log.ledger.cluster()
    first, last = await log.ledger.round_start(cluster.first_round), await log.ledger.last_round()
    if first and first.time_ms > since_ms and (query.since or query.until or first.number > 1):
        notes.append(f"The record begins at {iso_time(first.time_ms)}.")
    if last and last.time_ms + STALE_MS < min(wanted.until_ms, now_ms):
        notes.append(f"The record ends at {iso_time(last.time_ms)}.")
    groups = grouped(one for change in found for one in differences(change, private=visible is not None))
    return Changes(
        since=iso_time(since_ms),
        until=iso_time(now_ms if until_ms is None else until_ms),
        changes=[answer_of(group) for group in groups[-query.limit :]],
        capacity=_capacity(found),
        truncated=cut or len(groups) > query.limit,
        notes=notes,
    )


def _kind(text: str) -> str:
    if text.lower() not in _SPELLINGS:
        raise BadInput(f"kind {text[:80]!r}: choose from {', '.join(KINDS)}")
    return _SPELLINGS[text.lower()]


def _capacity(found: Iterable[ObjectChanged]) -> dict[str, int]:
    total = Counter[str]()
    for change in found:
        if change.kind == "Node":
            old, new = (one.allocatable if one and not one.unschedulable else {} for one in sides(change, Node))
            if old != new:
                total.subtract(old)
                total.update(new)
    return {resource: amount for resource, amount in sorted(total.items()) if amount}
