"""Which of a workload's pods were made from its new template, as far as the record can tell."""

import hashlib
from typing import NamedTuple, cast

from msgspec.structs import replace

from placelog.engine import State
from placelog.model.controllers import CONTROLLERS, REVISION_LABELS, Controller, StatefulSet
from placelog.model.pod import Pod
from placelog.sim.admission import admit
from placelog.sim.importers.manifest import Manifest

_COMPARED = ("requests", "images", "node_selector", "affinity", "anti_affinity", "spread", "host_ports", "priority")


class Present(NamedTuple):
    old: list[Pod]
    current: list[Pod]
    sure: bool = True  # the current ones do not differ in a part that is not on record, such as env
    injected: tuple[Pod, Pod] | None = None  # a pod with more containers than its template, and one without them


def sort_out(state: State, workload: Controller, pods: list[Pod]) -> Present:
    """Ask while the state still holds the workload as it was."""
    if not pods or not workload.template:
        return Present(pods, [])
    old, current, sure, injected = list[Pod](), list[Pod](), True, None
    samples = {workload.template: (new := _sample(state, workload))}
    for pod in pods:
        if (source := source_of(state, pod, f"{workload.kind}/{workload.name}")) is None:
            same, exact = _resembles(pod, new, pinned=workload.kind == "DaemonSet"), False
        else:
            sample = samples[source.template] = samples.get(source.template) or _sample(state, source)
            same, exact = sample == new, bool(source.digest) and source.digest == workload.digest
            # A DaemonSet's view does not say which revision its template is.
            exact = exact and (source.kind != "DaemonSet" or _resembles(pod, sample, pinned=True))
            if isinstance(source, StatefulSet) and source.revision not in ("", _revision(pod)):
                same = False
            elif len(pod.spec.images) > len(sample.spec.images):
                injected = pod, sample
        (current if same else old).append(pod)
        sure = sure and (exact or not same)
    return Present(old, current, sure, injected)


def source_of(state: State, pod: Pod, workload: str = "") -> Controller | None:
    """What holds the pod's template: its owner, or else its workload, given as KIND/NAME."""
    for named in (f"{pod.owner.kind}/{pod.owner.name}", workload or pod.workload) if pod.owner else ():
        kind, _, name = named.partition("/")
        found = state.cluster.objects.get(CONTROLLERS[kind], name, pod.namespace) if kind in CONTROLLERS else None
        if found and found.template:
            return found
    return None


def is_resized(state: State, workload: Manifest, pod: Pod) -> bool:
    """For a stand-in, whose operator adds to its pods in ways that a fuller comparison would take for a change."""
    view = cast(Controller, workload.view())
    if not view.template:
        return False
    new = _sample(state, view).spec
    return (
        any(amount > pod.spec.requests.get(name, 0) for name, amount in new.requests.items())
        or not set(new.node_selector) <= set(pod.spec.node_selector)
        or not set(new.images) - {""} <= set(pod.spec.images)
    )


def _sample(state: State, workload: Controller) -> Pod:
    manifest = workload.pod_manifest("sample", "sample")
    labels = manifest["metadata"].get("labels", {})
    manifest["metadata"]["labels"] = {key: value for key, value in labels.items() if key not in REVISION_LABELS}
    return replace(admit(state, manifest).pod, owner=None)


def _resembles(pod: Pod, new: Pod, *, pinned: bool) -> bool:
    compared = _COMPARED if pinned else (*_COMPARED, "node_affinity")
    return (
        all(getattr(pod.spec, name) == getattr(new.spec, name) for name in compared)
        and set(new.spec.tolerations) <= set(pod.spec.tolerations)
        and new.labels.items() <= pod.labels.items()
    )


def _revision(pod: Pod) -> str:
    return next((pod.labels[key] for key in REVISION_LABELS if key in pod.labels), "")


def set_revision(workload: Manifest, old: list[Pod], current: list[Pod]) -> None:
    """New pods are labelled as the current ones are, and unlike any old one."""
    if revision := _revision(current[-1]) if current else "":
        workload.status["updateRevision"] = revision
    elif old:
        earlier = f"{workload} {sorted(set(map(_revision, old)))}"
        workload.status["updateRevision"] = hashlib.sha256(earlier.encode()).hexdigest()[:10]


def with_injected(pod: Pod, present: Present) -> Pod:
    """A webhook that added containers to the present pods will add them to a new one."""
    if present.injected is None:
        return pod
    has, stated = (one.spec for one in present.injected)

    def raised(part: str) -> dict[str, int]:
        own, added, before = (getattr(spec, part) for spec in (pod.spec, has, stated))
        more = {name: own.get(name, 0) + amount - before.get(name, 0) for name, amount in added.items()}
        return {name: max(own.get(name, 0), more.get(name, 0)) for name in sorted(own | more)}

    return replace(pod, spec=replace(pod.spec, requests=raised("requests"), limits=raised("limits")))
