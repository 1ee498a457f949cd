"""The change since which a pod does not fit, found by undoing recent changes on forks."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from placelog.engine import HARD, CycleContext, State, evolve, untolerated
from placelog.ledger.entries import HistoryFilter, PodEntry
from placelog.ledger.reading.changes import ChangeFilter
from placelog.model.config import Config
from placelog.model.facts import FORMAT_VERSION, Fact, Upsert
from placelog.model.node import Node, Taint
from placelog.model.notes import ObjectChanged
from placelog.model.pod import Pod
from placelog.model.selectors import Requirement
from placelog.plugins.loading import load_plugins
from placelog.query import fixes, harm
from placelog.query.changes.differences import CORDON_KEY, Difference, differences, sides
from placelog.query.changes.groups import Group, grouped
from placelog.query.changes.listing import DAY_MS
from placelog.query.changes.reading import FEW_ROUNDS, ChangeLog
from placelog.query.trials import Idea, Trial, try_out
from placelog.runtime.errors import BadInput

MOST_UNDONE = 3
# In a cluster that shrinks to fit its pods, any node that ever left would make room, so only recent ones are blamed.
_REMOVAL_MS = 3_600_000


class Recent(NamedTuple):
    """The changes that a pod's wait may be due to."""

    changes: Sequence[ObjectChanged]
    failed_round: int  # in which it first did not fit
    removals_from_ms: int
    placed_round: int  # in which its workload last had a pod placed before that, or 0


class Culprit(NamedTuple):
    groups: list[Group]  # oldest first; all must be undone
    trial: Trial

    @property
    def can_be_undone(self) -> bool:
        """Nobody should lift a taint that says that a node is going or broken."""
        taints = (_taint_added(one) for group in self.groups for one in group)
        return not any(taint and harm.condition_of(taint) in ("leaving", "failing") for taint in taints)


async def recent_changes(log: ChangeLog, pod: PodEntry) -> Recent:
    """From a day before it first failed, or from when its workload last had a pod placed if that is longer ago."""
    failures = HistoryFilter(uid=pod.uid, outcomes=("pending", "preempting"))
    failed = next(iter(await log.ledger.history(failures, 1, after_seq=0)), None)
    failed_ms, placed = failed.time_ms if failed else pod.seen_ms, []
    if pod.workload:
        bound = HistoryFilter(namespaces=[pod.namespace], workload=pod.workload, outcomes=("bound",))
        placed = await log.ledger.history(bound, 1, before_seq=failed.seq if failed else None)
    placed_ms, placed_round = (placed[0].time_ms, placed[0].round) if placed else (failed_ms, 0)
    since_ms = min(placed_ms, failed_ms - DAY_MS)
    # A change that began before it failed may have reached the last of its nodes later.
    wanted = ChangeFilter(since_ms=since_ms, until_ms=failed_ms + _REMOVAL_MS, kinds=("Node", "Config"))
    found = await log.read(wanted, FEW_ROUNDS)
    return Recent(found, failed.round if failed else 2**62, min(placed_ms, failed_ms - _REMOVAL_MS), placed_round)


async def culprit(state: State, pod: Pod, recent: Recent, private: bool) -> Culprit | None:
    """The latest change such that the pod fits with it and all later ones undone, and the later ones that matter."""
    ctx = state.context(pod)
    against = (one for change in recent.changes for one in differences(change, private) if _hinders(one, ctx, recent))
    suspects = [group for group in grouped(against) if group[0].change.round <= recent.failed_round]
    if not suspects:
        return None

    async def fits(groups: Sequence[Group]) -> Trial | None:
        await asyncio.sleep(0)
        try:
            fork = _undone(state, groups)
        except BadInput:  # an earlier config names a plugin that is not installed
            return None
        trial = try_out(fork, pod, Idea((fixes.Ungate(),)))
        return trial if trial.fits and fork.profile_for(pod) else None

    needed: list[Group] = []
    while not (trial := await fits(needed)):
        # Growing steps back rather than one bisection, as undoing too much can keep the pod out again.
        too_few, enough = 0, 1
        while too_few < len(suspects) and not await fits([*needed, *suspects[-enough:]]):
            too_few, enough = enough, min(2 * enough, len(suspects))
        if too_few >= len(suspects) or len(needed) == MOST_UNDONE:
            return None
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if await fits([*needed, *suspects[-middle:]]) else (middle, enough)
        needed.append(suspects[-enough])
        suspects = suspects[len(suspects) - enough + 1 :]
    return Culprit(needed, trial) if needed else None


def _taint_added(one: Difference) -> Taint | None:
    key, _, effect = one.key.rpartition(":")
    return Taint(key, effect, one.new) if one.part == "taint" and one.action != "removed" else None


def _hinders(one: Difference, ctx: CycleContext, recent: Recent) -> bool:
    spec = ctx.pod.spec
    if taint := _taint_added(one):
        return bool(untolerated([taint], spec.tolerations, HARD))
    if one.part == "label":
        old, new = None if one.action == "added" else one.old, None if one.action == "removed" else one.new
        domains = {rule.topology_key for rule in spec.spread if rule.hard}
        domains |= {term.topology_key for term in (*spec.affinity, *spec.anti_affinity)}
        lost = (need.key == one.key and need.accepts(old) and not need.accepts(new) for need in _needs(ctx))
        return any(lost) or (one.key in domains and old is not None)
    if one.part == "allocatable":
        before, after = (node.allocatable.get(one.key, 0) if node else 0 for node in sides(one.change, Node))
        return after < before and (one.key == "pods" or one.key in spec.requests)
    if one.part == "GPU":
        return spec.gpu is not None and one.old == "usable"
    if one.part == "feature":
        return one.action == "removed" and one.key in spec.node_features
    if one.kind == "config":
        return one.action == "changed"
    if one.action == "removed" and not one.part:
        return one.change.time_ms >= recent.removals_from_ms
    return one.action in ("cordoned", "replaced")


def _needs(ctx: CycleContext) -> Iterator[Requirement]:
    yield from (*ctx.pod.spec.node_selector, *ctx.profile.node_selector)
    for affinity in filter(None, (ctx.pod.spec.node_affinity, ctx.profile.added_affinity)):
        yield from (need for term in affinity.required or () for need in term.labels)


def _undone(state: State, groups: Sequence[Group]) -> State:
    fork = state.fork()
    for one in (one for group in reversed(groups) for one in reversed(group)):
        if one.kind == "config":
            fork.cluster.config = load_plugins(sides(one.change, Config)[0] or Config())
        elif (old := sides(one.change, Node)[0]) and (node := _as_before(one, old, fork.cluster.nodes.get(old.name))):
            evolve(fork, Fact(FORMAT_VERSION, state.round.time_ms, "user", Upsert(node)))
    return fork


def _as_before(one: Difference, old: Node, node: Node | None) -> Node | None:
    """The node as it is now, but for this difference. None if there is nothing to undo."""
    if not one.part and one.action in ("removed", "replaced"):
        if node is not None and one.action == "removed":
            return None
        # A node is cordoned and tainted on its way out.
        taints = tuple(taint for taint in old.taints if not harm.condition_of(taint))
        return replace(old, uid=node.uid if node else old.uid, unschedulable=False, taints=taints)
    if node is None or node.uid != old.uid:
        return None
    if one.action == "cordoned":
        return replace(node, unschedulable=False, taints=tuple(t for t in node.taints if t.key != CORDON_KEY))
    if one.part == "taint":
        kept = (taint for taint in node.taints if f"{taint.key}:{taint.effect}" != one.key)
        return replace(node, taints=(*kept, *(t for t in old.taints if f"{t.key}:{t.effect}" == one.key)))
    if one.part in ("GPU", "feature"):
        return replace(node, gpus=old.gpus) if one.part == "GPU" else replace(node, features=old.features)
    field = "labels" if one.part == "label" else "allocatable"
    now, before = getattr(node, field), getattr(old, field)
    others = {key: value for key, value in now.items() if key != one.key}
    return replace(node, **{field: others | ({one.key: before[one.key]} if one.key in before else {})})
