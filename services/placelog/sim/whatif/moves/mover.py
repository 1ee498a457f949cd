"""Moving pods one at a time on a fork, with the engine as the judge of every step."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from placelog.engine import (
    CORDON,
    CycleContext,
    Filtering,
    Mask,
    PluginError,
    Rows,
    Sandbox,
    Scoring,
    Settled,
    constraints_of,
)
from placelog.model.decisions import Decision
from placelog.model.facts import Upsert
from placelog.model.pod import Pod
from placelog.model.selectors import Selector, matches, selector_of
from placelog.sim.attachments import multi_attach
from placelog.sim.whatif import forks
from placelog.sim.whatif.answers import Blocker
from placelog.sim.whatif.forks import Check
from placelog.sim.whatif.moves.budgets import Budgets, controller_of, is_ready
from placelog.sim.whatif.moves.destinations import Destinations
from placelog.sim.whatif.moves.objections import Planner, blocker, is_unreachable
from placelog.sim.whatif.moves.replacing import Evicted, evict, may_end_its_run

MOST_STEERED = 25  # nodes that one move may cordon, besides its own, so that the scheduler picks the planned one


@dataclass(frozen=True)
class Step:
    pod: Pod  # as it stood
    to: str
    cordoned: frozenset[str]  # all that the plan has cordoned while it moves
    steered_from: tuple[str, ...]  # those of them that the scheduler would otherwise pick
    exact: bool  # false once a pod could have landed elsewhere
    selector: Selector  # of its workload's pods,
    running: int  # and how many of them are then ready, or for an unready pod placed
    # For a pod that an earlier step made, and whose name nobody knows yet: its like on the node that keep theirs.
    told_from: tuple[str, ...] | None


class Mover:
    def __init__(self, sandbox: Sandbox, budgets: Budgets, check: Check) -> None:
        self.sandbox, self.check, self._budgets = sandbox, check, budgets
        self._destinations = Destinations(sandbox.state.fork())
        self.steps: tuple[Step, ...] = ()
        self.cordoned: frozenset[str] = frozenset()
        self._decisions: tuple[Decision, ...] = ()

    def fork(self) -> "Mover":
        twin = copy.copy(self)
        twin.sandbox = self.sandbox.fork()
        return twin

    def cordon(self, names: Iterable[str]) -> None:
        """A node that was cordoned before the plan is left as it is."""
        for name in sorted(names):
            if (node := self.sandbox.state.cluster.nodes.get(name)) and not node.unschedulable:
                forks.cordon(self.sandbox, node)
                self.cordoned |= {name}

    def uncordon(self, names: Iterable[str]) -> None:
        for name in sorted(self.cordoned.intersection(names)):
            if node := self.sandbox.state.cluster.nodes.get(name):
                forks.cordon(self.sandbox, node, closed=False)
            self.cordoned -= {name}
        self._settle()

    def _settle(self) -> Settled:
        settled = self.sandbox.settle(self.check)
        self._decisions += tuple(settled.decisions)
        return settled

    def settled(self) -> Settled:
        """All that the scheduler has decided since the plan began."""
        settled = Settled()
        for decision in self._decisions:
            settled.add(decision)
        return settled

    @property
    def is_exact(self) -> bool:
        """Whether every replacement so far must land as planned."""
        return not self.steps or self.steps[-1].exact

    def reach(self, pod: Pod) -> Mask | Blocker:
        """The nodes that would take its replacement if they had room, or why it must stay."""
        self.check()
        fork = self.sandbox.fork()
        replacement, found = self._evict(fork, pod)
        if found is not None:
            return found
        assert replacement is not None, "a pod with no controller is objected to"
        reach = np.zeros(fork.state.cluster.nodes.capacity, np.bool_)
        # A pod that it must be near may leave the same node first.
        cluster, beside = fork.state.cluster, forks.pods_on(fork.state, pod.node)
        bound = [term for term in pod.spec.affinity if not any(cluster.term_matches(term, one) for one in beside)]
        spec = replace(replacement.spec, requests={}, affinity=tuple(bound))
        ctx = fork.state.context(replace(replacement, spec=spec))
        filters = tuple(name for name in ctx.profile.filters if name != "NodeResourcesFit")  # which also counts pods
        reach[_feasible(ctx._replace(profile=replace(ctx.profile, filters=filters)))] = True
        return reach & self._destinations.of(pod)

    def _evict(self, fork: Sandbox, pod: Pod) -> Evicted:
        if found := Planner().objection(pod, fork.now_ms):
            return Evicted(None, found)
        if cause := self._budgets.refusal(fork.state, pod):
            return Evicted(None, blocker("budget", pod, cause))
        if may_end_its_run(fork.state, pod):
            return Evicted(None, blocker("job_fails", pod, "it runs once, and its controller's retries are not known"))
        if cause := multi_attach(fork.state, pod, ""):
            return Evicted(None, blocker("volume", pod, cause))
        return evict(fork, pod)

    def moved(self, pod: Pod, wanted: Mask, planned: str) -> "Mover | Blocker":
        """A fork in which the pod has gone to one of the wanted nodes, or where the scheduler cannot be kept from."""
        twin = self.fork()
        state, source = twin.sandbox.state, twin.sandbox.state.cluster.nodes.get(pod.node)
        if source is None or is_unreachable(source):
            return blocker("stuck", pod, "its node is unreachable, so nothing would confirm that it is gone")
        twin.cordon([pod.node])
        if planned in self.cordoned:  # in a swap, it goes to the node that is being opened
            twin.uncordon([planned])
        replacement, harm = self._evict(twin.sandbox, pod)
        if harm is not None:
            return harm
        assert replacement is not None, "a pod with no controller is objected to"
        choice = _choose(state.context(replacement), wanted, self._destinations.of(pod), exact=self.is_exact)
        if choice is None:
            return blocker("no_room", pod, "no other node has room for it")
        to, steered_from, exact = choice
        twin.sandbox.tell(Upsert(replace(replacement, nominated_node=to)))  # which stands in for the cordons
        cordoned = twin.cordoned.union(steered_from)
        settled = twin._settle()
        if settled.placements.get(pod.key) != to or settled.preempted:
            return blocker("no_room", pod, settled.pending.get(pod.key, "a pending pod would take its place"))
        twin.cordon(self.cordoned - twin.cordoned)
        twin.uncordon(twin.cordoned - self.cordoned)
        controller = controller_of(state, pod)
        selector = (controller and controller.selector) or selector_of(_shared_labels(pod))
        kin = state.cluster.residents.maybe_matching(selector)
        kin = [one for one in kin if one.namespace == pod.namespace and matches(selector, one.labels)]
        running = sum(not one.terminating if pod.unready else is_ready(one) for one in kin)
        made, told_from = {step.pod.uid for step in self.steps}, None
        if pod.uid in made and not pod.workload.startswith("StatefulSet/"):
            told_from = tuple(sorted(one.name for one in kin if one.node == pod.node and one.uid not in made))
        twin.steps += (Step(pod, to, cordoned, steered_from, exact, selector, running, told_from),)
        return twin


def _shared_labels(pod: Pod) -> dict[str, str]:
    return {key: value for key, value in pod.labels.items() if key != "controller-revision-hash"}


def _feasible(ctx: CycleContext) -> Rows:
    try:
        return Filtering(ctx).feasible
    except PluginError:
        return np.zeros(0, np.intp)


def _choose(
    ctx: CycleContext, wanted: Mask, suitable: Mask, *, exact: bool
) -> tuple[str, tuple[str, ...], bool] | None:
    """The node, those to cordon so that it wins outright, and whether the pod must then land on it.

    A real replacement has a new UID, so a tie may fall either way. Where too many nodes tie to cordon them, the plan
    is no longer exact, and from then on moves only the pods that have many nodes to choose from.
    """
    nodes, feasible = ctx.cluster.nodes, _feasible(ctx)
    if not len(feasible):
        return None
    tolerates = any(toleration.tolerates(CORDON) for toleration in ctx.pod.spec.tolerations)
    steerable = not tolerates and not any(rule.honor_taints for rule in constraints_of(ctx, hard=True))
    own = Scoring(ctx, feasible)
    leaders = feasible[own.totals == own.totals.max()]
    # On a large cluster the wanted nodes may rank too low, and the scheduler's own choice has to do.
    for aim in (wanted & suitable, suitable)[: 1 + (len(feasible) > MOST_STEERED)] if exact else ():
        rows, totals = feasible, own.totals
        while aim[rows].any() and len(feasible) - len(rows) <= MOST_STEERED * steerable:
            top = totals[aim[rows]].max()
            best = min(rows[aim[rows] & (totals == top)].tolist(), key=nodes.names.__getitem__)
            left = rows[(totals < top) | (rows == best)]
            if len(left) == len(rows) and not _is_cordoned(ctx, best):
                return nodes.names[best], tuple(sorted(nodes.names[row] for row in np.setdiff1d(feasible, rows))), True
            if len(left) == len(rows):
                break
            rows, totals = left, Scoring(ctx, left).totals  # scores are scaled to the best of the feasible nodes
    if len(feasible) <= MOST_STEERED or any(_is_cordoned(ctx, row) or not suitable[row] for row in leaders.tolist()):
        return None
    return own.candidate(own.leaders(1)[0][0]).node, (), False


def _is_cordoned(ctx: CycleContext, row: int) -> bool:
    node = ctx.cluster.nodes.views[row]
    return node is None or node.unschedulable
