"""Which group's next node looks best, by arithmetic alone. The engine then has the last word on every pod."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from placelog.engine import MAX_AMOUNT, Cluster, Filtering, PluginError, Transaction, demand
from placelog.model.config import Profile
from placelog.model.node import HOSTNAME_LABEL, Node
from placelog.model.pod import Pod
from placelog.model.selectors import matches
from placelog.sim.importers.controllers import tolerates
from placelog.sim.whatif.groups import Mould

_UNLIMITED = 2**31
_NEARLY_FREE = 1e-9


@dataclass
class Shape:
    """Pods that every filter treats alike."""

    pods: list[Pod]  # those still without a node, the first in line last
    profile: Profile
    by_devices: tuple[str, ...] = ()  # its extended resources that a DeviceClass provides

    @property
    def uses_devices(self) -> bool:
        return bool(self.by_devices or self.pods[0].spec.resource_claims)


@dataclass(frozen=True)
class Filling:
    counts: list[tuple[int, int]]  # a shape, and how many of its pods
    merit: float


def _suits(pod: Pod, profile: Profile, node: Node) -> bool:
    if "TaintToleration" in profile.filters and not tolerates(pod, node):
        return False
    terms = pod.spec.node_affinity.required if pod.spec.node_affinity else None
    return "NodeAffinity" not in profile.filters or (
        matches(pod.spec.node_selector, node.labels)
        and (terms is None or any(term.accepts(node.name, node.labels) for term in terms))
    )


def _one_to_a_node(cluster: Cluster, pod: Pod) -> bool:
    terms = (term for term in pod.spec.anti_affinity if term.topology_key == HOSTNAME_LABEL)
    return bool(pod.spec.host_ports) or any(cluster.term_matches(term, pod) for term in terms)


def _with_devices(trial: Transaction, shape: Shape, mould: Mould) -> int:
    """How many of its pods a new node has devices for. Selectors and constraints leave no way but to allocate."""
    checkpoint, name = trial.checkpoint(), next(mould.free_names(trial.cluster))
    row, profile = mould.try_in(trial, name), replace(shape.profile, filters=())
    try:
        for seated, pod in enumerate(shape.pods):
            filtering = Filtering(trial.context(pod, profile))
            if filtering.refusal or filtering.failure(row) is not None:
                return seated
            trial.place(pod, name, filtering.reserve(row))
    except PluginError:
        return 0
    finally:
        trial.rollback(checkpoint)
    return _UNLIMITED


class Estimate:
    """A pod is worth the least that its share of a node could cost. The best node holds most worth for its price."""

    def __init__(
        self, trial: Transaction, shapes: list[Shape], moulds: Sequence[Mould], prices: Sequence[float]
    ) -> None:
        demands = [
            dict(demand(shape.pods[0].spec, shape.profile.fit)) if "NodeResourcesFit" in shape.profile.filters else {}
            for shape in shapes
        ]
        resources = sorted({"pods", *(name for one in demands for name in one)})
        self._needs = np.array([[one.get(name, 0) for one in demands] for name in resources], np.int64)
        by_devices = {name for shape in shapes for name in shape.by_devices}  # `most` counts these

        def room(mould: Mould, name: str) -> int:
            return MAX_AMOUNT if name in by_devices and not mould.template.allocatable.get(name) else mould.room(name)

        rooms = [[min(room(mould, name), MAX_AMOUNT) for name in resources] for mould in moulds]
        self._rooms = np.array(rooms, np.int64)
        self._prices = [max(price, _NEARLY_FREE) for price in prices]
        self.left = np.array([len(shape.pods) for shape in shapes], np.int64)
        # By group and shape, the most that one node takes for reasons other than its size.
        self.most = self._first_limits(trial, shapes, moulds)
        shares = (self._needs[None] / np.maximum(self._rooms, 1)[:, :, None]).max(axis=1)
        self._eligible = (self.most > 0) & (self._needs[None] <= self._rooms[:, :, None]).all(axis=1)
        costs = np.maximum(shares, 1 / np.maximum(self.most, 1)) * np.array(self._prices)[:, None]
        self._worth = np.where(self._eligible, costs, np.inf).min(axis=0).tolist()
        priorities = np.array([shape.pods[0].spec.priority for shape in shapes])
        choices = self._eligible.sum(axis=0)
        # The urgent first, then those with fewest groups to choose from, then the largest.
        self._orders = [np.lexsort((-share, choices, -priorities)) for share in shares]
        self._fillings: dict[int, Filling] = {}

    @staticmethod
    def _first_limits(trial: Transaction, shapes: list[Shape], moulds: Sequence[Mould]) -> np.typing.NDArray[np.int64]:
        cluster = trial.cluster
        nodes = [mould.node(next(mould.free_names(cluster))) for mould in moulds]
        known: dict[object, list[bool]] = {}
        limits = []
        for shape in shapes:
            pod = shape.pods[0]
            key = (shape.profile, pod.spec.node_selector, pod.spec.node_affinity, pod.spec.tolerations)
            if key not in known:
                known[key] = [_suits(pod, shape.profile, node) for node in nodes]
            most = 1 if _one_to_a_node(cluster, pod) else _UNLIMITED
            limits.append([most * suits for suits in known[key]])
            if shape.uses_devices:
                pairs = zip(limits[-1], moulds, strict=True)
                limits[-1] = [limit and min(limit, _with_devices(trial, shape, mould)) for limit, mould in pairs]
        return np.array(limits, np.int64).T.copy()

    def limit(self, group: int, shape: int, most: int) -> None:
        self.most[group, shape] = most
        self._fillings.pop(group, None)

    def best(self, groups: list[int]) -> tuple[int, Filling] | None:
        """Of equals, the one that comes first in `groups`.

        A node's merit seldom rises as pods are used up, so an outdated filling is worked out again only if it leads.
        """
        while groups:
            group = max(groups, key=lambda one: self._fillings[one].merit if one in self._fillings else math.inf)
            kept = self._fillings.get(group)
            if kept is not None and all(self.left[shape] >= count for shape, count in kept.counts):
                return (group, kept) if kept.counts else None
            counts = self.fill(group, self._rooms[group].tolist(), set())
            worth = sum(self._worth[shape] * count for shape, count in counts)
            self._fillings[group] = Filling(counts, round(worth / self._prices[group], 9) if counts else -1)
        return None

    def room_after(self, group: int, counts: dict[int, int]) -> list[int]:
        used = self._needs[:, list(counts)] @ np.array(list(counts.values()), np.int64)
        return list((self._rooms[group] - used).tolist())

    def fill(self, group: int, room: list[int], without: set[int]) -> list[tuple[int, int]]:
        """First fit, in the group's order."""
        allowed = np.minimum(self.left, self.most[group]) * self._eligible[group]
        allowed[list(without)] = 0
        order = self._orders[group]
        order = order[allowed[order] > 0]
        counts: list[tuple[int, int]] = []
        while True:
            for needs, spare in zip(self._needs, room, strict=True):
                order = order[needs[order] <= spare]
            if not len(order):
                return counts
            shape, order = order.item(0), order[1:]
            amounts = self._needs[:, shape].tolist()
            fitting = (spare // amount for spare, amount in zip(room, amounts, strict=True) if amount)
            count = min([allowed.item(shape), *fitting])
            room = [spare - amount * count for spare, amount in zip(room, amounts, strict=True)]
            counts.append((shape, count))
