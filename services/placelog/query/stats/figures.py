"""The arithmetic, over a column for each of the pods' times and requests."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from placelog.ledger.reading.stats import NEVER, Lives
from placelog.query.stats.answers import Figures
from placelog.runtime.text import iso_time

Column: TypeAlias = NDArray[Any]

_MILLI_MS_PER_HOUR = 1000 * 3_600_000


class Measured(NamedTuple):
    """One range. Each column has a value for each group."""

    since: str
    until: str
    pods: Column
    waiting: Column
    p50: Column
    p99: Column
    cpu: Column
    gpu: Column
    preempted: Column

    def of(self, group: int) -> Figures:
        pods, waiting, p50, p99, cpu, gpu, preempted = (column.item(group) for column in self[2:])
        p50, p99 = (p50, p99) if pods else (None, None)
        return Figures(self.since, self.until, pods, waiting, p50, p99, round(cpu, 6), round(gpu, 6), preempted)


class Pods:
    """The groups are numbered in the order given, and one more number stands for them all."""

    def __init__(self, lives: Lives, origin_ms: int) -> None:
        texts = lives.seen, lives.unseen, lives.bound, lives.gone, lives.preempted, lives.cpu, lives.gpu
        seen, unseen, bound, gone, preempted, cpu, gpu = (np.fromstring(text, np.int64, sep=",") for text in texts)
        self.without_requests = int((cpu < 0).sum())
        self._origin_ms, self._groups = origin_ms, len(lives.groups)
        group = np.array(lives.group, np.int64)
        waited, ran, evicted = bound != seen, bound < gone, preempted < NEVER
        # The watcher's clock may be set back between two of a pod's times.
        ended = np.maximum(np.minimum(bound, gone), seen)
        self._waits = group[waited], seen[waited], (seen - unseen)[waited], ended[waited]
        self._runs: tuple[Column, ...] = (
            group[ran],
            bound[ran],
            gone[ran],
            np.maximum(cpu[ran], 0) * 1.0,
            gpu[ran] * 1.0,
        )
        self._preemptions = group[evicted], preempted[evicted]

    def measure(self, since_ms: int, until_ms: int) -> Measured:
        since, until = since_ms - self._origin_ms, until_ms - self._origin_ms
        group, times = self._preemptions
        preempted = self._sum(group[(times >= since) & (times < until)])
        figures = *self._waited(since, until), *self._used(since, until), preempted
        return Measured(iso_time(since_ms), iso_time(until_ms), *figures)

    def _waited(self, since: int, until: int) -> tuple[Column, Column, Column, Column]:
        _, seen, _, ended = self._waits
        within = np.flatnonzero((seen < until) & (ended >= since))
        group, _, began, ended = (column[within] for column in self._waits)
        waits, pods = np.minimum(ended, until) - began, self._sum(group)
        # Each group's waits in order, then everyone's; the zero in front is for a group that has none.
        ordered = np.concatenate([[0], waits[np.lexsort((waits, group))], np.sort(waits)])
        p50, p99 = (ordered[np.cumsum(pods) - pods + (pods * percent + 99) // 100] for percent in (50, 99))
        return pods, self._sum(group[ended >= until]), p50, p99

    def _used(self, since: int, until: int) -> tuple[Column, Column]:
        _, bound, gone, _, _ = self._runs
        within = np.flatnonzero((bound < until) & (gone > since))
        group, bound, gone, cpu, gpu = (column[within] for column in self._runs)
        hours = (np.minimum(gone, until) - np.maximum(bound, since)) / _MILLI_MS_PER_HOUR
        return self._sum(group, hours * cpu) * 1.0, self._sum(group, hours * gpu) * 1.0

    def _sum(self, group: Column, weights: Column | None = None) -> Column:
        sums = np.bincount(group, weights, self._groups)
        return np.append(sums, sums.sum())
