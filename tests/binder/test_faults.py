"""Lost replies, outages and takeovers, on the simulated cluster and virtual time."""

import asyncio
import logging

import pytest

from placelog.binder import events
from placelog.kube.port import NotSent, Reply
from placelog.model.facts import Fact, Outcome, encode_fact
from placelog.model.notes import CommandSettled
from placelog.runtime.errors import Fenced, Unavailable
from tests.binder.rig import Faulty
from tests.binder.world import FORBIDDEN, LOST, World, assigned, down
from tests.support.virtual import clock, virtual_time


@pytest.fixture(autouse=True)
def _info(caplog):
    caplog.set_level(logging.INFO, "placelog.binder")


@pytest.mark.parametrize(
    ("answers", "results"),
    [
        ([LOST], ["done"]),
        ([Reply(500, b"<html>"), Reply(503, b""), Unavailable("timed out")], ["waiting", "done"]),
        ([FORBIDDEN], ["refused"]),
        ([NotSent("no route"), Reply(429, b""), Reply(401, b""), FORBIDDEN], ["waiting", "refused"]),
        ([Unavailable("timed out"), FORBIDDEN, FORBIDDEN], ["waiting", "done"]),
        ([Reply(504, b""), FORBIDDEN], ["waiting", "done"]),
    ],
)
@virtual_time
async def test_only_a_certain_refusal_is_final(answers, results, caplog):
    async with World() as world:
        world.script("POST", "/binding", list(answers))
        world.start()
        decision = await world.decide(*world.pods(1))
        await asyncio.sleep(4)
        assert await world.results(decision) == results
        done = results[-1] == "done"
        assert world.nodes_of_pods() == ["n1" if done else None]
        assert assigned(caplog) == ["Assigned default/p0 to n1"] * done
        assert world.reasons().count("Scheduled") == done
        assert world.reasons().count("FailedScheduling") == (FORBIDDEN in answers)


@virtual_time
async def test_an_unreadable_pod_is_not_taken_for_gone_or_refused():
    async with World() as world:
        world.script("GET", "/p0", [Reply(404, b"no such route"), Reply(200, b"{}"), FORBIDDEN, NotSent("no route")])
        world.start()
        assert (await world.outcome(await world.decide(*world.pods(1, node="n1")))).result == "done"


@virtual_time
async def test_retry_after_is_honoured():
    async with World() as world:
        world.script("POST", "/binding", [Reply(429, b"", 7)])
        world.start()
        await world.outcome(await world.decide(*world.pods(1)))
        first, second = world.times("POST", "/binding")
        assert 7000 <= second - first < 9000


@virtual_time
async def test_a_paused_binder_may_land_late_so_its_successor_never_refuses(caplog):
    async with World() as world:
        kube, ledger, wake = Faulty(world.cluster), Faulty(world.ledger), asyncio.Event()

        async def sleeping(send, *args, **options):
            await wake.wait()
            return await send(*args, **options)

        async def sleeping_longer(call, *args):
            await wake.wait()
            await asyncio.sleep(0.1)
            return await call(*args)

        kube.faults["request"] = sleeping
        decision = await world.decide(*world.pods(1))
        old = world.start(kube, ledger)
        await asyncio.sleep(0.5)
        ledger.faults = dict.fromkeys(("claim", "beat", "finish"), sleeping_longer)
        world.script("POST", "/binding", [FORBIDDEN] * 1000)
        world.start()
        await asyncio.sleep(100)
        assert await world.results(decision) == ["waiting"]
        wake.set()
        with pytest.raises(Fenced):
            await old
        assert (await world.outcome(decision)).result == "done"
        assert (assigned(caplog), world.reasons().count("Scheduled")) == (["Assigned default/p0 to n1"], 1)


@virtual_time
async def test_stuck_bindings_hold_no_slot_and_say_why(caplog):
    async with World() as world:
        *stuck, free = world.pods(21)
        for each in stuck:
            world.script("POST", f"/{each['metadata']['name']}/binding", [Reply(500, b"")] + [FORBIDDEN] * 1000)
        await world.commit(*map(world.decision, stuck))
        world.start(concurrency=2)
        assert (await world.outcome(await world.decide(free), 3)).result == "done"
        await asyncio.sleep(20)
        assert world.status == (
            "Binding of default/p0 (and 19 more): refused, but an earlier attempt may still land: no way"
        )
        assert sum(record.levelno == logging.WARNING for record in caplog.records) == 2
        for each in stuck:
            world.cluster.delete("Pod", "default", each["metadata"]["name"])
        await asyncio.sleep(20)
        assert (world.status, (await world.outcome("1-1")).result) == ("", "gone")


@virtual_time
async def test_what_is_not_about_to_be_sent_can_be_withdrawn():
    async with World() as world:
        world.latency_s = 5
        decisions = [world.decision(each) for each in world.pods(50)]
        await world.commit(*decisions)
        world.start(concurrency=4)
        await asyncio.sleep(2)
        assert len(world.sent) == 4
        assert len(await world.commit(withdraw=[(each.id, "test") for each in decisions])) == 50 - 6 * 4


@virtual_time
async def test_bindings_go_first_and_events_do_not_starve():
    async with World() as world:
        await world.commit(*map(world.decision, world.pods(400)))
        world.start(concurrency=8)
        await world.until(lambda: len(world.reasons()) == 400)
        last_binding = world.times("POST", "/binding")[-1]
        assert 400 / 8 <= sum(at < last_binding for at in world.times("POST", "/events")) <= 400 / 3


@virtual_time
async def test_the_event_queue_drops_its_oldest(monkeypatch, caplog):
    monkeypatch.setattr(events, "MAX_QUEUED", 3)
    async with World() as world:
        world.script("POST", "/events", [Reply(429, b"", 5)])
        await world.commit(*map(world.decision, world.pods(10)))
        world.start(concurrency=1)
        await asyncio.sleep(10)
        assert [event["regarding"]["name"] for event in world.cluster.objects("Event")] == ["p0", "p7", "p8", "p9"]
        assert "Dropped the oldest Event: 3 are waiting to be sent" in caplog.messages


@pytest.mark.parametrize("enabled", [True, False])
@virtual_time
async def test_a_clean_stop_finishes_what_it_claimed(enabled):
    async with World() as world:
        await world.commit(*map(world.decision, world.pods(100)))
        binder = world.start(concurrency=4, events=enabled)
        await asyncio.sleep(0.05)
        await world.stop(binder)
        bound = world.nodes_of_pods().count("n1")
        assert 0 < bound < 100
        assert (len(await world.facts()), len(world.reasons())) == (bound, bound * enabled)
        epoch = await world.ledger.take_epoch("binder", 0, "next", clock())
        assert [each.inherited for each in await world.ledger.claim(epoch, 100, 0)] == [False] * (100 - bound)
        assert asyncio.all_tasks() == {asyncio.current_task()}


@virtual_time
async def test_outcomes_are_stored_first_and_published_until_folded():
    async with World() as world:
        await world.log.append([encode_fact(Fact(1, 0, "binder", Outcome("old", "", "done"), 41))])
        world.ledger.faults["finish"] = world.log.faults["append"] = down
        world.start()
        decision = await world.decide(*world.pods(1))
        await asyncio.sleep(10)
        assert (world.nodes_of_pods(), world.status) == (["n1"], "")
        del world.ledger.faults["finish"]
        await asyncio.sleep(10)
        assert (await world.results(decision), world.status) == ([], "it is down")
        del world.log.faults["append"]
        await asyncio.sleep(20)
        assert len(await world.results(decision)) > 1
        assert (await world.facts())[-1].epoch == 42
        await world.commit(notes=[CommandSettled(decision)])
        await asyncio.sleep(1)
        published = await world.facts()
        await asyncio.sleep(60)
        assert await world.facts() == published


@virtual_time
async def test_commands_claimed_unseen_are_claimed_again():
    async with World() as world:
        slow, unseen = world.pods(2)
        world.script("POST", "/p0/binding", [Reply(429, b"", 5)])
        world.start()
        first = await world.decide(slow)
        await asyncio.sleep(0.5)

        async def lost(claim, *args):
            if await claim(*args):
                del world.ledger.faults["claim"]
                raise Unavailable("connection lost")
            return []

        world.ledger.faults["claim"] = lost
        second = await world.decide(unseen)
        assert [(await world.outcome(each)).result for each in (second, first)] == ["done", "done"]
        assert (len(world.times("POST", "/binding")), (await world.ledger.head()).epochs["binder"]) == (3, 2)


@virtual_time
async def test_a_failed_claim_does_not_unseat_the_next_binder():
    async with World() as world:

        async def overtaken(*_):
            await world.ledger.take_epoch("binder", 0, "next", clock())
            raise Unavailable("connection lost")

        world.ledger.faults["claim"] = overtaken
        with pytest.raises(Fenced):
            await asyncio.wait_for(world.start(), 10)
        assert (await world.ledger.head()).epochs["binder"] == 2


@virtual_time
async def test_a_refusal_is_doubted_if_another_binder_held_an_epoch_in_between():
    async with World() as world:
        world.latency_s = 1.5
        world.script("POST", "/binding", [FORBIDDEN])
        decision = await world.decide(*world.pods(1))
        world.start()
        await asyncio.sleep(0.5)

        async def slow(take, *args):
            del world.ledger.faults["claim"]
            await take("binder", 0, "other", clock())
            await asyncio.sleep(3)
            return await take(*args)

        world.ledger.faults |= {"claim": down, "take_epoch": slow}
        assert (await world.outcome(decision)).result == "done"
