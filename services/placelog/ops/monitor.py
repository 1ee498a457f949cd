"""One process's metrics and health."""

from prometheus_client import CollectorRegistry, ProcessCollector

from placelog.runtime.health import Health


class Monitor:
    def __init__(self) -> None:
        self.registry, self.health = CollectorRegistry(), Health()
        ProcessCollector(registry=self.registry)
