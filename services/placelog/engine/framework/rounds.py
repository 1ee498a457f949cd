"""Rounds: `decide` yields the next attempts from the state alone, and `run_round` folds them in as they come."""

from collections.abc import Callable, Iterator
from functools import partial

from placelog.engine.fold.attempts import signature
from placelog.engine.fold.evolve import evolve
from placelog.engine.framework.cycle import schedule
from placelog.engine.framework.registry import HOOKS
from placelog.engine.framework.result import CycleResult, Wait
from placelog.engine.planners.registry import PLANNERS
from placelog.engine.sharing.shares import tiers
from placelog.engine.state.cluster import ENGINE_VERSION
from placelog.engine.state.state import State
from placelog.model.allocations import as_stored
from placelog.model.commands import asking_command_id
from placelog.model.decisions import Actual, Asked, Attempt, Decision, Explanation, Repeat
from placelog.model.facts import VIEW_VERSION, Notice
from placelog.model.pod import Pod
from placelog.model.rounds import Position, RoundStart


def next_round(
    state: State, epoch: int, time_ms: int, position: Position, window: int, witness: tuple[str, str] | None = None
) -> RoundStart:
    number, digest, shadow = state.round.number + 1, state.config.digest(), state.mode == "shadow"
    return RoundStart(number, epoch, time_ms, position, ENGINE_VERSION, digest, window, shadow, witness, VIEW_VERSION)


def run_round(state: State, start: RoundStart) -> Iterator[list[Attempt]]:
    """Yield each step once it is folded in. The caller may stop after any of them."""
    evolve(state, start)
    for step in decide(state, start.time_ms):
        for one in step:
            evolve(state, one)
        yield step


def decide(
    state: State, now_ms: int, next_step: Callable[[], list[Attempt] | None] | None = None
) -> Iterator[list[Attempt]]:
    """Yield the round's steps. A step is one attempt, or a gang's, and must be folded in whole before the next.

    It changes nothing but caches. `next_step` takes the place of the queue.
    """
    if state.holdup(now_ms):
        return
    window = state.round.window
    if state.round.witness is not None:
        uid, node = state.round.witness
        if (pod := state.pods.get(uid)) is not None and not pod.node:
            yield [_record(state, pod, _witnessed(state, pod, node, now_ms), state.seq + 1)]
        return
    while window > 0 and state.external:
        pod = next(iter(state.external.values()))
        yield [_record(state, pod, CycleResult("external", pod.node, _who_bound(pod)), state.seq + 1)]
    while window > 0 and state.notices:
        yield [_noticed(state, state.notices[0])]
    while window > 0 and state.can_hold_more() and (step := next_step() if next_step else _next(state, now_ms)):
        for one in step:
            window -= isinstance(one, Decision) and one.result == "placed" and not one.volumes
        yield step


def _next(state: State, now_ms: int) -> list[Attempt] | None:
    entry = state.queue.head(partial(tiers, state.cluster))
    return None if entry is None else attempt(state, state.pods[entry.uid], now_ms)


def attempt(state: State, pod: Pod, now_ms: int, *, repeat_parked: bool = False) -> list[Attempt]:
    for planner in PLANNERS:
        if plan := planner.propose(state, pod, now_ms, state.mode == "live"):
            break
    assert plan, "the last planner takes every pod"
    first = plan[0][1]
    if first.wait is not None:
        return [_asked(state, member, one.wait, index) for index, (member, one) in enumerate(plan) if one.wait]
    if first.result == "placed" and len(plan) == 1 and state.mode == "live" and not first.via:
        entry = state.queue.waiting[plan[0][0].uid]
        if entry.refusal:  # a dry run holds no room and adds no row to the history
            return [Repeat(entry.last_seq, entry.uid), _asked(state, plan[0][0], Wait(), 0, first.node)]
    step: list[Attempt] = []
    seq = state.seq
    whole = (len(plan) > 1 and first.result == "placed") or any(victim.node for victim in first.victims)
    group = f"{state.round.epoch}-{seq + 1}" if whole else ""
    for member, result in plan:
        decision, entry = _record(state, member, result, seq + 1, group), state.queue.waiting[member.uid]
        if decision.result in ("placed", "nominated") or entry.signature != signature(decision):
            step.append(decision)
            seq += 1
        elif repeat_parked or not entry.parked:
            step.append(Repeat(entry.last_seq, member.uid))
    return step


def _asked(state: State, pod: Pod, wait: Wait, index: int, dry_run: str = "") -> Asked:
    number = state.round.epoch, state.seq, state.queue.tick + index
    id_ = asking_command_id(*number, for_limits=bool(wait.limits), releases=bool(wait.release))
    identity = (pod.uid, pod.namespace, pod.name, pod.spec.scheduler_name)
    return Asked(id_, *identity, wait.question, wait.limits, dry_run, wait.for_ms, wait.release)


def _noticed(state: State, notice: Notice) -> Decision:
    identity = (notice.uid, notice.namespace, notice.name, notice.scheduler_name)
    explanation = notice.explanation or Explanation()
    return Decision(
        state.seq + 1, state.round.epoch, *identity, notice.result, notice.node, notice.message, explanation
    )


def _witnessed(state: State, pod: Pod, node: str, now_ms: int) -> CycleResult:
    # What the other scheduler has already allocated for the pod would decide the node, or count against it.
    undos = [release(state.cluster, pod) for release in HOOKS.on_evict]
    try:
        result = schedule(state, state.context(pod), now_ms, preempt=False, actual_node=node)
    finally:
        for undo in filter(None, reversed(undos)):
            undo()
    actual = result.actual or Actual(node, reasons=(result.message,))
    chosen = result.node if result.result == "placed" else ""
    return CycleResult("shadow", chosen, result.message, result.explanation, actual=actual)


def _who_bound(pod: Pod) -> str:
    if pod.decision_id:
        return f"bound to {pod.node} by placelog decision {pod.decision_id}, which this ledger lacks"
    return f"bound to {pod.node} without placelog: by another scheduler of the same name, or created with a nodeName"


def _record(state: State, pod: Pod, result: CycleResult, seq: int, group: str = "") -> Decision:
    volumes, gpus, others = as_stored(result.allocations)
    identity = (seq, state.round.epoch, pod.uid, pod.namespace, pod.name, pod.spec.scheduler_name)
    what = (result.result, result.node, result.message, result.explanation, result.victims)
    nominates = bool(volumes or others) and state.cluster.minor >= 35
    may_hold = result.may_hold
    return Decision(*identity, *what, volumes, group, result.actual, result.via, gpus, others, nominates, may_hold)
