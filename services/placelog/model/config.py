"""The scheduling policy. Every config file format is read into this one shape, which enters the log as a fact."""

import hashlib
from functools import lru_cache
from typing import Literal

import msgspec

from placelog.model.base import Settings
from placelog.model.custom import PluginUse
from placelog.model.devices import DeviceRules
from placelog.model.extenders import Extender
from placelog.model.gpu import GpuSharing
from placelog.model.limits import DefaultLimit
from placelog.model.load import LoadRules
from placelog.model.pod import Spread
from placelog.model.queues import HoldRules, QueueRules, Sharing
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


class FitArgs(Settings, frozen=True, cache_hash=True):
    strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))  # name, weight
    shape: tuple[tuple[int, int], ...] = ()  # utilization 0..100, score 0..10
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()


class Profile(Settings, frozen=True, cache_hash=True):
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
    plugins: tuple[PluginUse, ...] = ()  # users' own, which `filters` and `scores` then name
    random_seed: int = 0
    load: LoadRules | None = None
    default_limits: tuple[DefaultLimit, ...] = ()
    gpus: GpuSharing | None = None
    devices: DeviceRules | None = None  # None means the defaults


class Config(Settings, frozen=True):
    profiles: tuple[Profile, ...] = (Profile(),)
    allowed_unknown_keys: tuple[str, ...] = ()
    max_evictions_per_minute: int = 600
    initial_backoff_s: int = 1
    max_backoff_s: int = 10
    retry_pending_s: int = 300
    stale_after_s: int = 45
    window: int = 512  # unsettled Bindings
    extenders: tuple[Extender, ...] = ()
    kubernetes_minor: int = 0  # 0 follows the API server
    queues: tuple[QueueRules, ...] = ()
    sharing: Sharing | None = None  # None means the defaults, as below
    holds: HoldRules | None = None

    def digest(self) -> str:
        return _digest(self)

    def canonical(self) -> bytes:
        """JSON that is the same in every release, and decodes to this config."""
        plain = msgspec.to_builtins(self)
        for part in (plain, *plain["profiles"]):
            for key in _LATER_KEYS:
                if key in part and part[key] in (None, 0, (), []):
                    del part[key]
        return msgspec.json.encode(plain)

    @property
    def view_version(self) -> int:
        """The oldest version of the views that holds all that this config's decisions depend on."""
        return 2 if any(one.load or one.default_limits or one.gpus or one.plugins for one in self.profiles) else 1


# Left out of the digest while unused, so that a config keeps the digest that earlier rounds recorded for it.
_LATER_KEYS = (
    *("extenders", "plugins", "random_seed", "load", "default_limits", "gpus"),
    *("devices", "kubernetes_minor", "queues", "sharing", "holds"),
)


@lru_cache(maxsize=16)
def _digest(config: Config) -> str:
    return hashlib.sha256(config.canonical()).hexdigest()[:16]
