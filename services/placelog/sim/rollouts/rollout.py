"""The pace at which each controller takes old pods away and creates new ones. A placed new pod is ready at once."""

import copy
import hashlib
import heapq
from collections import Counter
from collections.abc import Iterable
from typing import Protocol, Self

from placelog.model.pod import Pod
from placelog.sim.rollouts.strategy import Strategy

_READINESS = ("Pending", "Running", "")


class Site(Protocol):
    """The cluster that a rollout acts on. Its owner runs the scheduler between one `advance` and the next."""

    def find(self, pod: Pod) -> Pod | None:
        """As it is now."""

    def create(self, pod: Pod) -> str:
        """Gives the API server's refusal, if there is one."""

    def remove(self, pod: Pod, *, awaited: bool) -> None:
        """Unless its end is `awaited`, new pods come while it still terminates."""


def _is_available(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.node) and not pod.unready


class Rollout:
    """This one replaces all pods at once."""

    def __init__(self, name: str, strategy: Strategy, old: list[Pod], current: list[Pod], wanted: list[Pod]) -> None:
        """The `old` pods are to be replaced, and the `current` ones stay. `wanted` are all, as if there were none."""
        self.name, self.strategy, self.size = name, strategy, len(wanted)
        self.old, self.current = list(old), list(current)
        self.held = self._lacking(wanted)  # back by the strategy
        self.due: dict[str, tuple[Pod, str]] = {}  # by UID: to be created, with the last refusal
        self.down = {pod.uid: pod for pod in current}  # of the current ones, those not yet seen available
        self.early: list[Pod] = []  # of the old template, which a Deployment scales up before it rolls
        self.salt = 0  # another breaks the controller's ties another way
        self.had_choice = False

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({name: part.copy() for name, part in vars(self).items() if isinstance(part, list | dict)})
        return twin

    def scale_up_old(self, site: Site) -> bool:
        """Says whether any pod was created."""
        created, self.early = [pod for pod in self.early if not site.create(pod)], []
        self.old += created
        return bool(created)

    def advance(self, site: Site) -> bool:
        """Says whether any pod came or went."""
        before = len(self.old), len(self.current)
        self.down = {uid: pod for uid, pod in self.down.items() if not _is_available(site.find(pod))}
        self._pace(site)
        self._create(site)
        return before != (len(self.old), len(self.current))

    def hurry(self, site: Site) -> None:
        """Skip to where it needs most room: all new pods, and as many old ones as the surge keeps beside them."""
        self._remove(site, self.old[self.strategy.surge :])
        self._release(self.held)
        self._create(site)

    def stuck(self, site: Site) -> str:
        """Once it no longer advances: why, if pods are left to replace or to create in their turn."""
        if not self.held and not (self.old and (self.due or self.down)):
            return ""
        waits = [(pod, "is refused") for pod, _ in self.due.values()]
        for pod in (*self.down.values(), *self.old):
            if not _is_available(now := site.find(pod)):
                waits.append((pod, "was preempted" if now is None else "is not ready" if now.node else "is pending"))
        pod, state = waits[0]
        return f"the rollout of {self.name} is stuck, as {pod.key} {state} ({self.strategy})"

    def _lacking(self, wanted: list[Pod]) -> list[Pod]:
        return wanted[: max(len(wanted) - len(self.current), 0)]

    def _pace(self, site: Site) -> None:
        self._remove(site, self.old)
        self._release(self.held)

    def _create(self, site: Site) -> None:
        for pod, _ in list(self.due.values()):
            if refusal := site.create(pod):
                self.due[pod.uid] = pod, refusal
            else:
                del self.due[pod.uid]
                self.current.append(pod)
                self.down[pod.uid] = pod

    def _release(self, pods: Iterable[Pod]) -> None:
        if released := {pod.uid: (pod, "") for pod in pods}:
            self.due |= released
            self.held = [pod for pod in self.held if pod.uid not in released]

    def _remove(self, site: Site, pods: Iterable[Pod], *, awaited: bool = True) -> None:
        if gone := {pod.uid: pod for pod in pods}:
            self.old = [pod for pod in self.old if pod.uid not in gone]
            self.current = [pod for pod in self.current if pod.uid not in gone]
            for uid, pod in gone.items():
                self.down.pop(uid, None)
                site.remove(pod, awaited=awaited)


class _Counted(Rollout):
    """A Deployment keeps its pods under replicas plus surge, and its available ones over replicas less the rest."""

    def _pace(self, site: Site) -> None:
        self._remove(site, self._first_to_go(site, self.current, len(self.current) - self.size), awaited=False)
        if self.strategy.at_once:
            super()._pace(site)
            return
        available = len(self.current) - len(self.down)
        spare = len(self.old) + available - max(self.size - self.strategy.unavailable, 0)
        if self.strategy.blue_green and available < self.size:
            self._release(self.held)
            return
        self._remove(site, self._first_to_go(site, self.old, spare), awaited=False)
        room = self.size + self.strategy.surge - len(self.old) - len(self.current) - len(self.due)
        self._release(self.held[: max(room, 0)])

    def _first_to_go(self, site: Site, pods: list[Pod], count: int) -> list[Pod]:
        """As a ReplicaSet chooses: the pending, the unready, those that share a node with most others, then any."""
        if not 0 < count < len(pods):
            return pods[: max(count, 0)]
        self.had_choice = True
        now = {pod.uid: site.find(pod) for pod in (*self.old, *self.current)}
        crowd = Counter(pod.node for pod in now.values() if pod)
        old_crowd = Counter(pod.node for was in pods if (pod := now[was.uid]))

        def rank(was: Pod) -> tuple[int, ...]:
            pod = now[was.uid]
            if pod is None or not pod.node:
                return ()
            chance = hashlib.sha256(f"{self.salt}{pod.uid}".encode()).digest()[0] if self.salt else 0
            return _READINESS.index(pod.unready), -crowd[pod.node], chance, -old_crowd[pod.node], -pod.created_ms

        return heapq.nsmallest(count, pods, key=rank)


def ordinal(pod: Pod) -> int:
    digits = pod.name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else -1


class _ByOrdinal(Rollout):
    """A StatefulSet fills vacancies from the lowest ordinal, and then replaces from the highest."""

    def _lacking(self, wanted: list[Pod]) -> list[Pod]:
        self._names, taken = {pod.name for pod in wanted}, {pod.name for pod in self.current}
        return [pod for pod in wanted if pod.name not in taken]

    def _pace(self, site: Site) -> None:
        ordered, most, taken = self.strategy.ordered, self.strategy.unavailable, {pod.name for pod in self.old}
        down = [*self.down.values(), *(pod for pod in self.old if not _is_available(site.find(pod)))]
        down = [pod for pod in down if pod.name in self._names] + [pod for pod, _ in self.due.values()]
        vacant = [pod for pod in self.held if pod.name not in taken]
        if ordered and (down or vacant):
            self._release(pod for pod in vacant[:1] if all(ordinal(pod) < ordinal(other) for other in down))
            return
        self._release(vacant)
        self._remove(site, [pod for pod in (*self.old, *self.current) if pod.name not in self._names])
        turns = sorted(self.old, key=ordinal, reverse=True)
        # One at a time, it looks no further down than the pod whose turn it is.
        ahead = [pod for pod in (*down, *vacant) if most > 1 or not turns or ordinal(pod) > ordinal(turns[0])]
        self._remove(site, turns[: max(most - len(ahead), 0)])


def node_of(pod: Pod) -> str:
    """That a DaemonSet's pod is on, or is pinned to."""
    terms = pod.spec.node_affinity.required or () if pod.spec.node_affinity else ()
    return pod.node or next((value for term in terms for need in term.fields for value in need.values), "")


class _ByNode(Rollout):
    """A DaemonSet replaces its pods on a few nodes at a time. With a surge the new pod comes first."""

    def _lacking(self, wanted: list[Pod]) -> list[Pod]:
        served = set(map(node_of, self.current))
        self._old_on = {node_of(pod): pod for pod in self.old}
        self._beside = [pod for pod in self.current if node_of(pod) in self._old_on]
        self._begun = False
        return [pod for pod in wanted if node_of(pod) not in served]

    def _pace(self, site: Site) -> None:
        if not self._begun:
            self._begun = True
            nodes = set(map(node_of, (*self.held, *self.current)))
            self._remove(site, [pod for pod in self.old if node_of(pod) not in nodes or self._old_for(pod) is not pod])
            self._replace(site, [pod for pod in self.held if not _is_available(self._old_now(site, pod))])
        waiting = self.down.keys() | self.due.keys()
        self._remove(site, filter(None, [self._old_for(pod) for pod in self._beside if pod.uid not in waiting]))
        self._beside = [pod for pod in self._beside if pod.uid in waiting]
        surge = self.strategy.surge
        room = surge - len(self._beside) if surge else self.strategy.unavailable - len(waiting)
        self._replace(site, self.held[: max(room, 0)])

    def _replace(self, site: Site, pods: list[Pod]) -> None:
        if self.strategy.surge:
            self._beside += filter(self._old_for, pods)
        else:
            self._remove(site, filter(None, map(self._old_for, pods)))
        self._release(pods)

    def _old_for(self, pod: Pod) -> Pod | None:
        return self._old_on.get(node_of(pod))

    def _old_now(self, site: Site, pod: Pod) -> Pod | None:
        return site.find(old) if (old := self._old_for(pod)) else None


def rollout_of(
    kind: str, key: str, strategy: Strategy, old: list[Pod], current: list[Pod], wanted: list[Pod]
) -> Rollout:
    """A workload's first pods are all created at once, so that an answer tells of each."""
    paced = {"StatefulSet": _ByOrdinal, "DaemonSet": _ByNode, "Job": Rollout, "Pod": Rollout}.get(kind, _Counted)
    return (paced if old or current else Rollout)(f"{kind} {key}", strategy, old, current, wanted)


def kept(strategy: Strategy, old: list[Pod]) -> list[Pod]:
    """The old pods that the strategy leaves as they are."""
    return [pod for pod in old if strategy.keeps and (not strategy.partition or ordinal(pod) < strategy.partition)]
