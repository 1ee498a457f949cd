"""A restored database, a lost topic and a restored etcd, through the real services."""

import asyncio

import pytest

from placelog.engine.framework import rounds
from placelog.kube.port import NotSent
from placelog.model.facts import RESTORE_WAIT_MS, LogBreak, SyncEnd
from tests.simulation.scenes import add_node, decisions, intercept, outcome, place, recorded_facts, scene, stop, until
from tests.simulation.world import ROLES
from tests.support.objects import pod
from tests.support.virtual import clock, virtual_time


def restart(world, roles):
    for process in world.running():
        if process.role in roles:
            world.replace(process, crash=True, after_s=1)


def last_sync_of_pods_ms(world):
    return [fact.time_ms for fact in recorded_facts(world, SyncEnd) if fact.body.kind == "Pod"][-1]


async def unreachable(_):
    raise NotSent("connection refused")


@pytest.mark.parametrize("log", ["kept", "expired", "lost"])
@pytest.mark.parametrize("restarted", [(), ("decider",), ROLES], ids=["none", "decider", "all"])
@virtual_time
async def test_after_a_ledger_restore_binding_waits_for_a_sync_and_lost_decisions_are_named(restarted, log):
    async with scene() as world:
        await place(world, "kept", cpu=1)
        backup = world.ledger.backup()
        await place(world, "forgotten", cpu=2)
        [lost] = decisions(world, "forgotten")
        world.restore_ledger(backup)
        restored_ms = clock()
        if log == "expired":
            await world.log.release((await world.log.bounds())[1])
        elif log == "lost":
            world.lose_log()
        restart(world, restarted)
        world.cluster.apply(pod("too-big", cpu=2))
        await place(world, "new", cpu=1)
        has_witness = log != "lost" or restarted != ROLES
        assert last_sync_of_pods_ms(world) > restored_ms + RESTORE_WAIT_MS * has_witness
        [record] = decisions(world, "forgotten")
        assert record.result == "external"
        assert f"decision {lost.id}, which this ledger lacks" in record.message
        assert decisions(world, "new")[0].epoch > lost.epoch
        assert not world.node_of("too-big")


@pytest.mark.parametrize("claimed", [False, True])
@virtual_time
async def test_a_command_in_the_backup_is_not_sent_after_its_room_has_gone_to_another(claimed):
    async with scene("watcher", "decider", *["binder"] * claimed) as world:

        async def back_up_then_refuse(send):
            release()
            backups.append(world.ledger.backup())
            world.refusal_odds = 1
            reply, world.refusal_odds = await send(), 0
            return reply

        backups, release = [], intercept(world, "/old/binding", back_up_then_refuse)
        world.cluster.apply(pod("old", cpu=3))
        await until(lambda: decisions(world, "old"))
        if not claimed:
            backups.append(world.ledger.backup())
            world.cluster.apply(pod("foreign", cpu=2, scheduler="other", node="n1"))
            await asyncio.sleep(1)
            world.start("binder")
        await place(world, "new", cpu=2)
        stop(world, *ROLES)
        world.restore_ledger(backups[0])
        world.start("binder")
        await asyncio.sleep(30)
        assert world.ledger.beats["binder"][1] == "waiting for the decider to catch up with the log"
        world.start("watcher", "decider")
        await until(lambda: decisions(world, "new"))
        assert not world.node_of("old")


@virtual_time
async def test_a_binder_drops_the_bindings_that_a_restored_ledger_lacks_and_tells_the_decider():
    async with scene() as world:
        backup = world.ledger.backup()
        release = intercept(world, "/web/binding", unreachable)
        world.cluster.apply(pod("web", cpu=4))
        [lost] = await until(lambda: decisions(world, "web"))
        await asyncio.sleep(1)
        world.restore_ledger(backup)
        restart(world, ["decider"])
        await until(lambda: any(fact.source == "binder" for fact in recorded_facts(world, LogBreak)), 20)
        release()
        await until(lambda: world.node_of("web"))
        assert lost.id not in world.referee.landed


@virtual_time
async def test_the_wait_after_a_restore_outlasts_restarts():
    async with scene() as world:
        backup = world.ledger.backup()
        await place(world, "forgotten")
        world.restore_ledger(backup)
        [noted, *_] = await until(lambda: recorded_facts(world, LogBreak))
        restart(world, ROLES)
        world.cluster.apply(pod("new"))
        await asyncio.sleep(20)
        assert world.ledger.beats["decider"][1].startswith("the ledger was restored")
        await until(lambda: world.node_of("new"))
        assert clock() > noted.body.void_until_ms


@pytest.mark.parametrize("log_knows_its_epochs", [True, False], ids=["recent", "too long ago"])
@virtual_time
async def test_a_restored_ledger_does_not_hand_out_an_epoch_again(log_knows_its_epochs):
    async with scene() as world:
        backup = world.ledger.backup()
        for index in range(2):
            world.replace(world.leader("decider"), crash=False, after_s=2)
            await place(world, f"p{index}")
            await asyncio.sleep(2)
        newest = decisions(world, "p1")[0].epoch
        world.restore_ledger(backup)
        if not log_knows_its_epochs:  # Kafka is searched only near its end
            del world.log._epochs["decider"]
        restart(world, ROLES)
        await place(world, "new")
        assert decisions(world, "new")[0].epoch > newest >= 3


@pytest.mark.parametrize("away", ["paused", "stopped"])
@virtual_time
async def test_when_retention_deletes_unread_records_that_is_the_cause_and_nothing_is_waited_for(away):
    async with scene("watcher", "decider", "binder") as world:
        await place(world, "first", cpu=1)
        decider = world.leader("decider")
        decider.pause(3) if away == "paused" else world.replace(decider, crash=False, after_s=3)
        await asyncio.sleep(1)
        world.cluster.apply(pod("unread", cpu=1))
        await asyncio.sleep(1)
        await world.log.release((await world.log.bounds())[1])
        await until(lambda: world.node_of("unread"), 15)
        [reason] = [fact.body.reason for fact in recorded_facts(world, LogBreak)]
        assert "deleted offsets" in reason


@virtual_time
async def test_after_a_lost_topic_binding_waits_for_a_sync():
    async with scene() as world:
        await place(world, "old", cpu=4)
        add_node(world, "n2")
        await asyncio.sleep(1)
        world.leader("decider").pause(1)
        world.cluster.apply(pod("foreign", cpu=4, scheduler="other", node="n2"))
        world.cluster.delete("Pod", "default", "old")
        await asyncio.sleep(0.5)
        world.lose_log()
        lost_ms = clock()
        assert await place(world, "new", timeout_s=10, cpu=4) == "n1"
        assert last_sync_of_pods_ms(world) > lost_ms


@pytest.mark.parametrize("bump", [True, False])
@virtual_time
async def test_after_an_etcd_restore_pods_are_as_the_cluster_has_them(bump):
    async with scene() as world:
        await place(world, "revived", cpu=2)
        release = intercept(world, "/binding", unreachable)
        world.cluster.apply(pod("undone", cpu=2))
        backup = world.cluster.backup()
        release()
        await until(lambda: world.node_of("undone"))
        world.cluster.delete("Pod", "default", "revived")
        await place(world, "vanished", cpu=2)
        await asyncio.sleep(30)  # without a bump, a restore shows only while the server is behind the watcher
        world.restore_etcd(backup, bump=bump)
        await until(lambda: world.node_of("undone"), 30)
        assert [decision.result for decision in decisions(world, "undone")] == ["placed", "placed"]
        world.cluster.apply(pod("too-many", cpu=1))
        assert (await until(lambda: decisions(world, "too-many")))[0].result == "pending"


@pytest.mark.parametrize("undone", ["binding", "eviction"])
@virtual_time
async def test_a_write_that_an_etcd_restore_undoes_before_any_watch_shows_it_is_made_again(undone):
    async with scene() as world:
        if undone == "eviction":
            await place(world, "low", cpu=4)

        async def undo(send):
            backup = world.cluster.backup()
            reply = await send()
            if world.counts["bound" if undone == "binding" else "evicted"]:
                release()
                world.restore_etcd(backup, outage_s=0)
                await asyncio.sleep(3)  # so the outcome follows the new list
            return reply

        release = intercept(world, "/binding" if undone == "binding" else "/low", undo)
        world.cluster.apply(pod("web", cpu=4, priority=10))
        await until(lambda: world.restores["cluster"])
        await until(lambda: world.node_of("web"), 120)
        first = decisions(world, "web")[0]
        assert outcome(world, first) == "bound" if undone == "binding" else world.counts["evicted"] == 2


@pytest.mark.parametrize(
    ("engine", "view", "breaks"), [("1", 0, 1), ("2", 0, 1), (rounds.ENGINE_VERSION, rounds.VIEW_VERSION, 0)]
)
@virtual_time
async def test_what_an_older_decider_made_of_a_newer_watchers_sync_is_not_trusted(engine, view, breaks, monkeypatch):
    monkeypatch.setattr(rounds, "VIEW_VERSION", view)
    monkeypatch.setattr(rounds, "ENGINE_VERSION", engine)
    async with scene() as world:
        await place(world, "before", cpu=1)
        restart(world, ["decider"])
        monkeypatch.undo()
        upgraded_ms = clock()
        await place(world, "after", cpu=1)
        assert len(recorded_facts(world, LogBreak)) == breaks
        assert (last_sync_of_pods_ms(world) > upgraded_ms) == bool(breaks)
