"""The kinds that a simulation reads, and the shape of the parts that defaulting and the controllers touch.

The rest of an object is checked when its view is read.
"""

from functools import lru_cache

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import (
    ANY,
    BOOLEAN,
    NAME,
    TEXT,
    Shape,
    check,
    integer,
    list_of,
    map_of,
    nearest,
    one_of,
    open_record,
    record,
    unknown,
)
from placelog.inputs.text import printable
from placelog.model.kinds import BY_KIND
from placelog.sim.apiserver.resources import SERVED

_INT32 = integer(-(2**31))
_LABELS = map_of(TEXT)
_AMOUNTS = map_of(ANY)
_MAPPINGS = list_of(open_record())
_META = open_record(
    name=TEXT,
    generateName=TEXT,
    namespace=TEXT,
    uid=TEXT,
    creationTimestamp=TEXT,
    labels=_LABELS,
    annotations=open_record(),
    ownerReferences=list_of(open_record(kind=TEXT, name=TEXT, uid=TEXT)),
)
_SELECTOR = record(matchLabels=_LABELS, matchExpressions=_MAPPINGS)
_RESOURCES = record(requests=_AMOUNTS, limits=_AMOUNTS, claims=ANY)
_CONTAINERS = list_of(open_record(resources=_RESOURCES, ports=list_of(open_record(containerPort=integer(0, 65535)))))
_TERM = open_record(labelSelector=_SELECTOR, matchLabelKeys=list_of(TEXT), mismatchLabelKeys=list_of(TEXT))
_POD_AFFINITY = open_record(
    requiredDuringSchedulingIgnoredDuringExecution=list_of(_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=list_of(open_record(podAffinityTerm=_TERM)),
)
_CLAIM = {"metadata": _META, "spec": open_record(storageClassName=TEXT, volumeName=TEXT), "status": open_record()}
_POD_SPEC = open_record(
    "containers",
    containers=_CONTAINERS | {"minItems": 1},
    initContainers=_CONTAINERS,
    resources=_RESOURCES,
    nodeName=TEXT,
    nodeSelector=_LABELS,
    hostNetwork=BOOLEAN,
    priorityClassName=TEXT,
    runtimeClassName=TEXT,
    tolerations=_MAPPINGS,
    affinity=open_record(nodeAffinity=open_record(), podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY),
    topologySpreadConstraints=list_of(open_record("topologyKey", "maxSkew", "whenUnsatisfiable", maxSkew=integer(1))),
    volumes=list_of(
        open_record(
            name=TEXT, ephemeral=open_record("volumeClaimTemplate", volumeClaimTemplate=open_record("spec", **_CLAIM))
        )
    ),
)
_TEMPLATE = open_record("spec", metadata=_META, spec=_POD_SPEC)


def _object(*required: str, **keys: Shape) -> Shape:
    common = {"metadata": _META, "spec": open_record(), "status": open_record()}
    return open_record("metadata", *required, **(common | keys))


def _workload(selector: Shape = _SELECTOR, **keys: Shape) -> Shape:
    spec = open_record("template", template=_TEMPLATE, selector=selector, replicas=integer(), **keys)
    status = open_record(succeeded=integer(), conditions=_MAPPINGS, updateRevision=TEXT)
    return _object("spec", spec=spec, status=status)


_STRATEGY = open_record(type=TEXT, rollingUpdate=record(maxSurge=ANY, maxUnavailable=ANY, partition=integer()))
_BOUNDS = record(
    "type",
    type=one_of("Container", "Pod", "PersistentVolumeClaim"),
    **dict.fromkeys(("min", "max", "default", "defaultRequest", "maxLimitRequestRatio"), _AMOUNTS),
)
_SCOPE = one_of(
    *("Terminating", "NotTerminating", "BestEffort", "NotBestEffort"),
    *("PriorityClass", "CrossNamespacePodAffinity", "VolumeAttributesClass"),
)
_SCOPE_NEED = record("scopeName", "operator", scopeName=_SCOPE, operator=TEXT, values=list_of(TEXT))
_CLAIM_TEMPLATE = open_record("metadata", "spec", **(_CLAIM | {"metadata": _META | {"required": ["name"]}}))
_SHAPES = dict.fromkeys(BY_KIND, _object()) | {
    "Pod": _object("spec", spec=_POD_SPEC),
    "Node": _object(status=open_record(capacity=_AMOUNTS, allocatable=_AMOUNTS)),
    "PersistentVolumeClaim": _object(**_CLAIM),
    "ReplicationController": _workload(_LABELS),
    "ReplicaSet": _workload(),
    "Deployment": _workload(strategy=_STRATEGY, paused=BOOLEAN),
    "DaemonSet": _workload(updateStrategy=_STRATEGY),
    "StatefulSet": _workload(
        updateStrategy=_STRATEGY, ordinals=open_record(start=integer()), volumeClaimTemplates=list_of(_CLAIM_TEMPLATE)
    ),
    "Job": _workload(parallelism=integer(), completions=integer(), suspend=BOOLEAN, completionMode=TEXT),
    "PriorityClass": _object(value=_INT32, globalDefault=BOOLEAN, preemptionPolicy=NAME),
    "LimitRange": _object(spec=record(limits=list_of(_BOUNDS))),
    "ResourceQuota": _object(
        spec=record(hard=_AMOUNTS, scopes=list_of(_SCOPE), scopeSelector=record(matchExpressions=list_of(_SCOPE_NEED))),
        status=open_record(used=_AMOUNTS),
    ),
    "RuntimeClass": _object(
        overhead=open_record(podFixed=_AMOUNTS), scheduling=open_record(nodeSelector=_LABELS, tolerations=_MAPPINGS)
    ),
}
_FORMER_GROUPS = {"apps": ("extensions",), "scheduling.x-k8s.io": ("scheduling.sigs.k8s.io",)}
# Custom resources reuse these names (Knative's Service, Longhorn's Node, Volcano's Job), so the API group matters.
KINDS = {kind: (SERVED[kind].group, *_FORMER_GROUPS.get(SERVED[kind].group, ())) for kind in _SHAPES}
CLUSTER_SCOPED = frozenset(kind for kind in KINDS if not SERVED[kind].namespaced)
# No controller or default has a part in the views of these.
READ_AS_THEY_ARE = BY_KIND.keys() - {
    *("Pod", "Node", "Namespace", "PodDisruptionBudget"),
    *("StorageClass", "PersistentVolume", "PersistentVolumeClaim"),
    *("PriorityClass", "RuntimeClass", "LimitRange", "ResourceQuota"),
}

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_OF_POD_SPEC = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "priorityClassName")


def shown_kind(kind: str, group: str) -> str:
    return printable(f"{kind}.{group}" if kind in KINDS else kind)


def check_object(kind: str, at: Cursor) -> None:
    check(at, _SHAPES[kind])
    if kind == "Node":
        _check_taints(at)
    if "template" in _SHAPES[kind]["properties"]["spec"].get("required", ()):
        _refuse_strays(at["spec"], ("replicas",), _OF_POD_SPEC)
        _refuse_strays(at, (), _OF_POD_SPEC)
        _check_pod(at["spec"]["template"])
    elif kind == "Pod":
        _check_pod(at)


def check_template(at: Cursor) -> None:
    check(at, _TEMPLATE)
    _check_pod(at)


def _check_pod(pod: Cursor) -> None:
    _refuse_strays(pod, (), _OF_POD_SPEC)
    for container in (*pod["spec"]["containers"], *pod["spec"]["initContainers"]):
        _refuse_strays(container, ("resources",), _OF_POD_SPEC)
        for key in ("requests", "limits"):
            if key in container.value:
                raise container[key].error("belongs under resources")


def _check_taints(node: Cursor) -> None:
    """The engine passes over an effect that it does not know, so a slip here would open the node."""
    check(node, open_record(spec=open_record(taints=list_of(open_record("effect", effect=TEXT)))))
    for taint in node["spec"]["taints"]:
        if taint["effect"].value not in _EFFECTS:
            raise taint["effect"].error(unknown("effect", taint["effect"].value, _EFFECTS))


def _refuse_strays(at: Cursor, watched: tuple[str, ...], misplaced: tuple[str, ...]) -> None:
    """kubectl refuses these slips. Passing over them would give a confident, wrong answer."""
    for key in at.value:
        if key in misplaced:
            raise at[key].error("belongs in the pod's spec, beside containers")
        if key not in watched and (meant := _misspelt(key, watched)):
            raise at[key].error(f'unknown key "{printable(key)}"; the nearest known is "{meant}"')


@lru_cache(maxsize=1024)
def _misspelt(key: str, watched: tuple[str, ...]) -> str | None:
    return nearest(key, watched, cutoff=0.85)
