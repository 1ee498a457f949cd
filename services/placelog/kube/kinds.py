"""The kinds that scheduling reads, and where the API server keeps them."""

from typing import NamedTuple


class Kind(NamedTuple):
    kind: str
    group: str  # empty for the core group
    version: str
    plural: str
    namespaced: bool = True
    required: bool = False  # nothing can be scheduled without it

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC errors use, such as replicasets.apps."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str = "", name: str = "") -> str:
        """The collection in the whole cluster or in one namespace, or one object of it."""
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}{scope}/{self.plural}" + (f"/{name}" if name else "")


ALL = (
    Kind("Node", "", "v1", "nodes", namespaced=False, required=True),
    Kind("Pod", "", "v1", "pods", required=True),
    Kind("Namespace", "", "v1", "namespaces", namespaced=False),
    Kind("Service", "", "v1", "services"),
    Kind("ReplicationController", "", "v1", "replicationcontrollers"),
    Kind("PersistentVolume", "", "v1", "persistentvolumes", namespaced=False),
    Kind("PersistentVolumeClaim", "", "v1", "persistentvolumeclaims"),
    Kind("ReplicaSet", "apps", "v1", "replicasets"),
    Kind("StatefulSet", "apps", "v1", "statefulsets"),
    Kind("PodDisruptionBudget", "policy", "v1", "poddisruptionbudgets"),
    Kind("StorageClass", "storage.k8s.io", "v1", "storageclasses", namespaced=False),
    Kind("CSINode", "storage.k8s.io", "v1", "csinodes", namespaced=False),
    Kind("CSIDriver", "storage.k8s.io", "v1", "csidrivers", namespaced=False),
    Kind("CSIStorageCapacity", "storage.k8s.io", "v1", "csistoragecapacities"),
    Kind("VolumeAttachment", "storage.k8s.io", "v1", "volumeattachments", namespaced=False),
    Kind("PodGroup", "scheduling.x-k8s.io", "v1alpha1", "podgroups"),
)
BY_KIND = {kind.kind: kind for kind in ALL}
