"""Pods and workloads by a part of their name."""

from typing import Literal

from placelog.ledger.entries import Match
from placelog.ledger.reading.reader import Reader
from placelog.query import parsing
from placelog.query.answers import FoundPod, FoundWorkload, Search
from placelog.query.port import Visible
from placelog.query.privacy import narrowed
from placelog.runtime.text import iso_time


async def search(ledger: Reader, text: str, namespace: str, limit: int, visible: Visible) -> Search:
    parsing.check_text(namespace=namespace)
    parsing.check_limit(limit)
    named, part = parsing.parse_search(text)
    found = await ledger.search(part, narrowed(narrowed(visible, namespace), named), limit)
    return Search([_pod(one) for one in found.pods], [FoundWorkload(*one) for one in found.workloads], found.more)


def _pod(one: Match) -> FoundPod:
    gone = None if one.gone_ms is None else iso_time(one.gone_ms)
    state: Literal["pending", "bound", "gone"] = "gone" if gone else "bound" if one.node else "pending"
    return FoundPod(f"{one.namespace}/{one.name}", one.uid, one.workload, one.node, state, iso_time(one.seen_ms), gone)
