"""The plugins by name."""

from placelog.engine.plugins import (
    balanced_allocation,
    image_locality,
    inter_pod_affinity,
    node_affinity,
    node_name,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    pod_topology_spread,
    taint_toleration,
)
from placelog.engine.plugins.base import Ask, Filter, Refusal, Score, Skip

# Raise this with any change that could alter a decision or its explanation: replay verifies only its own version.
ENGINE_VERSION = "1"


def _volumes_unsupported(ask: Ask) -> Skip | Refusal:
    if ask.pod.spec.claims or ask.pod.spec.disks:
        return Refusal("placelog does not implement volumes")
    return Skip("the pod has no volumes")


FILTERS: dict[str, Filter] = {
    "NodeUnschedulable": node_unschedulable.filter_nodes,
    "NodeName": node_name.filter_nodes,
    "TaintToleration": taint_toleration.filter_nodes,
    "NodeAffinity": node_affinity.filter_nodes,
    "NodePorts": node_ports.filter_nodes,
    "NodeResourcesFit": node_resources_fit.filter_nodes,
    "VolumeRestrictions": _volumes_unsupported,
    "NodeVolumeLimits": _volumes_unsupported,
    "VolumeBinding": _volumes_unsupported,
    "VolumeZone": _volumes_unsupported,
    "PodTopologySpread": pod_topology_spread.filter_nodes,
    "InterPodAffinity": inter_pod_affinity.filter_nodes,
}

SCORES: dict[str, Score] = {
    "TaintToleration": taint_toleration.score_nodes,
    "NodeAffinity": node_affinity.score_nodes,
    "NodeResourcesFit": node_resources_fit.score_nodes,
    "PodTopologySpread": pod_topology_spread.score_nodes,
    "InterPodAffinity": inter_pod_affinity.score_nodes,
    "NodeResourcesBalancedAllocation": balanced_allocation.score_nodes,
    "ImageLocality": image_locality.score_nodes,
}
