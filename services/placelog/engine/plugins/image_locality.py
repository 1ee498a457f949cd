"""ImageLocality: prefer nodes that already hold the pod's images."""

import numpy as np

from placelog.engine.columns import Column, Rows
from placelog.engine.nodes import MAX_AMOUNT, Nodes
from placelog.engine.plugins.base import MAX_SCORE, Ask

_MEBIBYTE = 2**20
_WORTHLESS_BELOW = 23 * _MEBIBYTE
_FULL_PER_CONTAINER = 1000 * _MEBIBYTE


def _discounted_size(nodes: Nodes, image: str) -> Column:
    sizes = nodes.interned(("image", image), lambda node: node.images.get(image))
    # An image on few nodes counts for less, or every pod that uses it would crowd onto them.
    spread = np.count_nonzero(sizes.ids) / nodes.count
    return sizes.lookup(lambda size: int(min(size or 0, MAX_AMOUNT) * spread))


def score_nodes(ask: Ask, rows: Rows) -> Column | int:
    nodes, images = ask.cluster.nodes, ask.pod.spec.images

    def scores() -> Column | None:
        held = sum((_discounted_size(nodes, image) for image in images), nodes.zeros)
        if not held.any():
            return None
        full = _FULL_PER_CONTAINER * len(images)
        above: Column = held.clip(_WORTHLESS_BELOW, full) - _WORTHLESS_BELOW
        return MAX_SCORE * above // (full - _WORTHLESS_BELOW)

    column = nodes.memo(("images", images), scores)
    return 0 if column is None else column[rows]
