"""The shadow report: by workload, whether placelog could take over from the scheduler that it watched."""

from dataclasses import dataclass

from placelog.engine import CycleResult, State, Transaction, apply_attempts, evolve, newer_than_known, schedule
from placelog.ledger.restore import folding
from placelog.model import facts
from placelog.model.decisions import Decision
from placelog.model.facts import Fact, decode_fact
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.rounds import Round
from placelog.plugins.loading import load_plugins
from placelog.replay.shadow_results import Finding, Kind, ShadowReport, WorkloadReport, add_up
from placelog.replay.span import TimedRecording, Walk, Wanted
from placelog.runtime.errors import BadInput

DEFAULT_GRACE_MS = 30_000  # kube-scheduler backs off for up to 10 s
RACE_MS = 5000  # how far apart two watches, or a scheduler's decision and its Binding, may be seen
_EXAMPLES = 3  # of each kind in a workload
_CLOSE_LOOKS = 16  # rounds


@dataclass
class _Doubt:
    pod: Pod
    finding: Finding
    since_ms: int
    rounds: int = 0


async def shadow_report(
    source: TimedRecording, wanted: Wanted | None = None, grace_ms: int = DEFAULT_GRACE_MS
) -> ShadowReport:
    if (await source.head()).mode != "shadow":
        raise BadInput("this record is of a live cluster; a shadow report needs one made by placelog run --shadow")
    walk = await Walk.over(source, wanted or Wanted())
    with folding(walk.first):
        review = _Review(walk.state, grace_ms)
    async for recorded in walk:
        with folding(recorded.start.number):
            review.play(recorded)
    return review.finish(walk)


class _Review:
    def __init__(self, state: State, grace_ms: int) -> None:
        self._state, self._grace_ms = state, grace_ms
        self._workloads: dict[tuple[str, str], WorkloadReport] = {}
        self._counted: dict[str, set[str]] = {}  # by the UID of a waiting pod, so that it counts once of each kind
        self._infeasible: list[_Doubt] = []
        self._with_room: dict[str, _Doubt] = {}  # the oldest first
        self._former_nodes: dict[str, tuple[int, Node]] = {}
        if not state.holdup(state.round.time_ms):  # the pods that were already waiting when the range began
            for uid in sorted(state.queue.waiting):
                pod = state.pods[uid]
                load_plugins(state.config)
                self._waiting(pod, schedule(state, state.context(pod), state.round.time_ms, preempt=False))

    def play(self, recorded: Round) -> None:
        state = self._state
        for raw in recorded.facts:
            self._fold(decode_fact(raw))
        evolve(state, recorded.start)
        self._look_again(final=False)
        for decision in recorded.decisions:
            if decision.actual is None:
                self._waiting(state.pods[decision.uid], decision)
            else:
                self._witnessed(state.pods[decision.uid], decision)
        apply_attempts(state, recorded.attempts)

    def _fold(self, fact: Fact) -> None:
        state, body = self._state, fact.body
        if fact.source == "watcher" and self._with_room:
            self._time_passes(fact)
        if isinstance(body, facts.Upsert) and isinstance(body.object, Node):
            old = state.cluster.nodes.get(body.object.name)
            if old is not None and old != body.object:
                self._former_nodes[old.name] = (fact.time_ms, old)
        elif isinstance(body, facts.Delete) and (name := state.node_names.get(body.uid)):
            self._former_nodes.pop(name, None)
        evolve(state, fact)
        for note in state.drain_notes():
            if (uid := getattr(note, "uid", "")) and uid not in state.queue.waiting:
                self._with_room.pop(uid, None)
                self._counted.pop(uid, None)

    def _time_passes(self, fact: Fact) -> None:
        """Only time in which the watcher would have shown a binding counts against the real scheduler."""
        blind = fact.epoch > self._state.feed.epoch or bool(self._state.holdup(fact.time_ms))
        if blind or (isinstance(fact.body, facts.SyncBegin) and fact.body.kind == "Pod"):
            for doubt in self._with_room.values():
                doubt.since_ms = fact.time_ms
            return
        while self._with_room:
            doubt = next(iter(self._with_room.values()))
            if fact.time_ms - doubt.since_ms < self._grace_ms:
                break
            del self._with_room[doubt.pod.uid]
            if doubt.pod.uid in self._state.queue.waiting:
                self._count_once(doubt.pod, doubt.finding)

    def _report_for(self, pod: Pod) -> WorkloadReport:
        key = (pod.namespace, pod.workload)
        if key not in self._workloads:
            self._workloads[key] = WorkloadReport(namespace=pod.namespace, workload=pod.workload)
        return self._workloads[key]

    def _finding(self, kind: Kind, pod: Pod, node: str, message: str) -> Finding:
        return Finding(kind, pod.key, pod.uid, self._state.round.time_ms, node, message)

    def _is_new(self, pod: Pod, kind: str) -> bool:
        counted = self._counted.setdefault(pod.uid, set())
        new = kind not in counted
        counted.add(kind)
        return new

    def _count_once(self, pod: Pod, finding: Finding) -> None:
        if self._is_new(pod, finding.kind):
            self._count(pod, finding)

    def _count(self, pod: Pod, finding: Finding) -> None:
        report = self._report_for(pod)
        count = getattr(report, finding.kind) + 1
        setattr(report, finding.kind, count)
        if count <= _EXAMPLES:
            report.findings.append(finding)

    def _held(self, pod: Pod, decision: Decision | CycleResult) -> bool:
        """Count a pod that was turned down for our own reasons, with no node looked at."""
        for rejection in decision.explanation.rejections:
            failed = not rejection.nodes and rejection.reason == decision.message and decision.explanation.nodes
            if rejection.plugin == "Watcher":
                self._count_once(pod, self._finding("unjudged", pod, "", rejection.reason))
            elif rejection.plugin == "Unsupported" or (failed and rejection.plugin != "SchedulingGates"):
                self._count_once(pod, self._finding("unsupported", pod, "", rejection.reason))
            else:
                continue
            return True
        return False

    def _waiting(self, pod: Pod, decision: Decision | CycleResult) -> None:
        if decision.result in ("shadow", "placed"):
            room = f"{decision.explanation.feasible} of {decision.explanation.nodes} nodes fit"
            finding = self._finding("missed_room", pod, decision.node, room)
            self._with_room.setdefault(pod.uid, _Doubt(pod, finding, finding.time_ms))
            return
        self._with_room.pop(pod.uid, None)
        if not self._held(pod, decision) and decision.result == "pending":
            self._report_for(pod).pending += self._is_new(pod, "pending")

    def _witnessed(self, pod: Pod, decision: Decision) -> None:
        report, actual = self._report_for(pod), decision.actual
        report.bound += 1
        self._with_room.pop(pod.uid, None)
        if actual is None or self._held(pod, decision):
            return
        if actual.rank == 1:
            report.agreed += 1
        elif actual.rank:
            gap = max(decision.explanation.candidates[0].total - actual.total, 0) if actual.scores else 0
            report.outscored += 1
            report.mean_gap += (gap - report.mean_gap) / report.outscored
            report.max_gap = max(report.max_gap, gap)
        else:
            finding = self._finding("infeasible", pod, actual.node, "; ".join(actual.reasons))
            changed_ms, former = self._former_nodes.get(actual.node, (0, None))
            if former and finding.time_ms - changed_ms <= RACE_MS and _fits(self._state, pod, actual.node, former):
                report.raced += 1
            else:
                self._infeasible.append(_Doubt(pod, finding, finding.time_ms))

    def _look_again(self, final: bool) -> None:
        """Bindings are sent side by side and each kind has its own watch, so what made one right may be seen later."""
        doubts, self._infeasible = self._infeasible, []
        for doubt in doubts:
            doubt.rounds += 1
            due = doubt.rounds <= _CLOSE_LOOKS or doubt.rounds.bit_count() == 1
            late = self._state.round.time_ms - doubt.since_ms > RACE_MS
            if due and not late and _fits(self._state, doubt.pod, doubt.finding.node):
                self._report_for(doubt.pod).raced += 1
            elif late or final:
                self._count(doubt.pod, doubt.finding)
            else:
                self._infeasible.append(doubt)

    def finish(self, walk: Walk) -> ShadowReport:
        self._look_again(final=True)
        workloads = list(self._workloads.values())
        whole = ShadowReport(
            first_round=walk.first,
            last_round=walk.last,
            since_ms=walk.since_ms,
            until_ms=walk.until_ms,
            too_recent=len(self._with_room),
            workloads=workloads,
            newer=newer_than_known(self._state),
        )
        add_up(whole)
        return whole


def _fits(state: State, pod: Pod, node: str, former: Node | None = None) -> bool:
    """Whether the pod could go to that node if it were not there already."""
    trial = Transaction(state, state.round.time_ms)
    if (resident := state.resident(pod.uid)) is not None:
        trial.evict(resident)
    if former is not None:
        trial.put_node(node, former)
    load_plugins(state.config)
    actual = trial.schedule(pod, actual_node=node).actual
    return actual is not None and actual.rank > 0
