"""The invariants that must come to hold, unaided, once the faults have ended."""

import asyncio

from placelog.ledger.restore import restore
from placelog.model.notes import DecisionSettled
from placelog.replay.verify import verify
from tests.simulation import fitting
from tests.simulation.fitting import conflict, cores_of, decision_of, gang_of, name, node_of, residents, uid
from tests.support.virtual import clock

# Under the 300 s after which a pending pod is tried again regardless, which would hide a missed wake-up.
PATIENCE_S = 200


async def settle(world, patience_s=PATIENCE_S):
    """Wait until all is in order, then replay the ledger. Reports through `world.fail`."""
    deadline_ms, restored = clock() + patience_s * 1000, await restore(world.ledger)
    while not world.violation:
        await restored.advance(world.ledger, len(world.ledger.stored_rounds))
        if not (problem := next(_problems(world, restored.state), None)):
            break
        if clock() > deadline_ms:
            world.fail(*problem)
        await asyncio.sleep(0.5)
    if not world.violation and not (result := await verify(world.ledger)).passed:
        world.fail("replay verifies", result.first_difference)


def _problems(world, state):
    pods = [pod for pod in world.cluster.objects("Pod") if not fitting.is_finished(pod)]
    nodes = world.cluster.objects("Node")
    for why in _differences(world, state, pods, nodes):
        yield "ledger equals cluster", why
    for what, left in (("placements", state.held), ("evictions", state.evicting), ("commands", world.ledger.commands)):
        if left:
            yield "no room leaked", f"these {what} are never settled: {left}"
    if state.nominations or state.sending:
        yield "no room leaked", f"nominations {state.nominations} and {state.sending} slots are still held"
    for node in nodes:
        counted = set(state.cluster.residents.on_node[name(node)])
        if counted != set(map(uid, residents(pods, name(node)))):
            yield "no room leaked", f"the engine counts other pods on {name(node)} than there are"
    for pod in pods:
        if not node_of(pod) and pod["spec"]["schedulerName"] == "placelog" and _would_fit(world, pod, pods, nodes):
            yield "every pod that fits is bound", f"{name(pod)} is pending: {state.queue.waiting.get(uid(pod))}"
    if holdup := state.holdup(0):  # at that time nothing is stale, so this is a sync that never ends
        yield "every pod that fits is bound", holdup
    for why in _gaps_in_history(world, pods):
        yield "ledger equals cluster", why


def _differences(world, state, pods, nodes):
    real = {(name(pod), uid(pod), node_of(pod), fitting.is_terminating(pod)) for pod in pods}
    if odd := real ^ {(pod.name, pod.uid, pod.node, pod.terminating) for pod in state.pods.values()}:
        yield f"only one of them has the pods {sorted(odd)}"
    real = {(name(node), uid(node), node["spec"].get("unschedulable", False)) for node in nodes}
    if odd := real ^ {(node.name, node.uid, node.unschedulable) for node in state.cluster.nodes.views if node}:
        yield f"only one of them has the nodes {sorted(odd)}"
    if state.config != world.config:
        yield "the ledger has an outdated config"


def _would_fit(world, pod, pods, nodes):
    needed, priority = 1, pod["spec"]["priority"]
    may_evict = world.config.profiles[0].preemption
    if gang := gang_of(pod):  # its members are all alike
        members = [other for other in pods if gang_of(other) == gang]
        quorum = next(group["spec"]["minMember"] for group in world.cluster.objects("PodGroup") if name(group) == gang)
        if len(members) < quorum:
            return False
        needed, may_evict = max(1, quorum - sum(bool(node_of(member)) for member in members)), False
    for node in nodes:
        staying = [
            each for each in residents(pods, name(node)) if not may_evict or each["spec"]["priority"] >= priority
        ]
        while needed and not node["spec"].get("unschedulable") and not conflict(pod, staying, cores_of(node)):
            staying.append(pod)
            needed -= 1
    return not needed


def _gaps_in_history(world, pods):
    decisions = [decision for recorded in world.ledger.stored_rounds for decision in recorded.decisions]
    settled = {(note.decision_id, note.outcome) for note in world.ledger.notes if isinstance(note, DecisionSettled)}
    unsettled = {decision.id for decision in decisions if decision.result == "placed"} - {id_ for id_, _ in settled}
    if unsettled:
        yield f"the placements {sorted(unsettled)} have no outcome"
    external = {(decision.uid, decision.node) for decision in decisions if decision.result == "external"}
    restored = world.restores["ledger"] or world.restores["cluster"]
    for pod in pods:
        accounted_for = (decision_of(pod), "bound") in settled or (restored and (uid(pod), node_of(pod)) in external)
        if decision_of(pod) and not accounted_for:
            yield f"the history does not show that {decision_of(pod)} bound {name(pod)}"
