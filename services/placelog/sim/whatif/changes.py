"""The changes of a request, applied to a fork in order."""

from collections.abc import Callable

from msgspec.structs import replace

from placelog.engine import Filtering, PluginError, choices_in
from placelog.inputs.config import read_config
from placelog.inputs.documents import Cursor, parse_documents
from placelog.model.allocations import Allocations
from placelog.model.config import Config
from placelog.model.devices import ResourceClaim
from placelog.model.facts import Delete, Upsert
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.plugins.loading import load_plugins
from placelog.sim.whatif import forks, manifests
from placelog.sim.whatif.groups import Mould
from placelog.sim.whatif.moves.drain import take_away
from placelog.sim.whatif.naming import groups_described, node_named, nodes_named, pods_named
from placelog.sim.whatif.request import the_one
from placelog.sim.whatif.world import World


def apply_changes(world: World, changes: Cursor) -> None:
    for change in changes:
        world.check()
        kind = the_one(change, tuple(_CHANGES))
        _CHANGES[kind](world, change[kind])


def _add_nodes(world: World, at: Cursor) -> None:
    cluster, count = world.state.cluster, at["count"].get(1)
    groups = groups_described(world, at, at["name"].get("node"), count)
    moulds = [Mould(group, world.state) for group in groups[:count]]
    names = moulds[0].free_names(cluster)
    for index in range(count):
        world.check()
        moulds[index % len(moulds)].add_to(world.sandbox, next(names))
    if daemons := len(moulds[0].daemons):
        world.notes.append(f"Each added node runs {daemons} DaemonSet or static pod(s)")
    world.notes += moulds[0].notes


def _remove_nodes(world: World, at: Cursor) -> None:
    found = take_away(world.sandbox, nodes_named(world.state, at))
    _remember_origins(world, list(found.replaced.values()))
    if lost := [one for one in found.blockers if one.kind != "gang"]:
        world.notes.append(f"{len(lost):,} pod(s) go with their nodes, such as {lost[0].pod}: {lost[0].message}")


def _cordon(closed: bool) -> Callable[[World, Cursor], None]:
    def change(world: World, at: Cursor) -> None:
        for node in nodes_named(world.state, at):
            forks.cordon(world.sandbox, node, closed)

    return change


def _apply(world: World, at: Cursor) -> None:
    manifests.apply(world, manifests.inventory_of(at))


def _remove_pods(world: World, at: Cursor) -> None:
    for pod in pods_named(world, at):
        world.sandbox.tell(Delete("Pod", pod.uid))


def _move_pods(world: World, at: Cursor) -> None:
    pods = pods_named(world, at)
    target = node_named(world.state, at["to"]) if at["to"].present else None
    _remember_origins(world, pods)
    forks.recreate(world.sandbox, pods)
    if target is not None:
        for pod in pods:
            world.check()
            _put_on(world, world.state.pods[pod.uid], target)


def _put_on(world: World, pod: Pod, node: Node) -> None:
    """A pod that shares GPUs is given devices, as one whose devices are unknown would close the node to others."""
    row, gpus = world.state.cluster.nodes.rows[node.name], pod.gpus
    try:
        filtering = Filtering(world.state.context(pod))
        objection = ", ".join(reason for _, reason in filtering.why_not(row))
        if not objection:
            allocations = filtering.reserve(row)
            gpus = pod.placed_on(pod.node, allocations).gpus
            _write_claims(world, pod, allocations)
    except PluginError as error:
        objection = str(error)
    if objection:
        world.notes.append(f"{pod.key} is moved to {node.name} although the scheduler objects: {objection}")
    world.sandbox.tell(Upsert(replace(pod, node=node.name, gpus=gpus, bound_ms=world.sandbox.now_ms)))


def _write_claims(world: World, pod: Pod, allocations: Allocations) -> None:
    for choice in choices_in(allocations):
        claim = world.state.cluster.objects.get(ResourceClaim, choice.claim, pod.namespace) or ResourceClaim(
            uid=f"whatif/{pod.uid}/{choice.claim}", name=choice.claim, namespace=pod.namespace
        )
        world.sandbox.tell(Upsert(replace(claim, allocation=choice.allocation, consumers=(*claim.consumers, pod.uid))))


def _remember_origins(world: World, pods: list[Pod]) -> None:
    world.moved_from = {pod.uid: pod.node for pod in pods} | world.moved_from


def _config(world: World, at: Cursor) -> None:
    if isinstance(at.value, str):
        documents = parse_documents(at.value, "<config>")
        if len(documents) != 1:
            raise at.error("must hold one document")
        at = documents[0]
    use_config(world, load_plugins(read_config(at).require_honoured()))


def use_config(world: World, config: Config) -> None:
    forks.use_config(world.sandbox, config)
    world.notes.append("Another config applies from here on; pods that have a node stay there")


_CHANGES: dict[str, Callable[[World, Cursor], None]] = {
    "add_nodes": _add_nodes,
    "remove_nodes": _remove_nodes,
    "cordon": _cordon(True),
    "uncordon": _cordon(False),
    "apply": _apply,
    "remove_pods": _remove_pods,
    "move_pods": _move_pods,
    "config": _config,
}
