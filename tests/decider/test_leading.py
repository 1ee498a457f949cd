"""Commits, takeovers, restarts and the size of the record."""

import asyncio

import pytest
from msgspec.structs import replace

from placelog.decider import term
from placelog.model.config import Config
from placelog.model.facts import FORMAT_VERSION, Configured, Fact, encode_fact
from placelog.runtime.errors import Unavailable
from tests.simulation.processes import LEASE_S
from tests.simulation.scenes import decisions, intercept, outcome, place, scene, stop, until
from tests.support.objects import pod
from tests.support.virtual import clock, virtual_time


def rounds_read(world):
    """The numbers of the rounds that are read from now on."""
    numbers, rounds = [], world.ledger.rounds

    async def counting(first, last=None):
        async for recorded in rounds(first, last):
            numbers.append(recorded.start.number)
            yield recorded

    world.ledger.rounds = counting
    return numbers


@pytest.mark.parametrize("lands", ["at once", "late", "never"])
@virtual_time
async def test_a_commit_of_unknown_result_places_the_pod_once(lands):
    async with scene("watcher", "decider", "binder") as world:
        commit, late = world.ledger.commit, []

        async def unanswered(what):
            del world.ledger.commit
            if lands == "at once":
                await commit(what)
            late.append(what)
            raise Unavailable("the ledger timed out")

        world.ledger.commit = unanswered
        world.cluster.apply(pod("web", cpu=4))
        await until(lambda: world.node_of("web"), 2)
        if lands == "late":
            with pytest.raises(Exception, match="epoch is 2, not 1"):
                await commit(late[0])
        assert [decision.id for decision in decisions(world, "web")] == ["1-1" if lands == "at once" else "2-1"]


@pytest.mark.parametrize(("crash", "within_s"), [(False, 2), (True, LEASE_S + 2)])
@virtual_time
async def test_a_warm_standby_takes_over_without_reading_old_rounds(crash, within_s):
    async with scene() as world:
        await place(world, "first")
        await asyncio.sleep(1)
        known, read = len(world.ledger.stored_rounds), rounds_read(world)
        world.replace(world.leader("decider"), crash=crash, after_s=1000)
        await place(world, "second", timeout_s=within_s)
        assert decisions(world, "second")[0].epoch == 2
        assert all(number > known for number in read)


@pytest.mark.parametrize("damaged", [0, 1, 99])
@virtual_time
async def test_a_restart_begins_at_the_newest_sound_snapshot(damaged, monkeypatch):
    monkeypatch.setattr(term, "SNAPSHOT_EVERY", 25)
    async with scene("watcher", "decider", "binder") as world:
        for index in range(4):
            await place(world, f"p{index}", cpu=1)
        stop(world, "decider")
        saved = dict(world.ledger._snapshots)
        sound = dict(saved)
        assert len(sound) >= 2
        for number in sorted(sound, reverse=True)[:damaged]:
            snapshot = sound.pop(number)
            await world.ledger.save_snapshot(replace(snapshot, data=snapshot.data[:-1]))
        read, last = rounds_read(world), (await world.ledger.head()).last_round
        world.start("decider")
        world.cluster.apply(pod("extra", cpu=1))
        [decision] = await until(lambda: decisions(world, "extra"))
        assert "Insufficient cpu" in decision.message
        assert read == list(range(max(sound, default=0) + 1, last + 1))
        world.ledger._snapshots.update(saved)  # or replay would report the damage


@virtual_time
async def test_nothing_is_decided_before_the_backlog_is_read(monkeypatch):
    monkeypatch.setattr(term, "READ_LIMIT", 2)
    async with scene("watcher", "decider", "binder") as world:
        stop(world, "decider")
        world.cluster.apply(pod("web", cpu=4))
        for index in range(10):
            world.cluster.apply(pod(f"noise{index}", scheduler="other"))
        world.cluster.apply(pod("foreign", cpu=1, scheduler="other", node="n1"))
        world.start("decider")
        assert [decision.result for decision in await until(lambda: decisions(world, "web"))] == ["pending"]


@virtual_time
async def test_heartbeats_alone_make_two_rounds_a_minute():
    async with scene("watcher", "decider", "binder") as world:
        before = len(world.ledger.stored_rounds)
        await asyncio.sleep(600)
        assert 15 <= len(world.ledger.stored_rounds) - before <= 20
        assert await place(world, "web", timeout_s=0.5) == "n1"


@virtual_time
async def test_a_claimed_eviction_that_is_no_longer_wanted_does_not_make_round_after_round():
    async with scene() as world:
        await place(world, "low", cpu=4)
        release = intercept(world, "/low", _unanswered)
        world.cluster.apply(pod("high", cpu=4, priority=10))
        await asyncio.sleep(1)
        world.cluster.delete("Pod", "default", "high")
        await asyncio.sleep(1)
        before = len(world.ledger.stored_rounds)
        await asyncio.sleep(20)
        assert len(world.ledger.stored_rounds) - before <= 1
        release()


async def _unanswered(_=None):
    raise Unavailable("timed out")


@virtual_time
async def test_an_old_config_that_lands_late_is_replaced_again():
    async with scene() as world:
        old, world.config = world.config, Config(window=7)
        await asyncio.sleep(1)
        await world.log.append([encode_fact(Fact(FORMAT_VERSION, clock(), "decider", Configured(old), 1))])
        await asyncio.sleep(1)
        await place(world, "web")
        assert world.ledger.stored_rounds[-1].start.config_hash == world.config.digest()


@virtual_time
async def test_a_pod_deleted_while_the_api_server_restarts_frees_its_room():
    """Kubernetes issue 55587."""
    async with scene() as world:
        await place(world, "old", cpu=4)
        world.cluster.apply(pod("new", cpu=4))
        await until(lambda: decisions(world, "new"))
        world.cut("cluster", 2)
        world.cluster.delete("Pod", "default", "old")
        world.cluster.compact()
        assert await until(lambda: world.node_of("new"), 10) == "n1"
        assert not any(b'"Delete"' in raw for each in world.ledger.stored_rounds for raw in each.facts)


@pytest.mark.parametrize("failure", ["refused", "unanswered"])
@virtual_time
async def test_a_binding_that_fails_once_is_made_later_and_counted_once(failure):
    """Kubernetes issue 49314."""
    async with scene() as world:

        async def fail_once(send):
            release()
            if failure == "unanswered":
                await _unanswered()
            world.refusal_odds = 1
            reply, world.refusal_odds = await send(), 0
            return reply

        release = intercept(world, "/binding", fail_once)
        assert await place(world, "first", timeout_s=3, cpu=2) == "n1"
        assert await place(world, "second", timeout_s=1, cpu=2) == "n1"
        outcomes = [outcome(world, decision) for decision in decisions(world, "first")]
        assert outcomes == (["refused", "bound"] if failure == "refused" else ["bound"])
        assert (await world.ledger.head()).epochs == {"watcher": 1, "decider": 1, "binder": 1}


@virtual_time
async def test_an_unclaimed_binding_is_decided_again_when_another_scheduler_takes_its_room():
    """Kubernetes issue 72043."""
    async with scene("watcher", "decider", nodes=("n1", "n2")) as world:
        world.cluster.apply(pod("web", cpu=3))
        [first] = await until(lambda: decisions(world, "web"))
        world.cluster.apply(pod("foreign", cpu=2, scheduler="other", node=first.node))
        await asyncio.sleep(1)
        world.start("binder")
        assert {await until(lambda: world.node_of("web"), 2), first.node} == {"n1", "n2"}
        assert outcome(world, first) == "withdrawn"
