"""Applying manifests to a fork, as kubectl apply and the controllers would."""

from collections import Counter
from dataclasses import dataclass, field
from typing import cast

from msgspec.structs import replace

from placelog.engine import Sandbox, State
from placelog.inputs.documents import Cursor, parse_documents
from placelog.model.facts import Delete, Upsert
from placelog.model.kinds import READABLE_KINDS, AnyView
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from placelog.model.workloads import Namespace
from placelog.runtime.errors import BadInput
from placelog.sim.importers import volumes
from placelog.sim.importers.admission import Admission
from placelog.sim.importers.budgets import budget_view
from placelog.sim.importers.controllers import WORKLOADS, Controllers
from placelog.sim.importers.custom.autoscalers import scale
from placelog.sim.importers.custom.stand_ins import expand
from placelog.sim.importers.files import UNREAD, Inventory, cursor_at, take_document
from placelog.sim.importers.manifest import Json, Manifest, made, private_copy
from placelog.sim.importers.nodes import DEFAULT_PODS
from placelog.sim.whatif import operators
from placelog.sim.whatif.forks import Check, no_limit, warm
from placelog.sim.whatif.request import MAX_NEW_PODS
from placelog.sim.whatif.world import World

_CLAIM = "PersistentVolumeClaim"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # it repeats env values
_PLAIN = READABLE_KINDS - {"Pod", "Node", "PodDisruptionBudget", "StorageClass", "PersistentVolume", _CLAIM}


@dataclass
class Applied:
    """The objects other than pods are in the fork already. The pods are the caller's to add."""

    pods: list[Pod] = field(default_factory=list)
    refused: list[tuple[Pod, str]] = field(default_factory=list)  # by the API server
    replaces: list[Pod] = field(default_factory=list)  # the present pods of the same workloads and names


def inventory_of(at: Cursor) -> Inventory:
    inventory = Inventory()
    is_text = isinstance(at.value, list) and all(isinstance(item, str) for item in at.value)  # as the web page sends
    for document in parse_documents("\n---\n".join(at.value), "<manifests>") if is_text else [at]:
        take_document(document, inventory)
    if inventory.moment is not None:
        raise at.error("an exported cluster can be a base, but not a change")
    expand(inventory)
    return inventory


def node_view(manifest: Manifest) -> Node:
    allocatable = manifest.status.setdefault("allocatable", manifest.status.get("capacity", {}))
    if not allocatable:
        raise manifest.at.error("a node needs status.allocatable")
    allocatable.setdefault("pods", DEFAULT_PODS)
    return cast(Node, manifest.view())


def prepare(world: World, at: Cursor, *, one_replica: bool = False) -> Applied:
    sandbox = world.sandbox
    state, inventory, applied = sandbox.state, inventory_of(at), Applied()
    for manifest in inventory.of("Node"):
        _put(sandbox, node_view(manifest))
    operators.add_scaled(world, inventory)
    sources = inventory.of("Pod", *WORKLOADS)
    theirs = operators.present_pods(world, sources)
    for source in sources:  # kubectl apply leaves an unstated count as it is, which is how an HPA keeps its say
        if source.kind not in ("Pod", "Job", "DaemonSet") and "replicas" not in source.spec:
            present = [*world.pods({_name(source)}), *theirs.get((source.kind, source.key), ())]
            source.spec["replicas"] = sum(not pod.terminating for pod in present) or 1
    scale(sources, [*world.origin.autoscalers, *inventory.autoscalers])
    expanded = _expanded(state, inventory, sources, world.check, one_replica)
    applied.pods = [pod for pod, refusal in expanded if not refusal]
    applied.refused = [(pod, refusal) for pod, refusal in expanded if refusal]
    applied.replaces = [] if one_replica else world.pods(set(map(_name, sources)))
    applied.replaces += [] if one_replica else [pod for pods in theirs.values() for pod in pods]
    leaving = {pod.uid for pod in applied.replaces}
    # People copy a dumped pod and change only its name.
    taken: set[str] = set()
    for index, pod in enumerate(applied.pods):
        uid = pod.uid
        while uid in taken or (state.pods.get(uid) and uid not in leaving):
            uid = f"{uid}/{index}"
        taken.add(uid)
        applied.pods[index] = replace(pod, uid=uid, created_ms=sandbox.now_ms + index)
    for view in _others(state, inventory, applied.pods, leaving):
        _put(sandbox, view)
    if passed_over := ", ".join(f"{count} {kind}" for kind, count in sorted(inventory.passed_over.items()) if count):
        inventory.notes.append(f"Passed over: {passed_over}")
    world.notes += inventory.notes
    world.unread += inventory.unread
    return applied


def _name(source: Manifest) -> str:
    return source.key if source.kind == "Pod" else f"{source.namespace}/{source.kind}/{source.name}"


def add_pods(world: World, applied: Applied) -> None:
    if applied.replaces:
        world.notes.append(f"The manifests replace {len(applied.replaces):,} present pod(s), whose room counts as free")
    warm(world.origin.state, applied.pods)
    for pod in applied.replaces:
        world.sandbox.tell(Delete("Pod", pod.uid))
    for pod in applied.pods:
        world.sandbox.tell(Upsert(pod))
    world.added += [pod.uid for pod in applied.pods]
    world.refused += applied.refused


def _put(sandbox: Sandbox, view: AnyView) -> None:
    if isinstance(view, Namespace):
        view = replace(view, labels=view.labels | {"kubernetes.io/metadata.name": view.name})
    if not isinstance(view, Pod | PersistentVolumeClaim | PersistentVolume):  # whose UIDs others refer to
        view = replace(view, uid=f"whatif/{view.kind}/{view.key}")
    sandbox.tell(Upsert(view))


def _expanded(
    state: State, inventory: Inventory, sources: list[Manifest], check: Check, one_replica: bool
) -> list[tuple[Pod, str]]:
    """Each pod, with the reason if the API server would refuse it."""
    nodes = [node for node in state.cluster.nodes.views if node] if inventory.of("DaemonSet") else []
    controllers = Controllers(inventory, sorted(nodes, key=lambda node: node.name))
    admission, found = Admission(inventory), list[tuple[Pod, str]]()
    for source in sorted(sources, key=lambda item: item.kind != "DaemonSet"):
        count_key = "parallelism" if source.kind == "Job" else "replicas"
        if one_replica and source.kind != "Pod":
            source.spec[count_key] = 1
        wanted = {"Pod": 1, "DaemonSet": len(nodes)}.get(source.kind) or source.spec.get(count_key, 1)
        if len(found) + wanted > MAX_NEW_PODS:
            raise source.at.error(f"{source} takes the pods to be created past the limit of {MAX_NEW_PODS:,}")
        for manifest in [source] if source.kind == "Pod" else controllers.pods_of(source):
            check()
            refusal = admission.admit(manifest).replace("the files hold no", "the manifests must include")
            volumes.add_ephemeral_claims(manifest, inventory)
            pod = cast(Pod, manifest.view())
            found += [] if pod.finished else [(pod, refusal)]
    inventory.note("No node is eligible for", controllers.without_nodes)
    inventory.note("Assumed no overhead for RuntimeClasses", sorted(admission.missing_runtime_classes))
    return found


def _others(state: State, inventory: Inventory, pods: list[Pod], leaving: set[str]) -> list[AnyView]:
    objects = state.cluster.objects
    views = [item.view() for item in inventory.of(*_PLAIN)] + _storage(state, inventory)
    for name in sorted({pod.namespace for pod in pods}):
        if not objects.get(Namespace, name) and not inventory.find("Namespace", name):
            views.append(Namespace(uid="", name=name))
    for budget in inventory.of("PodDisruptionBudget"):
        # The new pods count as running, which they will be by the time that the budget matters.
        present = [pod for pod in state.pods.values() if pod.uid not in leaving]
        everyone = (*present, *(replace(pod, node="?") for pod in pods))
        views.append(budget_view(budget, [pod for pod in everyone if pod.namespace == budget.namespace]))
    return views


def _storage(state: State, inventory: Inventory) -> list[AnyView]:
    """A claim that exists keeps its volume, and a new one may use the cluster's classes."""
    objects = state.cluster.objects
    for claim in inventory.of(_CLAIM):
        if objects.get(PersistentVolumeClaim, claim.name, claim.namespace) and not claim.meta.get("ownerReferences"):
            del inventory.objects[_CLAIM, claim.key]
    if not inventory.of(_CLAIM, "PersistentVolume", "StorageClass"):
        return []
    known = {name: one for name, one in objects.named(StorageClass).items() if not inventory.find("StorageClass", name)}
    unnamed = [claim for claim in inventory.of(_CLAIM) if not {"storageClassName", "volumeName"} & claim.spec.keys()]
    if unnamed and known and not inventory.of("StorageClass"):  # the record does not say which class is the default
        uses = Counter(claim.storage_class for claim in objects.everywhere(PersistentVolumeClaim))
        usual = max(sorted(known), key=lambda name: uses[name])
        inventory.note(f"Assumed the most used StorageClass, {usual}, for", [claim.key for claim in unnamed])
        for claim in unnamed:
            claim.spec["storageClassName"] = usual
    for name, one in known.items():
        mode = "WaitForFirstConsumer" if one.waits_for_consumer else "Immediate"
        body = {"metadata": {"name": name}, "provisioner": one.provisioner, "volumeBindingMode": mode}
        inventory.add(made("StorageClass", body, cursor_at("<cluster>", 1, body)))
    views: list[AnyView] = []
    for view in volumes.storage_views(inventory, made_up_cluster=True):
        if isinstance(view, PersistentVolume) and not inventory.find(view.kind, view.name):
            made_by = known.get(view.storage_class)
            view = replace(view, node_terms=made_by.allowed_topologies or None) if made_by else view
        if not (isinstance(view, StorageClass) and view.name in known):
            views.append(view)
    return views


def sendable(inventory: Inventory) -> list[Json]:
    """The objects as a request carries them. Each is tried first, while an error can still name its file and line."""
    if inventory.moment is not None:
        raise BadInput("an exported cluster can be a base, but not a change")
    expand(inventory)
    bodies: list[Json] = [UNREAD | {"reason": reason} for reason in inventory.unread]
    bodies += [one.body() for one in inventory.autoscalers]
    for manifest in inventory.objects.values():
        body = private_copy(manifest.body) | {"kind": manifest.kind}
        body["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
        if not manifest.stored:
            del body["metadata"]["uid"]
        bodies.append(body)
    for manifest in inventory.of(*READABLE_KINDS - {"Pod", *WORKLOADS}):
        manifest.view()
    _expanded(State("offline"), inventory, inventory.of("Pod", *WORKLOADS), no_limit, one_replica=True)
    return bodies
