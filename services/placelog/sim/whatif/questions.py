"""The ready-made questions. Each is given a fork of its own, in which the pods that already wait keep their turn."""

from collections.abc import Callable

from placelog.engine import end_backoffs
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import describe
from placelog.model.node import ZONE_LABEL
from placelog.query.words import count
from placelog.sim.attachments import multi_attach
from placelog.sim.whatif import forks, rows, shared_disks
from placelog.sim.whatif.answers import Answer, Kind, NewNode, Placement, ScaleUp, Waiting
from placelog.sim.whatif.fit import fit
from placelog.sim.whatif.groups import Mould, NodeGroup
from placelog.sim.whatif.moves.defrag import defrag
from placelog.sim.whatif.moves.emptying import drain, lose, scale_down
from placelog.sim.whatif.moves.make_room import make_room
from placelog.sim.whatif.naming import groups_described
from placelog.sim.whatif.replicas import replicas
from placelog.sim.whatif.scale_up import plan_scale_up
from placelog.sim.whatif.world import World

_MAX_COST = 1e12


def _placements(world: World, _: Cursor) -> Answer:
    end_backoffs(world.state)
    settled = world.sandbox.settle(world.check)
    settled.decisions[:0] = world.decisions
    world.unread += shared_disks.sentences(world.sandbox, settled.decisions)
    placed, victims = rows.placements(world, settled), rows.preempted(settled)
    pending = rows.waiting(world, forks.waiting_pods(world.state)) + rows.refused(world.refused)
    summary = f"{len(placed):,} placed, {len(pending):,} pending, {len(victims):,} preempted."
    return Answer(
        kind="placements", ok=not pending, summary=summary, placements=placed, pending=pending, preempted=victims
    )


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
    world.unread += [
        f"{pod.key} would not start on {node}, as {cause}"
        for pod, node in seats
        if (cause := multi_attach(world.state, pod, node))
    ]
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


QUESTIONS: dict[Kind, Callable[[World, Cursor], Answer]] = {
    "placements": _placements,
    "fit": fit,
    "replicas": replicas,
    "drain": drain,
    "lose": lose,
    "scale_up": _scale_up,
    "scale_down": scale_down,
    "make_room": make_room,
    "defrag": defrag,
}
