"""Reads a pod."""

import re
from typing import Literal

from placelog.model.gpu import COUNT
from placelog.model.pod import GANG_LABEL, ClaimSource, HostPort, Owner, Pod, PodSpec, PodTerm
from placelog.model.read import constraints, gpus
from placelog.model.read.groups import membership
from placelog.model.read.pod_wire import WirePod, WirePodSpec, WirePodStatus
from placelog.model.read.requests import effective_limits, effective_requests, extended_requests, is_best_effort, sizes
from placelog.model.read.selectors import check_known
from placelog.model.read.volumes import claims, local_data
from placelog.model.read.wire import Json, Reader, by_key, guards_in, printable, to_ms
from placelog.model.selectors import selector_of

_POD = Reader(WirePod)
_LONGEST_NOTE = 500  # anyone can write an annotation
_KUEUE_DEADLINE = "kueue.x-k8s.io/max-exec-time-seconds"
_SECONDS = re.compile(r"[0-9]{1,10}")
_FINISHED: dict[str, Literal["Succeeded", "Failed"]] = {"Succeeded": "Succeeded", "Failed": "Failed"}


def read_pod(raw: Json) -> Pod:
    unknown: set[str] = set()
    pod = _POD.read(raw, unknown)
    meta, status = pod.metadata, pod.status
    owner = meta.controller()
    conditions = [(condition.type, condition.status, condition.reason) for condition in status.conditions]
    finished = status.phase in _FINISHED
    scheduled = [one for one in status.conditions if (one.type, one.status) == ("PodScheduled", "True")]
    spec = _spec(pod, unknown)
    group, role = membership(pod)
    return Pod(
        uid=meta.uid,
        name=meta.name,
        namespace=meta.namespace,
        spec=spec,
        labels=by_key(meta.labels),
        owner=None if owner is None else Owner(owner.kind, owner.name, owner.uid),
        created_ms=to_ms(meta.creation_timestamp),
        node=pod.spec.node_name,
        nominated_node=status.nominated_node_name,
        decision_id=meta.annotations.decision_id,
        started_ms=to_ms(status.start_time),
        terminating=meta.deletion_timestamp is not None,
        preempted=("DisruptionTarget", "True", "PreemptionByScheduler") in conditions,
        unschedulable=("PodScheduled", "False", "Unschedulable") in conditions,
        finished=_FINISHED[status.phase] if finished else "",
        finish_reason=status.reason if finished else "",
        bound_ms=to_ms(scheduled[0].last_transition_time) if scheduled else 0,
        defaulted=meta.annotations.defaulted[:_LONGEST_NOTE],
        # The plugin serves no other pod, whatever its annotation claims.
        gpus=gpus.shares(meta.annotations.gpus) if COUNT in spec.requests and pod.spec.node_name else (),
        generated_claims={one.name: one.resource_claim_name for one in status.resource_claim_statuses},
        group=group,
        role=role,
        running=status.phase == "Running" and (group is not None or GANG_LABEL in meta.labels),
        unready=_unready(status) if pod.spec.node_name else "",
        disruption=next((printable(one[2]) for one in conditions if one[:2] == ("DisruptionTarget", "True")), ""),
        local_data=tuple(local_data(pod.spec.volumes)),
        guards=guards_in(meta.annotations),
        priority_class=pod.spec.priority_class_name,
        runs_once=pod.spec.restart_policy in ("Never", "OnFailure"),
        finalizers=meta.finalizers if meta.deletion_timestamp else (),
    )


def _unready(status: WirePodStatus) -> Literal["", "Pending", "Running"]:
    """A kubelet always writes the Ready condition, so a running pod without it comes from a file, and is ready."""
    if status.phase == "Pending":
        return "Pending"
    return "Running" if any(one.type == "Ready" and one.status != "True" for one in status.conditions) else ""


def _spec(pod: WirePod, unknown: set[str]) -> PodSpec:
    meta, spec = pod.metadata, pod.spec
    requests = effective_requests(spec, pod.status)
    node_affinity = None
    attract: tuple[tuple[PodTerm, ...], tuple[PodTerm, ...]] = ((), ())
    repel = attract
    if spec.affinity is not None:
        node_affinity = constraints.node_affinity(spec.affinity.node_affinity, unknown)
        attract = constraints.pod_terms(spec.affinity.pod_affinity, "podAffinity", 1, meta.namespace, unknown)
        repel = constraints.pod_terms(spec.affinity.pod_anti_affinity, "podAntiAffinity", -1, meta.namespace, unknown)
    tolerations = tuple([constraints.toleration(wire, unknown) for wire in spec.tolerations])
    spread = tuple([constraints.spread(wire, meta.labels, unknown) for wire in spec.topology_spread_constraints])
    check_known(spec.preemption_policy, ("", "Never", "PreemptLowerPriority"), "spec", "preemptionPolicy", unknown)
    return PodSpec(
        scheduler_name=spec.scheduler_name or "default-scheduler",
        priority=spec.priority,
        preempts=spec.preemption_policy in ("", "PreemptLowerPriority"),
        requests=requests.effective,
        placed_score_requests=requests.placed_score,
        incoming_score_requests=requests.incoming_score,
        node_selector=selector_of(spec.node_selector),
        node_affinity=node_affinity,
        tolerations=tolerations,
        host_ports=_host_ports(spec),
        affinity=attract[0],
        anti_affinity=repel[0],
        preferred_affinity=attract[1] + repel[1],
        spread=spread,
        images=tuple([_tagged(container.image) for container in spec.init_containers + spec.containers]),
        claims=tuple(claims(spec.volumes, meta.name)),
        disks=tuple([disk for volume in spec.volumes if (disk := volume.disk())]),
        gates=tuple([gate.name for gate in spec.scheduling_gates]),
        resource_claims=tuple([claim.name for claim in spec.resource_claims]),
        unknown_keys=tuple(sorted(unknown)),
        sizes=sizes(spec),
        gpu=gpus.need(spec, requests.effective, meta.annotations),
        claim_sources=tuple(
            [
                ClaimSource(one.name, one.resource_claim_name, one.resource_claim_template_name)
                for one in spec.resource_claims
            ]
        ),
        extended=extended_requests(spec) if "/" in "".join(requests.effective) else (),
        node_features=_node_features(spec),
        volume_images=tuple([_tagged(volume.image.reference) for volume in spec.volumes if volume.image]),
        deadline_s=_deadline_s(spec.active_deadline_seconds, meta.labels.get(_KUEUE_DEADLINE, "")),
        limits=effective_limits(spec),
        scopes=_scopes(spec),
    )


def _scopes(spec: WirePodSpec) -> tuple[str, ...]:
    held = {
        "BestEffort": is_best_effort(spec),
        "Terminating": spec.active_deadline_seconds > 0,
        "CrossNamespacePodAffinity": spec.affinity is not None and spec.affinity.names_namespaces(),
    }
    return tuple([name for name, holds in held.items() if holds])


def _deadline_s(own_s: int, label: str) -> int:
    """A label that is not a number promises nothing."""
    kueue_s = int(label) if label and _SECONDS.fullmatch(label) else 0
    return min(own_s, kueue_s) if own_s > 0 and kueue_s else max(own_s, kueue_s)


def _node_features(spec: WirePodSpec) -> tuple[str, ...]:
    features = {"UserNamespacesHostNetworkSupport"} if spec.host_network and not spec.host_users else set()
    for container in spec.init_containers + spec.containers:
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                features.add("RestartAllContainersOnContainerExits")
        for mount in container.volume_mounts:
            if mount.bind_mount_options:
                features.add("VolumeBindMountOptions")
    return tuple(sorted(features))


def _host_ports(spec: WirePodSpec) -> tuple[HostPort, ...]:
    sidecars = [container for container in spec.init_containers if container.is_sidecar]
    return tuple(
        HostPort(port.host_port, port.protocol or "TCP", port.host_ip or "0.0.0.0")
        for container in (*sidecars, *spec.containers)
        for port in container.ports
        if port.host_port > 0
    )


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
