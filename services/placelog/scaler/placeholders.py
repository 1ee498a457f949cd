"""The spec of a pod that no present node can take, and that a new node of one group can."""

import copy
from collections.abc import Iterable, Mapping

from placelog.model import gpu
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node
from placelog.model.pod import PodSpec, Toleration
from placelog.model.quantity import format_amount
from placelog.model.scale_up import NodeGroup, ScaleUp
from placelog.model.selectors import NodeTerm, Requirement, Selector
from placelog.scaler.api import Manifest

OWNER_LABEL = "placelog.io/scale-up"  # the cluster's name
ORDER_LABEL = "placelog.io/scale-up-order"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_OVERCOMMITTED = ("cpu", "memory", "ephemeral-storage")  # any other resource needs a limit equal to its request
_NOBODY = 65535


def placeholder_spec(real: PodSpec, group: NodeGroup, template: Node, settings: ScaleUp) -> Manifest:
    """It is built from the scheduling view, which holds no env, command, volume or credential to leak."""
    selector = {need.key: need.values[0] for need in real.node_selector} | group.labels
    # These rules cannot be copied to another namespace, and the plan found that the template's zone meets them.
    if (real.claims or real.spread or real.affinity or real.anti_affinity) and ZONE_LABEL in template.labels:
        selector[ZONE_LABEL] = template.labels[ZONE_LABEL]
    required = real.node_affinity.required if real.node_affinity else None
    terms = [_term(term) for term in required or () if term.labels or term.fields]
    # The autoscaler would find no node for what the group does not list. And the device plugin of shared GPUs serves
    # only pods that were given devices, so there the group's labels alone ask for the GPUs.
    listed = template.allocatable.keys() - ({gpu.COUNT} if template.gpus else set())
    amounts = {name: format_amount(name, amount) for name, amount in real.requests.items() if name in listed}
    limits = {name: amount for name, amount in amounts.items() if name not in _OVERCOMMITTED}
    container = {
        "name": "placeholder",
        "image": settings.image,
        "resources": {"requests": amounts, "limits": limits},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    return {
        "schedulerName": settings.scheduler_name,
        "priorityClassName": settings.priority_class,
        "preemptionPolicy": "Never",  # the API server refuses the pod if its class says otherwise
        "nodeSelector": selector,
        "affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}} if terms else {},
        "tolerations": [_toleration(one) for one in real.tolerations],
        "containers": [container],
        "securityContext": {"runAsNonRoot": True, "runAsUser": _NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "activeDeadlineSeconds": settings.timeout_s,  # so that it frees its room even if no scaler ever returns
    }


def kept_off(spec: Manifest, nodes: Iterable[Node]) -> Manifest:
    """The spec, with node affinity that rules out these nodes too."""
    nodes = list(nodes)
    if not nodes:
        return spec
    hosts = sorted({node.labels[HOSTNAME_LABEL] for node in nodes if HOSTNAME_LABEL in node.labels})
    # A field requirement takes a single value, so names serve only for nodes without the label.
    names = sorted(node.name for node in nodes if HOSTNAME_LABEL not in node.labels)
    fence = _term(
        NodeTerm(
            (Requirement(HOSTNAME_LABEL, "NotIn", tuple(hosts)),) if hosts else (),
            tuple(Requirement("metadata.name", "NotIn", (name,)) for name in names),
        )
    )
    spec = copy.deepcopy(spec)
    affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    for term in affinity.setdefault(_REQUIRED, {"nodeSelectorTerms": [{}]})["nodeSelectorTerms"]:
        for key, requirements in fence.items():
            term[key] = [*term.get(key, ()), *requirements]
    return spec


def ruled_out(spec: Manifest) -> frozenset[str]:
    """The `fence_name` of each node that `kept_off` was given."""
    terms = spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    return frozenset(
        value
        for need in (*terms[0].get("matchExpressions", ()), *terms[0].get("matchFields", ()))
        if need["operator"] == "NotIn" and need["key"] in (HOSTNAME_LABEL, "metadata.name")
        for value in need["values"]
    )


def fence_name(node: Node) -> str:
    return node.labels.get(HOSTNAME_LABEL, node.name)


def apart_from(spec: Manifest, cluster: str, order: str = "") -> Manifest:
    """The spec, sharing a node with no placeholder but those of `order`.

    The autoscaler packs by requests, and would otherwise add fewer nodes than the policy needs.
    """
    others = [Requirement(OWNER_LABEL, "In", (cluster,))] + [Requirement(ORDER_LABEL, "NotIn", (order,))] * bool(order)
    term = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchExpressions": _requirements(tuple(others))}}
    return spec | {"affinity": spec["affinity"] | {"podAntiAffinity": {_REQUIRED: [term]}}}


def _term(term: NodeTerm) -> Manifest:
    return _without_blanks({"matchExpressions": _requirements(term.labels), "matchFields": _requirements(term.fields)})


def _requirements(selector: Selector) -> list[Manifest]:
    return [_without_blanks({"key": need.key, "operator": need.op, "values": list(need.values)}) for need in selector]


def _toleration(one: Toleration) -> Manifest:
    return _without_blanks({"key": one.key, "operator": one.op, "value": one.value, "effect": one.effect})


def _without_blanks(keys: Mapping[str, object]) -> Manifest:
    return {key: value for key, value in keys.items() if value}
