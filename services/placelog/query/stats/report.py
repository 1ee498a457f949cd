"""From a question to its range, its buckets and its groups."""

import asyncio
from collections import Counter, defaultdict
from itertools import pairwise
from typing import cast, get_args

from placelog.ledger.reading.reader import Reader
from placelog.ledger.reading.stats import By, Lives, Scope
from placelog.query import parsing, words
from placelog.query.answers import Freshness
from placelog.query.changes.listing import DAY_MS, STALE_MS
from placelog.query.port import Visible
from placelog.query.privacy import narrowed, told
from placelog.query.stats.answers import CauseCount, Stats, StatsGroup, StatsQuery
from placelog.query.stats.figures import Pods
from placelog.runtime.errors import BadInput
from placelog.runtime.text import duration, iso_time

MOST_PODS = 2_000_000
MOST_BUCKETS = 1000
MOST_FIGURES = 50_000  # groups times buckets
MOST_CAUSES = 10
_USUAL_BUCKETS = 40
_STEPS_MS = [1000 * s for s in (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400)]
SORTS = {"cpu": "cpu", "gpu": "gpu", "wait": "p99", "waiting": "waiting", "preempted": "preempted"}


async def stats(ledger: Reader, query: StatsQuery, freshness: Freshness, visible: Visible, now_ms: int) -> Stats:
    parsing.check_text(namespace=query.namespace)
    parsing.check_limit(query.limit)
    for what, given, known in (("by", query.by, get_args(By)), ("sort", query.sort, SORTS)):
        if given not in known:
            raise BadInput(f"{what} {given[:80]!r}: choose from {', '.join(known)}")
    since_ms, until_ms, notes = await _range(ledger, query, freshness, now_ms)
    namespaces = narrowed(visible, query.namespace) if since_ms < until_ms else []
    scope = Scope(cast(By, query.by), namespaces, since_ms, until_ms)
    step_ms = _step(query.step, until_ms - since_ms)
    lives, messages = await asyncio.gather(ledger.lives(scope, MOST_PODS + 1), ledger.pending_causes(scope))
    if len(lives.group) > MOST_PODS:
        raise BadInput(f"more than {MOST_PODS:,} pods existed in this range; ask for a shorter one, or one namespace")
    causes: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    worded = {message: words.cause(told(message, visible)) for message in {row[1] for row in messages}}
    for group, message, count in messages:
        causes[group][worded[message]] += count
    return await asyncio.to_thread(_report, query, scope, step_ms, lives, causes, notes)


async def _range(ledger: Reader, query: StatsQuery, freshness: Freshness, now_ms: int) -> tuple[int, int, list[str]]:
    """Cut to what is on record, as a pod that was last seen running cannot be said to have run since."""
    since_ms, until_ms = parsing.parse_range(query.since, query.until, now_ms)
    cluster, last = await ledger.cluster(), await ledger.last_round()
    if last is None:
        return now_ms, now_ms, ["Nothing is on record yet."]
    first = await ledger.round_start(cluster.first_round) or last
    end_ms = max(last.time_ms, parsing.parse_time("as_of", freshness.as_of or "", now_ms) or 0) + 1
    notes = []
    if (now_ms if until_ms is None else min(until_ms, now_ms)) > end_ms + STALE_MS:
        notes.append(f"The record ends at {iso_time(end_ms - 1)}.")
    until_ms = end_ms if until_ms is None else min(until_ms, end_ms)
    if (until_ms if since_ms is None else since_ms) < first.time_ms:
        pruned = "; what came before was pruned" if cluster.first_round > 1 else ""
        notes.append(f"The record begins at {iso_time(first.time_ms)}{pruned}.")
    since_ms = max(until_ms - DAY_MS if since_ms is None else since_ms, first.time_ms)
    return min(since_ms, until_ms), until_ms, notes


def _step(text: str, span_ms: int) -> int:
    if not text:
        return next((one for one in _STEPS_MS if span_ms <= one * _USUAL_BUCKETS), span_ms // _USUAL_BUCKETS)
    step_ms = parsing.parse_span(text.strip())
    if step_ms is None or step_ms < 1000:
        raise BadInput(f"step {text[:80]!r}: give a span of a second or more, such as 15m, 1h or 1d")
    if span_ms > step_ms * MOST_BUCKETS:
        raise BadInput(f"step {text[:80]!r} cuts {duration(span_ms)} into more than {MOST_BUCKETS:,} buckets")
    return step_ms


def _report(
    query: StatsQuery,
    scope: Scope,
    step_ms: int,
    lives: Lives,
    causes: defaultdict[str | None, Counter[str]],
    notes: list[str],
) -> Stats:
    since_ms, until_ms, names = scope.since_ms, scope.until_ms, lives.groups
    edges = sorted({since_ms, *range(since_ms - since_ms % step_ms + step_ms, until_ms, step_ms), until_ms})
    if min(query.limit, len(names)) * len(edges) > MOST_FIGURES:
        raise BadInput(f"groups times buckets may be at most {MOST_FIGURES:,}; give a longer step or a lower limit")
    pods = Pods(lives, since_ms)
    whole, series = pods.measure(since_ms, until_ms), [pods.measure(*bucket) for bucket in pairwise(edges)]

    def group(index: int, name: str, counts: Counter[str]) -> StatsGroup:
        commonest = sorted(counts.items(), key=lambda one: (-one[1], one[0]))[:MOST_CAUSES]
        listed = [CauseCount(*one) for one in commonest]
        return StatsGroup(name, whole.of(index), listed, [bucket.of(index) for bucket in series])

    rank = getattr(whole, SORTS[query.sort]) * (whole.pods > 0 if query.sort == "wait" else 1)
    chosen = (-rank[:-1]).argsort(kind="stable")[: query.limit].tolist()
    everyone = Counter[str]()
    for counts in causes.values():
        everyone.update(counts)
    if pods.without_requests:
        notes.append(
            f"An earlier release stored {words.count(pods.without_requests, 'pod')} here without requests or a queue, "
            "so hours are too low and such pods count in no queue. `placelog rebuild` fills them in."
        )
    groups = [group(index, names[index], causes[names[index]]) for index in chosen]
    total = group(len(names), "", everyone)
    return Stats(query.by, whole.since, whole.until, step_ms, total, groups, len(names) - len(groups), notes)
