"""Reports, evictions and volumes under faults, on virtual time."""

import asyncio
import json

import pytest

from placelog.runtime.errors import Unavailable
from tests.binder.rig import bound_to, choice, claim, condition
from tests.binder.world import FORBIDDEN, LOST, World
from tests.support.objects import pod
from tests.support.virtual import clock, virtual_time


@virtual_time
async def test_a_delayed_report_cannot_overtake_the_next():
    async with World() as world:
        [pending] = world.pods(1)
        world.start()
        await world.decide(pending, "pending", "", message="usual")
        await asyncio.sleep(1)
        await world.decide(pending, "pending", "", message="usual")
        await asyncio.sleep(1)
        assert len(world.times("PATCH", "/status")) == 1
        delayed = []

        async def delay_first_patch(send, method, path, **options):
            if method == "PATCH" and not delayed:
                delayed.append(send(method, path, **options))
                await world.decide(pending, "pending", "", message="usual")
                await asyncio.sleep(3)
                raise Unavailable("timed out")
            return await send(method, path, **options)

        world.kube.faults["request"] = delay_first_patch
        await world.decide(pending, "pending", "", message="passing")
        await asyncio.sleep(10)
        assert json.loads((await delayed[0]).body)["code"] == 409
        assert condition(world.cluster.objects("Pod")[0])["message"] == "usual"
        assert await world.ledger.claim(await world.ledger.take_epoch("binder", 0, "next", clock()), 9, 9) == []


@virtual_time
async def test_a_report_is_written_once_it_is_allowed():
    async with World() as world:
        denials = world.script("PATCH", "/status", [FORBIDDEN] * 1000)
        world.start()
        await world.decide(*world.pods(1), "pending", "", message="full")
        await asyncio.sleep(60)
        assert (world.status, world.reasons()) == ("Status of default/p0: no way", ["FailedScheduling"])
        denials.clear()
        await world.until(lambda: condition(world.cluster.objects("Pod")[0]).get("message") == "full")


@pytest.mark.parametrize(
    ("answers", "result"), [([LOST], "done"), ([Unavailable("timed out"), FORBIDDEN], "done"), ([FORBIDDEN], "refused")]
)
@virtual_time
async def test_eviction_faults(answers, result):
    async with World() as world:
        [victim] = world.pods(1, node="n1")
        world.script("PATCH", "/p0/status", [LOST])
        world.script("DELETE", "/p0", list(answers))
        world.start()
        assert (await world.outcome(await world.preempt(world.cluster.apply(pod("urgent")), victim))).result == result
        await asyncio.sleep(1)
        evicted = "deletionTimestamp" in world.cluster.objects("Pod")[0]["metadata"]
        assert evicted == world.reasons().count("Preempted") == (result == "done")


@virtual_time
async def test_many_waiting_volumes_cost_little_delay_nobody_and_time_out():
    async with World() as world:
        *users, quick, deleted, plain = world.pods(503)
        claims = [world.cluster.apply(claim(f"c{index}")) for index in range(502)]
        stuck = [world.decision(user, volumes=(choice(each),)) for user, each in zip(users, claims, strict=False)]
        await world.commit(*stuck)
        abandoned = await world.decide(deleted, volumes=(choice(claims[500]),))
        world.script("PATCH", "/c0", [LOST])
        world.start()
        await asyncio.sleep(100)
        assert world.status == "Volumes of default/p0 (and 500 more): waiting for claim c0"
        world.cluster.delete("Pod", "default", "p501")
        world.sent.clear()
        await asyncio.sleep(100)
        assert len(world.sent) < 100 * 35
        assert (await world.outcome(abandoned + ".v")).result == "gone"

        assert (await world.outcome(await world.decide(plain), 0.5)).result == "done"
        decision = await world.decide(quick, volumes=(choice(claims[501]),))
        await asyncio.sleep(1)
        world.cluster.apply({"kind": "PersistentVolume", "metadata": {"name": "made"}})
        patch = bound_to("made")
        world.cluster.apply(patch | {"kind": "PersistentVolumeClaim", "metadata": patch["metadata"] | {"name": "c501"}})
        assert (await world.outcome(decision, 2)).result == "done"

        await asyncio.sleep(390)
        assert await world.results(stuck[0].id + ".v") == []
        await asyncio.sleep(10)
        outcome = await world.outcome(stuck[0].id + ".v", 5)
        assert (outcome.result, outcome.message) == ("refused", "timed out after 600 s: waiting for claim c0")
