"""Scale-up in placelog's own config format."""

import re

from placelog.inputs.config import parts
from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import ANY, BOOLEAN, NAME, TEXT, Shape, integer, list_of, map_of, name_fault, one_of, record
from placelog.inputs.text import printable
from placelog.model.node import HOSTNAME_LABEL, Node, Taint
from placelog.model.quantity import QuantityError, to_units
from placelog.model.scale_up import NodeGroup, ScaleUp

MAX_GROUPS = 100

_DEFAULT_PODS = 110
_LABEL_PART = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def _about(description: str, shape: Shape) -> Shape:
    return {"description": description} | shape


_TAINT = record("key", "effect", key=NAME, value=TEXT, effect=one_of("NoSchedule", "PreferNoSchedule", "NoExecute"))
_GROUP = record(
    "name",
    "labels",
    name=NAME,
    labels=_about("The group's members are the nodes with all these labels.", map_of(TEXT)),
    maxSize=_about("Never ask for the group to grow past this.", integer(0, 100_000)),
    template=_about(
        "What a new node is like. By default, like a member.",
        record("allocatable", allocatable=map_of(ANY), labels=map_of(TEXT), taints=list_of(_TAINT)),
    ),
)
KEYS: dict[str, Shape] = {
    "scaleUp": _about(
        "Has `placelog scaler` ask the autoscaler for the nodes that the policy needs.",
        record(
            "nodeGroups",
            nodeGroups=_about("The autoscaler's groups that may grow.", list_of(_GROUP) | {"minItems": 1}),
            maxNodes=_about("The most nodes that may be asked for at once.", integer(1, 1000)),
            maxPlaceholders=_about("The most placeholder pods that may exist.", integer(1, 5000)),
            minPriority=_about("No node is asked for a pod of lower priority.", integer(-(2**31))),
            delaySeconds=_about("No node is asked for a younger pod.", integer(0, 86_400)),
            timeoutSeconds=_about("How long a node may take to come.", parts.SECONDS),
            backoffSeconds=_about("The first wait after a request that failed or did not help.", parts.SECONDS),
            provisioningRequests=_about("Ask for a gang's nodes with a ProvisioningRequest.", BOOLEAN),
            priorityClassName=_about("The placeholders' class. Its preemptionPolicy must be Never.", NAME),
            schedulerName=_about("The scheduler that marks placeholders Unschedulable.", NAME),
            image=_about("The placeholders' image.", NAME),
            shieldBelowPercent=_about("The autoscaler's scale-down threshold; 0 shields no node.", integer(0, 100)),
            unshieldAfterSeconds=_about("How long a node stays shielded once it is not needed.", integer(0, 86_400)),
        ),
    )
}


def read(top: Cursor, remarks: Remarks) -> None:
    """Sets `remarks.local.scale_up`."""
    at = top["scaleUp"]
    if not at.present:
        return
    entries = list(at["nodeGroups"])
    if len(entries) > MAX_GROUPS:
        raise at["nodeGroups"].error(f"has {len(entries):,} groups; the limit is {MAX_GROUPS}")
    parts.distinct(entry["name"] for entry in entries)
    groups = tuple(_group(entry) for entry in entries)
    for index, (entry, group) in enumerate(zip(entries, groups, strict=True)):
        for other in groups[:index]:
            if other.labels.items() <= group.labels.items() or group.labels.items() <= other.labels.items():
                raise entry["labels"].error(f"a node with these labels could be in group {other.name} too")
    default = ScaleUp(groups)
    remarks.local.scale_up = ScaleUp(
        groups,
        max_nodes=at["maxNodes"].get(default.max_nodes),
        max_placeholders=at["maxPlaceholders"].get(default.max_placeholders),
        min_priority=at["minPriority"].get(default.min_priority),
        delay_s=at["delaySeconds"].get(default.delay_s),
        timeout_s=at["timeoutSeconds"].get(default.timeout_s),
        backoff_s=at["backoffSeconds"].get(default.backoff_s),
        provisioning_requests=at["provisioningRequests"].get(default.provisioning_requests),
        priority_class=_name(at["priorityClassName"], default.priority_class),
        scheduler_name=_name(at["schedulerName"], default.scheduler_name),
        image=at["image"].get(default.image),
        shield_below_percent=at["shieldBelowPercent"].get(default.shield_below_percent),
        unshield_after_s=at["unshieldAfterSeconds"].get(default.unshield_after_s),
    )


def describe(settings: ScaleUp) -> tuple[str, list[tuple[str, str]]]:
    """A headed section of labelled lines, for `config check`."""
    rows = [(f"group {group.name}", _describe_group(group)) for group in settings.groups]
    shield = f"needed nodes with under {settings.shield_below_percent}% requested"
    return "Scale-up, by placelog scaler", [
        *rows,
        ("at once", f"at most {settings.max_nodes} node(s) and {settings.max_placeholders} placeholder(s)"),
        ("pods", f"of priority {settings.min_priority} or more, once {settings.delay_s} s old"),
        ("timeout", f"{settings.timeout_s} s, then a backoff from {settings.backoff_s} s"),
        ("placeholders", f"PriorityClass {settings.priority_class}, schedulerName {settings.scheduler_name}"),
        ("gangs", "by ProvisioningRequest" if settings.provisioning_requests else "by placeholders"),
        ("shields", shield if settings.shield_below_percent else "no node"),
    ]


def _describe_group(group: NodeGroup) -> str:
    labels = ",".join(f"{key}={value}" for key, value in group.labels.items())
    size = "" if group.max_size is None else f", up to {group.max_size} node(s)"
    return f"{labels}{size}; a new node is like {'its template' if group.template else 'a member'}"


def _name(at: Cursor, default: str = "") -> str:
    if at.present and (fault := name_fault(at.value)):
        raise at.error(fault)
    return str(at.get(default))


def _group(at: Cursor) -> NodeGroup:
    name, labels = _name(at["name"]), _labels(at["labels"])
    if not labels:
        raise at["labels"].error("must name at least one label, by which placeholders are pinned to the group")
    template = _template(at["template"], name, labels) if at["template"].present else None
    return NodeGroup(name, labels, at["maxSize"].value, template)


def _labels(at: Cursor) -> dict[str, str]:
    labels = {key: value or "" for key, value in at.get({}).items()}
    for key, value in labels.items():
        prefix, slash, name = key.rpartition("/")
        if not _LABEL_PART.fullmatch(name) or (slash and name_fault(prefix)):
            raise at[key].error("is not a label's key")
        if value and not _LABEL_PART.fullmatch(value):
            raise at[key].error(f'"{printable(value, 40)}" is not a label\'s value')
        if key == HOSTNAME_LABEL:
            raise at[key].error("differs on every node, so it cannot describe a new one")
    return labels


def _template(at: Cursor, name: str, group_labels: dict[str, str]) -> Node:
    labels = _labels(at["labels"])
    for key, value in group_labels.items():
        if labels.setdefault(key, value) != value:
            raise at["labels"][key].error(f'the group\'s own labels give this as "{value}"')
    allocatable = {"pods": _DEFAULT_PODS}
    for resource, amount in at["allocatable"].value.items():
        try:
            allocatable[resource] = to_units(resource, amount)
        except QuantityError as error:
            raise at["allocatable"][resource].error(str(error)) from None
    if missing := [resource for resource in ("cpu", "memory") if not allocatable.get(resource)]:
        raise at["allocatable"].error(f"needs an amount of {' and '.join(missing)}")
    taints = tuple(Taint(one["key"].value, one["effect"].value, one["value"].get("")) for one in at["taints"])
    return Node(uid=name, name=name, labels=labels, taints=taints, allocatable=allocatable)
