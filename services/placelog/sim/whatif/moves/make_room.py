"""The fewest, least harmful moves that let a pending pod, or its gang, start."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from placelog.engine import (
    Filtering,
    Mask,
    PluginError,
    State,
    Transaction,
    end_backoffs,
    members_missing,
    pod_group_of,
    spare,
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
from placelog.sim.whatif.moves.seats import best_seat
from placelog.sim.whatif.moves.shuffling import shuffles
from placelog.sim.whatif.naming import pods_named
from placelog.sim.whatif.world import World

DEFAULT_MOVES = 20
_ATTEMPTS = 10
_DOMAINS_TRIED = 6


class _Seating(NamedTuple):
    layout: Layout
    leaving: list[int]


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
    search = _Search(mover, layout, members, max_moves)
    after, rivals = search.run(), some([one.key for one in search.ahead])
    if after is not None:
        if search.ahead:
            world.notes.append(f"Room is also made for the pods that would otherwise take it: {rivals}")
        summary = f"{count(len(after.steps), 'move')} would let {what} start."
        plan = plan_of(world, after, awaited=[one for one in members if after.sandbox.state.resident(one.uid)])
        world.sandbox, evicted = after.sandbox, {step.pod.uid for step in after.steps}
        placed = [one for one in rows.placements(world, after.settled()) if one.uid not in evicted]
        return Answer(kind="make_room", ok=True, summary=summary, plan=plan, placements=placed)
    if search.contested is not None and any(map(_may_lose_its_turn, (pod, *search.ahead))):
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


def _may_lose_its_turn(pod: Pod) -> bool:
    """Other pods' comings and goings have it tried in vain, which puts it behind its equals."""
    spec = pod.spec
    return bool(spec.affinity or spec.anti_affinity or spec.spread or spec.host_ports or spec.claim_sources)


def _needed_with(state: State, pod: Pod) -> list[Pod]:
    """The pod, and as many of its gang as must start with it."""
    gang = state.queue.gangs.get(state.queue.waiting[pod.uid].group, ())
    others = [one for one in forks.waiting_pods(state) if one.uid in gang and one.uid != pod.uid]
    group = pod_group_of(state.cluster, pod)
    most = len(others) if group and group.min_by_role else max((members_missing(state.cluster, pod) or 0) - 1, 0)
    return [state.pods[pod.uid], *others[:most]]


class _Search:
    """Plans, runs the plan on the engine, and learns from each failure."""

    def __init__(self, mover: Mover, layout: Layout, members: list[Pod], max_moves: int) -> None:
        self._mover, self._layout, self._members, self._max_moves = mover, layout, members, max_moves
        self.ahead: list[Pod] = []  # the pending pods that took the room
        self.contested: Mover | None = None  # the first plan whose room went to pods of the same priority

    def run(self) -> Mover | None:
        pinned = self._layout.pinned.copy()
        if (found := self._by_seats()) or self.ahead or len(self._members) > 1:
            return found
        for index, why in self._layout.blockers.items():
            pinned[index] |= why.kind != "no_room"  # in another order there may be room
        self._layout.pinned[:] = pinned
        return self._by_shuffling()

    def _by_shuffling(self) -> Mover | None:
        layout, state, pod = self._layout, self._mover.sandbox.state, self._members[0]
        names, rows = state.cluster.nodes.names, np.arange(len(layout.open))
        found = shuffles(layout, layout.size_of(pod), _hopeful(state, layout, pod), self._max_moves)
        for opened, moves in islice(found, 4 * _ATTEMPTS):
            start = self._mover.fork()
            start.cordon([names[opened]])
            after: Mover | Blocker = start
            for index, row in moves:
                after = after.moved(layout.pods[index], rows == row, names[row]) if isinstance(after, Mover) else after
            if isinstance(after, Mover) and self._starts(after):
                return after
        return None

    def _starts(self, after: Mover) -> bool:
        pod, queue = self._members[0], after.sandbox.state.queue
        if _may_lose_its_turn(pod) and pod.uid in queue.waiting:
            queue.put(replace(queue.waiting[pod.uid], tick=queue.next_tick()))
        early = pod.uid not in queue.waiting
        after.uncordon(after.cordoned)
        if (seated := after.sandbox.state.resident(pod.uid)) is None or after.settled().preempted:
            return False
        trial = Transaction(after.sandbox.state, after.sandbox.now_ms)
        trial.evict(seated)
        # If it slipped in before a replacement, it must not depend on winning that race.
        return not early or trial.schedule(pod).result == "placed"

    def _by_seats(self) -> Mover | None:
        layout, state, pod = self._layout, self._mover.sandbox.state, self._members[0]
        usable = layout.open.copy()
        for _ in range(_ATTEMPTS):
            seatings = (
                _seat(layout, state, self.ahead, self._members, usable, domain, self._max_moves)
                for domain in _domains(state, pod)
            )
            seating = min(filter(None, seatings), key=lambda one: one.layout.moves, default=None)
            if seating is None or not seating.leaving:
                return None
            opened = sorted({layout.pods[index].node for index in seating.leaving})
            trial = self._mover.fork()
            trial.cordon(opened)
            if (after := seating.layout.carry_out(trial, seating.leaving)) is None:
                continue
            if self._starts(after):
                return after
            queue = after.sandbox.state.queue
            known = {one.uid for one in (*self._members, *self.ahead)}
            rivals = [one for one in forks.waiting_pods(state) if one.uid not in known and one.uid not in queue.waiting]
            if rivals and not self.ahead and all(one.spec.priority <= pod.spec.priority for one in rivals):
                self.contested = after
            self.ahead += rivals
            if not rivals:
                usable &= ~state.cluster.nodes.mask_of(opened)
        return None


def _domains(state: State, pod: Pod) -> Iterator[Mask]:
    """Where a gang's members must all be, those with most room first."""
    nodes, group = state.cluster.nodes, pod_group_of(state.cluster, pod)
    if group is None or not group.required_topology:
        yield nodes.present
        return
    ids = nodes.label(group.required_topology).ids
    seats = np.min(
        [spare(state.cluster, name) / amount for name, amount in (pod.spec.requests or {"pods": 1}).items()], 0
    )
    room = np.bincount(ids, seats.clip(0) * (ids > 0))
    for domain in [one for one in np.argsort(-room, kind="stable").tolist() if one][:_DOMAINS_TRIED]:
        yield ids == domain


def _seat(
    layout: Layout, state: State, ahead: list[Pod], members: list[Pod], usable: Mask, domain: Mask, max_moves: int
) -> _Seating | None:
    trial, leaving = Transaction(state, state.round.time_ms), list[int]()
    by_size = sorted(members, key=lambda pod: -float(layout.scale @ layout.size_of(pod)))
    for pod, within in (*((one, usable) for one in ahead), *((one, usable & domain) for one in by_size)):
        if (seat := best_seat(layout, trial, pod, within, max_moves)) is None:
            return None
        layout, leaving = seat.layout, leaving + seat.leaving
        layout.free[:, seat.row] -= layout.size_of(pod)
        for index in seat.leaving:
            trial.evict(layout.pods[index])
        trial.place(pod, state.cluster.nodes.names[seat.row])
    return _Seating(layout, leaving)


def _hopeful(state: State, layout: Layout, pod: Pod) -> Mask:
    """The nodes that are large enough, and that only their pods close to this one."""
    try:
        hopeful = Filtering(state.context(pod)).resolvable()
    except PluginError:
        return np.zeros_like(layout.open)
    hopeful &= (layout.capacity >= layout.size_of(pod)[:, None]).all(axis=0)
    return hopeful


def _in_the_way(state: State, layout: Layout, pod: Pod) -> list[Blocker]:
    hopeful = _hopeful(state, layout, pod)
    found = (one for index, one in layout.blockers.items() if hopeful[layout.home[index]])
    return sorted(found, key=lambda one: (one.node, one.pod))
