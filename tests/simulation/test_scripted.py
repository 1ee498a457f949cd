"""Faults that seeds have found, kept as scripts."""

import asyncio

from placelog.model.gpu import COUNT, MEMORY
from placelog.runtime.errors import Unavailable
from tests.simulation.scenes import intercept, scene, until
from tests.support.objects import node, pod
from tests.support.virtual import virtual_time


@virtual_time
async def test_a_gpu_binding_in_doubt_is_settled_though_its_node_is_gone():
    async def lose_it_and_the_node(_):
        stop_intercepting()
        world.cluster.delete("Node", "", "n1")
        raise Unavailable("it timed out")

    async with scene() as world:
        world.policy.gpus = True
        world.config = world.policy.added_to(world.config)
        world.cluster.apply(world.policy.equip(node("n1")))
        await asyncio.sleep(10)
        stop_intercepting = intercept(world, "/binding", lose_it_and_the_node)
        main = {"name": "main", "image": "nginx", "resources": {"limits": {COUNT: "1", MEMORY: "400"}}}
        world.cluster.apply(pod("a", containers=[main]))
        assert await until(lambda: world.node_of("a")) == "n1"
        assert not world.cluster.objects("Node")
