"""What one side of a comparison adds up. Its size does not depend on the length of the record."""

from collections import Counter

from msgspec import Struct

from placelog.engine import State
from placelog.model.pod import Pod


class Waits(Struct, frozen=True):
    """From a pod's arrival to its placement, its deletion or the end. Percentiles are rounded down to two figures."""

    median_ms: int = 0
    p95_ms: int = 0
    longest_ms: int = 0
    never_ran: int = 0  # of the pods counted; with any, the figures are lower bounds


class Usage(Struct, frozen=True):
    nodes_in_use: float
    packing: dict[str, float]  # by resource, the percentage of those nodes' allocatable that is requested


class Side(Struct, frozen=True):
    placed: int
    pending: int  # at the end
    left_unplaced: int  # deleted while waiting
    preemptions: int  # victims
    waits: Waits
    average: Usage  # over time
    at_end: Usage


class QueueSide(Struct, frozen=True):
    placed: int
    pending: int  # at the end
    left_unplaced: int
    preemptions: int
    mean_wait_ms: int
    waits: Waits


class Tally:
    def __init__(self) -> None:
        self.placed = self.pending = self.left_unplaced = self.preemptions = 0
        self._waits: Counter[int] = Counter()
        self._longest_ms = self._waited_ms = self._sampled_ms = self._node_ms = 0
        self._requested: Counter[str] = Counter()
        self._allocatable: Counter[str] = Counter()

    def waited(self, wait_ms: int, *, placed: bool) -> None:
        self.placed += placed
        wait_ms = max(wait_ms, 0)
        step = 10 ** max(len(str(wait_ms)) - 2, 0)
        self._waits[wait_ms - wait_ms % step] += 1
        self._waited_ms += wait_ms
        self._longest_ms = max(self._longest_ms, wait_ms)

    def sample(self, state: State, lasted_ms: int) -> None:
        nodes = state.cluster.nodes
        rows = [
            row
            for name, pods in state.cluster.residents.on_node.items()
            if any(map(_needs_a_node, pods.values())) and nodes.present[row := nodes.rows[name]]
        ]
        self._sampled_ms += lasted_ms
        self._node_ms += len(rows) * lasted_ms
        for resource, allocatable in nodes.allocatable.items():
            self._allocatable[resource] += sum(allocatable[rows].tolist()) * lasted_ms
            if resource in nodes.requested:
                self._requested[resource] += sum(nodes.requested[resource][rows].tolist()) * lasted_ms

    def side(self, state: State) -> Side:
        end = Tally()
        end.sample(state, 1)
        average = (self if self._sampled_ms else end)._usage()
        return Side(*self._counts(), self._summary(), average, end._usage())

    def queue_side(self) -> QueueSide:
        return QueueSide(*self._counts(), self._waited_ms // max(1, self._waits.total()), self._summary())

    def _counts(self) -> tuple[int, int, int, int]:
        return self.placed, self.pending, self.left_unplaced, self.preemptions

    def _summary(self) -> Waits:
        return Waits(self._percentile(50), self._percentile(95), self._longest_ms, self._waits.total() - self.placed)

    def _percentile(self, percent: int) -> int:
        remaining = self._waits.total() * percent / 100
        for wait_ms, count in sorted(self._waits.items()):
            remaining -= count
            if remaining <= 0:
                return wait_ms
        return 0

    def _usage(self) -> Usage:
        packing = {
            resource: round(100 * requested / self._allocatable[resource], 1)
            for resource, requested in sorted(self._requested.items())
            if requested and self._allocatable[resource] and resource != "pods"
        }
        return Usage(round(self._node_ms / self._sampled_ms, 1), packing)


def _needs_a_node(pod: Pod) -> bool:
    """Daemons and static pods are on every node, and keep none from being removed."""
    return pod.owner is None or pod.owner.kind not in ("DaemonSet", "Node")
