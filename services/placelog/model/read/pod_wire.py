"""The parts of a pod that are decoded. Env, commands and args have no field here, so no view can hold them."""

from datetime import datetime

from msgspec import Raw, field

from placelog.model import guards
from placelog.model.gpu import ALLOCATED_ANNOTATION, MILLI_ANNOTATION, MODELS_ANNOTATION
from placelog.model.pod import DECISION_ANNOTATION, DEFAULTED_ANNOTATION
from placelog.model.read.constraints import WireAffinity, WireSpread, WireToleration
from placelog.model.read.volumes import PodVolume
from placelog.model.read.wire import UNREAD, Amounts, Closed, Int32, Meta, Wire

ROLE_KEY = "volcano.sh/task-spec"  # an annotation or a label


class _Resources(Wire, frozen=True):
    requests: Amounts = {}
    limits: Amounts = {}


class _Port(Wire, frozen=True):
    host_port: Int32 = 0
    protocol: str = ""
    host_ip: str = field(name="hostIP", default="")


class _RestartRule(Wire, frozen=True):
    action: str = ""


class _Mount(Wire, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: _Resources | None = None
    ports: tuple[_Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[_RestartRule, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class _Named(Wire, frozen=True):
    name: str = ""


class _PodClaim(Closed, frozen=True):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class _SchedulingGroup(Closed, frozen=True):
    pod_group_name: str = ""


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
    priority_class_name: str = ""
    restart_policy: str = ""
    preemption_policy: str = ""
    scheduling_gates: tuple[_Named, ...] = ()
    resource_claims: tuple[_PodClaim, ...] = ()
    host_network: bool = False
    host_users: bool = True
    scheduling_group: _SchedulingGroup | None = None
    active_deadline_seconds: Int32 = 0

    # Known to Kubernetes 1.37, and of no concern to a scheduler.
    automount_service_account_token: Raw = UNREAD
    dns_config: Raw = UNREAD
    dns_policy: Raw = UNREAD
    enable_service_links: Raw = UNREAD
    ephemeral_containers: Raw = UNREAD
    eviction_responders: Raw = UNREAD
    host_aliases: Raw = UNREAD
    host_ipc: Raw = field(name="hostIPC", default=UNREAD)
    host_pid: Raw = field(name="hostPID", default=UNREAD)
    hostname: Raw = UNREAD
    hostname_override: Raw = UNREAD
    image_pull_secrets: Raw = UNREAD
    os: Raw = UNREAD
    readiness_gates: Raw = UNREAD
    runtime_class_name: Raw = UNREAD
    security_context: Raw = UNREAD
    service_account: Raw = UNREAD
    service_account_name: Raw = UNREAD
    set_hostname_as_fqdn: Raw = field(name="setHostnameAsFQDN", default=UNREAD)
    share_process_namespace: Raw = UNREAD
    subdomain: Raw = UNREAD
    termination_grace_period_seconds: Raw = UNREAD


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    resources: _Resources | None = None
    allocated_resources: Amounts = {}


class _Condition(Wire, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class _GeneratedClaim(Wire, frozen=True):
    name: str = ""
    resource_claim_name: str = ""


class WirePodStatus(Wire, frozen=True):
    phase: str = ""
    reason: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: _Resources | None = None
    allocated_resources: Amounts = {}
    resource_claim_statuses: tuple[_GeneratedClaim, ...] = ()

    @property
    def resize_is_infeasible(self) -> bool:
        return any(one.type == "PodResizePending" and one.reason == "Infeasible" for one in self.conditions)


class PodAnnotations(Wire, frozen=True, omit_defaults=True):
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
    volcano_group: str = field(name="scheduling.k8s.io/group-name", default="")
    role: str = field(name=ROLE_KEY, default="")
    kai_group: str = field(name="pod-group-name", default="")
    yunikorn_groups: str = field(name="yunikorn.apache.org/task-groups", default="")
    yunikorn_group: str = field(name="yunikorn.apache.org/task-group-name", default="")
    safe_to_evict: str | None = field(name=guards.SAFE_TO_EVICT, default=None)
    safe_local_volumes: str | None = field(name=guards.SAFE_LOCAL_VOLUMES, default=None)
    daemon_pod: str | None = field(name=guards.DAEMON_POD, default=None)
    do_not_disrupt: str | None = field(name=guards.DO_NOT_DISRUPT, default=None)
    do_not_evict: str | None = field(name=guards.DO_NOT_EVICT, default=None)
    prefer_no_eviction: str | None = field(name=guards.PREFER_NO_EVICTION, default=None)
    mirror: str | None = field(name=guards.MIRROR, default=None)
    index_failures: str | None = field(name=guards.INDEX_FAILURES, default=None)


class _PodMeta(Meta, frozen=True):
    annotations: PodAnnotations = PodAnnotations()
    finalizers: tuple[str, ...] = ()


class WirePod(Wire, frozen=True):
    metadata: _PodMeta
    spec: WirePodSpec
    status: WirePodStatus = WirePodStatus()
