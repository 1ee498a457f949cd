"""What the API server would make of a new pod or claim in an engine's state: defaults, classes, bounds and quotas."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, cast, get_args

import msgspec
from msgspec.structs import replace

from placelog.engine import Sandbox, State
from placelog.inputs.text import printable
from placelog.model.admission import OF_CLASS, LimitRange, ResourceQuota, RuntimeClass, charges, resource_of, scope_of
from placelog.model.facts import Upsert
from placelog.model.kinds import BY_KIND, AnyView, read_view
from placelog.model.pod import Pod
from placelog.model.quantity import format_amount
from placelog.model.storage import PersistentVolumeClaim
from placelog.model.workloads import Service
from placelog.sim.apiserver.admission import Findings, admit_pod, amounts, containers, out_of_bounds, unlimited
from placelog.sim.apiserver.resources import Refusal
from placelog.sim.importers.manifest import Json, Manifest, private_copy

RULE_KINDS = ("PriorityClass", "RuntimeClass", "LimitRange", "ResourceQuota")
REFUSED = "the API server would refuse this pod: "

_OTHERS = [kind for kind in get_args(AnyView) if kind is not Pod and BY_KIND[kind.__name__].namespaced]
_MUST_BE_STATED = ("cpu", "memory")
_OLD_COUNTS = ("persistentvolumeclaims", "services", "replicationcontrollers", "resourcequotas")  # without "count/"
_DEVICE_QUOTAS = (".deviceclass.resource.k8s.io/devices", "count/resourceclaims.resource.k8s.io")


class Admitted(NamedTuple):
    pod: Pod
    refusal: str = ""
    doubts: tuple[str, ...] = ()  # sentences on what is not known, and could change the pod or have it refused
    lacks_class: bool = False  # that is the refusal's cause


def admit(state: State, manifest: Json) -> Admitted:
    """Judged beside the state's pods, to which it is not added. The manifest has a name, a namespace and a UID."""
    body = private_copy(manifest)
    try:
        findings = admit_pod(body, state.cluster.objects)
    except Refusal as refusal:
        findings = Findings({}, str(refusal))
    pod = cast(Pod, read_view("Pod", msgspec.json.encode(body)))
    admitted = _judged(state, pod, body["spec"], findings, recorded=bool(state.feed.epoch))
    return admitted._replace(refusal=admitted.refusal or over_quota(state, pod))


def admit_manifest(state: State, manifest: Manifest, *, recorded: bool = False) -> Admitted:
    """As `admit`, but the manifest is filled in, a fault of its own is bad input, and `over_quota` is yet to be asked.

    Only a `recorded` cluster is known to have no class that the state lacks, and insists on a limit for a GPU.
    """
    for volume in manifest.spec.get("volumes", ()):
        if volume.keys() <= {"name"}:  # as after `emptyDir:` with nothing below it
            volume["emptyDir"] = {}
    try:
        findings = admit_pod(manifest.body, state.cluster.objects, stored=manifest.stored)
    except Refusal as refusal:
        raise manifest.error(str(refusal)) from None
    return _judged(state, cast(Pod, manifest.view()), manifest.spec, findings, recorded)


def _judged(state: State, pod: Pod, spec: Json, findings: Findings, recorded: bool) -> Admitted:
    doubts = unknown_rules(state, *findings.missing.keys() & {"RuntimeClass"})
    absent = ""
    for kind, name in findings.missing.items():
        named = f'{kind} "{printable(name)}"'
        if recorded and not state.feed.lacks(kind):
            absent = f"the cluster has no {named}"
        elif kind == "RuntimeClass" and (recorded or not state.cluster.objects.named(RuntimeClass)):
            doubts += [] if "overhead" in spec else [f"Assumed no overhead or node selector for the missing {named}"]
        elif kind == "RuntimeClass" or "priority" not in spec:
            absent = f"the {'manifests' if recorded else 'files'} hold no {named}"
    quotas = _quotas_of(state, pod)
    if pod.spec.claim_sources and any(name.endswith(_DEVICE_QUOTAS) for quota in quotas for name in quota.hard):
        doubts.append(f"The quota on devices in namespace {pod.namespace} is not applied")
    lone = [f"the request for {printable(name)} needs an equal limit" for name in sorted(unlimited(spec)) if recorded]
    cause = absent or findings.refusal or "; ".join(lone) or next(_unstated(quotas, spec), "")
    return Admitted(pod, cause and REFUSED + cause, tuple(doubts), bool(absent))


def unknown_rules(state: State, *more: str) -> list[str]:
    """A sentence on the kinds that bear on any new pod, and on `more`, if the record lacks them."""
    kinds = ("LimitRange", "ResourceQuota", "PriorityClass", *more)
    lacking = {kind: why for kind in kinds if (why := state.feed.lacks(kind))}
    return [
        f"The record holds no {', '.join(kind for kind in lacking if lacking[kind] == why)} objects, as {why}"
        for why in dict.fromkeys(lacking.values())
    ]


def _quotas_of(state: State, pod: Pod) -> list[ResourceQuota]:
    quotas = state.cluster.objects.named(ResourceQuota, pod.namespace)
    return [quotas[name] for name in sorted(quotas) if quotas[name].covers(scope_of(pod))]


def _unstated(quotas: list[ResourceQuota], spec: Json) -> Iterator[str]:
    """A quota on CPU or memory needs it stated by each container, unless the pod states its own."""
    for quota in () if amounts(spec, "requests") or amounts(spec, "limits") else quotas:
        parts = []
        for name in sorted(name for name in quota.hard if resource_of(name) in _MUST_BE_STATED):
            key = "limits" if name.startswith("limits.") else "requests"
            silent = [str(one.get("name")) for one in containers(spec) if resource_of(name) not in amounts(one, key)]
            parts += [f"{name} for: {printable(','.join(sorted(silent)), 200)}"] if silent else []
        if parts:
            yield f"failed quota: {quota.name}: must specify {'; '.join(parts)}"


def over_quota(state: State, pod: Pod) -> str:
    """The refusal, if one more pod like this would exceed a quota."""
    for quota in _quotas_of(state, pod):
        if cause := _exceeded(quota, _pods_use(state, quota), charges(pod)):
            return REFUSED + cause
    return ""


def _pods_use(state: State, quota: ResourceQuota) -> Counter[str]:
    total = Counter[str]()
    for scope, use in state.quota_use.of(quota.namespace, state.pods).items():
        if quota.covers(scope):
            total.update(use)
    return total


def _exceeded(quota: ResourceQuota, counted: Mapping[str, int], asked: Mapping[str, int]) -> str:
    used = {name: counted.get(name, 0) + quota.unseen.get(name, 0) for name in quota.hard if asked.get(name)}
    if not (names := [name for name in used if used[name] + asked[name] > quota.hard[name]]):
        return ""
    requested, held, limited = (
        ",".join(f"{name}={format_amount(resource_of(name), some[name])}" for name in names)
        for some in (asked, used, quota.hard)
    )
    return f"exceeded quota: {quota.name}, requested: {requested}, used: {held}, limited: {limited}"


def object_refusal(state: State, view: AnyView) -> str:
    """Of a claim, or of anything else but a pod that a quota counts. It replaces its namesake."""
    objects = state.cluster.objects
    old = objects.get(type(view), view.name, view.namespace)
    if isinstance(view, PersistentVolumeClaim) and old is None:
        size = {"storage": view.request}
        for name, one in sorted(objects.named(LimitRange, view.namespace).items()):
            items = (replace(item, max_ratio={}) for item in one.limits if item.type == view.kind)
            if faults := [fault for item in items for fault in out_of_bounds(item, size, size)]:
                return f"the API server would refuse {view.kind} {view.key}: LimitRange {name}: {'; '.join(faults)}"
    for _, quota in sorted(objects.named(ResourceQuota, view.namespace).items()):
        asked = _charged(quota, [view]) - _charged(quota, [old] if old else [])
        if asked.keys() & quota.hard and (cause := _exceeded(quota, _others_use(state, quota), asked)):
            return f"the API server would refuse {view.kind} {view.key}: {cause}"
    return ""


def unrecorded_over_quota(quotas: Iterable[ResourceQuota], counts: Mapping[str, int]) -> Iterator[str]:
    """`counts` are by NAMESPACE/RESOURCE, of kinds such as Secret, so which of the objects exist is not known."""
    for quota in sorted(quotas, key=lambda quota: quota.key):
        asked = {name: counts.get(f"{quota.namespace}/{name.removeprefix('count/')}", 0) for name in quota.hard}
        if cause := _exceeded(quota, {}, asked):
            yield f"The API server would refuse objects in {quota.namespace}, unless they exist already: {cause}"


def _others_use(state: State, quota: ResourceQuota) -> Counter[str]:
    objects = state.cluster.objects

    def build() -> Counter[str]:
        return _charged(quota, (view for kind in _OTHERS for view in objects.named(kind, quota.namespace).values()))

    def patch(use: Counter[str], changed: list[AnyView]) -> Counter[str]:
        # A view is listed as it comes and as it goes, so one that is listed twice changes nothing.
        own = {id(view): view for view in changed if view.namespace == quota.namespace}
        net = [own[key] for key, times in Counter(map(id, changed)).items() if times % 2 and key in own]
        came = {id(view): view for view in net if objects.get(type(view), view.name, view.namespace) is view}
        return use + _charged(quota, came.values()) - _charged(quota, (view for view in net if id(view) not in came))

    return objects.follow((_others_use, quota.namespace, quota.scopes), build, patch)


def _charged(quota: ResourceQuota, views: Iterable[AnyView]) -> Counter[str]:
    total = Counter[str]()
    for view in views:
        attributes = view.attributes_class if isinstance(view, PersistentVolumeClaim) else ""
        if not all(need.key == "VolumeAttributesClass" and need.accepts(attributes or None) for need in quota.scopes):
            continue
        resource = BY_KIND[view.kind].resource
        own = {resource: 1} if resource in _OLD_COUNTS else {}
        if isinstance(view, Service):
            own |= view.charges
        if isinstance(view, PersistentVolumeClaim):
            own["requests.storage"] = view.request
            own |= {f"{view.storage_class}{OF_CLASS}{name}": amount for name, amount in own.items()}
        total.update(own | {f"count/{resource}": 1})
    return total


def with_unseen(state: State) -> list[ResourceQuota]:
    """The quotas whose status may count more than the state holds. Ask before a simulation adds or removes a pod."""
    found = []
    for quota in sorted(state.cluster.objects.everywhere(ResourceQuota), key=lambda quota: quota.key):
        counted = _pods_use(state, quota)  # on a base, this spares each fork the count
        if quota.used:
            counted += _others_use(state, quota) if quota.used.keys() - counted else Counter()
            found.append(replace(quota, used={}, unseen=dict(Counter(quota.used) - counted)))
    return found


def keep_charged(sandbox: Sandbox, pod: Pod) -> None:
    """For a pod that is gone, and whose replacement the simulation does not create."""
    for quota in _quotas_of(sandbox.state, pod):
        sandbox.tell(Upsert(replace(quota, unseen=dict(Counter(quota.unseen) + Counter(charges(pod))))))


@dataclass
class Creator:
    """Creates objects in a sandbox, as far as quotas and LimitRanges let it."""

    # By kind and key: what was refused, or is made only along with a pod.
    uncreated: dict[tuple[str, str], AnyView] = field(default_factory=dict)

    def put(self, sandbox: Sandbox, view: AnyView) -> str:
        """Gives the refusal, if there is one."""
        self.uncreated[view.kind, view.key] = view
        if not (refusal := object_refusal(sandbox.state, view)):
            sandbox.tell(Upsert(self.uncreated.pop((view.kind, view.key))))
        return refusal

    def create(self, sandbox: Sandbox, pod: Pod) -> str:
        """A pod comes after its owners and its claims."""
        if refusal := over_quota(sandbox.state, pod):
            return refusal
        needs = [pod.workload.split("/", 1), [pod.owner.kind, pod.owner.name]] if pod.owner else []
        for kind, name in (*needs, *(("PersistentVolumeClaim", use.claim) for use in pod.spec.claims)):
            if (view := self.uncreated.get((kind, f"{pod.namespace}/{name}"))) and (refusal := self.put(sandbox, view)):
                return refusal
        sandbox.tell(Upsert(pod))
        return ""
