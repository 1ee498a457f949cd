"""`evolve`: the only way the state changes."""

from collections.abc import Iterable

from msgspec.structs import replace

from placelog.engine.fold import assume, attempts, differences, objects, pods, questions, sightings
from placelog.engine.framework.registry import HOOKS
from placelog.engine.queue import requeue
from placelog.engine.queue.queue import Waiting
from placelog.engine.state.cluster import ENGINE_VERSION, ENGINE_VERSIONS
from placelog.engine.state.state import State
from placelog.model import facts
from placelog.model.config import Config
from placelog.model.decisions import Asked, Attempt, Decision, Repeat
from placelog.model.facts import RESTORE_WAIT_MS, Fact, decode_fact
from placelog.model.notes import PodRecounted
from placelog.model.rounds import Round, RoundStart

_MINUTE_MS = 60_000


def evolve(state: State, record: Fact | RoundStart | Attempt) -> None:
    if isinstance(record, Fact):
        if record.source != "watcher" or state.feed.admit(record):
            _fold_fact(state, record)
    elif isinstance(record, Decision):
        attempts.fold_decision(state, record)
    elif isinstance(record, Repeat):
        attempts.fold_repeat(state, record)
    elif isinstance(record, Asked):
        questions.fold_asked(state, record)
    else:
        _start_round(state, record)
    if state.queue.offers:
        requeue.make_offers(state)


def enter_round(state: State, recorded: Round) -> None:
    """Bring the state to the moment before a recorded round's first attempt."""
    for raw in recorded.facts:
        evolve(state, decode_fact(raw))
    evolve(state, recorded.start)


def apply_attempts(state: State, attempts: Iterable[Attempt]) -> None:
    """Fold in recorded attempts, and drop the notes, which the ledger has had already."""
    for attempt in attempts:
        evolve(state, attempt)
    state.notes.clear()


def apply_round(state: State, recorded: Round) -> None:
    enter_round(state, recorded)
    apply_attempts(state, recorded.attempts)


def _start_round(state: State, start: RoundStart) -> None:
    last, now_ms = state.round, start.time_ms
    enter(state, start)
    if now_ms < last.time_ms:
        state.queue.set_back(last.time_ms - now_ms)
        state.eviction_times = tuple(then - (last.time_ms - now_ms) for then in state.eviction_times)
    if start.engine != last.engine:
        _begin_afresh(state)
    if state.cluster.engine > 1:  # it may have been dated by a clock that is ahead
        state.feed.void_until_ms = min(state.feed.void_until_ms, now_ms + RESTORE_WAIT_MS)
    for on_round in HOOKS.on_round:
        on_round(state)
    if state.eviction_times:
        state.eviction_times = tuple(then for then in state.eviction_times if now_ms - then < _MINUTE_MS)
    for group, due_ms, offer in state.queue.start_round(now_ms, last.time_ms):
        requeue.wake(state, group, offer, due_ms * (state.mode != "offline"))


def enter(state: State, start: RoundStart) -> None:
    state.round, state.queue.now_ms, state.cluster.now_ms = start, start.time_ms, start.time_ms - state.feed.skew_ms
    state.cluster.engine = int(start.engine if start.engine in ENGINE_VERSIONS else ENGINE_VERSION)


def _begin_afresh(state: State) -> None:
    """Versions differ in whom they retry when. So a new one tries every pod, and keeps only what they all agree on."""
    queue = state.queue
    queue.woken, queue.deferred, queue.stamped, queue.debt, queue.alarms = {}, {}, {}, 0, (0, 0)
    for old in list(queue.waiting.values()):
        entry = Waiting(
            old.uid,
            old.priority,
            old.group,
            old.tick,
            last_seq=old.last_seq,
            limits_tried=old.limits_tried,
            line=old.line,
        )
        if old.asked:
            queue.put(replace(entry, parked=True, asked=old.asked, due_ms=old.due_ms))
        else:
            queue.put(replace(entry, retry=bool(old.last_seq)))


def _fold_fact(state: State, fact: Fact) -> None:
    time_ms = state.queue.now_ms = fact.time_ms
    match body := fact.body:
        case facts.Upsert():
            state.feed.saw(body.object.kind, body.object.uid)
            objects.upsert(state, body.object, time_ms)
        case facts.Outcome():
            pods.fold_outcome(state, body, time_ms)
        case facts.Delete():
            objects.delete(state, body.kind, body.uid, time_ms)
        case facts.Heartbeat():
            state.feed.progressed(body.progress_ms, time_ms if state.cluster.engine > 1 else None)
            if body.server_minor not in (0, state.cluster.server_minor):
                state.cluster.server_minor = body.server_minor
                requeue.retry_all(state)
        case facts.Unreadable():
            state.feed.saw(body.kind, body.uid)
            objects.unreadable(state, body, time_ms)
        case facts.SyncBegin():
            state.feed.begin(body, time_ms)
            if body.kind == "Pod":
                pods.mark_answered_as_listed(state)
        case facts.SyncKeep():
            state.feed.saw(body.kind, *body.uids)
        case facts.SyncEnd():
            objects.end_sync(state, body, time_ms)
        case facts.Configured() if fact.epoch >= state.config_epoch and body.config.profiles:
            differences.configured(state, body.config)
            state.config_epoch = fact.epoch
            reconfigure(state, body.config)
        case facts.ClockSkew():
            state.feed.skew_ms = body.ahead_ms
        case facts.Notice():
            questions.fold_notice(state, body)
        case facts.Paused():
            differences.paused(state, body)
            state.paused = body.paused
        case facts.LogBreak():
            state.feed.lose_track(body.void_until_ms)
        case _:
            for on_fact in HOOKS.on_fact:
                on_fact(state, fact)


def reconfigure(state: State, config: Config) -> None:
    if config == state.config:
        return
    earlier, state.cluster.config = state.cluster.policy, config
    moved = (pod for pod in state.pods.values() if earlier.line(pod) != state.cluster.policy.line(pod))
    for pod in sorted(moved, key=lambda pod: pod.uid):
        sightings.note_seen(state, pod, state.queue.now_ms, PodRecounted)
    state.disturbed.add("")
    unplaced = [pod for pod in state.pods.values() if not pod.node and pod.uid not in state.held]
    for pod in sorted(unplaced, key=lambda pod: (pod.created_ms, pod.key, pod.uid)):
        assume.enqueue(state, pod, unchanged=True)
