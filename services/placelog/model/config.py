"""The scheduling policy. Every config file format is read into this one shape, which enters the log as a fact."""

import hashlib
from typing import Literal

import msgspec

from placelog.model.base import Record
from placelog.model.pod import Spread
from placelog.model.selectors import NodeAffinity, Selector

DEFAULT_FILTERS = (
    "NodeUnschedulable",
    "NodeName",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
)
DEFAULT_SCORES = (
    ("TaintToleration", 3),
    ("NodeAffinity", 2),
    ("NodeResourcesFit", 1),
    ("PodTopologySpread", 2),
    ("InterPodAffinity", 2),
    ("NodeResourcesBalancedAllocation", 1),
    ("ImageLocality", 1),
)


class _Settings(Record, frozen=True, omit_defaults=False):
    """Stored with its defaults, so that a later release's defaults never change what a recorded config meant."""


class FitArgs(_Settings, frozen=True, cache_hash=True):
    strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))  # name, weight
    shape: tuple[tuple[int, int], ...] = ()  # utilization 0..100, score 0..10
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()


class Profile(_Settings, frozen=True, cache_hash=True):
    scheduler_name: str = "placelog"
    filters: tuple[str, ...] = DEFAULT_FILTERS  # in the order they run
    scores: tuple[tuple[str, int], ...] = DEFAULT_SCORES  # plugin, weight
    preemption: bool = True
    gangs: bool = True
    fit: FitArgs = FitArgs()
    balanced_resources: tuple[str, ...] = ("cpu", "memory")
    added_affinity: NodeAffinity | None = None
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False
    default_spread: tuple[Spread, ...] | None = None  # None means the system defaults; selectors here are unused
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100
    namespaces: tuple[str, ...] = ()  # when set, this profile's pods in other namespaces stay pending
    node_selector: Selector = ()  # the only nodes this profile uses


class Config(_Settings, frozen=True):
    profiles: tuple[Profile, ...] = (Profile(),)
    allowed_unknown_keys: tuple[str, ...] = ()
    max_evictions_per_minute: int = 600
    initial_backoff_s: int = 1
    max_backoff_s: int = 10
    retry_pending_s: int = 300
    stale_after_s: int = 45
    window: int = 512  # unsettled Bindings

    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]
