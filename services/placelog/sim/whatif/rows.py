"""The engine's results as the rows of an answer."""

from collections.abc import Collection, Iterable

from placelog.engine import Settled
from placelog.model.decisions import Decision
from placelog.model.pod import Pod
from placelog.sim import devices
from placelog.sim.whatif.answers import Placement, Preempted, Waiting
from placelog.sim.whatif.forks import why_waiting
from placelog.sim.whatif.world import World


def placements(world: World, settled: Settled, uids: Collection[str] | None = None) -> list[Placement]:
    """In the order of the decisions. A pod that was placed and then preempted is left out."""
    placed = (one for one in settled.decisions if one.result == "placed" and (uids is None or one.uid in uids))
    return [_placement(one, world.moved_from.get(one.uid, "")) for one in placed if world.state.pods.get(one.uid)]


def _placement(decision: Decision, moved_from: str) -> Placement:
    why = decision.explanation
    winner, *others = why.candidates
    if why.feasible == 1:
        reason = f"the only node that fits, of {why.nodes:,}"
    elif not others:
        reason = "its nominated node fits"
    elif why.tied > 1:
        reason = f"{why.feasible:,} of {why.nodes:,} nodes fit; {why.tied:,} tie at {winner.total}, and its UID decides"
    else:
        lead = f"scores {winner.total}, and {others[0].node} {others[0].total}"
        reason = f"{why.feasible:,} of {why.nodes:,} nodes fit; it {lead}"
    return Placement(
        pod=decision.pod,
        uid=decision.uid,
        node=decision.node,
        moved_from=moved_from,
        reason="; ".join((reason, *why.remarks)),
        scores={plugin: score for (plugin, _), score in zip(why.weights, winner.scores, strict=True)},
        devices=devices.given(decision),
    )


def waiting(world: World, pods: list[Pod]) -> list[Waiting]:
    decisions = why_waiting(world.sandbox, pods, world.check) if pods else {}
    found = ((pod, decisions[pod.uid]) for pod in pods)
    return [Waiting(pod=pod.key, uid=pod.uid, message=one.message, details=devices.details(one)) for pod, one in found]


def refused(pods: Iterable[tuple[Pod, str]]) -> list[Waiting]:
    return [Waiting(pod=pod.key, uid=pod.uid, message=reason) for pod, reason in pods]


def preempted(settled: Settled, uids: Collection[str] | None = None) -> list[Preempted]:
    return [
        Preempted(pod=f"{one.namespace}/{one.name}", node=by.node, by=by.pod, violates_budget=one.violates_budget)
        for by in settled.decisions
        if uids is None or by.uid in uids
        for one in by.victims
    ]
