"""Choosing the node on which to make room for one pod, and the pods that leave it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from placelog.engine import Filtering, Mask, NodeTrial, PluginError, Transaction
from placelog.model.pod import Pod
from placelog.sim.whatif.moves.layout import Layout

# The search is bounded in steps, not in time, so that a plan depends on the cluster alone.
_NODES_AT_ONCE, _BATCHES = 40, 4
_STEPS_FOR_A_NODE = 150
_OPTIONS_TRIED = 40  # of a batch
_EFFORT = 8  # displacements, to find the leaving pods other nodes


class Seat(NamedTuple):
    layout: Layout  # once the pods have left
    row: int
    leaving: list[int]


def harm(pod: Pod) -> int:
    """What a move costs its owner: lost progress, a stable identity, volumes to attach again, importance."""
    kind = pod.owner.kind if pod.owner else ""
    state = {"Job": 4, "StatefulSet": 2}.get(kind, 0) + bool(pod.spec.claims) + bool(pod.local_data) + bool(pod.gang)
    return 0 if pod.unready else 1 + state + (pod.spec.priority > 0)


def best_seat(layout: Layout, trial: Transaction, pod: Pod, within: Mask, max_moves: int) -> Seat | None:
    """The fewest moves, then the least harm. `trial` holds the seats chosen so far."""
    try:
        filtering = Filtering(trial.context(pod))
    except PluginError:
        return None
    size = layout.size_of(pod)
    lack = np.maximum(size[:, None] - layout.free, 0) * (size > 0)[:, None]
    free = [row for row in filtering.feasible.tolist() if within[row] and not lack[:, row].any()]
    if free:
        return Seat(layout.fork(), min(free, key=lambda row: (layout.scale @ layout.free[:, row], row)), [])
    staying = np.flatnonzero(~layout.pinned & (layout.at == layout.home))
    largest, total = np.zeros_like(layout.free), np.zeros_like(layout.free)
    for resource in np.flatnonzero(size).tolist():
        np.maximum.at(largest[resource], layout.home[staying], layout.size[resource, staying])
        np.add.at(total[resource], layout.home[staying], layout.size[resource, staying])
    fewest = (-(-lack // np.maximum(largest, 1))).max(axis=0)
    hopeful = filtering.resolvable()
    hopeful[filtering.feasible] = True
    rows = np.flatnonzero(hopeful & within & (total >= lack).all(axis=0) & (fewest <= max_moves - layout.moves))
    rows = rows[np.lexsort((layout.scale @ lack[:, rows], fewest[rows]))]
    for start in range(0, min(len(rows), _NODES_AT_ONCE * _BATCHES), _NODES_AT_ONCE):
        batch = rows[start : start + _NODES_AT_ONCE].tolist()
        options = [
            (row, one) for row in batch for one in _leavers(layout, filtering.trial(row), row, lack[:, row].tolist())
        ]
        if seat := _best_of(layout, options, max_moves):
            return seat
    return None


def _leavers(layout: Layout, node: NodeTrial, row: int, lack: list[int]) -> Iterator[list[int]]:
    """Sets of pods whose leaving lets the pod onto the node, and from which none could be spared."""
    here = [index for index in layout.on(row) if layout.home[index] == row and not layout.pinned[index]]
    pods = layout.pods
    node.shift([pods[index] for index in here], -1)
    for index in list(here) if node.failure() else ():  # it may need one of them beside it
        node.shift([pods[index]], 1)
        if not node.failure():
            here.remove(index)
            break
        node.shift([pods[index]], -1)
    if node.failure():
        return
    forced = []  # by a rule, or by their size alone
    for index in here:
        node.shift([pods[index]], 1)
        forced += [index] if node.failure() else []
        node.shift([pods[index]], -1)
    rest = sorted((index for index in here if index not in forced), key=layout.weight.item, reverse=True)
    node.shift([pods[index] for index in rest], 1)
    sizes = layout.size[:, rest].T.tolist()
    later = np.cumsum(layout.size[:, rest[::-1]], axis=1).T[::-1].tolist()
    stack, steps = [(0, forced, (np.array(lack) - layout.size[:, forced].sum(axis=1)).tolist())], _STEPS_FOR_A_NODE
    while stack and (steps := steps - 1):
        start, chosen, short = stack.pop()
        if enough := max(short) <= 0:
            node.shift(optional := [pods[index] for index in chosen[len(forced) :]], -1)
            passes = not node.failure()
            node.shift(optional, 1)
            if passes:
                yield chosen
                continue
        for at in reversed(range(start, len(rest))):
            helps = enough or any(need > 0 and has for need, has in zip(short, sizes[at], strict=True))
            if helps and all(need <= has for need, has in zip(short, later[at], strict=True)):
                left = [need - has for need, has in zip(short, sizes[at], strict=True)]
                stack.append((at + 1, [*chosen, rest[at]], left))


def _best_of(layout: Layout, options: list[tuple[int, list[int]]], max_moves: int) -> Seat | None:
    rooms = {
        index: np.flatnonzero(layout.with_room(layout.size[:, index]))[:2].tolist()
        for index in {index for _, one in options for index in one}
    }

    def promise(option: tuple[int, list[int]]) -> tuple[int, int, float]:
        """At least this many moves: a pod that has no room elsewhere must displace another."""
        row, leaving = option
        crowded = any(rooms[index] in ([], [row]) for index in leaving)
        return len(leaving) + crowded, sum(harm(layout.pods[index]) for index in leaving), layout.weight[leaving].sum()

    best, cost, tries = None, (max_moves - layout.moves + 1, 0), _OPTIONS_TRIED
    for least, (row, leaving) in sorted((promise(option), option) for option in options):
        if least[:2] >= cost or not tries:
            break
        if not all(map(layout.can_move, leaving)):
            continue
        tries, trial = tries - 1, layout.fork()
        trial.open[row] = False
        if trial.rehome(leaving, max_moves, _EFFORT):
            moved = np.flatnonzero((trial.at != trial.home) & (layout.at == layout.home)).tolist()
            if (found := (len(moved), sum(harm(layout.pods[index]) for index in moved))) < cost:
                best, cost = Seat(trial, row, leaving), found
    return best
