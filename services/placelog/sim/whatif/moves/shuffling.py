"""Short sequences of any moves, tried in turn. In a small, tight pool they find swaps that a greedy search misses."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from placelog.engine import Column, Mask
from placelog.sim.whatif.moves.layout import Layout

_MOST_PODS = 100  # that could matter
_MOST_LAYOUTS = 3000


def shuffles(
    layout: Layout, size: Column, hopeful: Mask, max_moves: int
) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """A hopeful node that would then have this much room, and each pod with its new node. The shortest come first."""
    pool = hopeful.copy()
    for _ in range(2):  # the pods on those nodes, and on the nodes that they could go to
        indexes = np.flatnonzero(pool[layout.home] & ~layout.pinned).tolist()
        if len(indexes) > _MOST_PODS:
            return
        movable = list(filter(layout.can_move, indexes))
        for index in movable:
            pool |= layout.allowed(index)
    line, seen = deque([(layout.free, list[tuple[int, int]]())]), set[frozenset[object]]()
    while line and len(seen) < _MOST_LAYOUTS:
        free, moves = line.popleft()
        for index in sorted(set(movable).difference(index for index, _ in moves)):
            home, amounts = layout.home.item(index), layout.size[:, index]
            for row in np.flatnonzero(layout.allowed(index) & layout.with_room(amounts, free)).tolist():
                longer = [*moves, (index, row)]
                if row == home or (key := frozenset(longer)) in seen:
                    continue
                seen.add(key)
                after = free.copy()
                after[:, home] += amounts
                after[:, row] -= amounts
                if hopeful[home] and layout.with_room(size, after)[home]:
                    yield home, longer
                elif len(longer) < max_moves:
                    line.append((after, longer))
