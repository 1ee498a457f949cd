"""Every metric but the queues'. Those named scheduler_* and rest_client_* have kube-scheduler's labels and buckets."""

import copy
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

from placelog.model.decisions import Result
from placelog.model.notes import Settlement
from placelog.query.status_answers import QUEUES


def _doubling(first: float, count: int) -> list[float]:
    return [first * 2**step for step in range(count)]


class ProcessMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(name, about, labels, registry=registry)

        ProcessCollector(registry=registry)
        gauge("placelog_build_info", "The release that is running.", "version").labels(version("placelog")).set(1)
        self.leader = gauge("placelog_leader", "1 while this process leads the role.", "role")
        self.epoch = gauge("placelog_epoch", "The epoch in which this process leads; 0 for a standby.", "role")
        self.held_up = gauge("placelog_held_up", "1 while this leader waits; `placelog status` says for what.", "role")
        self.config_error = gauge("placelog_config_error", "1 while the config file is bad, and so not in force.")
        self.store_errors = Counter(
            "placelog_store_errors", "Failed calls to the log or the ledger.", ["store"], registry=registry
        )
        self.requests = Counter(
            "rest_client_requests", "Requests to the API server, watches apart.", ["code", "method"], registry=registry
        )
        self.stages = Histogram(
            "placelog_stage_duration_seconds",
            "The lag at each stage from the watch to the confirmed Binding.",
            ["stage"],
            registry=registry,
            buckets=_doubling(0.001, 19),
        )
        start_at_zero(self.store_errors, ("log", "ledger"))


class Sampled(Collector):
    """Metrics that are replaced whole, so that a scrape never meets half a sample or a queue that is gone."""

    def __init__(self) -> None:
        self.families: list[Metric] = []

    def collect(self) -> Iterator[Metric]:
        return map(copy.copy, self.families)  # OfCluster relabels what it is given


class DeciderMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, registry=registry)

        def gauge(name: str, about: str, *labels: str) -> Gauge:
            return Gauge(name, about, labels, registry=registry)

        def histogram(name: str, about: str, buckets: list[float], *labels: str) -> Histogram:
            return Histogram(name, about, labels, registry=registry, buckets=buckets)

        self.attempts = counter("scheduler_schedule_attempts", "Attempts to schedule pods.", "profile", "result")
        self.pending = gauge("scheduler_pending_pods", "Pods that wait for a node.", "queue")
        self.oldest_pending = gauge("placelog_oldest_pending_seconds", "The longest wait of those that are not gated.")
        self.attempt_duration = histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "From the start of an attempt to its Binding, or to the record of its failure.",
            _doubling(0.001, 15),
            "profile",
            "result",
        )
        self.pod_duration = histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "From when a pod could first be scheduled to its Binding.",
            _doubling(0.01, 20),
            "attempts",
        )
        self.preemptions = counter("scheduler_preemption_attempts", "Attempts that went on to preemption.")
        self.victims = histogram("scheduler_preemption_victims", "Victims chosen at a time.", _doubling(1, 7))
        self.decisions = counter("placelog_decisions", "Rows added to the history.", "result")
        self.outcomes = counter("placelog_outcomes", "What became of placements; rejected follows bound.", "outcome")
        self.set_aside = counter("placelog_set_aside_records", "Log records that could not be read.")
        self.unreadable = counter("placelog_unreadable_objects", "Sightings of objects that could not be read.")
        self.log_breaks = counter("placelog_log_breaks", "Times that the log and the ledger no longer fitted together.")
        self.paused = gauge("placelog_paused", "1 while scheduling is paused.")
        self.watch_lag = gauge("placelog_watch_lag_seconds", "The age of the decider's view of each kind.", "kind")
        self.unsettled = gauge("placelog_unsettled_placements", "Placements not yet seen bound or given up.")
        self.oldest_unsettled = gauge(
            "placelog_oldest_unsettled_seconds", "The age of the oldest of those that need no volume bound first."
        )
        self.longest_wait = gauge(
            "placelog_longest_wait_seconds", "The longest wait of a ready pod for its turn or its Binding.", "cause"
        )
        self.refused = gauge("placelog_refused_pods", "Pods that still wait after their Binding was refused.")
        self.of_queues = Sampled()
        registry.register(self.of_queues)
        start_at_zero(self.decisions, values_of(Result))
        start_at_zero(self.outcomes, values_of(Settlement))
        start_at_zero(self.pending, QUEUES)


def values_of(literal: Any) -> list[str]:
    """The strings of a Literal, or of a union of them."""
    return [literal] if isinstance(literal, str) else [one for part in get_args(literal) for one in values_of(part)]


def start_at_zero(metric: Counter | Gauge | Histogram, labels: Iterable[str]) -> None:
    """increase() cannot see the event that creates a series."""
    for label in labels:
        metric.labels(label)


class OfCluster(Collector):
    """Names the cluster on every sample, so that the alert rules need nothing of the scrape's configuration."""

    def __init__(self, registry: CollectorRegistry, cluster: str) -> None:
        self._registry, self._label = registry, {"placelog_cluster": cluster}

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            kept = [sample for sample in family.samples if sample.name != f"{family.name}_created"]
            family.samples = [sample._replace(labels=sample.labels | self._label) for sample in kept]
            yield family
