"""GpuShare: the pod's share must fit on the node's devices."""

from placelog.engine.plugins.base import Ask, Refusal, Skip, Verdict


def filter_nodes(ask: Ask) -> Verdict | Skip | Refusal:
    raise NotImplementedError
