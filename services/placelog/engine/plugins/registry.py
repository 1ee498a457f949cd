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
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)
from placelog.engine.plugins.base import Filter, Score

# Raise this with any change that could alter a decision or its explanation: replay verifies only its own version.
ENGINE_VERSION = "1"


FILTERS: dict[str, Filter] = {
    "NodeUnschedulable": node_unschedulable.filter_nodes,
    "NodeName": node_name.filter_nodes,
    "TaintToleration": taint_toleration.filter_nodes,
    "NodeAffinity": node_affinity.filter_nodes,
    "NodePorts": node_ports.filter_nodes,
    "NodeResourcesFit": node_resources_fit.filter_nodes,
    "VolumeRestrictions": volume_restrictions.filter_nodes,
    "NodeVolumeLimits": node_volume_limits.filter_nodes,
    "VolumeBinding": volume_binding.filter_nodes,
    "VolumeZone": volume_zone.filter_nodes,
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
