"""Running a scenario in virtual time. The same inputs always give the same result."""

from collections.abc import Iterator

from placelog.model.decisions import Decision
from placelog.runtime.errors import BadInput
from placelog.sim import devices
from placelog.sim.importers.custom.objects import Custom
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.manifest import Manifest
from placelog.sim.scenario.expectations import Standing, judge
from placelog.sim.scenario.operators import Operators
from placelog.sim.scenario.result import Counts, Event, Phase, Result, Verdict
from placelog.sim.scenario.scheduler import Scheduler
from placelog.sim.scenario.spec import Operation, Scenario
from placelog.sim.scenario.start import fresh_objects
from placelog.sim.scenario.world import World

# Limits on work, not on time, so that a run fails alike on every machine.
MAX_ATTEMPTS = 500_000
MAX_OBJECT_VISITS = 20_000_000
_MAX_PASSES = 100  # of controllers and scheduler, at one moment
# Later than any time in a dump, so that what a scenario starts is the newest, as it is in a sandbox.
OFFLINE_START_MS = 4_000_000_000_000


class Run:
    """Call `begin`, then `play`. Both raise BadInput, after which `result` tells what had happened."""

    def __init__(self, scheduler: Scheduler, start: Inventory) -> None:
        self._scheduler = scheduler
        self._world = World(fresh_objects(start), scheduler, self._report)
        self._operators = Operators(self._world, self._report)
        self._origin_ms = self._visits = 0
        self._timeline: list[Event] = []
        self._verdicts: list[Verdict] = []
        self._cautions: list[str] = []
        self._stuck: list[str] = []  # why rollouts are
        self._messages: dict[str, str] = {}  # by UID, why a pod is pending
        self._preempted: list[Standing] = []
        self._notes = list(scheduler.notes)

    @property
    def _step(self) -> int:
        return (self._scheduler.now_ms - self._origin_ms) // 1000

    def begin(self, now_ms: int = OFFLINE_START_MS) -> None:
        """Set up the starting state, and schedule its pending pods."""
        self._scheduler.move_to(now_ms)
        self._scheduler.empty_the_cluster()
        self._origin_ms = self._scheduler.now_ms
        self._settle()

    def play(self, scenario: Scenario) -> Result:
        self._notes += scenario.notes
        for step in scenario.steps:
            self.wait_until(self._origin_ms + step.number * 1000)
            for operation in step.operations:
                self._apply(operation)
            self._settle()
            self._timeline += [Event(step.number, "done", id=one.id) for one in step.operations if one.action == "done"]
            standings = list(self._standings()) if step.expectations else []
            self._verdicts += [judge(at, step.number, standings) for at in step.expectations]
        if unmet := [verdict for verdict in self._verdicts if not verdict.met]:
            first = f"{unmet[0].id}: expected {unmet[0].expected}, but found {unmet[0].found}"
            return self.result("Failed", f"{len(unmet)} of {len(self._verdicts)} expectations not met; {first}")
        if scenario.is_done:
            return self.result("Succeeded", "")
        return self.result("Paused", "every operation has run, and none is a doneOperation")

    def wait_until(self, time_ms: int) -> None:
        """Let retries and taint evictions happen, each at its time."""
        scheduler, world = self._scheduler, self._world
        while (due_ms := min(filter(None, (scheduler.next_retry_ms(), world.next_eviction_ms, time_ms)))) < time_ms:
            scheduler.move_to(due_ms)
            if due_ms == world.next_eviction_ms or self._schedule():
                self._settle()
        scheduler.move_to(time_ms)

    def result(self, phase: Phase, message: str) -> Result:
        standings, objects = list(self._standings()), self._world.objects
        placements = {one.pod.key: one.pod.node for one in standings if one.state == "Placed"}
        pending = {one.pod.key: one.message for one in standings if one.state == "Pending"}
        preempted = [one.pod.key for one in self._preempted]
        met = sum(verdict.met for verdict in self._verdicts)
        counts = Counts(len(placements), len(pending), len(preempted), met, len(self._verdicts) - met)
        notes = [*self._notes, *objects.notes, *self._cautions, *objects.unread, *self._operators.notes]
        notes += [f"T{cause[1:]}" for cause in self._stuck]
        return Result(
            phase, message, self._step, counts, self._verdicts, placements, pending, preempted, self._timeline, notes
        )

    def _apply(self, operation: Operation) -> None:
        world, at = self._world, operation.at
        if operation.action == "create":
            for manifest in world.objects.create(at):
                self._report("create", manifest, "", operation.id)
        elif operation.action != "done":
            self._count_visits()
            if isinstance(target := world.objects.target(at), Custom):
                self._operators.change(target, at if operation.action == "patch" else None)
                return
            self._report(operation.action, target, "", operation.id)
            if operation.action == "patch":
                world.patch(target, at)
            else:
                world.delete(target, orphan=at["deleteOptions"]["propagationPolicy"].value == "Orphan")

    def _settle(self) -> None:
        for _ in range(_MAX_PASSES):
            self._count_visits()
            self._operators.reconcile()
            changed = self._world.reconcile()
            self._cautions = self._cautions or devices.cautions(self._scheduler.state)
            changed |= self._world.advance_rollouts()
            changed |= self._schedule()
            while self._world.advance_rollouts():
                self._count_visits(self._world.rollouts.size)
                self._schedule()
                changed = True
            if not changed:
                self._report_stuck()
                return
        raise BadInput(f"step {self._step} never settles: pods are created and removed again and again")

    def _report_stuck(self) -> None:
        stuck = self._world.rollouts.stuck()
        for workload, cause in stuck:
            if cause not in self._stuck:
                self._report("stuck", workload, cause)
        self._stuck = [cause for _, cause in stuck]

    def _schedule(self) -> bool:
        """Says whether any pod was placed or preempted."""
        acted = False
        while self._scheduler.has_work():
            for decision in self._scheduler.run_round():
                self._record(decision)
                self._world.carry_out(decision)
                acted = acted or decision.result in ("placed", "nominated")
                if decision.volumes:
                    self._count_visits()
            if self._scheduler.attempts > MAX_ATTEMPTS:
                raise BadInput(f"at step {self._step} the run is past its limit of {MAX_ATTEMPTS:,} attempts at pods")
        return acted

    def _count_visits(self, objects: int = 0) -> None:
        self._visits += objects or len(self._world.objects.objects)
        if self._visits > MAX_OBJECT_VISITS:
            raise BadInput(f"at step {self._step} the run is past its limit on work; use fewer steps or objects")

    def _record(self, decision: Decision) -> None:
        world = self._world
        for victim in decision.victims:
            pod = world.pods[f"{victim.namespace}/{victim.name}"]
            self._preempted.append(Standing(pod, "Preempted", self._labels(pod.node)))
            self._timeline.append(Event(self._step, "preempted", "Pod", pod.key, pod.node, f"for {decision.pod}"))
        if decision.result == "placed":
            given = devices.briefly(devices.given(decision))
            self._timeline.append(Event(self._step, "placed", "Pod", decision.pod, decision.node, given))
        elif decision.result in ("pending", "gated", "error", "nominated"):
            message = self._messages[decision.uid] = devices.explained(decision)
            if decision.result != "nominated":
                self._timeline.append(Event(self._step, "pending", "Pod", decision.pod, "", message))

    def _report(self, action: str, manifest: Manifest, message: str, id: str = "") -> None:
        self._timeline.append(Event(self._step, action, manifest.kind, manifest.key, "", message, id))

    def _labels(self, node: str) -> dict[str, str]:
        return self._world.nodes[node].labels if node in self._world.nodes else {}

    def _standings(self) -> Iterator[Standing]:
        for pod in self._world.pods.values():
            if pod.node and not pod.finished:
                yield Standing(pod, "Placed", self._labels(pod.node))
            elif not pod.finished:
                yield Standing(pod, "Pending", {}, self._messages.get(pod.uid, ""))
        yield from (Standing(pod, "Pending", {}, refusal) for pod, refusal in self._world.refused.values())
        yield from self._preempted
