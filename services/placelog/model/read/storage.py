"""Reads the storage objects."""

from msgspec import field

from placelog.model import storage
from placelog.model.quantity import Quantity, QuantityError, to_units
from placelog.model.read.selectors import LabelSelector, NodeSelector, label_selector, node_terms
from placelog.model.read.volumes import DiskSources
from placelog.model.read.wire import Amounts, Int32, Json, Meta, Reader, ViewError, Wire, by_key, unit_amounts
from placelog.model.selectors import NodeTerm, Requirement


class _Annotations(Wire, frozen=True):
    storage_class: str | None = field(name="volume.beta.kubernetes.io/storage-class", default=None)
    bind_completed: str | None = field(name="pv.kubernetes.io/bind-completed", default=None)
    selected_node: str = field(name="volume.kubernetes.io/selected-node", default="")


class _StorageMeta(Meta, frozen=True):
    annotations: _Annotations = _Annotations()

    def storage_class(self, in_spec: str) -> str:
        """The beta annotation wins over the field, even when it is empty."""
        return in_spec if self.annotations.storage_class is None else self.annotations.storage_class


class _Phase(Wire, frozen=True):
    phase: str = ""


class _ClaimReference(Wire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _CsiSource(Wire, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Wire, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(DiskSources, frozen=True):
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    capacity: Amounts = {}
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    claim_ref: _ClaimReference | None = None
    csi: _CsiSource | None = None


class _Volume(Wire, frozen=True):
    metadata: _StorageMeta
    spec: _VolumeSpec = _VolumeSpec()
    status: _Phase = _Phase()


class _ClaimResources(Wire, frozen=True):
    requests: Amounts = {}


class _ClaimSpec(Wire, frozen=True):
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    resources: _ClaimResources = _ClaimResources()
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""
    selector: LabelSelector | None = None
    volume_name: str = ""


class _Claim(Wire, frozen=True):
    metadata: _StorageMeta
    spec: _ClaimSpec = _ClaimSpec()
    status: _Phase = _Phase()


class _TopologyLabel(Wire, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class _TopologyTerm(Wire, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class _Class(Wire, frozen=True):
    metadata: Meta
    provisioner: str = ""
    volume_binding_mode: str = ""
    allowed_topologies: tuple[_TopologyTerm, ...] = ()


class _Allocatable(Wire, frozen=True):
    count: Int32 | None = None


class _NodeDriver(Wire, frozen=True):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()
    topology_keys: tuple[str, ...] = ()


class _CsiNodeSpec(Wire, frozen=True):
    drivers: tuple[_NodeDriver, ...] = ()


class _CsiNode(Wire, frozen=True):
    metadata: Meta
    spec: _CsiNodeSpec = _CsiNodeSpec()


class _DriverSpec(Wire, frozen=True):
    storage_capacity: bool = False
    attach_required: bool = True
    prevent_pod_scheduling_if_missing: bool = False


class _Driver(Wire, frozen=True):
    metadata: Meta
    spec: _DriverSpec = _DriverSpec()


class _Capacity(Wire, frozen=True):
    metadata: Meta
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class _AttachmentSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Wire, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class _Attachment(Wire, frozen=True):
    metadata: Meta
    spec: _AttachmentSpec = _AttachmentSpec()


_VOLUME = Reader(_Volume)
_CLAIM = Reader(_Claim)
_CLASS = Reader(_Class)
_CSI_NODE = Reader(_CsiNode)
_DRIVER = Reader(_Driver)
_CAPACITY = Reader(_Capacity)
_ATTACHMENT = Reader(_Attachment)


def read_volume(raw: Json) -> storage.PersistentVolume:
    wire = _VOLUME.read(raw)
    meta, spec, claim = wire.metadata, wire.spec, wire.spec.claim_ref
    driver, handle = storage.migrated(spec.disk()) if spec.csi is None else (spec.csi.driver, spec.csi.volume_handle)
    return storage.PersistentVolume(
        uid=meta.uid,
        name=meta.name,
        labels=by_key(meta.labels),
        storage_class=meta.storage_class(spec.storage_class_name),
        attributes_class=spec.volume_attributes_class_name,
        capacity=unit_amounts(spec.capacity, "spec.capacity").get("storage", 0),
        access_modes=spec.access_modes,
        volume_mode=spec.volume_mode or "Filesystem",
        node_terms=node_terms(spec.node_affinity.required, "spec.nodeAffinity.required"),
        claim="" if claim is None else f"{claim.namespace}/{claim.name}",
        claim_uid="" if claim is None else claim.uid,
        available=wire.status.phase == "Available",
        terminating=meta.deletion_timestamp is not None,
        driver=driver,
        handle=handle,
        in_tree=bool(driver) and spec.csi is None,
    )


def read_claim(raw: Json) -> storage.PersistentVolumeClaim:
    wire = _CLAIM.read(raw)
    meta, spec, owner = wire.metadata, wire.spec, wire.metadata.controller()
    return storage.PersistentVolumeClaim(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        storage_class=meta.storage_class(spec.storage_class_name),
        attributes_class=spec.volume_attributes_class_name,
        request=unit_amounts(spec.resources.requests, "spec.resources.requests").get("storage", 0),
        access_modes=spec.access_modes,
        volume_mode=spec.volume_mode or "Filesystem",
        selector=label_selector(spec.selector, "spec.selector") or (),
        volume=spec.volume_name,
        bind_completed=meta.annotations.bind_completed is not None,
        selected_node=meta.annotations.selected_node,
        lost=wire.status.phase == "Lost",
        terminating=meta.deletion_timestamp is not None,
        owner_uid="" if owner is None else owner.uid,
    )


def read_class(raw: Json) -> storage.StorageClass:
    wire = _CLASS.read(raw)
    return storage.StorageClass(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        provisioner=wire.provisioner,
        waits_for_consumer=wire.volume_binding_mode == "WaitForFirstConsumer",
        allowed_topologies=tuple(
            NodeTerm(tuple(Requirement(label.key, "In", label.values) for label in term.match_label_expressions))
            for term in wire.allowed_topologies
        ),
    )


def read_csi_node(raw: Json) -> storage.CSINode:
    wire = _CSI_NODE.read(raw)
    limits = {driver.name: count for driver in wire.spec.drivers if (count := driver.allocatable.count) is not None}
    others = tuple(sorted(driver.name for driver in wire.spec.drivers if driver.name not in limits))
    keys = tuple(sorted({key for driver in wire.spec.drivers for key in driver.topology_keys}))
    meta = wire.metadata
    return storage.CSINode(uid=meta.uid, name=meta.name, limits=by_key(limits), unlimited=others, topology_keys=keys)


def read_csi_driver(raw: Json) -> storage.CSIDriver:
    wire = _DRIVER.read(raw)
    return storage.CSIDriver(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        tracks_capacity=wire.spec.storage_capacity,
        must_be_installed=wire.spec.prevent_pod_scheduling_if_missing,
        skips_attach=not wire.spec.attach_required,
    )


def read_capacity(raw: Json) -> storage.CSIStorageCapacity:
    wire = _CAPACITY.read(raw)
    return storage.CSIStorageCapacity(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        namespace=wire.metadata.namespace,
        storage_class=wire.storage_class_name,
        topology=label_selector(wire.node_topology, "nodeTopology"),
        capacity=_size(wire.capacity, "capacity"),
        max_volume_size=_size(wire.maximum_volume_size, "maximumVolumeSize"),
    )


def _size(value: Quantity | None, path: str) -> int | None:
    try:
        return None if value is None else to_units("storage", value)
    except QuantityError as error:
        raise ViewError(f"{path}: {error}") from None


def read_attachment(raw: Json) -> storage.VolumeAttachment:
    wire = _ATTACHMENT.read(raw)
    return storage.VolumeAttachment(
        uid=wire.metadata.uid,
        name=wire.metadata.name,
        driver=wire.spec.attacher,
        node=wire.spec.node_name,
        volume=wire.spec.source.persistent_volume_name,
    )
