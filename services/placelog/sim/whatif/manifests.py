"""Applying manifests to a fork, as kubectl apply and the controllers would."""

from collections import Counter
from typing import cast

from msgspec.structs import replace

from placelog.engine import State
from placelog.inputs.documents import Cursor, parse_documents
from placelog.model.admission import ResourceQuota
from placelog.model.controllers import ReplicaSet
from placelog.model.facts import Upsert
from placelog.model.kinds import READABLE_KINDS, AnyView
from placelog.model.node import Node
from placelog.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from placelog.model.workloads import Namespace
from placelog.runtime.errors import BadInput
from placelog.sim.admission import RULE_KINDS, unrecorded_over_quota
from placelog.sim.importers import volumes
from placelog.sim.importers.budgets import budget_view
from placelog.sim.importers.controllers import WORKLOADS
from placelog.sim.importers.custom.stand_ins import expand
from placelog.sim.importers.files import REMARKS, UNREAD, Inventory, cursor_at, take_document
from placelog.sim.importers.manifest import Json, Manifest, made, private_copy
from placelog.sim.importers.nodes import DEFAULT_PODS
from placelog.sim.whatif import operators
from placelog.sim.whatif.forks import no_limit
from placelog.sim.whatif.planning import Planner
from placelog.sim.whatif.release import Release
from placelog.sim.whatif.world import Origin, World

_CLAIM = "PersistentVolumeClaim"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # it repeats env values
_PLAIN = READABLE_KINDS - {
    "Pod",
    "Node",
    "PodDisruptionBudget",
    "StorageClass",
    "PersistentVolume",
    _CLAIM,
    *RULE_KINDS,
}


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


def apply(world: World, inventory: Inventory) -> Release:
    """A rollout runs to its end. One that gets stuck may go on after later changes; see `conclude`."""
    release = prepare(world, inventory)
    release.run(world)
    world.releases.append(release)
    return release


def conclude(world: World, *, hurry: bool = False) -> None:
    """Call it after the last change. `hurry` is for a question that would find room for the pods that wait."""
    releases, world.releases = world.releases, []
    for release in releases:
        if release.stuck(world):
            release = release.copy()
            release.resume(world)
            world.notes += [f"T{cause[1:]}" for cause in release.stuck(world)]
            if hurry:
                release.hurry(world)
        world.decisions += release.decisions
        world.refused += release.uncreated()
        world.unread += release.refused_objects


def prepare(world: World, inventory: Inventory, *, one_replica: bool = False, unbind: bool = False) -> Release:
    """The objects other than pods go into the fork, and the release is the caller's to run."""
    sandbox, state, release = world.sandbox, world.state, Release()
    for manifest in inventory.of("Node"):
        sandbox.tell(Upsert(_own(state, node_view(manifest))))
    for manifest in inventory.of(*RULE_KINDS):
        sandbox.tell(Upsert(_own(state, manifest.view())))
    operators.add_scaled(world, inventory)
    stated = set(inventory.objects)
    Planner(world, inventory, release, unbind=unbind).plan(one_replica=one_replica)
    for view in (_own(state, view) for view in _others(state, inventory, release)):
        if (view.kind, view.key) in stated or not isinstance(view, ReplicaSet | PersistentVolumeClaim):
            release.refused_objects += filter(None, [release.creator.put(sandbox, view)])
        elif view.kind == _CLAIM or not state.cluster.objects.get(ReplicaSet, view.name, view.namespace):
            release.creator.uncreated[view.kind, view.key] = view
    if passed_over := ", ".join(f"{count} {kind}" for kind, count in sorted(inventory.passed_over.items()) if count):
        inventory.notes.append(f"Passed over: {passed_over}")
    world.notes += dict.fromkeys(inventory.notes)
    world.unread += unrecorded_over_quota(state.cluster.objects.everywhere(ResourceQuota), inventory.unrecorded)
    world.unread += inventory.unread
    return release


def _own(state: State, view: AnyView) -> AnyView:
    """The view as it goes into the fork."""
    if isinstance(view, Namespace):
        view = replace(view, labels=view.labels | {"kubernetes.io/metadata.name": view.name})
    if isinstance(view, ResourceQuota):
        earlier = state.cluster.objects.get(ResourceQuota, view.name, view.namespace)
        view = replace(view, used={}, unseen=earlier.unseen if earlier else {})
    if isinstance(view, PersistentVolumeClaim | PersistentVolume):  # whose UIDs others refer to
        return view
    return replace(view, uid=f"whatif/{view.kind}/{view.key}")


def _others(state: State, inventory: Inventory, release: Release) -> list[AnyView]:
    objects, pods = state.cluster.objects, [pod for rollout in release.rollouts for pod in rollout.held]
    views = [item.view() for item in inventory.of(*_PLAIN)] + _storage(state, inventory)
    for name in sorted({pod.namespace for pod in pods}):
        if not objects.get(Namespace, name) and not inventory.find("Namespace", name):
            views.append(Namespace(uid="", name=name))
    leaving = {pod.uid for rollout in release.rollouts for pod in rollout.old}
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
    inventory.notes.clear()  # those so far name the sender's files
    expand(inventory)
    remarks = REMARKS | {"notes": list(inventory.notes), "counts": dict(inventory.unrecorded)}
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
    Planner(World(Origin(State("offline"), recorded=False), no_limit), inventory, Release()).plan(one_replica=True)
    return [*bodies, remarks] if remarks["notes"] or (bodies and remarks["counts"]) else bodies
