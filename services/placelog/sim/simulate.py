"""Schedule the pending pods of some files, with no cluster."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from placelog.engine import Sandbox, Settled, State
from placelog.inputs.config import load_config, read_config, workload_kinds_of
from placelog.inputs.config.gpus import DEFAULT_WEIGHT, sharing
from placelog.model.config import Config, Profile
from placelog.model.gpu import Packing
from placelog.plugins.loading import load_plugins
from placelog.runtime.errors import BadInput
from placelog.sim import devices, gpus
from placelog.sim.importers.cluster import Cluster, load_cluster
from placelog.sim.importers.controllers import MAX_PODS
from placelog.sim.whatif import manifests, shared_disks
from placelog.sim.whatif.forks import no_limit
from placelog.sim.whatif.world import Origin, World


@dataclass(frozen=True)
class Simulation:
    cluster: Cluster
    settled: Settled

    @property
    def pending(self) -> dict[str, str]:
        return self.settled.pending | self.cluster.refused

    @property
    def devices(self) -> dict[str, list[str]]:
        """By placed pod, what its claims were given."""
        latest = {one.pod: one for one in self.settled.decisions if one.pod in self.settled.placements}
        return {pod: given for pod, one in latest.items() if (given := devices.given(one))}

    @property
    def details(self) -> dict[str, list[str]]:
        """By pending pod, why its claims cannot be allocated."""
        latest = {one.pod: one for one in self.settled.decisions if one.pod in self.settled.pending}
        return {pod: details for pod, one in latest.items() if (details := devices.details(one))}

    def requested(self) -> dict[str, Counter[str]]:
        """What the pods on each node ask for at the end, with their number as "pods"."""
        gone = set(self.settled.preempted)
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for pod in self.cluster.pods:
            node = pod.node or self.settled.placements.get(pod.key)
            if node and not pod.finished and pod.key not in gone:
                totals[node].update(pod.spec.requests, pods=1)
        return totals

    def gpus_by_node(self) -> dict[str, gpus.Allocation]:
        return gpus.allocations(self.cluster.nodes, self.cluster.pods, self.settled)

    def gpu_total(self) -> gpus.Allocation | None:
        nodes = self.gpus_by_node().values()
        capacity, allocated = sum(node.capacity for node in nodes), sum(node.allocated for node in nodes)
        return gpus.Allocation(capacity, allocated) if capacity else None


def packing_only(packing: Packing = "LeastWaste") -> Config:
    """Shared GPUs, with no other score and no preemption."""
    return Config(profiles=(sharing(Profile(scores=(), preemption=False), packing, DEFAULT_WEIGHT),))


def overfill(cluster: Cluster, config: Config, percent: int, seed: int) -> Simulation:
    """Schedule a sample of the pending pods that asks for `percent` of the GPUs."""
    cluster = replace(cluster, views=gpus.sampled(cluster.views, percent, seed))
    profiles = tuple(structs.replace(profile, random_seed=seed) for profile in config.profiles)
    return Simulation(cluster, Sandbox(structs.replace(config, profiles=profiles), cluster.views).settle())


def simulate(
    paths: Sequence[str | Path],
    nodes: Sequence[str] = (),
    config_path: Path | None = None,
    *,
    each: bool = False,
    gpu_demand: int | None = None,
    seed: int = 0,
    namespace: str = "",
) -> Simulation:
    config = None
    if config_path is not None:
        config = load_plugins(load_config(config_path).require_honoured(), named_file=config_path)
    share_gpus = config is not None and any(profile.gpus for profile in config.profiles)
    if gpu_demand is not None:
        if each:
            raise BadInput("--gpu-demand and --each cannot be used together")
        if config is not None and not share_gpus:
            raise BadInput(f"--gpu-demand needs shared GPUs: add `gpus: {{}}` to {config_path}, or give no --config")
        config, share_gpus = config or packing_only(), True
    rolling, kinds = not each and gpu_demand is None, workload_kinds_of(config_path)
    cluster = load_cluster(
        paths, nodes, share_gpus=share_gpus, rolling=rolling, workload_kinds=kinds, namespace=namespace
    )
    if config is None and cluster.scheduler_config is not None:
        exported = read_config(cluster.scheduler_config, "KubeSchedulerConfiguration")
        config = exported.require_honoured()
        cluster.notes.append(f"Used the schedulerConfig of {exported.source}; --config overrides it")
    if config is None and cluster.recorded_config is not None:
        config = cluster.recorded_config
        cluster.notes.append("Used the config that the exported cluster ran under; --config overrides it")
    config = load_plugins(config or Config())
    if any(profile.load for profile in config.profiles):
        cluster.notes.append("The files hold no load samples, so requests stood in for load")
    if config.extenders:
        cluster.notes.append("The config's extenders were not called, so a real scheduler may choose otherwise")
    if any(profile.default_limits for profile in config.profiles):
        cluster.notes.append("Default limits were not set, so real pods may need more room")
    if gpu_demand is not None:
        return overfill(cluster, config, gpu_demand, seed)
    sandbox = Sandbox(config, cluster.views)
    cluster.notes.extend(devices.cautions(sandbox.state))
    if each:
        return Simulation(cluster, sandbox.each())
    result, state = settle(cluster, sandbox)
    unread = result.cluster.unread
    unread += [one for one in shared_disks.sentences(Sandbox.of(state), result.settled.decisions) if one not in unread]
    return result


def settle(cluster: Cluster, sandbox: Sandbox) -> tuple[Simulation, State]:
    """Place the pending pods, and then roll out the cluster's release. Gives the state at the end too."""
    settled = sandbox.settle()
    sandbox.state.feed.recall(cluster.listed)
    if not cluster.release.objects:
        return Simulation(cluster, settled), sandbox.state
    world = World(Origin(sandbox.state, recorded=False, autoscalers=cluster.autoscalers), no_limit)
    world.most_new_pods = MAX_PODS
    release = manifests.apply(world, cluster.release)
    manifests.conclude(world)
    decisions = [*settled.decisions, *world.decisions, *world.sandbox.settle().decisions]
    gone, added, settled = {pod.uid for pod in release.removed}, set(world.added), Settled()
    for decision in decisions:
        settled.add(decision)
        if decision.uid in gone:
            settled.placements.pop(decision.pod, None)
            settled.pending.pop(decision.pod, None)
    pods = [pod for rollout in release.rollouts for pod in (*rollout.old, *rollout.current) if pod.uid in added]
    remade = {pod.key for pod in cluster.release.of("Pod")}
    refused = {key: why for key, why in cluster.refused.items() if key not in remade}
    # A StatefulSet's old pod that this run placed, or failed to, is listed once.
    refused |= {pod.key: why for pod, why in world.refused if pod.key not in settled.placements}
    refused = {key: why for key, why in refused.items() if key not in settled.pending}
    cluster = replace(
        cluster,
        views=[*(view for view in cluster.views if view.uid not in gone), *pods],
        refused=refused,
        notes=cluster.notes + world.notes,
        unread=cluster.unread + world.unread,
    )
    return Simulation(cluster, settled), world.state
