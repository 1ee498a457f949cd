"""The ready-made questions. Each is given a fork of its own, in which the pods that already wait keep their turn."""

from collections.abc import Callable

from placelog.engine import end_backoffs
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import describe
from placelog.model.node import ZONE_LABEL
from placelog.query.words import count
from placelog.sim.whatif import forks, rows
from placelog.sim.whatif.answers import Answer, Kind, NewNode, Placement, ScaleDown, ScaleUp, Waiting
from placelog.sim.whatif.drain import drain, removable_nodes
from placelog.sim.whatif.fit import fit
from placelog.sim.whatif.groups import Mould, NodeGroup
from placelog.sim.whatif.naming import groups_described, nodes_named
from placelog.sim.whatif.replicas import replicas
from placelog.sim.whatif.scale_up import plan_scale_up
from placelog.sim.whatif.world import World

_MAX_COST = 1e12


def _placements(world: World, _: Cursor) -> Answer:
    end_backoffs(world.state)
    settled = world.sandbox.settle(world.check)
    settled.decisions[:0] = world.decisions
    placed, victims = rows.placements(world, settled), rows.preempted(settled)
    pending = rows.waiting(world, forks.waiting_pods(world.state)) + rows.refused(world.refused)
    summary = f"{len(placed):,} placed, {len(pending):,} pending, {len(victims):,} preempted."
    return Answer(
        kind="placements", ok=not pending, summary=summary, placements=placed, pending=pending, preempted=victims
    )


def _emptying(kind: Kind) -> Callable[[World, Cursor], Answer]:
    def question(world: World, at: Cursor) -> Answer:
        world.sandbox.settle(world.check)
        nodes = nodes_named(world.state, at)
        forks.warm(world.origin.state, forks.pods_on(world.state, nodes[0].name))
        found = drain(world.sandbox, nodes, "lose" if kind == "lose" else "drain", world.check)
        world.moved_from = {pod.uid: pod.node for pod, _ in found.moves}
        if found.daemons:
            world.notes.append(f"Not moved: {count(len(found.daemons), 'DaemonSet or static pod')}")
        what, blocked = count(len(nodes), "node"), count(len({one.pod.uid for one in found.blockers}), "pod")
        verdict = {
            ("drain", False): f"{what} can be drained",
            ("drain", True): f"Draining {what} is blocked by {blocked}",
            ("lose", False): f"The cluster can lose {what}",
            ("lose", True): f"Losing {what} harms {blocked}",
        }[kind, bool(found.blockers)]
        return Answer(
            kind=kind,
            ok=not found.blockers,
            summary=f"{verdict}; {count(len(found.moves), 'pod')} would move.",
            placements=rows.placements(world, found.settled, world.moved_from),
            preempted=rows.preempted(found.settled),
            blockers=rows.blockers(found.blockers),
        )

    return question


def _group(world: World, at: Cursor) -> NodeGroup:
    cost = at["cost"].get(1)
    if type(cost) not in (int, float) or not 0 <= cost <= _MAX_COST:
        raise at["cost"].error(f"must be a number from 0 to {_MAX_COST:.0e}, not {describe(cost)}")
    group, *others = groups_described(world, at, at["name"].value, at["max"].value, float(cost))
    if others:
        zone = group.template.labels[ZONE_LABEL]
        world.notes.append(f"A group is in one zone, so {group.name} is taken to be in {zone}")
    mould = Mould(group, world.state)
    world.notes += mould.notes
    if group.slices and any(pod.spec.claim_sources for pod in mould.daemons):
        world.notes.append(f"The devices that DaemonSet pods would claim on nodes of {group.name} are counted as free")
    return group


def _scale_up(world: World, at: Cursor) -> Answer:
    groups: dict[str, NodeGroup] = {}
    for item in at["groups"]:
        if item["name"].value in groups:
            raise item["name"].error(f'two groups are named "{item["name"].value}"')
        groups[item["name"].value] = _group(world, item)
    plan = plan_scale_up(world.state, list(groups.values()), goal=at["goal"].get("cheapest"), check=world.check)
    reasons = {node.name: f"a new node of {node.group}" for node in plan.nodes}
    seats = [*((pod, node.name) for node in plan.nodes for pod in node.pods), *plan.on_existing]
    placed = [
        Placement(
            pod=pod.key,
            uid=pod.uid,
            node=node,
            moved_from=world.moved_from.get(pod.uid, ""),
            reason=reasons.get(node, "a node that exists"),
        )
        for pod, node in seats
    ]
    pending = [
        Waiting(pod=one.pod.key, uid=one.pod.uid, message=one.message, groups=one.groups) for one in plan.unhelped
    ]
    pending += rows.refused(world.refused)
    nodes = [NewNode(name=one.name, group=one.group, wave=one.wave, pods=len(one.pods)) for one in plan.nodes]
    shopping = ", ".join(f"{number:,} of {name}" for name, number in plan.counts.items())
    summary = f"Add {count(len(nodes), 'node')} ({shopping}) at a cost of {plan.cost:g}" if nodes else "Add no node"
    if nodes:
        world.notes.append("The choice of nodes is a heuristic: a smaller or cheaper set may exist")
    return Answer(
        kind="scale_up",
        ok=not pending,
        summary=f"{summary}: {len(placed):,} placed, {len(pending):,} still pending.",
        placements=placed,
        pending=pending,
        scale_up=ScaleUp(add=plan.counts, cost=round(plan.cost, 9), nodes=nodes),
    )


def _scale_down(world: World, at: Cursor) -> Answer:
    world.sandbox.settle(world.check)
    nodes, alone = nodes_named(world.state, at, all_by_default=True), at["alone"].get(False)
    found = removable_nodes(world.state, nodes, alone=alone, check=world.check)
    if not alone:
        world.notes.append("The emptiest nodes are tried first, which is a heuristic: a larger set may exist")
    if waiting := len(world.state.queue.waiting):
        world.notes.append(f"No room is kept for {count(waiting, 'pending pod')}")
    how = "" if len(found.nodes) < 2 else ", each on its own" if alone else " together"
    late = f"; time ran out with {len(found.unexamined):,} not examined" if found.unexamined else ""
    return Answer(
        kind="scale_down",
        ok=bool(found.nodes),
        summary=f"{len(found.nodes):,} of {count(len(nodes), 'node')} could go{how}{late}.",
        complete=not found.unexamined,
        placements=[
            Placement(pod=pod.key, uid=pod.uid, node=node, moved_from=pod.node)
            for moves in found.nodes.values()
            for pod, node in moves
        ],
        blockers=rows.blockers(blocker for blockers in found.needed.values() for blocker in blockers),
        scale_down=ScaleDown(removable=list(found.nodes), needed=list(found.needed), unexamined=found.unexamined),
    )


QUESTIONS: dict[Kind, Callable[[World, Cursor], Answer]] = {
    "placements": _placements,
    "fit": fit,
    "replicas": replicas,
    "drain": _emptying("drain"),
    "lose": _emptying("lose"),
    "scale_up": _scale_up,
    "scale_down": _scale_down,
}
