"""Two plugins: a filter written for one node at a time, and a score written for all nodes at once."""

import numpy as np

from placelog.plugins import Node, Nodes, Pod, column_score, node_filter


@node_filter("node(s) belonged to another team")
def same_team(pod: Pod, node: Node, label: str = "team") -> bool:
    return label not in node.labels or node.labels[label] == pod.labels.get(label)


@column_score()
def prefer_spot(pod: Pod, nodes: Nodes, below_priority: int = 1000):
    spot = nodes.label("capacity-type") == "spot"
    return np.where(spot == (pod.priority < below_priority), 100, 0)
