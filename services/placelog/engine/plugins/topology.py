"""Sums over topology domains, for affinity and spread."""

import numpy as np

from placelog.engine.columns import Column
from placelog.engine.nodes import Interned


def per_domain(domains: Interned, counts: Column) -> Column:
    """Totals by domain id. Nodes without the label are no domain, so id 0 gets nothing."""
    totals = np.bincount(domains.ids, counts, len(domains.values)).astype(np.int64)
    totals[0] = 0
    return totals


def around_each_node(domains: Interned, counts: Column) -> Column:
    return per_domain(domains, counts)[domains.ids]
