"""From the workloads and pods of manifests to their rollouts, given the pods that a fork already has."""

import re
from typing import cast

from msgspec.structs import replace

from placelog.model.controllers import CONTROLLERS, Controller
from placelog.model.facts import Delete
from placelog.model.pod import Pod
from placelog.model.selectors import NodeAffinity, NodeTerm, Requirement
from placelog.model.workloads import Namespace
from placelog.query.words import count
from placelog.sim.admission import admit_manifest
from placelog.sim.apiserver.admission import unlimited
from placelog.sim.importers import volumes
from placelog.sim.importers.controllers import WORKLOADS, Controllers
from placelog.sim.importers.custom.autoscalers import SCALED, scale
from placelog.sim.importers.custom.owners import is_blue_green, stands_for
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.manifest import Manifest
from placelog.sim.rollouts.rollout import Rollout, kept, rollout_of
from placelog.sim.rollouts.strategy import strategy_of
from placelog.sim.rollouts.templates import Present, set_revision, sort_out, with_injected
from placelog.sim.whatif import operators
from placelog.sim.whatif.forks import warm
from placelog.sim.whatif.release import Release
from placelog.sim.whatif.world import World

_POD_SECURITY = "pod-security.kubernetes.io/enforce"
# Annotations by which Helm, Argo CD and Flux delete an object before they create it again.
_RECREATED = re.compile(r"helm\.sh/hook|argocd\.argoproj\.io/hook|Force=true|fluxcd\.io/force")


class Planner:
    """With `unbind`, a pod that names its node is left to the scheduler, and pinned there."""

    def __init__(self, world: World, inventory: Inventory, release: Release, *, unbind: bool = False) -> None:
        self._world, self._inventory, self._release, self._unbind = world, inventory, release, unbind
        self._state, self._uids = world.state, set[str]()
        self._taken: set[str] = set()
        self._unlimited: set[str] = set()
        self._changed: set[tuple[str, str]] = set()
        nodes = [node for node in self._state.cluster.nodes.views if node] if inventory.of("DaemonSet") else []
        self._nodes = sorted(nodes, key=lambda node: node.name)
        self._controllers = Controllers(inventory, self._nodes, self._taken)

    def plan(self, *, one_replica: bool) -> None:
        world, inventory = self._world, self._inventory
        sources = sorted(inventory.of("Pod", *WORKLOADS), key=lambda item: item.kind != "DaemonSet")
        theirs = operators.present_pods(world, sources)
        present = [[*world.pods({_name(one)}), *theirs.get((one.kind, one.key), ())] for one in sources]
        self._changed = operators.changed(self._state, sources, theirs)
        self._taken |= {pod.key for pods in present for pod in pods}
        for source, pods in zip(sources, present, strict=True):
            # kubectl apply leaves an unstated count as it is, which is how an HPA keeps its say.
            if source.kind in SCALED and "replicas" not in source.spec:
                stated = earlier.replicas if (earlier := self._earlier(source)) and earlier.template else None
                source.spec["replicas"] = stated or sum(not pod.terminating for pod in pods) or 1
        scale(sources, [*world.origin.autoscalers, *inventory.autoscalers])
        for source, pods in zip(sources, present, strict=True):
            count_key = "parallelism" if source.kind == "Job" else "replicas"
            if one_replica and source.kind != "Pod":
                source.spec[count_key] = 1
            wanted = {"Pod": 1, "DaemonSet": len(self._nodes)}.get(source.kind) or source.spec.get(count_key, 1)
            if len(self._uids) + wanted > (most := world.most_new_pods):
                raise source.at.error(f"{source} takes the pods to be created past the limit of {most:,}")
            if not one_replica and (field := self._immutable_change(source)):
                self._release.refused_objects.append(f"the API server would refuse {source}: its {field} cannot change")
            self._plan(source, [] if one_replica else pods)
        inventory.note("No node is eligible for", [*{str(one): one for one in self._controllers.without_nodes}])
        if not self._state.feed.epoch:  # files are often sketches, so their pods are let through
            inventory.note("A real API server refuses a request that has no equal limit, for", sorted(self._unlimited))
        pods = [pod for rollout in self._release.rollouts for pod in rollout.held]
        spaces = (self._state.cluster.objects.get(Namespace, name) for name in sorted({pod.namespace for pod in pods}))
        guarded = [one.name for one in spaces if one and one.labels.get(_POD_SECURITY, "privileged") != "privileged"]
        inventory.note("Pod Security is not checked, and is enforced in", guarded)
        warm(world.origin.state, pods)

    def _earlier(self, source: Manifest) -> Controller | None:
        return self._state.cluster.objects.get(CONTROLLERS[source.kind], source.name, source.namespace)

    def _immutable_change(self, source: Manifest) -> str:
        if source.kind in ("Pod", "ReplicationController") or stands_for(source) or not (was := self._earlier(source)):
            return ""
        now = cast(Controller, source.view())
        if source.kind != "Job" and None not in (was.selector, now.selector) and was.selector != now.selector:
            return "selector"
        if self._state.feed.lacks(source.kind) or _RECREATED.search(str(source.meta.get("annotations"))):
            return ""
        before, after = (getattr(view, "immutable", {}) for view in (was, now))
        return next((name for name in sorted(before | after) if before.get(name) != after.get(name)), "")

    def _plan(self, source: Manifest, pods: list[Pod]) -> None:
        release, notes = self._release, self._inventory.notes
        for pod in (pod for pod in pods if pod.terminating):
            self._world.sandbox.tell(Delete("Pod", pod.uid))
            release.removed.append(pod)
        pods = [pod for pod in pods if not pod.terminating]
        if pods and source.kind == "Job" and is_blue_green(source):  # a change brings a second cluster
            if (source.namespace, stands_for(source)) in self._changed:
                notes.append(f"{count(len(pods), 'old pod')} of {stands_for(source)} would run beside the new ones")
                pods = []
            else:
                release.unsure[len(release.rollouts)] = self._rollout(source, Present([], []))
        elif pods and source.kind == "Job" and (source.namespace, stands_for(source)) in self._changed:
            release.beside[len(release.rollouts)] = self._rollout(source, Present([], []))
        present, strategy = Present(pods, []), strategy_of(source, 1, self._state.cluster.minor)
        if pods and source.kind not in ("Pod", "Job"):
            present = sort_out(self._state, cast(Controller, source.view()), pods)
        elif source.spec.get("paused"):
            notes.append(f"{source} is paused, and is counted as if it were resumed")
        stay = kept(strategy, present.old)
        old = [pod for pod in present.old if not kept(strategy, [pod])]
        if not present.sure and not strategy.keeps:
            release.unsure[len(release.rollouts)] = self._rollout(source, present._replace(old=pods, current=[]))
            notes.append(f"The template of {source} looks unchanged, so its pods stay")
        elif stay:
            release.put_off[len(release.rollouts)] = self._rollout(source, present)
            notes.append(f"{count(len(stay), 'pod')} of {source} would keep the old template, as {strategy.keeps}")
        release.rollouts.append(rollout := self._rollout(source, present._replace(old=old), stay))
        if old:
            how = "at once" if rollout.strategy.at_once else f"in turn ({rollout.strategy})"
            notes.append(f"{source} replaces {count(len(old), 'present pod')} {how}")
        if present.injected:
            notes.append(f"New pods of {source} get room for the containers added to {present.injected[0].key}")

    def _rollout(self, source: Manifest, present: Present, stay: list[Pod] | None = None) -> Rollout:
        """Without `stay` it is only a trial, which leaves the names and UIDs of its pods free."""
        old, current, is_deployment = present.old, present.current, source.kind == "Deployment"
        set_revision(source, [*old, *(stay or ())], current)
        manifests = [source] if source.kind == "Pod" else self._controllers.pods_of(source)
        made = (self._admitted(manifest, index) for index, manifest in enumerate(manifests, len(self._uids)))
        wanted = [with_injected(pod, present) for pod in made if not pod.finished]
        for manifest in manifests if stay is None else ():
            self._uids.remove(self._inventory.objects.pop(("Pod", manifest.key)).meta["uid"])
        strategy = strategy_of(source, len(wanted), self._state.cluster.minor)
        if is_deployment and stay:  # a paused one scales the template that it has
            wanted = _copies(stay[-1], len(wanted))
        rollout = rollout_of(source.kind, source.key, strategy, old, [*current, *(stay or ())], wanted)
        if is_deployment and not strategy.at_once and not current and len({one.owner for one in old}) == 1:
            rollout.early = _copies(old[-1], len(wanted) - len(old))
        return rollout

    def _admitted(self, manifest: Manifest, index: int) -> Pod:
        world, meta = self._world, manifest.meta
        world.check()
        while meta["uid"] in self._uids or self._state.pods.get(meta["uid"]):  # people copy a dumped pod
            meta["uid"] += f"/{index}"
        self._uids.add(meta["uid"])
        manifest.stored = False  # it is created anew
        pod, refusal, doubts, lacks_class = admit_manifest(self._state, manifest, recorded=bool(self._state.feed.epoch))
        volumes.add_ephemeral_claims(manifest, self._inventory)
        self._release.refusals[pod.uid] = refusal
        self._unlimited |= unlimited(manifest.spec)
        self._release.lacks_class |= lacks_class and bool(self._state.feed.lacks("PriorityClass"))
        world.unread += [doubt for doubt in doubts if doubt not in world.unread]
        return replace(_unbound(pod) if self._unbind else pod, created_ms=world.sandbox.now_ms + index)


def _name(source: Manifest) -> str:
    return source.key if source.kind == "Pod" else f"{source.namespace}/{source.kind}/{source.name}"


def _copies(pod: Pod, number: int) -> list[Pod]:
    """Their ephemeral volumes are left out."""
    spec = replace(pod.spec, claims=tuple(use for use in pod.spec.claims if not use.ephemeral))
    shared = {name: getattr(pod, name) for name in ("namespace", "labels", "owner", "priority_class", "created_ms")}
    return [Pod(uid=f"{pod.uid}/copy/{n}", name=f"{pod.name}-copy-{n}", spec=spec, **shared) for n in range(number)]


def _unbound(pod: Pod) -> Pod:
    """A pod with a nodeName passes no scheduler, but whether it fits there is still the question."""
    pod = replace(pod, terminating=False, nominated_node="", gpus=(), unready="")
    if not pod.node:
        return pod
    own, here = pod.spec.node_affinity, Requirement("metadata.name", "In", (pod.node,))
    terms = own.required if own and own.required else (NodeTerm(),)  # the kubelet checks these
    pin = NodeAffinity(tuple(replace(term, fields=(*term.fields, here)) for term in terms))
    return replace(pod, node="", spec=replace(pod.spec, node_affinity=pin))
