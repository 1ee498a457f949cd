"""Steps for scripted tests on the simulation's world."""

import asyncio
from contextlib import asynccontextmanager

from placelog.model.facts import decode_fact
from placelog.model.notes import DecisionSettled
from tests.simulation.settling import settle
from tests.simulation.world import ROLES, World
from tests.support.objects import node, pod


@asynccontextmanager
async def scene(*roles, nodes=("n1",), cores=4):
    """Starts two of each service unless roles are given. At the end, every invariant is checked."""
    async with World() as world:
        for name in nodes:
            add_node(world, name, cores)
        world.spawn(world.cluster.run_kubelet())
        world.start(*(roles or ROLES * 2))
        await asyncio.sleep(3)
        yield world
        await settle(world)


def add_node(world, name, cores=4):
    world.referee.cores[name] = cores
    world.cluster.apply(node(name, cpu=cores))


async def until(check, timeout_s=120):
    async with asyncio.timeout(timeout_s):
        while not (result := check()):
            await asyncio.sleep(0.05)
    return result


async def place(world, name, timeout_s=120, **spec):
    """Add a pod, and return its node once it has one and the ledger knows."""
    world.cluster.apply(pod(name, **spec))
    bound_to = await until(lambda: world.node_of(name), timeout_s)
    await asyncio.sleep(1)
    return bound_to


def stop(world, *roles):
    for process in world.running():
        if process.role in roles:
            process.crash()


def decisions(world, name):
    recorded = [decision for each in world.ledger.stored_rounds for decision in each.decisions]
    return [decision for decision in recorded if decision.name == name]


def outcome(world, decision):
    notes = [note for note in world.ledger.notes if isinstance(note, DecisionSettled)]
    return next((note.outcome for note in notes if note.decision_id == decision.id), None)


def recorded_facts(world, kind):
    facts = [decode_fact(raw) for each in world.ledger.stored_rounds for raw in each.facts]
    return [fact for fact in facts if isinstance(fact.body, kind)]


def intercept(world, suffix, handler):
    """Requests whose path ends so go to `handler(send)`, until the returned function is called."""
    serve = world.serve

    def route(method, path, options):
        return handler(lambda: serve(method, path, options)) if path.endswith(suffix) else serve(method, path, options)

    world.serve = route
    return lambda: setattr(world, "serve", serve)
