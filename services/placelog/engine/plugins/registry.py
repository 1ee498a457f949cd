"""The plugins by name."""

from placelog.engine.plugins import (
    balanced_allocation,
    gpu_scores,
    gpu_share,
    image_locality,
    inter_pod_affinity,
    node_affinity,
    node_name,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    random_choice,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)
from placelog.engine.plugins.base import Ask, Filter, Score
from placelog.model.config import Profile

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
    "GpuShare": gpu_share.filter_nodes,
}

SCORES: dict[str, Score] = {
    "TaintToleration": taint_toleration.score_nodes,
    "NodeAffinity": node_affinity.score_nodes,
    "NodeResourcesFit": node_resources_fit.score_nodes,
    "PodTopologySpread": pod_topology_spread.score_nodes,
    "InterPodAffinity": inter_pod_affinity.score_nodes,
    "NodeResourcesBalancedAllocation": balanced_allocation.score_nodes,
    "ImageLocality": image_locality.score_nodes,
    "Random": random_choice.score_nodes,
    **gpu_scores.SCORES,
}


def filter_named(profile: Profile, name: str) -> Filter:
    return FILTERS[name]


def score_named(profile: Profile, name: str) -> Score:
    return SCORES[name]


def remarks(ask: Ask, node: str) -> tuple[str, ...]:
    """For the decision's explanation. `node` is the one chosen, if any."""
    return ()
