"""Moves that empty nodes, or that free all of a resource on them, such as their GPUs."""

import numpy as np

from placelog.engine import Mask, supply
from placelog.inputs.documents import Cursor
from placelog.inputs.text import printable
from placelog.query.words import count
from placelog.sim.whatif import forks
from placelog.sim.whatif.answers import Answer, Blocker
from placelog.sim.whatif.moves.budgets import Budgets
from placelog.sim.whatif.moves.commands import plan_of
from placelog.sim.whatif.moves.layout import Layout
from placelog.sim.whatif.moves.mover import Mover
from placelog.sim.whatif.moves.objections import keeps_node
from placelog.sim.whatif.naming import nodes_named
from placelog.sim.whatif.world import World

DEFAULT_MOVES = 100
# The search is bounded in steps, not in time, so that a plan depends on the cluster alone.
_EFFORT = 60  # displacements, to empty one node
_FAILURES = 24  # nodes that could not be emptied, in one order
_ATTEMPTS = 3  # in a row that free nothing


def defrag(world: World, at: Cursor) -> Answer:
    world.sandbox.settle(world.check)
    state, resource, max_moves = world.state, at["resource"].get(""), at["max_moves"].get(DEFAULT_MOVES)
    if resource and not supply(state.cluster, resource).any():
        raise at["resource"].error(f'no node has "{printable(resource)}"')
    nodes = nodes_named(state, at, all_by_default=True)
    kept = {} if resource else {node.name: found for node in nodes if (found := keeps_node(state, node))}
    forks.warm(state, forks.pods_on(state, nodes[0].name))
    candidates = state.cluster.nodes.mask_of(node.name for node in nodes if node.name not in kept)
    candidates &= supply(state.cluster, resource or "pods") > 0
    search = _Search(Mover(world.sandbox.fork(), Budgets(state, world.origin.state), world.check), resource, candidates)
    search.run(max_moves)
    freed, mover = search.freed, search.mover
    mover.uncordon(mover.cordoned if resource else mover.cordoned.difference(freed))
    if search.idle:
        world.notes.append(f"{count(len(search.idle), 'node')} needed no move, and no pod is moved to them")
    if freed and not resource:
        world.notes.append("The emptied nodes stay cordoned, ready to be removed")
        if cause := state.feed.lacks("Node"):
            world.unread.append(f"The nodes' annotations are not known: {cause}")
    if waiting := len(state.queue.waiting):
        world.notes.append(f"No room is kept for {count(waiting, 'pending pod')}")
    what = f"free all the {resource} of" if resource else "empty"
    if freed:
        summary = f"{count(len(mover.steps), 'move')} would {what} {count(len(freed), 'node')}."
    else:
        summary = f"Found no plan of up to {count(max_moves, 'move')} that would {what} a node."
    staying = {node.name for node in nodes}.difference(freed)
    blockers = [*kept.values(), *(one for one in search.blockers.values() if one.node in staying)]
    blockers.sort(key=lambda one: (one.node, one.pod))
    plan = plan_of(world, mover, freed=sorted(freed))
    return Answer(kind="defrag", ok=bool(freed), summary=summary, plan=plan, blockers=blockers)


class _Search:
    """Plans, carries out what the engine lets through, and plans again on the result until nothing more is freed."""

    def __init__(self, mover: Mover, resource: str, candidates: Mask) -> None:
        self.mover, self._resource, self._candidates = mover, resource or "pods", candidates
        self.freed: list[str] = []
        self.idle: set[str] = set()
        self.blockers: dict[str, Blocker] = {}  # by pod

    def run(self, max_moves: int) -> None:
        fruitless = 0
        while fruitless < _ATTEMPTS and self.mover.is_exact and len(self.mover.steps) < max_moves:
            before = len(self.freed)
            if not self._attempt(max_moves, self.blockers if fruitless else {}):
                return
            fruitless = 0 if len(self.freed) > before else fruitless + 1

    def _attempt(self, max_moves: int, stuck: dict[str, Blocker]) -> bool:
        """False if arithmetic finds nothing to try."""
        layout, names = Layout(self.mover), self.mover.sandbox.state.cluster.nodes.names
        if self._resource not in layout.resources:
            return False
        staying = np.array([not (pod.terminating or pod.preempted) for pod in layout.pods], np.bool_)
        leaves = staying & (layout.size[layout.resources.index(self._resource)] > 0)
        for index, pod in enumerate(layout.pods):
            if pod.key in stuck:
                layout.pin(index, stuck[pod.key])
        # Pods that moved to an empty node would only trade one node for another.
        empty = self._candidates & (np.bincount(layout.home[leaves], minlength=len(names)) == 0)
        layout.open &= ~empty
        self.idle |= {names[row] for row in np.flatnonzero(empty)}.difference(self.freed)
        chosen, closing = _choose(layout, self._candidates & ~empty, leaves, max_moves - len(self.mover.steps))
        self.mover.cordon([*self.idle, *(names[row] for row in closing)])
        failures = 0
        for row in closing:
            after = chosen.carry_out(self.mover, np.flatnonzero(leaves & (layout.home == row)).tolist())
            if after is not None and len(after.steps) <= max_moves:
                self.mover = after
                self.freed.append(names[row])
            elif (failures := failures + 1) == _FAILURES:
                break
        self.mover.uncordon({names[row] for row in closing}.difference(self.freed))
        self.blockers = {found.pod: found for index, found in layout.blockers.items() if leaves[index]}
        return bool(closing)


def _choose(layout: Layout, candidates: Mask, leaves: Mask, max_moves: int) -> tuple[Layout, list[int]]:
    """The most nodes, then the fewest moves, of a few greedy orders."""
    rows, width = np.flatnonzero(candidates), len(candidates)
    pods = np.bincount(layout.home[leaves], minlength=width)
    load = np.bincount(layout.home[leaves], layout.weight[leaves], minlength=width)
    size = layout.scale @ layout.capacity
    orders = [rows[np.lexsort((then[rows], first[rows]))] for first, then in ((pods, load), (size, load), (load, pods))]
    results = [_empty_in_order(layout, order.tolist(), leaves, max_moves) for order in orders]
    return max(results, key=lambda result: (len(result[1]), -result[0].moves))


def _empty_in_order(layout: Layout, rows: list[int], leaves: Mask, max_moves: int) -> tuple[Layout, list[int]]:
    closing, failures = [], 0
    for row in rows:
        leaving = np.flatnonzero(leaves & (layout.at == row))
        room = (
            np.maximum(layout.free, 0) @ layout.open.astype(np.float64)
            - np.maximum(layout.free[:, row], 0) * layout.open[row]
        )
        too_many = layout.moves + np.count_nonzero(layout.home[leaving] == row) > max_moves
        if (
            too_many
            or (layout.size[:, leaving].sum(axis=1) > room).any()
            or not all(map(layout.can_move, leaving.tolist()))
        ):
            continue
        trial = layout.fork()
        trial.open[row] = False
        if trial.rehome(leaving.tolist(), max_moves, _EFFORT):
            layout = trial
            closing.append(row)
        elif (failures := failures + 1) == _FAILURES:
            break
    return layout, closing
