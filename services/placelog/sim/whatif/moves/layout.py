"""Where pods might go, by arithmetic alone. The mover then carries a layout out, and has the last word."""

import copy
from collections.abc import Hashable, Iterable

import numpy as np
from msgspec.structs import replace

from placelog.engine import Column, Mask, amounts_of, spare, supply
from placelog.model.pod import Pod
from placelog.sim.whatif.answers import Blocker
from placelog.sim.whatif.moves.mover import Mover
from placelog.sim.whatif.moves.objections import Planner

_NODES_EMPTIED_IN_PART = 4  # how many are tried when no one pod's leaving makes enough room


def _likeness(pod: Pod) -> Hashable:
    """Equal for pods that may be evicted alike, and whose replacements may go to the same nodes."""
    spec = pod.spec
    by_place = spec.claims or spec.spread or spec.affinity or spec.anti_affinity or spec.host_ports
    if by_place or pod.workload.startswith("StatefulSet/"):
        return pod.uid
    return pod.namespace, pod.owner, id(spec), id(pod.labels), pod.guards, pod.unready, pod.gang


class Layout:
    """Pods are known by their index in `pods`, and nodes by their row. Amounts are by resource, then pod or node."""

    def __init__(self, mover: Mover, wanting: Iterable[Pod] = ()) -> None:
        cluster = mover.sandbox.state.cluster
        nodes, self._mover = cluster.nodes, mover
        self.pods = sorted(
            (pod for pod in cluster.residents.everyone() if not pod.is_daemon),
            key=lambda pod: (pod.node, pod.namespace, pod.owner.name if pod.owner else "", pod.name),
        )
        by_spec = {id(pod.spec): pod for pod in (*self.pods, *wanting)}
        amounts = {key: amounts_of(cluster, pod) for key, pod in by_spec.items()}
        self.resources = sorted({"pods", *(name for one in amounts.values() for name in one)})
        table = np.array([[one.get(name, 0) for one in amounts.values()] for name in self.resources], np.int64)
        position = {key: index for index, key in enumerate(amounts)}
        self.size = np.ascontiguousarray(table[:, [position[id(pod.spec)] for pod in self.pods]])
        self.free = np.array([spare(cluster, name) for name in self.resources])
        self.capacity = np.array([supply(cluster, name) * nodes.present for name in self.resources], np.float64)
        # A resource weighs by how scarce it is, so that sizes of several resources compare.
        total = np.maximum(self.capacity.sum(axis=1), 1)
        self.scale = (self.size.sum(axis=1, dtype=np.float64) / total + 1e-3) / total
        self.weight = self.scale @ self.size
        self.home = np.array([nodes.rows[pod.node] for pod in self.pods], np.intp)
        self.at = self.home.copy()  # -1 while a pod looks for a node
        self.open = np.array([view is not None and not view.unschedulable for view in nodes.views], np.bool_)
        self.moves = 0
        now_ms = mover.sandbox.now_ms
        self.blockers = {i: found for i, pod in enumerate(self.pods) if (found := Planner().objection(pod, now_ms))}
        self.pinned = np.array([pod.terminating or pod.preempted for pod in self.pods], np.bool_)
        self.pinned[list(self.blockers)] = True
        self._tie_break = nodes.hashes / 2.0**64 * 1e-12
        self._reaches: dict[int, Mask] = {}
        self._of_like: dict[Hashable, Mask | Blocker] = {}

    def fork(self) -> "Layout":
        """Forks share what they learn of which pods cannot move."""
        twin = copy.copy(self)
        twin.free, twin.at, twin.open = self.free.copy(), self.at.copy(), self.open.copy()
        return twin

    def size_of(self, pod: Pod) -> Column:
        amounts = amounts_of(self._mover.sandbox.state.cluster, pod)
        return np.array([amounts.get(name, 0) for name in self.resources], np.int64)

    def on(self, row: int) -> list[int]:
        return list(np.flatnonzero(self.at == row).tolist())

    def can_move(self, index: int) -> bool:
        if not self.pinned[index] and index not in self._reaches:
            pod = self.pods[index]
            if (like := _likeness(pod)) not in self._of_like:
                self._of_like[like] = self._mover.reach(pod)
            if isinstance(reach := self._of_like[like], Blocker):
                self.pin(index, replace(reach, pod=pod.key, node=pod.node))
            else:
                self._reaches[index] = reach
        return not self.pinned[index]

    def pin(self, index: int, why: Blocker) -> None:
        self.pinned[index], self.blockers[index] = True, why

    def with_room(self, size: Column, free: Column | None = None) -> Mask:
        asked = size > 0
        roomy: Mask = self.open & ((self.free if free is None else free)[asked] >= size[asked, None]).all(axis=0)
        return roomy

    def put(self, index: int, row: int) -> None:
        """Row -1 takes the pod off its node."""
        before, home = self.at.item(index), self.home.item(index)
        if before >= 0:
            self.free[:, before] += self.size[:, index]
        if row >= 0:
            self.free[:, row] -= self.size[:, index]
        self.at[index] = row
        self.moves += (row != home) - (before != home)

    def rehome(self, leaving: list[int], max_moves: int, effort: int) -> bool:
        """Find these pods other open nodes, the largest first. Up to `effort` times, one may displace others.

        A pod that often finds no node becomes costly to displace, so the hard ones end up placed. After a failure
        the layout is of no further use.
        """
        if not all(map(self.can_move, leaving)):
            return False
        pool, misses = list(leaving), np.zeros(len(self.pods))
        for index in pool:
            self.put(index, -1)
        while pool:
            self._mover.check()
            pool.sort(key=self.weight.item)
            index = pool.pop()
            allowed = self.allowed(index)
            rows = np.flatnonzero(allowed & self.with_room(self.size[:, index]))
            if len(rows):
                tightest = rows.item((self.scale @ self.free[:, rows] + self._tie_break[rows]).argmin())
                self.put(index, self.home.item(index) if self.home[index] in rows else tightest)
                continue
            effort, misses[index] = effort - 1, misses[index] + 1
            displaced = self._displaced_by(index, allowed, misses, max_moves - self.moves) if effort >= 0 else []
            if not displaced:
                return False
            row = self.at.item(displaced[0])
            for other in displaced:
                self.put(other, -1)
            self.put(index, row)
            pool += displaced
        return self.moves <= max_moves

    def allowed(self, index: int) -> Mask:
        allowed, pod = self._reaches[index] & self.open, self.pods[index]
        if pod.spec.anti_affinity or pod.spec.host_ports:  # its reach knows only where its like are now
            for other in np.flatnonzero((self.at != self.home) & (self.at >= 0)).tolist():
                if self.pods[other].owner == pod.owner:
                    allowed[self.at[other]] = False
        return allowed

    def _displaced_by(
        self, index: int, allowed: Mask, misses: np.typing.NDArray[np.float64], moves_left: int
    ) -> list[int]:
        """The pods of one node that are easiest to place again, and whose leaving makes room for this one."""
        size, at = self.size[:, index], self.at
        asked, unmoved = size > 0, at == self.home
        cost = misses + self.weight / (self.weight[index] * 4) + 0.1 * unmoved
        lack = np.maximum(size[asked, None] - self.free[asked], 0)
        while True:
            usable = ~self.pinned & (at >= 0) & allowed[at] & (~unmoved | (moves_left > 0))
            usable &= (self.size != size[:, None]).any(axis=0)  # its twin would gain nothing
            options = []
            alone = np.flatnonzero(usable & (self.size[asked] >= lack[:, at]).all(axis=0))
            if len(alone):
                options.append([alone.item(cost[alone].argmin())])
            if not options or cost[options[0][0]] >= 0.25:
                small = usable & (self.weight < self.weight[index])
                rows = np.flatnonzero(np.bincount(at[small], minlength=len(allowed)) > 1)
                nearest = rows[np.argsort(self.scale[asked] @ lack[:, rows], kind="stable")[:_NODES_EMPTIED_IN_PART]]
                for row in nearest.tolist():
                    options.append(self._covering(np.flatnonzero(small & (at == row)), asked, lack[:, row], cost))
            options = [one for one in options if one and unmoved[one].sum() <= max(moves_left, 0)]
            best = min(options, key=lambda one: cost[one].sum(), default=[])
            if all(map(self.can_move, best)):
                return best

    def _covering(
        self, indexes: np.typing.NDArray[np.intp], asked: Mask, lack: Column, cost: np.typing.NDArray[np.float64]
    ) -> list[int]:
        chosen, sizes = [], self.size[asked][:, indexes]
        while lack.any():
            gains = self.scale[asked] @ np.minimum(sizes, lack[:, None]) / cost[indexes]
            if not gains.any():
                return []
            chosen.append(indexes.item(best := int(gains.argmax())))
            lack, sizes[:, best] = np.maximum(lack - sizes[:, best], 0), 0
        return chosen

    def carry_out(self, mover: Mover, indexes: list[int], waiting: frozenset[int] = frozenset()) -> Mover | None:
        """Move these pods, the largest first, and last those that follow others. One that cannot be moved is pinned.

        Each goes to its planned node, or to any that has room to spare. Those that must leave its planned node go
        before it, but only if it finds no other.
        """
        for index in sorted(indexes, key=lambda index: (bool(self.pods[index].spec.affinity), -self.weight[index])):
            pod, planned = self.pods[index], self.at.item(index)
            while self._is_home(mover, index):
                wanted = self.with_room(self.size[:, index])
                wanted[planned] = True
                after = mover.moved(pod, wanted, mover.sandbox.state.cluster.nodes.names[planned])
                if isinstance(after, Mover):
                    mover = after
                    self.put(index, mover.sandbox.state.cluster.nodes.rows[mover.steps[-1].to])
                    continue
                leaving = np.flatnonzero((self.home == planned) & (self.at != planned)).tolist()
                first = [one for one in leaving if self._is_home(mover, one) and one not in waiting]
                if after.kind != "no_room" or not first:
                    self.pin(index, after)
                    return None
                if (cleared := self.carry_out(mover, first[:1], waiting | {index})) is None:
                    return None
                mover = cleared
        return mover

    def _is_home(self, mover: Mover, index: int) -> bool:
        pod = self.pods[index]
        return pod.uid in mover.sandbox.state.cluster.residents.on_node[pod.node]
