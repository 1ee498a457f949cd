"""The questions about nodes that go: drain, lose and scale_down."""

from contextlib import suppress

from placelog.engine import Sandbox, State
from placelog.inputs.documents import Cursor
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.query.words import count
from placelog.sim.whatif import forks, rows
from placelog.sim.whatif.answers import Answer, Blocker, Kind, Placement, ScaleDown
from placelog.sim.whatif.moves import drain as draining
from placelog.sim.whatif.moves.budgets import Budgets
from placelog.sim.whatif.moves.cautions import caution, note
from placelog.sim.whatif.moves.objections import Autoscaler, Kubectl, keeps_node, opt_out
from placelog.sim.whatif.naming import nodes_named
from placelog.sim.whatif.world import World


def _start(world: World, at: Cursor) -> tuple[list[Node], list[Pod], Budgets]:
    world.sandbox.settle(world.check)
    nodes = nodes_named(world.state, at)
    pods = draining.to_evict(world.state, nodes)
    forks.warm(world.origin.state, pods)
    if daemons := sum(pod.is_daemon for node in nodes for pod in forks.pods_on(world.state, node.name)):
        world.notes.append(f"Not moved: {count(daemons, 'DaemonSet or static pod')}")
    return nodes, pods, Budgets(world.state, world.origin.state)


def drain(world: World, at: Cursor) -> Answer:
    nodes, pods, budgets = _start(world, at)
    kubectl = Kubectl(at["delete_emptydir_data"].get(False), at["force"].get(False))
    found = draining.drain(world.sandbox, nodes, kubectl, budgets, world.check)
    for kept in filter(None, (keeps_node(world.state, node) for node in nodes)):
        world.notes.append(f"kubectl drains {kept.node} although {kept.message}")
    asking = [pod for pod in pods if opt_out(pod, world.sandbox.now_ms)]
    note(world, "kubectl evicts these although their annotations ask autoscalers not to", asking)
    note(
        world, "Deleted for good, as they have no controller", [pod for pod in pods if kubectl.force and not pod.owner]
    )
    losing = [pod for pod in pods if pod.local_data and not kubectl.objection(pod, 0)]
    note(world, "These lose what they keep in emptyDir or hostPath volumes", losing)
    what = count(len(nodes), "node")
    if found.by_chance:
        world.notes.append("kubectl evicts in no set order; whatif defrag with these nodes looks for one that works")
        verdict = f"Cannot tell: in some orders of eviction, draining {what} is blocked by {_blocked(found)}"
    else:
        verdict = f"Draining {what} is blocked by {_blocked(found)}" if found.blockers else f"{what} can be drained"
    return _answer(world, "drain", verdict, pods, found)


def lose(world: World, at: Cursor) -> Answer:
    nodes, pods, budgets = _start(world, at)
    found, what = draining.lose(world.sandbox, nodes, budgets, world.check), count(len(nodes), "node")
    verdict = f"Losing {what} harms {_blocked(found)}" if found.blockers else f"The cluster can lose {what}"
    return _answer(world, "lose", verdict, pods, found)


def _blocked(found: draining.Drained) -> str:
    return count(len({one.pod for one in found.blockers}), "pod")


def _answer(world: World, kind: Kind, verdict: str, pods: list[Pod], found: draining.Drained) -> Answer:
    if unsure := bool(found.blockers) and all(one.kind == "platform" for one in found.blockers):
        verdict = f"Cannot tell: {_blocked(found)} may land on another OS or architecture"
    blocked = {one.pod for one in found.blockers}
    caution(world, [pod for pod in pods if pod.key not in blocked])
    world.sandbox, world.moved_from = found.sandbox, {now.uid: pod.node for pod, now in found.moves}
    return Answer(
        kind=kind,
        ok=not found.blockers,
        complete=not (found.by_chance or unsure),
        summary=f"{verdict}; {count(len(found.moves), 'pod')} would move.",
        placements=rows.placements(world, found.settled, world.moved_from),
        preempted=rows.preempted(found.settled),
        blockers=found.blockers,
    )


def scale_down(world: World, at: Cursor) -> Answer:
    """The emptiest nodes are tried first. With `alone`, each is judged as if it were the only one to go."""
    world.sandbox.settle(world.check)
    state, alone = world.state, at["alone"].get(False)
    nodes = sorted(nodes_named(state, at, all_by_default=True), key=lambda node: (_fullness(state, node), node.name))
    sandbox, budgets = Sandbox.of(state), Budgets(state, world.origin.state)
    forks.keep_waiting(sandbox.state, ())
    removable: list[str] = []
    needed: list[str] = []
    blockers: list[Blocker] = []
    moves: dict[str, tuple[Pod, str]] = {}
    with suppress(forks.OutOfTime):
        for node in nodes:
            world.check()
            if kept := keeps_node(state, node):
                found = draining.Drained(sandbox, blockers=[kept])
            else:
                forks.warm(sandbox.state, forks.pods_on(sandbox.state, node.name))
                found = draining.drain(sandbox, [node], Autoscaler(), budgets, world.check)
            (needed if found.blockers else removable).append(node.name)
            blockers += found.blockers
            if not found.blockers:
                # A pod may have been moved to a node that goes later.
                moves |= {pod.uid: (moves.get(pod.uid, (pod,))[0], now.node) for pod, now in found.moves}
                sandbox = sandbox if alone else found.sandbox
    unexamined = [node.name for node in nodes[len(removable) + len(needed) :]]
    caution(world, [pod for pod, _ in moves.values()])
    if removable and (cause := state.feed.lacks("Node")):
        world.unread.append(f"The nodes' annotations are not known: {cause}")
    if not alone:
        world.notes.append("The emptiest nodes are tried first, which is a heuristic: a larger set may exist")
    if waiting := len(state.queue.waiting):
        world.notes.append(f"No room is kept for {count(waiting, 'pending pod')}")
    how = "" if len(removable) < 2 else ", each on its own" if alone else " together"
    late = f"; time ran out with {len(unexamined):,} not examined" if unexamined else ""
    return Answer(
        kind="scale_down",
        ok=bool(removable),
        summary=f"{len(removable):,} of {count(len(nodes), 'node')} could go{how}{late}.",
        complete=not unexamined,
        placements=[Placement(pod=pod.key, uid=pod.uid, node=to, moved_from=pod.node) for pod, to in moves.values()],
        blockers=blockers,
        scale_down=ScaleDown(removable=removable, needed=needed, unexamined=unexamined),
    )


def _fullness(state: State, node: Node) -> float:
    nodes = state.cluster.nodes
    row = nodes.rows[node.name]
    return float(max(nodes.used(name).item(row) / max(nodes.has(name).item(row), 1) for name in ("cpu", "memory")))
