"""When and how to have an autoscaler add nodes. No decision depends on this, so it never enters the log."""

from dataclasses import dataclass

from placelog.model.node import Node


@dataclass(frozen=True)
class NodeGroup:
    name: str
    labels: dict[str, str]  # its members are the nodes with all of these
    max_size: int | None = None
    template: Node | None = None  # None: a new node is taken to be like a member

    def includes(self, node: Node) -> bool:
        return self.labels.items() <= node.labels.items()


@dataclass(frozen=True)
class ScaleUp:
    groups: tuple[NodeGroup, ...]
    max_nodes: int = 10  # on their way at once
    max_placeholders: int = 100
    min_priority: int = -10  # Cluster Autoscaler's own cutoff
    delay_s: int = 10
    timeout_s: int = 900
    backoff_s: int = 300
    provisioning_requests: bool = False
    priority_class: str = "placelog-placeholder"
    scheduler_name: str = "default-scheduler"
    image: str = "registry.k8s.io/pause:3.10"
    shield_below_percent: int = 50
    unshield_after_s: int = 600
