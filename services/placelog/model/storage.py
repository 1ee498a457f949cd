"""Views of the storage objects."""

from typing import ClassVar

from placelog.model.base import Allocation, Record, View
from placelog.model.pod import InlineDisk
from placelog.model.selectors import NodeTerm, Selector

# The in-tree types whose volumes kube-scheduler counts against a CSI driver's limit.
MIGRATED_DRIVERS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
}


def migrated(disk: InlineDisk | None) -> tuple[str, str]:
    """The CSI driver and handle of an in-tree disk, both empty if no driver's limit covers it."""
    if disk is None or disk.type not in MIGRATED_DRIVERS:
        return "", ""
    # An EBS volume may be written as aws://ZONE/vol-ID.
    return MIGRATED_DRIVERS[disk.type], disk.id.rpartition("/")[2] if disk.id.startswith("aws://") else disk.id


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
    in_tree: bool = False  # the driver stands in for an in-tree type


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
    unlimited: tuple[str, ...] = ()  # the node's other drivers
    topology_keys: tuple[str, ...] = ()  # the node's labels that its drivers set; from view 4


class CSIDriver(View, frozen=True, kw_only=True):
    tracks_capacity: bool = False
    must_be_installed: bool = False  # preventPodSchedulingIfMissing
    skips_attach: bool = False  # attachRequired is false; from view 4


class CSIStorageCapacity(View, frozen=True, kw_only=True):
    storage_class: str = ""
    topology: Selector | None = None
    capacity: int | None = None
    max_volume_size: int | None = None


class VolumeAttachment(View, frozen=True, kw_only=True):
    driver: str = ""
    node: str = ""
    volume: str = ""


class VolumeChoice(Record, frozen=True):
    """A claim, in the pod's namespace, that must be bound before the pod."""

    claim: str
    claim_uid: str
    volume: str = ""  # empty: have it provisioned for the chosen node
    volume_uid: str = ""


class Volumes(Allocation, frozen=True):
    waits: ClassVar[bool] = True
    choices: tuple[VolumeChoice, ...]
