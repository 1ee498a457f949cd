"""The parts of a pod that are decoded. Env, commands and args have no field here, so no view can hold them."""

from datetime import datetime

from msgspec import Raw, field

from placelog.model.gpu import ALLOCATED_ANNOTATION, MILLI_ANNOTATION, MODELS_ANNOTATION
from placelog.model.pod import DECISION_ANNOTATION, DEFAULTED_ANNOTATION
from placelog.model.read.constraints import WireAffinity, WireSpread, WireToleration
from placelog.model.read.volumes import PodVolume
from placelog.model.read.wire import Amounts, Closed, Int32, Meta, Wire

_UNREAD = Raw(b"null")


class _Resources(Wire, frozen=True):
    requests: Amounts = {}
    limits: Amounts = {}


class _Port(Wire, frozen=True):
    host_port: Int32 = 0
    protocol: str = ""
    host_ip: str = field(name="hostIP", default="")


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: _Resources | None = None
    ports: tuple[_Port, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class _Named(Wire, frozen=True):
    name: str = ""


class WirePodSpec(Closed, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: _Resources | None = None
    overhead: Amounts = {}
    volumes: tuple[PodVolume, ...] = ()
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: WireAffinity | None = None
    tolerations: tuple[WireToleration, ...] = ()
    topology_spread_constraints: tuple[WireSpread, ...] = ()
    scheduler_name: str = ""
    priority: Int32 = 0
    preemption_policy: str = ""
    scheduling_gates: tuple[_Named, ...] = ()
    resource_claims: tuple[_Named, ...] = ()

    # Known to Kubernetes 1.34, and of no concern to a scheduler.
    active_deadline_seconds: Raw = _UNREAD
    automount_service_account_token: Raw = _UNREAD
    dns_config: Raw = _UNREAD
    dns_policy: Raw = _UNREAD
    enable_service_links: Raw = _UNREAD
    ephemeral_containers: Raw = _UNREAD
    host_aliases: Raw = _UNREAD
    host_ipc: Raw = field(name="hostIPC", default=_UNREAD)
    host_network: Raw = _UNREAD
    host_pid: Raw = field(name="hostPID", default=_UNREAD)
    host_users: Raw = _UNREAD
    hostname: Raw = _UNREAD
    hostname_override: Raw = _UNREAD
    image_pull_secrets: Raw = _UNREAD
    os: Raw = _UNREAD
    priority_class_name: Raw = _UNREAD
    readiness_gates: Raw = _UNREAD
    restart_policy: Raw = _UNREAD
    runtime_class_name: Raw = _UNREAD
    security_context: Raw = _UNREAD
    service_account: Raw = _UNREAD
    service_account_name: Raw = _UNREAD
    set_hostname_as_fqdn: Raw = field(name="setHostnameAsFQDN", default=_UNREAD)
    share_process_namespace: Raw = _UNREAD
    subdomain: Raw = _UNREAD
    termination_grace_period_seconds: Raw = _UNREAD


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    resources: _Resources | None = None
    allocated_resources: Amounts = {}


class _Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class WirePodStatus(Wire, frozen=True):
    phase: str = ""
    reason: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class PodAnnotations(Wire, frozen=True):
    decision_id: str = field(name=DECISION_ANNOTATION, default="")
    defaulted: str = field(name=DEFAULTED_ANNOTATION, default="")
    gpus: str = field(name=ALLOCATED_ANNOTATION, default="")
    gpu_milli: str = field(name=MILLI_ANNOTATION, default="")
    gpu_models: str = field(name=MODELS_ANNOTATION, default="")
    gpu_not_models: str = field(name="nvidia.com/nouse-gputype", default="")
    gpu_ids: str = field(name="nvidia.com/use-gpuuuid", default="")
    gpu_not_ids: str = field(name="nvidia.com/nouse-gpuuuid", default="")
    gpu_numa: str = field(name="nvidia.com/numa-bind", default="")
    gpu_mode: str = field(name="nvidia.com/vgpu-mode", default="")


class _PodMeta(Meta, frozen=True):
    annotations: PodAnnotations = PodAnnotations()


class WirePod(Wire, frozen=True):
    metadata: _PodMeta
    spec: WirePodSpec
    status: WirePodStatus = WirePodStatus()
