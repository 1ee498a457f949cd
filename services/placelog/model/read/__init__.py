"""Reads Kubernetes objects, as JSON, into their scheduling views."""

from collections.abc import Callable

import msgspec

from placelog.model.facts import AnyView
from placelog.model.read import node, pod, storage, workloads
from placelog.model.read.wire import ViewError

__all__ = ["READABLE_KINDS", "ViewError", "read_view"]

_READERS: dict[str, Callable[[bytes | msgspec.Raw], AnyView]] = {
    "Pod": pod.read_pod,
    "Node": node.read_node,
    "Namespace": workloads.read_namespace,
    "Service": workloads.read_service,
    "ReplicaSet": workloads.read_replica_set,
    "StatefulSet": workloads.read_stateful_set,
    "ReplicationController": workloads.read_replication_controller,
    "PodDisruptionBudget": workloads.read_budget,
    "PodGroup": workloads.read_pod_group,
    "PersistentVolume": storage.read_volume,
    "PersistentVolumeClaim": storage.read_claim,
    "StorageClass": storage.read_class,
    "CSINode": storage.read_csi_node,
    "CSIDriver": storage.read_csi_driver,
    "CSIStorageCapacity": storage.read_capacity,
    "VolumeAttachment": storage.read_attachment,
}
READABLE_KINDS = frozenset(_READERS)


def read_view(kind: str, raw: bytes | msgspec.Raw) -> AnyView:
    """Read one object as the API server stores it: it has a name and a UID, and its defaults are applied.

    The object's own `kind` is not looked at, as the items of a list have none. Raises ViewError.
    """
    reader = _READERS.get(kind)
    if reader is None:
        raise ViewError(f"kind: {kind[:63]!r} plays no part in scheduling")
    return reader(raw)
