"""Carrying out what manifests call for: the controllers and the scheduler take turns in a fork, until both are idle."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from msgspec import structs

from placelog.engine import State
from placelog.model.admission import ResourceQuota
from placelog.model.controllers import Deployment, StatefulSet
from placelog.model.decisions import Decision
from placelog.model.facts import Delete, Upsert
from placelog.model.pod import Pod
from placelog.model.storage import PersistentVolumeClaim
from placelog.sim.admission import Creator, admit, keep_charged
from placelog.sim.attachments import multi_attach
from placelog.sim.rollouts.rollout import Rollout
from placelog.sim.whatif import shared_disks
from placelog.sim.whatif.world import World

_OTHER_ORDERS = 6  # of removing old pods that are tried, as the controller breaks ties by chance
_PODS_IN_OTHER_ORDERS = 1000  # a large rollout is tried in fewer


@dataclass
class Release:
    rollouts: list[Rollout] = field(default_factory=list)  # one for each workload or bare pod
    # By position, the rollouts as they would be if pods that stay were replaced after all.
    unsure: dict[int, Rollout] = field(default_factory=dict)  # their templates only look unchanged
    put_off: dict[int, Rollout] = field(default_factory=dict)  # their strategies keep old pods
    beside: dict[int, Rollout] = field(default_factory=dict)  # and as they would be if an operator's old pods stayed
    creator: Creator = field(default_factory=Creator)
    refusals: dict[str, str] = field(default_factory=dict)  # by UID, those that no other pod has a part in
    refused_objects: list[str] = field(default_factory=list)
    lacks_class: bool = False  # a pod is refused for a class that the cluster may have
    removed: list[Pod] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    def copy(self) -> "Release":
        return replace(
            self,
            rollouts=[rollout.copy() for rollout in self.rollouts],
            creator=Creator(dict(self.creator.uncreated)),
            removed=list(self.removed),
            decisions=list(self.decisions),
        )

    def run(self, world: World) -> None:
        """If no pod is replaced, the new ones are only created."""
        if not any(rollout.old or rollout.current for rollout in self.rollouts):
            _Fork(world, self).advance()
            return
        before, start = world.fork(), self.copy()
        self.resume(world)
        if self.failure(world):
            return
        if any(one.held for one in start.rollouts) and (rival := next(self._rivals(before), None)):
            world.unread.append(f"{rival} lacks pods for want of quota, and may take what old pods give up")
        if cause := start._failure_with(before, self.unsure):
            names = ", ".join(rollout.name for rollout in list(self.unsure.values())[:3])
            world.unread.append(
                f"The template of {names} looks unchanged, but env, commands, probes and the like are not compared. "
                f"If they changed, {cause}"
            )
        if cause := start._failure_with(before, self.beside):
            world.unread.append(f"How an operator replaces its pods is not modelled, and beside the old ones {cause}")
        if cause := start._failure_with(before, self.put_off):
            world.notes.append(f"Once the pods that keep an old template are replaced too, {cause}")
        rolling = [index for index, one in enumerate(start.rollouts) if one.old and one.held]
        for index in rolling[:_OTHER_ORDERS] if len(start.rollouts) > 1 else ():
            if cause := start._failure_if_last(before, index):
                world.unread.append(f"It depends on which controller acts first. In one order, {cause}")
                break
        choosing = {index: start.rollouts[index] for index, one in enumerate(self.rollouts) if one.had_choice}
        for salt in range(1, min(_OTHER_ORDERS, 1 + _PODS_IN_OTHER_ORDERS // (len(self.pods()) + 1)) + 1):
            if cause := start._failure_with(before, choosing, salt):
                world.unread.append(f"It depends on which old pods the controller removes first. In one order, {cause}")
                break

    def resume(self, world: World) -> None:
        fork = _Fork(world, self)
        if sum(rollout.scale_up_old(fork) for rollout in self.rollouts):
            fork.settle()
        acted = True
        while acted:
            acted = fork.advance()
            acted = fork.settle() or acted

    def hurry(self, world: World) -> None:
        """So that every pod which needs room waits for it."""
        fork = _Fork(world, self)
        for rollout in self.rollouts:
            if rollout.stuck(fork):
                rollout.hurry(fork)

    def stuck(self, world: World) -> list[str]:
        fork = _Fork(world, self)
        return [cause for rollout in self.rollouts if (cause := rollout.stuck(fork))]

    def uncreated(self) -> list[tuple[Pod, str]]:
        """With the reason."""
        found = [due for rollout in self.rollouts for due in rollout.due.values()]
        for rollout in self.rollouts:
            names, why = {pod.name for pod in rollout.old}, f"as the rollout of {rollout.name} is stuck"
            found += [(pod, f"not {'replaced' if pod.name in names else 'created'}, {why}") for pod in rollout.held]
        return found

    def pods(self) -> list[Pod]:
        """Those of the workloads that were created, or stay."""
        return [pod for rollout in self.rollouts for pod in rollout.current]

    def failure(self, world: World) -> str:
        """Empty if every pod has a node."""
        causes = [*self.stuck(world), *(f"{pod.key} is not created: {why}" for pod, why in self.uncreated()[:1])]
        causes += [f"{pod.key} gets no node" for pod in self.pods() if not world.state.resident(pod.uid)][:1]
        causes += (
            f"{pod.key} cannot start: {why}" for pod in self.pods() if (why := self.unattached(world.state, pod))
        )
        return causes[0] if causes else ""

    def unattached(self, state: State, pod: Pod) -> str:
        """Why a new pod that has a node cannot start there."""
        now = state.resident(pod.uid) if pod.uid in self.refusals else None
        return multi_attach(state, now, now.node) if now else ""

    def _rivals(self, world: World) -> Iterator[str]:
        objects, own = world.state.cluster.objects, {rollout.name for rollout in self.rollouts}
        for namespace in sorted({pod.namespace for pod in self.removed}):
            for kind in (Deployment, StatefulSet) if objects.named(ResourceQuota, namespace) else ():
                for _, one in sorted(objects.named(kind, namespace).items()):
                    name, pods = f"{one.kind} {one.key}", world.pods({f"{namespace}/{one.kind}/{one.name}"})
                    is_short = one.template and name not in own and len(pods) < (one.replicas or 0)
                    if is_short and "exceeded quota" in admit(world.state, one.pod_manifest("next", "next")).refusal:
                        yield name

    def _failure_if_last(self, world: World, index: int) -> str:
        """The others' first pods may take the room or quota that this rollout's surge needs."""
        world, trial = world.fork(), self.copy()
        last, fork = trial.rollouts.pop(index), _Fork(world, trial)
        fork.advance()
        fork.settle()
        trial.rollouts.append(last)
        trial.resume(world)
        return trial.failure(world)

    def _failure_with(self, world: World, others: dict[int, Rollout], salt: int = 0) -> str:
        if not others:
            return ""
        world, rollouts = world.fork(), [others.get(index, own) for index, own in enumerate(self.rollouts)]
        trial = replace(self, rollouts=rollouts).copy()
        for rollout in trial.rollouts:
            rollout.salt = salt
        doubts = len(world.unread)
        trial.resume(world)
        return trial.failure(world) or "".join(world.unread[doubts:][:1])


class _Fork:
    """The site of a release's rollouts."""

    def __init__(self, world: World, release: Release) -> None:
        self._world, self._release = world, release
        self._terminating: list[Pod] = []

    def find(self, pod: Pod) -> Pod | None:
        state = self._world.state
        now = state.resident(pod.uid)
        if now and self._release.unattached(state, pod):
            return structs.replace(now, unready="Pending")
        return now or state.pods.get(pod.uid)

    def create(self, pod: Pod) -> str:
        world, release = self._world, self._release
        world.check()
        if not (refusal := release.refusals.get(pod.uid) or release.creator.create(world.sandbox, pod)):
            world.added.append(pod.uid)
        return refusal

    def remove(self, pod: Pod, *, awaited: bool) -> None:
        if (now := self.find(pod)) is None:
            return
        self._release.removed.append(pod)
        if awaited or not now.node:
            self._delete(pod)
        else:
            self._world.sandbox.tell(Upsert(structs.replace(now, terminating=True)))
            self._terminating.append(pod)

    def advance(self) -> bool:
        return sum(rollout.advance(self) for rollout in self._release.rollouts) > 0

    def settle(self) -> bool:
        """New pods are first tried while the old ones still terminate. Says whether any was placed."""
        world, release = self._world, self._release
        decisions = world.sandbox.settle(world.check).decisions
        if self._terminating:
            for pod in self._terminating:
                self._delete(pod)
            self._terminating = []
            decisions += world.sandbox.settle(world.check).decisions
        release.decisions += decisions
        world.unread += shared_disks.judge(world.sandbox, decisions)[1]
        if victims := {victim.uid for one in decisions for victim in one.victims}:
            victims -= {pod.uid for one in release.rollouts for pod in (*one.old, *one.current)}
            for pod in filter(None, map(world.origin.state.pods.get, sorted(victims))):
                if pod.owner and not pod.terminating:
                    keep_charged(world.sandbox, pod)
        return any(one.result == "placed" for one in decisions)

    def _delete(self, pod: Pod) -> None:
        sandbox = self._world.sandbox
        sandbox.tell(Delete("Pod", pod.uid))
        for use in pod.spec.claims:
            claim = sandbox.state.cluster.objects.get(PersistentVolumeClaim, use.claim, pod.namespace)
            if use.ephemeral and claim and claim.owner_uid == pod.uid:
                sandbox.tell(Delete(claim.kind, claim.uid))
