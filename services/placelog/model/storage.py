"""Views of the storage objects."""

from placelog.model.base import View
from placelog.model.selectors import NodeTerm, Selector


class PersistentVolume(View, frozen=True, kw_only=True):
    labels: dict[str, str] = {}
    storage_class: str = ""
    attributes_class: str = ""
    capacity: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    node_terms: tuple[NodeTerm, ...] | None = None
    claim: str = ""  # claimRef as NAMESPACE/NAME
    claim_uid: str = ""
    available: bool = False  # status.phase is Available
    terminating: bool = False
    driver: str = ""  # the CSI driver, also for an in-tree type that has moved to CSI
    handle: str = ""


class PersistentVolumeClaim(View, frozen=True, kw_only=True):
    storage_class: str = ""
    attributes_class: str = ""
    request: int = 0
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    selector: Selector = ()
    volume: str = ""
    bind_completed: bool = False
    selected_node: str = ""
    lost: bool = False
    terminating: bool = False
    owner_uid: str = ""  # the controlling owner, which for an ephemeral volume must be the pod


class StorageClass(View, frozen=True, kw_only=True):
    provisioner: str = ""
    waits_for_consumer: bool = False
    allowed_topologies: tuple[NodeTerm, ...] = ()


class CSINode(View, frozen=True, kw_only=True):
    limits: dict[str, int] = {}  # driver to the most volumes it attaches; a driver with no limit is left out


class CSIDriver(View, frozen=True, kw_only=True):
    tracks_capacity: bool = False


class CSIStorageCapacity(View, frozen=True, kw_only=True):
    storage_class: str = ""
    topology: Selector | None = None
    capacity: int | None = None
    max_volume_size: int | None = None


class VolumeAttachment(View, frozen=True, kw_only=True):
    driver: str = ""
    node: str = ""
    volume: str = ""
