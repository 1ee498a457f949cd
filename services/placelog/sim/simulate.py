"""Schedule the pending pods of some files, with no cluster."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placelog.engine.offline import Sandbox, Settled
from placelog.inputs.config import load_config, read_config
from placelog.model.config import Config
from placelog.sim.load.cluster import Cluster, load_cluster


@dataclass(frozen=True)
class Simulation:
    cluster: Cluster
    settled: Settled

    @property
    def pending(self) -> dict[str, str]:
        return self.settled.pending | self.cluster.refused

    def requested(self) -> dict[str, Counter[str]]:
        """What the pods on each node ask for at the end, with their number as "pods"."""
        gone = set(self.settled.preempted)
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in self.cluster.pods:
            node = pod.node or self.settled.placements.get(pod.key)
            if node and not pod.finished and pod.key not in gone:
                totals[node].update(pod.spec.requests, pods=1)
        return totals


def simulate(
    paths: Sequence[str | Path], nodes: Sequence[str] = (), config_path: Path | None = None, *, each: bool = False
) -> Simulation:
    config = None if config_path is None else load_config(config_path).require_honoured()
    cluster = load_cluster(paths, nodes)
    if config is None and cluster.scheduler_config is not None:
        exported = read_config(cluster.scheduler_config, "KubeSchedulerConfiguration")
        config = exported.require_honoured()
        cluster.notes.append(f"Used the schedulerConfig of {exported.source}; --config overrides it")
    if config is None and cluster.recorded_config is not None:
        config = cluster.recorded_config
        cluster.notes.append("Used the config that the exported cluster ran under; --config overrides it")
    sandbox = Sandbox(config or Config(), cluster.views)
    return Simulation(cluster, sandbox.each() if each else sandbox.settle())
