"""NodeName: a pod that names its node fits nowhere else."""

from placelog.engine.plugins.base import Ask, Skip, Verdict, rejecting

_UNNAMED = Skip("the pod names no node")


def filter_nodes(ask: Ask) -> Verdict | Skip:
    if not ask.pod.node:
        return _UNNAMED
    nodes = ask.cluster.nodes
    others = nodes.present.copy()
    if ask.pod.node in nodes.rows:
        others[nodes.rows[ask.pod.node]] = False
    return rejecting(others, "node(s) didn't match the requested node name")
