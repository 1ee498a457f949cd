"""The registry of the Kubernetes kinds that scheduling reads. Watches, readers, RBAC and simulators derive from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import msgspec

from placelog.model import admission, controllers, devices, storage, workloads
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.read import admission as read_admission
from placelog.model.read import controllers as read_controllers
from placelog.model.read import devices as read_devices
from placelog.model.read import groups as read_groups
from placelog.model.read import storage as read_storage
from placelog.model.read import workloads as read_workloads
from placelog.model.read.node import read_node
from placelog.model.read.pod import read_pod
from placelog.model.read.wire import ViewError

AnyView: TypeAlias = (
    Pod
    | Node
    | workloads.Namespace
    | workloads.Service
    | controllers.ReplicaSet
    | controllers.StatefulSet
    | controllers.ReplicationController
    | workloads.PodDisruptionBudget
    | workloads.PodGroup
    | workloads.VolcanoPodGroup
    | workloads.NativePodGroup
    | storage.PersistentVolume
    | storage.PersistentVolumeClaim
    | storage.StorageClass
    | storage.CSINode
    | storage.CSIDriver
    | storage.CSIStorageCapacity
    | storage.VolumeAttachment
    | devices.ResourceClaim
    | devices.ResourceClaimTemplate
    | devices.ResourceSlice
    | devices.DeviceClass
    | devices.DeviceTaintRule
    | controllers.Deployment
    | controllers.DaemonSet
    | controllers.Job
    | admission.PriorityClass
    | admission.RuntimeClass
    | admission.LimitRange
    | admission.ResourceQuota
)
Reader: TypeAlias = Callable[[bytes | msgspec.Raw], AnyView]


@dataclass(frozen=True)
class Kind:
    """Where the API server keeps a kind."""

    kind: str  # as views and facts name it
    group: str  # empty for the core group
    version: str
    plural: str
    namespaced: bool = True
    required: bool = False  # nothing can be scheduled without it
    older_versions: tuple[str, ...] = ()  # read where `version` is not served
    alias_of: str = ""  # its name in manifests, where several APIs use the same one

    @property
    def api_kind(self) -> str:
        return self.alias_of or self.kind

    @property
    def versions(self) -> tuple[Self, ...]:
        """The kind in each version that can be read, newest first."""
        return self, *(replace(self, version=version, older_versions=()) for version in self.older_versions)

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


@dataclass(frozen=True, kw_only=True)
class KindSpec(Kind):
    read: Reader
    needed_by: str  # the plugin whose pods wait while this kind cannot be listed; empty if it is required


def _spec(view: type[AnyView], api: str, read: Reader, needed_by: str, *, namespaced: bool = True) -> KindSpec:
    group, version, plural = api.split("/")
    return KindSpec(view.__name__, group, version, plural, namespaced, not needed_by, read=read, needed_by=needed_by)


def _group_spec(view: type[AnyView], group: str, read: Reader, version: str, *older: str) -> KindSpec:
    spec = _spec(view, f"{group}/{version}/podgroups", read, "Coscheduling")
    return replace(spec, older_versions=older, alias_of="PodGroup")


WHAT_IF = "whatif"  # in place of a plugin: only answers need the kind, and no pod waits for it
_SPREAD, _STORAGE, _VOLUMES = "PodTopologySpread", "storage.k8s.io/v1", "VolumeBinding"
_RESOURCE, _DEVICES = "resource.k8s.io/v1", "DynamicResources"
# fmt: off
ALL = (
    _spec(Node, "/v1/nodes", read_node, "", namespaced=False),
    _spec(Pod, "/v1/pods", read_pod, ""),
    _spec(workloads.Namespace, "/v1/namespaces", read_workloads.read_namespace, "InterPodAffinity", namespaced=False),
    _spec(workloads.Service, "/v1/services", read_workloads.read_service, _SPREAD),
    _spec(controllers.ReplicaSet, "apps/v1/replicasets", read_controllers.read_replica_set, _SPREAD),
    _spec(controllers.StatefulSet, "apps/v1/statefulsets", read_controllers.read_stateful_set, _SPREAD),
    _spec(controllers.ReplicationController, "/v1/replicationcontrollers",
          read_controllers.read_replication_controller, _SPREAD),
    _spec(workloads.PodDisruptionBudget, "policy/v1/poddisruptionbudgets", read_workloads.read_budget,
          "DefaultPreemption"),
    _spec(storage.PersistentVolumeClaim, "/v1/persistentvolumeclaims", read_storage.read_claim, _VOLUMES),
    _spec(storage.PersistentVolume, "/v1/persistentvolumes", read_storage.read_volume, _VOLUMES, namespaced=False),
    _spec(storage.StorageClass, f"{_STORAGE}/storageclasses", read_storage.read_class, _VOLUMES, namespaced=False),
    _spec(storage.CSINode, f"{_STORAGE}/csinodes", read_storage.read_csi_node, _VOLUMES, namespaced=False),
    _spec(storage.CSIDriver, f"{_STORAGE}/csidrivers", read_storage.read_csi_driver, _VOLUMES, namespaced=False),
    _spec(storage.CSIStorageCapacity, f"{_STORAGE}/csistoragecapacities", read_storage.read_capacity, _VOLUMES),
    _spec(storage.VolumeAttachment, f"{_STORAGE}/volumeattachments", read_storage.read_attachment, _VOLUMES,
          namespaced=False),
    _group_spec(workloads.PodGroup, "scheduling.x-k8s.io", read_groups.read_pod_group, "v1alpha1"),
    _group_spec(workloads.VolcanoPodGroup, "scheduling.volcano.sh", read_groups.read_volcano_group, "v1beta1"),
    _group_spec(workloads.NativePodGroup, "scheduling.k8s.io", read_groups.read_native_group, "v1beta1", "v1alpha2"),
    _spec(devices.ResourceClaim, f"{_RESOURCE}/resourceclaims", read_devices.read_claim, _DEVICES),
    _spec(devices.ResourceClaimTemplate, f"{_RESOURCE}/resourceclaimtemplates", read_devices.read_template, _DEVICES),
    _spec(devices.ResourceSlice, f"{_RESOURCE}/resourceslices", read_devices.read_slice, _DEVICES, namespaced=False),
    _spec(devices.DeviceClass, f"{_RESOURCE}/deviceclasses", read_devices.read_class, _DEVICES, namespaced=False),
    _spec(devices.DeviceTaintRule, f"{_RESOURCE}/devicetaintrules", read_devices.read_taint_rule, _DEVICES,
          namespaced=False),
    _spec(controllers.Deployment, "apps/v1/deployments", read_controllers.read_deployment, WHAT_IF),
    _spec(controllers.DaemonSet, "apps/v1/daemonsets", read_controllers.read_daemon_set, WHAT_IF),
    _spec(controllers.Job, "batch/v1/jobs", read_controllers.read_job, WHAT_IF),
    _spec(admission.PriorityClass, "scheduling.k8s.io/v1/priorityclasses", read_admission.read_priority_class, WHAT_IF,
          namespaced=False),
    _spec(admission.RuntimeClass, "node.k8s.io/v1/runtimeclasses", read_admission.read_runtime_class, WHAT_IF,
          namespaced=False),
    _spec(admission.LimitRange, "/v1/limitranges", read_admission.read_limit_range, WHAT_IF),
    _spec(admission.ResourceQuota, "/v1/resourcequotas", read_admission.read_quota, WHAT_IF),
)
# fmt: on
BY_KIND = {kind.kind: kind for kind in ALL}
READABLE_KINDS = frozenset(BY_KIND)
_ALIASES = {(kind.alias_of, kind.group): kind.kind for kind in ALL if kind.alias_of}


def view_kind(kind: str, api_version: str) -> str:
    """What views call the kind that a manifest names: three APIs have a PodGroup."""
    return _ALIASES.get((kind, api_version.rpartition("/")[0]), kind)


def needed_by(plugin: str) -> tuple[str, ...]:
    """In the order of `ALL`, which decides the kind that a held pod's message names."""
    return tuple(spec.kind for spec in ALL if spec.needed_by == plugin)


def read_view(kind: str, raw: bytes | msgspec.Raw) -> AnyView:
    """Read one object as the API server stores it: it has a name and a UID, and its defaults are applied.

    The object's own `kind` is not looked at, as the items of a list have none. Raises ViewError.
    """
    if kind not in BY_KIND:
        raise ViewError(f"kind: {kind[:63]!r} plays no part in scheduling")
    return BY_KIND[kind].read(raw)
