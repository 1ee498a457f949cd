"""Reads the objects that create pods. A template keeps only the keys named here, so no env value, command or arg."""

import hashlib
from contextlib import suppress
from typing import Any, Literal, TypeVar

import msgspec

from placelog.model import controllers
from placelog.model.pod import Owner
from placelog.model.quantity import QuantityError, to_milli
from placelog.model.read.pod_wire import PodAnnotations
from placelog.model.read.selectors import LabelSelector, label_selector
from placelog.model.read.wire import Int32, Json, Meta, Reader, Wire
from placelog.model.selectors import Selector, selector_of

C = TypeVar("C", bound=controllers.Controller)

_DEFAULT_BACKOFF_LIMIT = 6
_KILLED = {137, 143}  # the exit codes of SIGKILL and SIGTERM
# What the API server fills into a template.
_DEFAULTS = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "protocol": "TCP",
}
_HARMLESS = {"imagePullPolicy", "terminationGracePeriodSeconds", "serviceAccountName", "dnsPolicy"}


class _Kept(Wire, frozen=True, omit_defaults=True):
    pass


class _Container(_Kept, frozen=True):
    name: Any = None
    image: Any = None
    resources: Any = None
    ports: Any = None
    restart_policy: Any = None


class _ClaimTemplate(_Kept, frozen=True):
    spec: Any = None


class _Ephemeral(_Kept, frozen=True):
    volume_claim_template: _ClaimTemplate | None = None


class _Volume(_Kept, frozen=True):
    name: Any = None
    persistent_volume_claim: Any = None
    ephemeral: _Ephemeral | None = None
    empty_dir: Any = None
    host_path: _Kept | None = None


class _PodSpec(_Kept, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    resources: Any = None
    node_name: Any = None
    node_selector: Any = None
    affinity: Any = None
    tolerations: Any = None
    topology_spread_constraints: Any = None
    scheduler_name: Any = None
    priority_class_name: Any = None
    runtime_class_name: Any = None
    preemption_policy: Any = None
    scheduling_gates: Any = None
    scheduling_group: Any = None
    resource_claims: Any = None
    host_network: Any = None
    active_deadline_seconds: Any = None


class _PodMeta(_Kept, frozen=True):
    labels: dict[str, str] = {}
    annotations: PodAnnotations | None = None


class _Template(_Kept, frozen=True):
    metadata: _PodMeta | None = None
    spec: _PodSpec | None = None


class _Condition(Wire, frozen=True):
    type: str = ""
    status: str = "True"


class _ExitCodes(Wire, frozen=True):
    operator: str = "In"
    values: tuple[Int32, ...] = ()


class _FailureRule(Wire, frozen=True):
    action: Literal["Count", "Ignore", "FailJob", "FailIndex"] = "Count"
    on_pod_conditions: tuple[_Condition, ...] = ()
    on_exit_codes: _ExitCodes | None = None

    def matches_eviction(self) -> bool:
        if codes := self.on_exit_codes:
            # Either signal may end the pod, so only a rule that covers both can be relied on to ignore it.
            hits = _KILLED & set(codes.values) if codes.operator == "In" else _KILLED - set(codes.values)
            return hits == _KILLED if self.action == "Ignore" else bool(hits)
        return _Condition("DisruptionTarget") in self.on_pod_conditions


class _FailurePolicy(Wire, frozen=True):
    rules: tuple[_FailureRule, ...] = ()


class _ClaimName(Wire, frozen=True):
    name: str = ""


class _ClaimSpec(Wire, frozen=True):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_mode: str = "Filesystem"
    resources: Any = None


class _SetClaim(Wire, frozen=True):
    metadata: _ClaimName = _ClaimName()
    spec: _ClaimSpec = _ClaimSpec()


class _Spec(Wire, frozen=True):
    """The keys of every kind; each sets its own."""

    template: _Template | None = None
    replicas: Int32 = 1
    pod_management_policy: str = ""
    service_name: str = ""
    volume_claim_templates: tuple[_SetClaim, ...] = ()
    parallelism: Int32 = 1
    completions: Int32 | None = None
    suspend: bool = False
    backoff_limit: Int32 = _DEFAULT_BACKOFF_LIMIT
    backoff_limit_per_index: Int32 | None = None
    pod_failure_policy: _FailurePolicy = _FailurePolicy()


class _SelectorSpec(_Spec, frozen=True):
    selector: LabelSelector | None = None


class _MapSpec(_Spec, frozen=True):
    selector: dict[str, str] = {}


class _Status(Wire, frozen=True):
    update_revision: str = ""
    succeeded: Int32 = 0
    failed: Int32 = 0
    conditions: tuple[_Condition, ...] = ()


class _Controller(Wire, frozen=True):
    metadata: Meta
    spec: _SelectorSpec = _SelectorSpec()
    status: _Status = _Status()


class _ReplicationController(Wire, frozen=True):
    metadata: Meta
    spec: _MapSpec = _MapSpec()


class _AnyTemplate(Wire, frozen=True):
    template: dict[str, Any] = {}


class _WithAnyTemplate(Wire, frozen=True):
    spec: _AnyTemplate = _AnyTemplate()


_WITH_ANY_TEMPLATE = Reader(_WithAnyTemplate)
_CONTROLLER = Reader(_Controller)
_REPLICATION_CONTROLLER = Reader(_ReplicationController)


def _view(kind: type[C], meta: Meta, spec: _Spec, selector: Selector | None, replicas: int | None, **own: Any) -> C:
    owner, replicas = meta.controller(), 0 if meta.deletion_timestamp else replicas
    return kind(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        selector=selector,
        replicas=replicas,
        template=msgspec.json.encode(spec.template, order="sorted").decode() if spec.template and replicas != 0 else "",
        owner=Owner(owner.kind, owner.name, owner.uid) if owner else None,
        **own,
    )


def _selecting(kind: type[C], wire: _Controller, replicas: int | None, **own: Any) -> C:
    return _view(kind, wire.metadata, wire.spec, label_selector(wire.spec.selector, "spec.selector"), replicas, **own)


def _digest(raw: Json) -> str:
    """Empty unless the record keeps all that it would cover, as a secret can be guessed from its digest."""
    template = _WITH_ANY_TEMPLATE.read(raw).spec.template
    meta, spec = template.get("metadata") or {}, _stated(template.get("spec") or {})
    spec.pop("serviceAccount", None)  # the API server's copy of serviceAccountName
    containers = [one for key in ("containers", "initContainers") for one in spec.get(key, ())]
    parts = ((_PodSpec, [spec]), (_Container, containers), (_Volume, spec.get("volumes", ())))
    if meta.get("annotations") or any(
        one.keys() - _HARMLESS - {*shape.__struct_encode_fields__} or {"hostPath", "ephemeral"} & one.keys()
        for shape, found in parts
        for one in found
    ):
        return ""
    for one in containers:
        one.pop("resources", None)  # their amounts have many spellings, and the views compare them
        name = str(one.get("image")).rpartition("/")[2]
        one.setdefault("imagePullPolicy", "IfNotPresent" if ":" in name.removesuffix(":latest") else "Always")
    return hashlib.sha256(msgspec.json.encode(spec, order="sorted")).hexdigest()[:16]


def _stated(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _stated(item) for key, item in value.items() if item not in (None, _DEFAULTS.get(key))}
    return [_stated(item) for item in value if item is not None] if isinstance(value, list) else value


def _immutable(**fields: Any) -> dict[str, str]:
    encoded = {name: msgspec.json.encode(value, order="sorted") for name, value in fields.items() if value}
    return {name: hashlib.sha256(text).hexdigest()[:8] for name, text in encoded.items()}


def _in_milli(resources: Any) -> Any:
    """So that 1Gi equals 1024Mi. A fault is reported where the pod or claim is read."""
    if isinstance(resources, dict):
        return {key: amounts for key, part in resources.items() if (amounts := _in_milli(part))} or None
    with suppress(QuantityError):
        return str(to_milli(resources))
    return None


def read_replication_controller(raw: Json) -> controllers.ReplicationController:
    wire = _REPLICATION_CONTROLLER.read(raw)
    selector = selector_of(wire.spec.selector) or None
    return _view(controllers.ReplicationController, wire.metadata, wire.spec, selector, wire.spec.replicas)


def read_deployment(raw: Json) -> controllers.Deployment:
    wire = _CONTROLLER.read(raw)
    return _selecting(controllers.Deployment, wire, wire.spec.replicas, digest=_digest(raw))


def read_replica_set(raw: Json) -> controllers.ReplicaSet:
    wire = _CONTROLLER.read(raw)
    return _selecting(controllers.ReplicaSet, wire, wire.spec.replicas, digest=_digest(raw))


def read_stateful_set(raw: Json) -> controllers.StatefulSet:
    wire = _CONTROLLER.read(raw)
    spec, parallel = wire.spec, wire.spec.pod_management_policy == "Parallel"
    claims = [
        (one.metadata, msgspec.structs.replace(one.spec, resources=_in_milli(one.spec.resources)))
        for one in spec.volume_claim_templates
    ]
    immutable = _immutable(volumeClaimTemplates=claims, serviceName=spec.service_name, podManagementPolicy=parallel)
    own = {"parallel": parallel, "revision": wire.status.update_revision, "immutable": immutable}
    return _selecting(controllers.StatefulSet, wire, wire.spec.replicas, digest=_digest(raw), **own)


def read_daemon_set(raw: Json) -> controllers.DaemonSet:
    return _selecting(controllers.DaemonSet, _CONTROLLER.read(raw), None, digest=_digest(raw))


def read_job(raw: Json) -> controllers.Job:
    wire = _CONTROLLER.read(raw)
    spec, status, per_index = wire.spec, wire.status, wire.spec.backoff_limit_per_index
    ended = any(_Condition(name) in status.conditions for name in ("Complete", "Failed", "FailureTarget"))
    # Without `completions`, the first pod to succeed ends the making of others.
    idle = ended or spec.suspend or (spec.completions is None and status.succeeded > 0)
    pod = (spec.template and spec.template.spec) or _PodSpec()
    containers = [(one.name, one.image, _in_milli(one.resources)) for one in (*pod.init_containers, *pod.containers)]
    return _selecting(
        controllers.Job,
        wire,
        0 if idle else spec.parallelism,
        retries_left=spec.backoff_limit - status.failed if per_index is None else per_index,
        per_index=per_index is not None,
        on_eviction=next((rule.action for rule in spec.pod_failure_policy.rules if rule.matches_eviction()), "Count"),
        immutable=_immutable(template=containers),
    )
