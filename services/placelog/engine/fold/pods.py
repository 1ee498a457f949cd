"""Folding in what the watcher says of pods, and what the binder says of commands."""

from msgspec.structs import replace

from placelog.engine.fold import assume, questions, sightings
from placelog.engine.framework.registry import HOOKS
from placelog.engine.queue import requeue
from placelog.engine.queue.queue import GANG_PREFIX, NODES, ROOM
from placelog.engine.state.state import Eviction, State
from placelog.model.commands import volumes_command_id
from placelog.model.facts import Outcome
from placelog.model.notes import (
    CommandSettled,
    DecisionSettled,
    PodBound,
    PodDisrupted,
    PodGone,
    PodPreempted,
    PodRecounted,
)
from placelog.model.pod import Pod

# status.reason of a pod that the kubelet would not admit, besides OutOfcpu and the like.
_KUBELET_REJECTIONS = (
    *("NodeAffinity", "NodePorts", "NodeName", "TaintToleration", "UnexpectedAdmissionError", "SysctlForbidden"),
    *("TopologyAffinityError", "SMTAlignmentError", "PodOSNotSupported", "PodFeatureUnsupported"),
)
_CLOCKS_AGREE_MS = 10_000


def upsert_pod(state: State, pod: Pod, time_ms: int) -> None:
    old = state.pods.get(pod.uid)
    if pod.node and (pod.bound_ms or pod.created_ms) > time_ms + _CLOCKS_AGREE_MS and state.mode != "offline":
        pod = _dated_by_the_watcher(state, pod, old, time_ms)
    if pod == old or (old is None and pod.finished):
        return
    pod = state.compact(pod)
    if old is None or sightings.is_news(old, pod):
        sightings.note_seen(state, pod, time_ms)
    elif sightings.counts_otherwise(old, pod):
        sightings.note_seen(state, pod, time_ms, PodRecounted)
    if pod.disruption != (old.disruption if old else ""):
        state.notes.append(PodDisrupted(time_ms, pod.uid, pod.disruption))
    with assume.Reseating(state, pod.uid):
        state.pods[pod.uid] = pod
        state.quota_use.count(old, -1)
        state.quota_use.count(pod, 1)
        if pod.node and (old is None or old.node != pod.node):
            _bound(state, pod, time_ms)
        elif not pod.node and pod.terminating:
            assume.settle(state, pod, "gone", time_ms, "the pod was deleted before it was bound")
        elif old is not None and (old.spec, old.labels) != (pod.spec, pod.labels) and (seat := state.resident(pod.uid)):
            state.disturbed.add(seat.node)
    for on_change in HOOKS.on_change:
        on_change(state, old, pod)
    if pod.finished:
        _finished(state, pod, time_ms)
    elif not pod.node and pod.uid not in state.held:
        _still_unbound(state, pod, old)


def _dated_by_the_watcher(state: State, pod: Pod, old: Pod | None, time_ms: int) -> Pod:
    """The API server's clock is ahead, so the pod would seem newer than every load sample."""
    if state.cluster.engine == 1:
        return pod
    return replace(pod, bound_ms=min(time_ms, old.bound_ms or time_ms) if old and old.node else time_ms)


def _bound(state: State, pod: Pod, time_ms: int) -> None:
    held = state.held.get(pod.uid)
    delegated = held is not None and held.delegated and held.node == pod.node and not pod.decision_id
    decision_id = held.decision_id if held is not None and delegated else pod.decision_id
    state.notes.append(PodBound(time_ms, pod.uid, pod.node, decision_id))
    if held is not None and (held.decision_id, held.node) == (decision_id, pod.node):
        assume.settle(state, pod, "bound", time_ms)
        return
    assume.settle(state, pod, "superseded", time_ms, f"something else bound the pod to {pod.node}")
    assume.dequeue(state, pod.uid)
    assume.nominate(state, pod, "")
    if state.held or state.evicting:
        state.disturbed.add("" if pod.spec.anti_affinity else pod.node)
    if state.mode == "live" and state.profile_for(pod) is not None:
        state.external[pod.uid] = pod


def _still_unbound(state: State, pod: Pod, old: Pod | None) -> None:
    profile = state.profile_for(pod)
    # Our own nominations are known before the pod's status shows them; another scheduler's only from there.
    if old is None or state.mode == "shadow":
        assume.nominate(state, pod, pod.nominated_node if profile else "")
    else:
        assume.nominate(state, pod, state.nominations.get(pod.uid, ""))
    if old is None or _what_matters(state, old) != _what_matters(state, pod):
        assume.enqueue(state, pod)


def _what_matters(state: State, pod: Pod) -> tuple[object, ...]:
    status = (pod.unschedulable, pod.nominated_node) if state.mode == "shadow" else None
    return pod.spec, pod.labels, pod.group, pod.role, pod.owner, pod.node, pod.terminating, pod.generated_claims, status


def _finished(state: State, pod: Pod, time_ms: int) -> None:
    reason = pod.finish_reason
    if pod.decision_id and (reason.startswith("OutOf") or reason in _KUBELET_REJECTIONS):
        message = f"the kubelet rejected the pod: {reason}"
        state.notes.append(DecisionSettled(time_ms, pod.decision_id, pod.uid, "rejected", message))
    remove_pod(state, pod.uid, time_ms, reason or pod.finished)


def remove_pod(state: State, uid: str, time_ms: int, reason: str = "Deleted") -> None:
    pod = state.pods.get(uid)
    if pod is None:
        return
    assume.dequeue(state, uid)
    assume.nominate(state, pod, "")
    with assume.Reseating(state, uid):
        assume.settle(state, pod, "gone", time_ms, "the pod was deleted before it was seen bound")
        state.quota_use.count(state.pods.pop(uid), -1)
        state.evicting.pop(uid, None)
    state.notes.append(PodGone(time_ms, uid, reason))
    for on_change in HOOKS.on_change:
        on_change(state, pod, None)


def mark_answered_as_listed(state: State) -> None:
    for uid, held in list(state.held.items()):
        if held.stage == "answered":
            state.held[uid] = replace(held, stage="listed")
    for uid, evictions in list(state.evicting.items()):
        state.evicting[uid] = tuple(replace(one, listed=one.sent) for one in evictions)


def release_undone_bindings(state: State, time_ms: int) -> None:
    """A list taken after a Binding shows the pod unbound only if etcd was restored from before it."""
    for uid in sorted(uid for uid, held in state.held.items() if held.stage == "listed"):
        pod = state.pods[uid]
        with assume.Reseating(state, uid):
            assume.settle(state, pod, "withdrawn", time_ms, "the cluster no longer shows this Binding")
        assume.enqueue(state, pod)
    for uid, evictions in sorted(state.evicting.items()):
        for one in evictions:
            if one.listed and not state.pods[uid].terminating:
                _eviction_ended(state, one, Outcome(one.command_id, uid, "withdrawn"), time_ms)


def fold_outcome(state: State, outcome: Outcome, time_ms: int) -> None:
    held, evictions = state.held.get(outcome.uid), state.evicting.get(outcome.uid)
    for_volumes = held is not None and outcome.command_id == volumes_command_id(held.decision_id)
    # A finished volumes command stays in the ledger, as the proof that its Binding may go.
    if outcome.result != "waiting" and not (for_volumes and outcome.result == "done"):
        state.notes.append(CommandSettled(outcome.command_id))
    if (
        (entry := state.queue.waiting.get(outcome.uid)) is not None
        and entry.asked
        and entry.asked == outcome.command_id
    ):
        questions.fold_ended(state, entry, outcome, time_ms)
    elif evictions and (eviction := next((one for one in evictions if one.command_id == outcome.command_id), None)):
        _eviction_ended(state, eviction, outcome, time_ms)
    elif held is not None and (outcome.command_id == held.decision_id or (for_volumes and outcome.result != "done")):
        _placement_answered(state, outcome, time_ms)
    elif outcome.result == "done" and "." not in outcome.command_id:
        state.notes.append(DecisionSettled(time_ms, outcome.command_id, outcome.uid, "bound"))


def _placement_answered(state: State, outcome: Outcome, time_ms: int) -> None:
    pod, held = state.pods[outcome.uid], state.held[outcome.uid]
    if outcome.result == "waiting":
        if held.stage == "sending":
            assume.set_held(state, pod, replace(held, stage="waiting"))
    elif outcome.result in ("done", "gone"):
        if held.stage != "listed":
            assume.set_held(state, pod, replace(held, stage="answered"))
        if outcome.result == "done":
            state.notes.append(DecisionSettled(time_ms, held.decision_id, pod.uid, "bound"))
    else:
        with assume.Reseating(state, pod.uid):
            assume.settle(
                state, pod, "refused" if outcome.result == "refused" else "withdrawn", time_ms, outcome.message
            )
        if outcome.result != "refused":
            assume.enqueue(state, pod)
            return
        again = held.failures and outcome.command_id == held.decision_id and state.cluster.engine > 1
        refusal, seq = (outcome.message, int(held.decision_id.rpartition("-")[2])) if again else ("", 0)
        assume.back_off(state, pod, held.failures + 1, time_ms, refused=True, refusal=refusal, last_seq=seq)


def _eviction_ended(state: State, eviction: Eviction, outcome: Outcome, time_ms: int) -> None:
    uid, evictions = outcome.uid, state.evicting[outcome.uid]
    if outcome.result in ("done", "gone"):
        state.evicting[uid] = tuple(replace(one, sent=True) if one == eviction else one for one in evictions)
    elif outcome.result != "waiting":
        entry, victim = state.queue.waiting.get(eviction.preemptor), state.resident(uid)
        nominated = state.nominations.get(eviction.preemptor)
        counted_on = victim is not None and nominated and (eviction.plan or victim.node == nominated)
        with assume.Reseating(state, uid):
            if others := tuple(one for one in evictions if one != eviction):
                state.evicting[uid] = others
            else:
                del state.evicting[uid]
        if entry is not None and counted_on and eviction.plan and entry.group.startswith(GANG_PREFIX):
            requeue.back_off_gang(state, entry, refused=outcome.result == "refused")
        elif entry is not None and (counted_on or state.cluster.engine == 1):
            refused = outcome.result == "refused"  # the wait may grow long, so room that needs no eviction ends it
            pod, wakes = state.pods[entry.uid], (NODES | ROOM) * refused
            assume.back_off(state, pod, entry.failures + 1, time_ms, refused=refused, wakes=wakes)
        if not any(one.sent for one in others):
            state.notes.append(PodPreempted(time_ms, uid, others[-1].command_id.partition(".")[0] if others else ""))
