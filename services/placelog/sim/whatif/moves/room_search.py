"""Searching for moves that let one pod, or a gang, start."""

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
    pod_group_of,
    spare,
)
from placelog.model.pod import Pod
from placelog.sim.whatif import forks
from placelog.sim.whatif.answers import Blocker
from placelog.sim.whatif.moves.layout import Layout
from placelog.sim.whatif.moves.mover import Mover
from placelog.sim.whatif.moves.seats import best_seat
from placelog.sim.whatif.moves.shuffling import shuffles

_ATTEMPTS = 10
_DOMAINS_TRIED = 6


class _Seating(NamedTuple):
    layout: Layout
    leaving: list[int]


def may_lose_its_turn(pod: Pod) -> bool:
    """Other pods' comings and goings have it tried in vain, which puts it behind its equals."""
    spec = pod.spec
    return bool(spec.affinity or spec.anti_affinity or spec.spread or spec.host_ports or spec.claim_sources)


class RoomSearch:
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
        found = shuffles(layout, layout.size_of(pod), hopeful_nodes(state, layout, pod), self._max_moves)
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
        if may_lose_its_turn(pod) and pod.uid in queue.waiting:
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


def hopeful_nodes(state: State, layout: Layout, pod: Pod) -> Mask:
    """The nodes that are large enough, and that only their pods close to this one."""
    try:
        hopeful = Filtering(state.context(pod)).resolvable()
    except PluginError:
        return np.zeros_like(layout.open)
    hopeful &= (layout.capacity >= layout.size_of(pod)[:, None]).all(axis=0)
    return hopeful
