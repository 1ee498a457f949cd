"""A scenario's rollouts. They are planned anew after each operation, from the templates that pods were made from."""

from dataclasses import replace
from typing import TYPE_CHECKING

from placelog.model.pod import Pod
from placelog.sim.admission import Admitted
from placelog.sim.importers.controllers import Controllers
from placelog.sim.importers.custom.owners import stands_for
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.manifest import Json, Manifest
from placelog.sim.rollouts.rollout import Rollout, kept, rollout_of
from placelog.sim.rollouts.strategy import ROLLED_OUT, strategy_of
from placelog.sim.rollouts.templates import set_revision
from placelog.sim.scenario.controllers import CLAIM, pods_by_workload

if TYPE_CHECKING:
    from placelog.sim.scenario.world import World


class Rollouts:
    def __init__(self, world: "World") -> None:
        self._world = world
        self._seen: dict[tuple[str, str], tuple[Manifest, Json]] = {}  # each workload, and its template as written
        self._made_from: dict[str, Json] = {}  # by UID, for the pods that a template has changed under
        self._running: list[tuple[Rollout, _Site]] = []
        self.has_claims = False

    def begin(self, workload: Manifest) -> None:
        """Its template has changed."""
        world, key = self._world, (workload.kind, workload.key)
        if key not in self._seen:
            return
        earlier, template = self._seen[key]
        if workload.kind == "Deployment" and all(rollout.name != str(workload) for rollout, _ in self._running):
            # It scales the template that it has before it rolls.
            spec = earlier.spec | {"replicas": workload.spec.get("replicas", 1)}
            scaled = replace(earlier, body=earlier.body | {"spec": spec})
            if spec["replicas"] <= world.room and not strategy_of(workload, 1, 0).at_once:
                for made in Controllers(world.objects, []).pods_of(scaled):
                    world.create(made, world.admitted(made), workload)
        for pod in pods_by_workload(world.objects, world.pods).get(key, ()):
            self._made_from.setdefault(pod.uid, template)

    def plan(self, workloads: list[Manifest], owned: dict[tuple[str, str], list[Pod]]) -> set[tuple[str, str]]:
        """Gives the kinds and keys of the workloads that are being rolled."""
        world, self._running, self._seen = self._world, [], {}
        for workload in (one for one in workloads if one.kind in ROLLED_OUT):
            written = world.objects.written.get(workload.meta["uid"], {}) if not stands_for(workload) else {}
            template = (written or workload.at.value)["spec"]["template"]
            self._seen[workload.kind, workload.key] = workload, template
            pods = owned.get((workload.kind, workload.key), [])
            if self._made_from:
                self._plan(workload, template, pods)
        self.has_claims = any(pod.spec.claim_sources for rollout, _ in self._running for pod in rollout.held[:1])
        return {(site.workload.kind, site.workload.key) for _, site in self._running}

    def _plan(self, workload: Manifest, template: Json, pods: list[Pod]) -> None:
        world, minor = self._world, self._world.state.cluster.minor
        active = [pod for pod in pods if not pod.finished and not pod.terminating]
        outdated = {pod.uid: pod for pod in active if self._made_from.get(pod.uid, template) != template}
        set_revision(workload, list(outdated.values()), [pod for pod in active if pod.uid not in outdated])
        for pod in kept(strategy_of(workload, 1, minor), list(outdated.values())):
            del outdated[pod.uid]
        if not outdated:
            return
        for pod in pods if workload.kind == "StatefulSet" else ():  # whose names are needed
            if pod.finished or pod.terminating:
                world.remove_pod(pod, f"{workload} no longer wants it")
        site, current = _Site(world, workload), [pod for pod in active if pod.uid not in outdated]
        wanted = [admitted.pod for _, admitted in site.wanted.values()]
        strategy = strategy_of(workload, len(wanted), minor)
        rollout = rollout_of(workload.kind, workload.key, strategy, list(outdated.values()), current, wanted)
        self._running.append((rollout, site))

    @property
    def size(self) -> int:
        return sum(rollout.size for rollout, _ in self._running)

    def advance(self) -> bool:
        return sum(rollout.advance(site) for rollout, site in self._running) > 0

    def stuck(self) -> list[tuple[Manifest, str]]:
        return [(site.workload, cause) for rollout, site in self._running if (cause := rollout.stuck(site))]


class _Site:
    """One workload's. Its new pods are made apart, and join the scenario's objects as they are created."""

    def __init__(self, world: "World", workload: Manifest) -> None:
        self._world, self.workload, self._made = world, workload, Inventory()
        taken = {*world.pods, *world.objects.retired}
        manifests = Controllers(self._made, list(world.nodes.values()), taken).pods_of(workload)
        for manifest in manifests:
            world.objects.give_uid(manifest)
        self.wanted: dict[str, tuple[Manifest, Admitted]] = {one.key: (one, world.admitted(one)) for one in manifests}

    def find(self, pod: Pod) -> Pod | None:
        found = self._world.pods.get(pod.key)
        return found if found and found.uid == pod.uid else None

    def create(self, pod: Pod) -> str:
        objects, (manifest, admitted) = self._world.objects, self.wanted[pod.key]
        needs = [("ReplicaSet", pod.owner.name if pod.owner else ""), *((CLAIM, use.claim) for use in pod.spec.claims)]
        for kind, name in needs:
            if (made := self._made.find(kind, name, pod.namespace)) and not objects.find(kind, name, pod.namespace):
                objects.add(made)
        objects.add(manifest)
        return self._world.create(manifest, admitted, self.workload)

    def remove(self, pod: Pod, *, awaited: bool) -> None:
        if self.find(pod):
            self._world.remove_pod(pod, f"the template of {self.workload} changed")
