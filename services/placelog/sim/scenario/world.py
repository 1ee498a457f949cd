"""A scenario's cluster: it applies operations, plays the controllers, and tells the scheduler what changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import cast

from msgspec.structs import replace

from placelog.engine import State
from placelog.inputs.documents import Cursor
from placelog.model.admission import ResourceQuota
from placelog.model.decisions import Decision
from placelog.model.devices import ResourceClaim, ResourceClaimTemplate
from placelog.model.facts import Delete, Upsert
from placelog.model.kinds import AnyView
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.storage import PersistentVolumeClaim
from placelog.sim.admission import RULE_KINDS, Admitted, admit_manifest, object_refusal, over_quota
from placelog.sim.importers import volumes
from placelog.sim.importers.admission import is_running, unseen_use
from placelog.sim.importers.budgets import budget_view
from placelog.sim.importers.cluster import namespace_views
from placelog.sim.importers.controllers import WORKLOADS, Controllers, daemon_node
from placelog.sim.importers.kinds import READ_AS_THEY_ARE
from placelog.sim.importers.manifest import Manifest
from placelog.sim.importers.nodes import DEFAULT_PODS
from placelog.sim.scenario import controllers
from placelog.sim.scenario.claims import Claims
from placelog.sim.scenario.controllers import CLAIM, VOLUME
from placelog.sim.scenario.objects import Objects, owner_of
from placelog.sim.scenario.rollouts import Rollouts
from placelog.sim.scenario.scheduler import Scheduler

MAX_PODS = 50_000  # created in one run


class World:
    """`report` is told the action, the object and the cause of each thing that a controller does."""

    def __init__(self, objects: Objects, scheduler: Scheduler, report: Callable[[str, Manifest, str], None]) -> None:
        self.objects, self._scheduler, self.report = objects, scheduler, report
        self.pods: dict[str, Pod] = {}  # by key, oldest first
        self.nodes: dict[str, Node] = {}
        self.next_eviction_ms: int | None = None
        self._others: dict[str, AnyView] = {}  # by UID, as the scheduler knows them
        self._read: dict[tuple[str, str], tuple[Manifest, AnyView]] = {}
        self._evictions = controllers.TaintEvictions()
        self._claims = Claims()
        self.room = MAX_PODS
        self.refused: dict[str, tuple[Pod, str]] = {}  # by key, with the reason; a controller tries its pod again
        self._reported: dict[str, str] = {}  # by the key of a refused pod, the reason that was last reported
        self._unseen = unseen_use(objects)
        self.rollouts = Rollouts(self)

    def patch(self, old: Manifest, operation: Cursor) -> None:
        new, template_changed = self.objects.patch(old, operation)
        if new.kind == "Pod" and (was := self.pods.get(new.key)):
            pod = cast(Pod, new.view())
            kept: tuple[str, ...] = ("created_ms", "decision_id", "started_ms", "bound_ms", "generated_claims")
            kept += ("gpus",) if was.node else ()
            pod = replace(pod, spec=replace(pod.spec, scheduler_name=was.spec.scheduler_name))
            self._put(replace(pod, **{name: getattr(was, name) for name in kept}))
        elif template_changed:
            self.roll(new)

    def roll(self, workload: Manifest) -> None:
        """Its template has changed."""
        self.rollouts.begin(workload)

    def delete(self, manifest: Manifest, *, orphan: bool = False) -> None:
        if manifest.kind == "Namespace":
            self.objects.custom = {
                key: one for key, one in self.objects.custom.items() if one.namespace != manifest.name
            }
        dependents = self._dependents(manifest)
        self._remove(manifest)
        for other in (one for one in dependents if one is not manifest):
            if (other.kind, other.key) not in self.objects.objects:
                continue
            if orphan and owner_of(other) == (manifest.kind, manifest.key):
                del other.meta["ownerReferences"]
                if other.kind == "Pod" and other.key in self.pods:
                    self._put(replace(self.pods[other.key], owner=None))
            elif not orphan or manifest.kind not in WORKLOADS:
                self.report("delete", other, f"{manifest} was deleted")
                if other.kind == "Pod":
                    self._remove(other)
                else:
                    self.delete(other)

    def reconcile(self) -> bool:
        """Says whether any pod came or went."""
        before = self.room, len(self.pods)
        self.nodes = {item.name: cast(Node, self._view(item)) for item in self.objects.of("Node")}
        if any(item.kind in RULE_KINDS for item in (*self.objects.objects.values(), *self._others.values())):
            self.tell_of_others()
        self._run_workloads()
        self._evict_for_taints()
        self._generate_claims()
        self.tell_of_others()
        return before != (self.room, len(self.pods))

    @property
    def state(self) -> State:
        return self._scheduler.state

    def advance_rollouts(self) -> bool:
        """Says whether any did anything."""
        others = len(self.objects.objects) - len(self.pods)
        acted = self.rollouts.advance()
        self._generate_claims()
        if others != len(self.objects.objects) - len(self.pods) or self.rollouts.has_claims:
            self.tell_of_others()
        return acted

    def carry_out(self, decision: Decision) -> None:
        for victim in decision.victims:
            self._remove(self.objects.objects["Pod", f"{victim.namespace}/{victim.name}"])
        if decision.result != "placed":
            return
        for choice in decision.volumes:
            controllers.bind_claim(self.objects, decision.namespace, choice, self.nodes[decision.node])
        if decision.volumes:
            self.tell_of_others()
        for claim in self._claims.allocate(self.pods[decision.pod], decision, self._others):
            self._others[claim.uid] = claim
            self._scheduler.tell(Upsert(claim))
        self.objects.objects["Pod", decision.pod].spec["nodeName"] = decision.node
        now_ms = self._scheduler.now_ms
        bound = replace(self.pods[decision.pod], node=decision.node, decision_id=decision.id, gpus=decision.gpus)
        self._put(replace(bound, started_ms=now_ms, bound_ms=now_ms))

    def tell_of_others(self) -> None:
        views = {view.uid: view for view in self._other_views()}
        for uid, view in self._others.items():
            if uid not in views:
                self._scheduler.tell(Delete(view.kind, uid, view.name, view.namespace))
        for uid, view in list(views.items()):
            if self._others.get(uid) == view:
                continue
            written = self.objects.objects.get((view.kind, view.key)) if uid not in self._others else None
            if written and not written.stored and (refusal := object_refusal(self.state, view)):
                self.objects.notes += [refusal] if refusal not in self.objects.notes else []
                del views[uid]
            else:
                self._scheduler.tell(Upsert(view))
        self._others = views

    def _other_views(self) -> Iterator[AnyView]:
        objects = self.objects
        yield from namespace_views(objects, set())
        yield from self.nodes.values()
        for rule in map(self._view, objects.of(*RULE_KINDS)):
            is_quota = isinstance(rule, ResourceQuota)
            yield replace(rule, used={}, unseen=self._unseen.get(rule.key, {})) if is_quota else rule
        stated = list(map(self._view, objects.of(*READ_AS_THEY_ARE)))
        yield from (view for view in stated if not isinstance(view, ResourceClaim))
        yield from self._claims.views((view for view in stated if isinstance(view, ResourceClaim)), self.pods.values())
        noted = len(objects.notes)
        for view in volumes.storage_views(objects, made_up_cluster=not any(n.stored for n in objects.of("Node"))):
            if isinstance(view, PersistentVolumeClaim) and view.bind_completed and objects.find(VOLUME, view.volume):
                controllers.keep_bound(objects.objects[CLAIM, view.key], objects.objects[VOLUME, view.volume])
            yield view
        objects.notes[noted:] = [note for note in objects.notes[noted:] if note not in objects.notes[:noted]]
        if budgets := objects.of("PodDisruptionBudget"):
            by_namespace = defaultdict(list)
            for pod in self.pods.values():
                by_namespace[pod.namespace].append(pod)
            yield from (budget_view(item, by_namespace[item.namespace]) for item in budgets)

    def _view(self, manifest: Manifest) -> AnyView:
        key = manifest.kind, manifest.key
        if key not in self._read or self._read[key][0] is not manifest:
            if manifest.kind == "Node":
                status = manifest.status
                status.setdefault("allocatable", dict(status.get("capacity", {}))).setdefault("pods", DEFAULT_PODS)
            self._read[key] = manifest, manifest.view()
        return self._read[key][1]

    def _run_workloads(self) -> None:
        """Pods arrive as in `simulate`: in the order of their manifests, but DaemonSets first."""
        objects = self.objects
        self.refused = {key: one for key, one in self.refused.items() if one[0].owner is None}
        items = sorted(objects.of("Pod", *WORKLOADS), key=lambda item: item.kind != "DaemonSet")
        owned = controllers.pods_by_workload(objects, self.pods)
        workloads = [item for item in items if item.kind != "Pod" and "template" in item.spec]
        for item in workloads:
            if controllers.wanted_pods(item) - len(owned.get((item.kind, item.key), [])) > self.room:
                raise item.at.error(f"{item} takes the run past its limit of {MAX_PODS:,} pods")
        rolling = self.rollouts.plan(workloads, owned)
        for item in workloads:
            for pod in (
                ()
                if (item.kind, item.key) in rolling
                else controllers.surplus(item, owned.get((item.kind, item.key), []))
            ):
                self.remove_pod(pod, f"{item} no longer wants it")
        if any(item.kind == "ResourceQuota" for item in self._others.values()):  # it counts all that already run
            items.sort(key=lambda item: item.kind != "Pod" or not is_running(item))
        expanding = Controllers(objects, list(self.nodes.values()))
        for item in items:
            if item.kind == "Pod":
                if item.key not in self.pods and objects.objects.get(("Pod", item.key)) is item:
                    self.create(item, self.admitted(item))
            elif "template" in item.spec and (item.kind, item.key) not in rolling and self._was_admitted(item):
                for made in expanding.pods_of(item):
                    self.create(made, self.admitted(made), item)

    def _was_admitted(self, workload: Manifest) -> bool:
        if workload.meta["uid"] in self._others or not self.state.cluster.objects.named(
            ResourceQuota, workload.namespace
        ):
            return True
        return not object_refusal(self.state, self._view(workload))

    def admitted(self, manifest: Manifest) -> Admitted:
        admitted = admit_manifest(self.state, manifest)
        if admitted.lacks_class and not admitted.pod.node:
            raise manifest.at.error(f"{manifest}: {admitted.refusal}")
        self.objects.unread += [doubt for doubt in admitted.doubts if doubt not in self.objects.unread]
        return admitted

    def create(self, manifest: Manifest, admitted: Admitted, by: Manifest | None = None) -> str:
        """The manifest is among the objects already, and leaves them if it is refused. Gives the refusal."""
        pod, profiles = admitted.pod, self._scheduler.config.profiles
        exempt = by is None and is_running(manifest)
        if refusal := "" if exempt else admitted.refusal or over_quota(self.state, pod):
            del self.objects.objects["Pod", pod.key]
            self.objects.lives["Pod", pod.key] -= 1
            if self._reported.get(pod.key) != refusal:
                self.report("refused", manifest, refusal)
            self.refused[pod.key], self._reported[pod.key] = (pod, refusal), refusal
            return refusal
        self.room -= 1
        if self.room < 0:
            raise manifest.at.error(f"{manifest} takes the run past its limit of {MAX_PODS:,} pods")
        if by is not None:
            self.report("create", manifest, f"by {by}")
        self.refused.pop(pod.key, None)
        volumes.add_ephemeral_claims(manifest, self.objects)
        if not pod.node and all(profile.scheduler_name != pod.spec.scheduler_name for profile in profiles):
            pod = replace(pod, spec=replace(pod.spec, scheduler_name=profiles[0].scheduler_name))
        self._put(replace(pod, created_ms=pod.created_ms or self._scheduler.now_ms))
        return ""

    def _generate_claims(self) -> None:
        of = self.objects.of
        if templates := {one.key: cast(ResourceClaimTemplate, self._view(one)) for one in of("ResourceClaimTemplate")}:
            stated = {item.key for item in of("ResourceClaim")}
            for pod in [pod for pod in self.pods.values() if pod.spec.claim_sources and not pod.node]:
                if (named := self._claims.generate(pod, templates, stated)) != pod:
                    self._put(named)

    def _evict_for_taints(self) -> None:
        now_ms = self._scheduler.now_ms
        deadlines = self._evictions.deadlines(self.objects, self.pods, self.nodes, now_ms)
        for due_ms, pod, taint in deadlines:
            if due_ms <= now_ms:
                self.remove_pod(pod, f"evicted by the taint {taint} of {pod.node}")
        self.next_eviction_ms = min((due_ms for due_ms, _, _ in deadlines if due_ms > now_ms), default=None)

    def _dependents(self, manifest: Manifest) -> list[Manifest]:
        objects, key = self.objects.objects, (manifest.kind, manifest.key)
        if manifest.kind == "Namespace":
            return [item for item in objects.values() if item.namespace == manifest.name]
        if manifest.kind == "Node":
            pods = self.objects.of("Pod")
            pinned = (pod for pod in pods if pod.spec.get("nodeName") or owner_of(pod)[0] == "DaemonSet")
            slices = [
                item for item in self.objects.of("ResourceSlice") if owner_of(item) == ("Node", f"/{manifest.name}")
            ]
            return [*(pod for pod in pinned if daemon_node(pod) == manifest.name), *slices]
        if manifest.kind == CLAIM:
            provisioned = self.objects.find(VOLUME, f"pvc-{manifest.meta['uid']}")
            return [provisioned] if provisioned else []
        if manifest.kind not in WORKLOADS:
            return []
        found = [item for item in objects.values() if owner_of(item) == key]
        pods_owned = controllers.pods_by_workload(self.objects, self.pods).get(key, [])
        # The ReplicaSet that is made up for a Deployment names no owner.
        sets = dict.fromkeys(owner_of(objects["Pod", pod.key]) for pod in pods_owned)
        return [*found, *(objects["Pod", pod.key] for pod in pods_owned), *(objects[s] for s in sets if s in objects)]

    def remove_pod(self, pod: Pod, cause: str) -> None:
        if pod.key in self.pods:
            manifest = self.objects.objects["Pod", pod.key]
            self.report("delete", manifest, cause)
            self._remove(manifest)

    def _remove(self, manifest: Manifest) -> None:
        self.objects.remove(manifest)
        if manifest.kind != "Pod":
            return
        if pod := self.pods.pop(manifest.key, None):
            self._scheduler.tell(Delete("Pod", pod.uid, pod.name, pod.namespace))
        for volume in manifest.spec.get("volumes", ()):
            claim = self.objects.find(CLAIM, f"{manifest.name}-{volume.get('name')}", manifest.namespace)
            if "ephemeral" in volume and claim:
                self.delete(claim)

    def _put(self, pod: Pod) -> None:
        self.pods[pod.key] = pod
        self._scheduler.tell(Upsert(pod))
