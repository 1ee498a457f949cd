"""The fewest, least harmful moves that let a pending pod, or its gang, start."""

from placelog.engine import (
    State,
    end_backoffs,
    members_missing,
    pod_group_of,
)
from placelog.inputs.documents import Cursor
from placelog.model.pod import Pod
from placelog.query.words import count, some
from placelog.sim.whatif import forks, rows
from placelog.sim.whatif.answers import Answer, Blocker, Plan
from placelog.sim.whatif.moves.budgets import Budgets
from placelog.sim.whatif.moves.commands import plan_of
from placelog.sim.whatif.moves.layout import Layout
from placelog.sim.whatif.moves.mover import Mover
from placelog.sim.whatif.moves.room_search import RoomSearch, hopeful_nodes, may_lose_its_turn
from placelog.sim.whatif.naming import pods_named
from placelog.sim.whatif.world import World

DEFAULT_MOVES = 20


def make_room(world: World, at: Cursor) -> Answer:
    named = pods_named(world, at)
    pod = next((pod for pod in named if pod.uid in world.state.queue.waiting), named[-1])
    return room_for(world, pod, at["max_moves"].get(DEFAULT_MOVES))


def room_for(world: World, pod: Pod, max_moves: int = DEFAULT_MOVES) -> Answer:
    end_backoffs(world.state)
    settled, state = world.sandbox.settle(world.check), world.state
    if (now := state.resident(pod.uid)) is not None or pod.uid in state.nominations:
        where = now.node if now else state.nominations[pod.uid]
        summary = f"{pod.key} needs no move: it {'is on' if pod.node else 'goes to'} {where}."
        placed, victims = rows.placements(world, settled, {pod.uid}), rows.preempted(settled, {pod.uid})
        return Answer(kind="make_room", ok=True, summary=summary, plan=Plan(), placements=placed, preempted=victims)
    if pod.uid not in state.queue.waiting:
        summary = f"{pod.key} is not in placelog's queue: it is being deleted, or is for another scheduler."
        return Answer(kind="make_room", ok=False, summary=summary, plan=Plan())
    members = _needed_with(state, pod)
    forks.warm(state, members)
    mover = Mover(world.sandbox, Budgets(state, world.origin.state), world.check)
    layout = Layout(mover, forks.waiting_pods(state))
    what = f"the gang of {pod.key}" if len(members) > 1 else pod.key
    search = RoomSearch(mover, layout, members, max_moves)
    after, rivals = search.run(), some([one.key for one in search.ahead])
    if after is not None:
        if search.ahead:
            world.notes.append(f"Room is also made for the pods that would otherwise take it: {rivals}")
        summary = f"{count(len(after.steps), 'move')} would let {what} start."
        plan = plan_of(world, after, awaited=[one for one in members if after.sandbox.state.resident(one.uid)])
        world.sandbox, evicted = after.sandbox, {step.pod.uid for step in after.steps}
        placed = [one for one in rows.placements(world, after.settled()) if one.uid not in evicted]
        return Answer(kind="make_room", ok=True, summary=summary, plan=plan, placements=placed)
    if search.contested is not None and any(map(may_lose_its_turn, (pod, *search.ahead))):
        moves = count(len(search.contested.steps), "move")
        summary = f"Cannot tell: {moves} would make room for {what}, but {rivals} may take it first."
        return Answer(
            kind="make_room", ok=False, complete=False, summary=summary, plan=plan_of(world, search.contested)
        )
    if search.ahead:
        world.notes.append(f"Pods ahead of it in the queue would take the room: {rivals}")
    return Answer(
        kind="make_room",
        ok=False,
        summary=f"Found no plan of up to {count(max_moves, 'move')} that would let {what} start.",
        plan=Plan(),
        pending=rows.waiting(world, [state.pods[pod.uid]]),
        blockers=_in_the_way(state, layout, pod),
    )


def _needed_with(state: State, pod: Pod) -> list[Pod]:
    """The pod, and as many of its gang as must start with it."""
    gang = state.queue.gangs.get(state.queue.waiting[pod.uid].group, ())
    others = [one for one in forks.waiting_pods(state) if one.uid in gang and one.uid != pod.uid]
    group = pod_group_of(state.cluster, pod)
    most = len(others) if group and group.min_by_role else max((members_missing(state.cluster, pod) or 0) - 1, 0)
    return [state.pods[pod.uid], *others[:most]]


def _in_the_way(state: State, layout: Layout, pod: Pod) -> list[Blocker]:
    hopeful = hopeful_nodes(state, layout, pod)
    found = (one for index, one in layout.blockers.items() if hopeful[layout.home[index]])
    return sorted(found, key=lambda one: (one.node, one.pod))
