"""What another policy would have done with the recorded arrivals and departures."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Struct

from placelog.engine import QueueTree, State, apply_attempts, evolve
from placelog.ledger.restore import folding
from placelog.model import facts, notes
from placelog.model.config import Config
from placelog.model.decisions import Decision
from placelog.model.facts import Fact, decode_fact
from placelog.model.pod import Pod
from placelog.model.rounds import Round
from placelog.replay.alternative import Alternative
from placelog.replay.conclusion import conclusion, warnings
from placelog.replay.measures import QueueSide, Side, Tally
from placelog.replay.runs import Run, first_config, runs_in
from placelog.replay.span import TimedRecording, Walk, Wanted

_SAMPLE_EVERY_MS = 1000
_UNDONE = ("refused", "withdrawn")


class Example(Struct, frozen=True):
    pod: str
    uid: str
    workload: str
    recorded: str  # the node; empty if it was not placed
    alternative: str
    message: str  # why the alternative does not place it


class QueueComparison(Struct, frozen=True):
    queue: str  # empty for the pods in none
    recorded: QueueSide
    alternative: QueueSide


class Comparison(Struct, frozen=True, kw_only=True):
    first_round: int
    last_round: int
    since_ms: int
    until_ms: int
    shadow: bool  # the recorded side is another scheduler's
    config_hash: str  # of the alternative
    same: int
    moved: int
    only_recorded: int  # pods that one side placed and the other did not
    only_alternative: int
    recorded: Side
    alternative: Side
    examples: list[Example]  # some of each kind of difference
    queues: list[QueueComparison] = []  # by the alternative's queues, or else those that the record began with
    conclusion: str = ""  # what is better and what is worse
    warnings: list[str] = []  # the parts of the config that a replay cannot apply


@dataclass(slots=True)
class _Placing:
    node: str = ""
    time_ms: int = 0


@dataclass(slots=True)
class _Fate:
    """A pod that waited for a node during the range. It is counted and forgotten when it leaves."""

    pod: Pod
    arrived_ms: int
    recorded: _Placing
    alternative: _Placing | None  # None if a pod that the alternative never evicted stands in for it
    message: str = ""
    finished: bool = False  # in the record, while it still waits in the alternative
    deleted_ms: int = 0  # a finalizer may keep it for long after


async def compare(
    source: TimedRecording, config: Config, wanted: Wanted | None = None, examples: int = 10
) -> Comparison:
    """`examples` is the most of each kind. Raises NotFound for an empty range, and Damaged for a broken record."""
    walk = await Walk.over(source, wanted or Wanted())
    queued = config if config.queues else await first_config(source, walk.state, walk.last)
    runs = await runs_in(source, walk.first, walk.last) if queued.queues else {}
    with folding(walk.first):
        run = _Run(walk.state, config, examples, runs, QueueTree(queued) if queued.queues else None)
    async for recorded in walk:
        with folding(recorded.start.number):
            run.play(recorded)
        await asyncio.sleep(0)  # a server that calls this has other requests
    return run.finish(walk)


class _Run:
    def __init__(
        self, state: State, config: Config, examples: int, runs: dict[str, Run], tree: QueueTree | None
    ) -> None:
        self._state, self._other = state, Alternative(config, state, runs)
        self._recorded, self._alternative = Tally(), Tally()
        self._tree = tree  # the same for both sides, so that they count the same pods
        self._by_queue: defaultdict[str, tuple[Tally, Tally]] = defaultdict(lambda: (Tally(), Tally()))
        self._sampled_ms = state.round.time_ms
        self._fates = {
            uid: _Fate(pod, state.round.time_ms, _Placing(), _Placing())
            for uid, pod in self._other.state.pods.items()
            if not pod.node
        }
        self._counts = dict.fromkeys(("same", "moved", "only_recorded", "only_alternative"), 0)
        self._most_examples, self._warnings = examples, list(warnings(config))
        self._examples: list[Example] = []

    def _tallies(self, side: int, pod: Pod | None) -> list[Tally]:
        """The side's own, and that of the pod's queue. The recorded side is 0."""
        whole = (self._recorded, self._alternative)[side]
        return [whole, self._by_queue[self._tree.line(pod)][side]] if self._tree and pod else [whole]

    def _count_victims(self, side: int, victims: Iterable[Pod | None]) -> None:
        for victim in victims:
            for tally in self._tallies(side, victim):
                tally.preemptions += 1

    def play(self, recorded: Round) -> None:
        state, other, start = self._state, self._other, recorded.start
        self._sample(start.time_ms, _SAMPLE_EVERY_MS)
        for raw in recorded.facts:
            self._fold(decode_fact(raw))
        evolve(state, start)
        apply_attempts(state, recorded.attempts)
        for decision in recorded.decisions:
            self._count_victims(0, (state.pods.get(one.uid) for one in decision.victims))
            if decision.result == "placed" and decision.uid in self._fates:
                self._fates[decision.uid].recorded = _Placing(decision.node, start.time_ms)
        if not state.holdup(start.time_ms):
            other.now_ms = start.time_ms
            for decision in other.run_round(_attempts_allowed(recorded)):
                self._decided(decision, start.time_ms)

    def _sample(self, now_ms: int, least_ms: int) -> None:
        if not self._sampled_ms:
            self._sampled_ms = now_ms
        elif now_ms - self._sampled_ms >= least_ms:
            self._recorded.sample(self._state, now_ms - self._sampled_ms)
            self._alternative.sample(self._other.state, now_ms - self._sampled_ms)
            self._sampled_ms = now_ms

    def _fold(self, fact: Fact) -> None:
        state, body = self._state, fact.body
        if fact.source == "watcher" and (fact.epoch, fact.seq) <= (state.feed.epoch, state.feed.seq):
            return
        subject = body.object if isinstance(body, facts.Upsert) else body
        uid = subject.uid if isinstance(subject, Pod | facts.Delete | facts.Unreadable) else ""
        # Only the end of a list of pods removes pods that it does not name.
        relisted = isinstance(body, facts.SyncEnd) and body.kind == "Pod"
        before = state.pods.fork() if relisted else None
        old, evicting = state.pods.get(uid), set(state.evicting) if relisted or uid in state.evicting else set()
        evolve(state, fact)
        self._other.now_ms = fact.time_ms
        new = state.pods.get(uid)
        if new is not None and new != old:
            self._pod_changed(old, new, fact.time_ms)
        elif old is None and new is None and not isinstance(subject, Pod):
            self._other.object_changed(body)
        for note in state.drain_notes():
            if isinstance(note, notes.PodGone) and (gone := old if before is None else before.get(note.uid)):
                self._other.pod_left(gone, note.uid in evicting)
                fate = self._fates.get(note.uid)
                unplaced = fate and fate.alternative and not fate.alternative.node
                if fate and unplaced and self._other.keeps_own_time(note.uid):
                    fate.finished = True
                else:
                    self._close(note.uid, fact.time_ms)
            elif isinstance(note, notes.DecisionSettled) and note.outcome in _UNDONE and note.uid in self._fates:
                self._fates[note.uid].recorded = _Placing()

    def _pod_changed(self, old: Pod | None, pod: Pod, time_ms: int) -> None:
        other = self._other
        other.pod_changed(old, pod)
        if old is None and not pod.node and other.places(pod):
            alternative = None if other.has_stand_in_for(pod.uid) else _Placing()
            self._fates[pod.uid] = _Fate(pod, time_ms, _Placing(), alternative)
        if self._state.mode == "shadow" and pod.preempted and not (old is None or old.preempted):
            self._count_victims(0, [pod])
        fate = self._fates.get(pod.uid)
        if fate is None:
            return
        if pod.terminating and not (fate.deleted_ms or pod.node):
            fate.deleted_ms = time_ms
        if old is not None and old.spec.gates:
            fate.pod = pod
            fate.arrived_ms = time_ms  # no policy could have placed it sooner
        if pod.node and self._state.mode == "live" and not pod.decision_id:
            del self._fates[pod.uid]  # something else bound it
        elif pod.node and pod.node != fate.recorded.node:
            fate.recorded = _Placing(pod.node, time_ms)

    def _decided(self, decision: Decision, time_ms: int) -> None:
        self._count_victims(1, (self._other.state.pods.get(one.uid) for one in decision.victims))
        fate = self._fates.get(decision.uid)
        if fate is not None and fate.alternative is not None and not fate.alternative.node:
            fate.message = decision.message
            if decision.result == "placed":
                fate.alternative = _Placing(decision.node, time_ms)
                if fate.finished:
                    self._close(decision.uid, time_ms)

    def _close(self, uid: str, now_ms: int, at_end: bool = False) -> None:
        fate = self._fates.pop(uid, None)
        if fate is None:
            return
        for side, placing in enumerate((fate.recorded, fate.alternative)):
            if placing is None:
                continue
            for tally in self._tallies(side, fate.pod):
                tally.left_unplaced += not (placing.node or at_end)
                if placing.node:
                    tally.waited(placing.time_ms - fate.arrived_ms, placed=True)
                elif not fate.pod.spec.gates:  # or a policy would look better for each pod that it starves
                    tally.waited((fate.deleted_ms or now_ms) - fate.arrived_ms, placed=False)
        if fate.alternative is None:
            return
        there, here = fate.recorded.node, fate.alternative.node
        if there == here:
            self._counts["same"] += bool(there)
            return
        kind = "moved" if there and here else "only_recorded" if there else "only_alternative"
        self._counts[kind] += 1
        if self._counts[kind] <= self._most_examples:
            self._examples.append(Example(fate.pod.key, uid, fate.pod.workload, there, here, fate.message))

    def finish(self, walk: Walk) -> Comparison:
        self._sample(walk.until_ms, 1)
        for uid in sorted(self._fates, key=lambda uid: (self._fates[uid].arrived_ms, uid)):
            self._close(uid, walk.until_ms, at_end=True)
        for side, state in enumerate((self._state, self._other.state)):
            for uid, pod in state.pods.items():
                if not pod.node and uid not in state.held and self._other.places(pod) and not pod.terminating:
                    for tally in self._tallies(side, pod):
                        tally.pending += 1
        sides = self._recorded.side(self._state), self._alternative.side(self._other.state)
        return Comparison(
            first_round=walk.first,
            last_round=walk.last,
            since_ms=walk.since_ms,
            until_ms=walk.until_ms,
            shadow=self._state.mode == "shadow",
            config_hash=self._other.state.config.digest(),
            recorded=sides[0],
            alternative=sides[1],
            conclusion=conclusion(*sides),
            warnings=self._warnings,
            queues=[
                QueueComparison(queue, there.queue_side(), here.queue_side())
                for queue, (there, here) in sorted(self._by_queue.items())
            ],
            examples=sorted(self._examples, key=lambda one: (bool(one.alternative), bool(one.recorded), one.pod)),
            **self._counts,
        )


def _attempts_allowed(recorded: Round) -> int | None:
    """Where the decider ran out of time or window, so does the alternative. Speed is then no part of the result."""
    if recorded.start.shadow:
        return None
    sent = sum(decision.result == "placed" and not decision.volumes for decision in recorded.decisions)
    return len(recorded.attempts) if not recorded.exhausted or sent >= recorded.start.window else None
