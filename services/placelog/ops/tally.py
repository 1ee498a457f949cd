"""The decider's metrics, counted from its commits once they are durable, and sampled from its state."""

import re
from collections import Counter
from dataclasses import dataclass

from prometheus_client import Histogram

from placelog.engine import State
from placelog.ledger.port import Commit
from placelog.model.decisions import NOTICE_RESULTS, Asked, Attempt, Decision
from placelog.model.notes import DecisionSettled, Note, PodBound, PodGone, PodSeen
from placelog.ops.metrics import DeciderMetrics
from placelog.ops.queue_metrics import QueueSampler
from placelog.query.status import queue_sizes
from placelog.query.status_answers import QUEUES

_FACT_TYPE = re.compile(rb'"body":\{"type":"(\w+)"')
_RESULTS = {"placed": "scheduled", "pending": "unschedulable", "nominated": "unschedulable", "error": "error"}
_MOST_ATTEMPTS = 15  # kube-scheduler's cap on that label


@dataclass(slots=True)
class _Wait:
    since_ms: int
    attempts: int = 0


@dataclass(slots=True)
class _Placement:
    id: str
    decided_ms: int
    profile: str = ""  # empty if an earlier leader decided it, at a time that is not known here
    bound: bool = False


class Tally:
    """For one epoch. It remembers only the pods that are not yet seen bound."""

    def __init__(self, metrics: DeciderMetrics, stages: Histogram, state: State, now_ms: int) -> None:
        self._metrics, self._stages, self._state = metrics, stages, state
        self.saw_refusal, self.refused_pods = False, 0  # for whoever counts those in the ledger
        self._queues = QueueSampler(state)
        self._waits: dict[str, _Wait] = {}
        # No earlier leader's timing is kept, and a failover must not hide a long wait.
        self._inherited_ms = {
            uid: entry.since_ms or state.pods[uid].created_ms or now_ms
            for uid, entry in state.queue.waiting.items()
            if not state.pods[uid].spec.gates
        }
        self._placements = {uid: _Placement(held.decision_id, now_ms) for uid, held in state.held.items()}

    def committed(self, commit: Commit, now_ms: int) -> None:
        metrics = self._metrics
        # A round's notes come from its facts, so they precede its attempts.
        for note in commit.notes:
            self._noted(note)
        for sealed in commit.rounds:
            self._stages.labels("ledger").observe(_seconds(sealed.start.time_ms, now_ms))
            types = Counter(found[1] for raw in sealed.facts if (found := _FACT_TYPE.search(raw)))
            metrics.set_aside.inc(types[b"SetAside"])
            metrics.unreadable.inc(types[b"Unreadable"])
            metrics.log_breaks.inc(types[b"LogBreak"])
            for attempt in sealed.attempts:
                if isinstance(attempt, Decision):
                    metrics.decisions.labels(attempt.result).inc()
                    self._queues.decided(attempt)
                aside = isinstance(attempt, Asked) or (
                    isinstance(attempt, Decision) and attempt.result in NOTICE_RESULTS
                )
                if self._state.mode == "live" and not aside:
                    self._attempted(attempt, sealed.start.time_ms, now_ms)

    def sample(self, now_ms: int) -> None:
        metrics, state = self._metrics, self._state
        for queue, size in queue_sizes(state).items():
            metrics.pending.labels(queue).set(size)
        waiting = state.queue.waiting
        self._inherited_ms = {uid: since_ms for uid, since_ms in self._inherited_ms.items() if uid in waiting}
        own = (wait.since_ms for uid, wait in self._waits.items() if uid in waiting)
        metrics.oldest_pending.set(_seconds(min((*own, *self._inherited_ms.values()), default=now_ms), now_ms))
        for profile in state.config.profiles if state.config_epoch else ():
            for result in set(_RESULTS.values()):
                metrics.attempts.labels(profile.scheduler_name, result)
                metrics.attempt_duration.labels(profile.scheduler_name, result)
        metrics.of_queues.families = self._queues.sample(now_ms)
        metrics.paused.set(state.paused)
        metrics.refused.set(self.refused_pods)
        metrics.unsettled.set(len(state.held))
        plain = (uid for uid, held in state.held.items() if not held.waits and uid in self._placements)
        oldest_ms = min((self._placements[uid].decided_ms for uid in plain), default=now_ms)
        metrics.oldest_unsettled.set(_seconds(oldest_ms, now_ms))
        metrics.watch_lag.clear()
        for kind, feed in state.feed.kinds.items():
            if feed.status in ("ok", "syncing"):
                metrics.watch_lag.labels(kind).set(_seconds(feed.progress_ms, now_ms))

    def end(self) -> None:
        """A standby reports no state, so that sums over the replicas are right."""
        metrics = self._metrics
        metrics.watch_lag.clear()
        metrics.of_queues.families = []
        for gauge in (
            metrics.paused,
            metrics.refused,
            metrics.oldest_pending,
            metrics.unsettled,
            metrics.oldest_unsettled,
            *map(metrics.pending.labels, QUEUES),
        ):
            gauge.set(0)

    def _attempted(self, attempt: Attempt, began_ms: int, now_ms: int) -> None:
        metrics, state, uid = self._metrics, self._state, attempt.uid
        if isinstance(attempt, Decision):
            result = str(attempt.result)
        else:
            result = state.queue.waiting[uid].signature.partition("|")[0] if uid in state.queue.waiting else "pending"
        pod = state.pods.get(uid)
        profile = None if pod is None else state.profile_for(pod)
        if profile is None or result not in _RESULTS:
            self._waits.pop(uid, None)  # time behind a gate does not count
            return
        name = profile.scheduler_name
        self._waits.setdefault(uid, _Wait(began_ms)).attempts += 1
        metrics.attempts.labels(name, _RESULTS[result]).inc()
        if isinstance(attempt, Decision) and result == "placed":
            self._placements[uid] = _Placement(attempt.id, began_ms, name)
            return
        metrics.attempt_duration.labels(name, _RESULTS[result]).observe(_seconds(began_ms, now_ms))
        if profile.preemption and result != "error":
            metrics.preemptions.inc()
        if isinstance(attempt, Decision) and attempt.victims:
            metrics.victims.observe(len(attempt.victims))

    def _noted(self, note: Note) -> None:
        match note:
            case PodSeen(pod=pod) if not pod.node and not pod.spec.gates and self._state.profile_for(pod):
                self._waits.setdefault(pod.uid, _Wait(note.time_ms))
            case DecisionSettled():
                self._settled(note)
            case PodBound():
                placement = self._placements.get(note.uid)
                if placement is not None and placement.id == note.decision_id:
                    self._bound(note.uid, placement, note.time_ms)
                    if placement.profile:
                        self._stages.labels("confirmed").observe(_seconds(placement.decided_ms, note.time_ms))
                    del self._placements[note.uid]
                self._waits.pop(note.uid, None)
            case PodGone():
                self._waits.pop(note.uid, None)
                self._placements.pop(note.uid, None)

    def _settled(self, note: DecisionSettled) -> None:
        placement = self._placements.get(note.uid)
        self.saw_refusal |= note.outcome == "refused"
        if note.outcome == "rejected":
            self._metrics.outcomes.labels("rejected").inc()
        elif placement is None or placement.id != note.decision_id:
            return  # both the binder and the watcher tell of a Binding, and an outcome may be published again
        elif note.outcome == "bound":
            self._bound(note.uid, placement, note.time_ms)
        elif not self._placements.pop(note.uid).bound:
            self._metrics.outcomes.labels(note.outcome).inc()

    def _bound(self, uid: str, placement: _Placement, time_ms: int) -> None:
        if placement.bound:
            return
        placement.bound = True
        metrics = self._metrics
        metrics.outcomes.labels("bound").inc()
        if placement.profile:
            took_s = _seconds(placement.decided_ms, time_ms)
            self._stages.labels("binder").observe(took_s)
            metrics.attempt_duration.labels(placement.profile, "scheduled").observe(took_s)
        if (wait := self._waits.pop(uid, None)) is not None:
            attempts = str(wait.attempts) if wait.attempts < _MOST_ATTEMPTS else f"{_MOST_ATTEMPTS}+"
            metrics.pod_duration.labels(attempts).observe(_seconds(wait.since_ms, time_ms))


def _seconds(from_ms: int, to_ms: int) -> float:
    """The two may come from different machines' clocks."""
    return max(to_ms - from_ms, 0) / 1000
