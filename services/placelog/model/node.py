"""The scheduling view of a node."""

from placelog.model.base import Record, View
from placelog.model.gpu import Gpu
from placelog.model.guards import Guards

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"


class Taint(Record, frozen=True, cache_hash=True):
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Node(View, frozen=True, kw_only=True):
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    allocatable: dict[str, int] = {}  # CPU in millicores; includes "pods"
    images: dict[str, int] = {}  # name to bytes
    capacity: dict[str, int] = {}  # of CPU and memory, where it differs from `allocatable`
    gpus: tuple[Gpu, ...] = ()
    features: tuple[str, ...] = ()  # status.declaredFeatures
    guards: Guards = ()
    managers: dict[str, str] = {}  # who last wrote `taints`, `unschedulable`, `allocatable` and each `label:KEY`
