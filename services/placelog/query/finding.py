"""From a pod's name, UID or decision id to its rows."""

from collections.abc import Sequence
from typing import NamedTuple

from placelog.ledger.entries import DecisionEntry, PodEntry
from placelog.ledger.reading.reader import Reader
from placelog.query.answers import Namesake, Preemptor
from placelog.query.parsing import check_text
from placelog.query.port import PodRef, Visible
from placelog.query.privacy import narrowed, sees
from placelog.query.refusals import gang_named
from placelog.query.words import some
from placelog.runtime.errors import BadInput, NotFound
from placelog.runtime.text import iso_time

_MOST_NAMESAKES = 20


class Ambiguous(NotFound):
    pass


class Found(NamedTuple):
    pod: PodEntry
    asked: DecisionEntry | None  # the decision named, or else the latest
    latest: DecisionEntry | None


async def find(ledger: Reader, ref: PodRef, visible: Visible) -> Found:
    check_text(namespace=ref.namespace, pod=ref.name, uid=ref.uid, decision=ref.decision)
    asked = await ledger.decision(ref.decision) if ref.decision else None
    if ref.decision:
        pod = await ledger.pod(asked.entry.uid) if asked else None
    elif ref.uid:
        pod = await ledger.pod(ref.uid)
    elif ref.name:
        namespace = ref.namespace or only_namespace(ref.name, await ledger.namespaces_with(ref.name, visible))
        pod = next(iter(await ledger.pods_named(namespace, ref.name, 1)), None)
    else:
        raise BadInput("name a pod as NAMESPACE/NAME, or give its uid or a decision's id")
    if pod is None or not sees(visible, pod.namespace) or not _is(ref, pod):
        bare = ref.name and not (ref.namespace or ref.uid or ref.decision)
        raise NotFound(f"{_described(ref)} is not on record" + (" (nor in another namespace)" if bare else ""))
    latest = next(iter(await ledger.decisions_of(pod.uid, 1, notices=False)), None)
    return Found(pod, asked or latest, latest)


def only_namespace(name: str, having_it: Sequence[str]) -> str:
    """For a name that came without a namespace."""
    if len(having_it) > 1 and "default" not in having_it:
        names = some([f"{namespace}/{name}" for namespace in having_it], 5)
        raise Ambiguous(f"{name} is on record in {len(having_it):,} namespaces. Did you mean one of {names}?")
    return having_it[0] if len(having_it) == 1 else "default"


def _is(ref: PodRef, pod: PodEntry) -> bool:
    return ref.namespace in ("", pod.namespace) and ref.name in ("", pod.name) and ref.uid in ("", pod.uid)


def _described(ref: PodRef) -> str:
    pod = f"pod {ref.namespace or 'default'}/{ref.name}" if ref.name else "a pod"
    pod += f" with uid {ref.uid}" if ref.uid else ""
    if not ref.decision:
        return pod
    return f"decision {ref.decision}" + (f" about {pod}" if ref.name or ref.uid else "")


async def hints(ledger: Reader, ref: PodRef, visible: Visible) -> list[str]:
    """For a name that was not found: the same name in another namespace, or else what has it as a part."""
    if not ref.name or ref.uid or ref.decision:
        return []
    names = [f"{namespace}/{ref.name}" for namespace in await ledger.namespaces_with(ref.name, visible)]
    if not names:
        found = await ledger.search(ref.name, narrowed(visible, ref.namespace), 3)
        names = [*map("/".join, found.workloads), *(f"{pod.namespace}/{pod.name}" for pod in found.pods)]
    return [f"Did you mean {some(list(dict.fromkeys(names)), 5)}?"] if names else []


async def namesakes(ledger: Reader, pod: PodEntry) -> list[Namesake]:
    return [
        Namesake(other.uid, iso_time(other.seen_ms), None if other.gone_ms is None else iso_time(other.gone_ms))
        for other in await ledger.pods_named(pod.namespace, pod.name, _MOST_NAMESAKES)
        if other.uid != pod.uid
    ]


async def preemptor(ledger: Reader, pod: PodEntry, visible: Visible) -> Preemptor | None:
    if pod.preempted_ms is None or not pod.preempted_by:
        return None
    cause = await ledger.decision(pod.preempted_by)
    time = iso_time(pod.preempted_ms)
    if cause is None:
        return Preemptor(time)
    entry, reason = cause.entry, next((one.cause for one in cause.decision.victims if one.uid == pod.uid), "")
    if not sees(visible, entry.namespace):
        return Preemptor(time, cause=reason)
    return Preemptor(time, entry.pod, entry.uid, entry.id, gang_named(cause.decision), reason)


def preemption_text(by: Preemptor) -> str:
    who = f"gang {by.gang}" if by.gang else by.pod or "a pod of another namespace"
    return f"preempted by {who}" + (f": {by.cause}" if by.cause else "")
