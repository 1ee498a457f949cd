"""Several connections at once."""

import asyncio
import random

import pytest

from placelog.ledger.port import Commit
from placelog.model.commands import commands_for
from placelog.model.decisions import Repeat
from placelog.model.facts import Outcome
from placelog.model.notes import CommandSettled, DecisionSettled, PodGone
from placelog.runtime.errors import Fenced
from tests.ledger.records import Decider, claim_ids, decision, make_round, seen, stored_rounds


async def test_a_group_is_either_claimed_or_withdrawn(sql, url, connect):
    decider, binder = await Decider.start(sql), await connect(url)
    epoch, rng = await binder.take_epoch("binder", 0, "test", 1), random.Random(1)

    async def claim_soon():
        await asyncio.sleep(rng.random() * 0.008)
        return await claim_ids(binder, epoch, 1)

    for first in range(1, 120, 3):
        gang = [decision(seq, group=f"1-{first}") for seq in range(first, first + 3)]
        await decider.commit(*gang)
        claimed, withdrawn = await asyncio.gather(claim_soon(), decider.commit(withdraw=[(gang[1].id, "why")]))
        assert sorted([claimed, [each.command_id for each in withdrawn]]) == [[], [each.id for each in gang]]


async def test_rivals_get_distinct_epochs_and_one_wins_each_round(url, connect):
    rivals = [await connect(url) for _ in range(3)]
    assert sorted(await asyncio.gather(*(each.take_epoch("decider", 0, "x", 1) for each in rivals))) == [1, 2, 3]
    for number in range(1, 11):
        commit = Commit(3, [make_round(number, [decision(number)])], [], [])
        results = await asyncio.gather(*(each.commit(commit) for each in rivals), return_exceptions=True)
        assert sorted(type(result).__name__ for result in results) == ["Fenced", "Fenced", "list"]


async def test_nothing_lands_after_a_takeover(sql, url, connect):
    successor, rng = await connect(url), random.Random(2)

    async def lead(epoch, number):
        while True:
            number += 1
            await sql.commit(Commit(epoch, [make_round(number, [decision(number)])], [], []))

    for _ in range(15):
        leader = asyncio.create_task(lead(await sql.take_epoch("decider", 0, "old", 1), (await sql.head()).last_round))
        await asyncio.sleep(rng.random() * 0.02)
        await successor.take_epoch("decider", 0, "new", 1)
        head = await successor.head()
        with pytest.raises(Fenced):
            await leader
        assert await successor.head() == head


async def test_commits_claims_outcomes_and_pruning_do_not_deadlock(sql, url, connect):
    decider, binder, pruner = await Decider.start(sql), await connect(url), await connect(url)
    epoch, rng, sent, withdrawn = await binder.take_epoch("binder", 0, "test", 1), random.Random(3), [], []

    async def decide():
        for first in range(1, 600, 20):
            made = [decision(seq, "pending" if seq % 5 == 0 else "placed") for seq in range(first, first + 20)]
            old = [decision(seq) for seq in rng.sample(range(1, first + 1), min(first, 15))]
            notes = [seen(each.name) for each in made] + [CommandSettled(id_) for id_ in reversed(sent[-30:])]
            notes += [DecisionSettled(1, each.id, each.uid, "bound") for each in old]
            notes += [PodGone(1, each.uid, "Deleted") for each in old]
            repeats = [Repeat(each.seq, each.uid) for each in old]
            withdrawn.extend(await decider.commit(*made, *repeats, notes=notes, withdraw=[(d.id, "") for d in old]))
            await decider.save_snapshot()

    async def bind():
        while True:
            over = deciding.done()
            claimed = [each.command for each in await binder.claim(epoch, 7, 3)]
            binds = [command for command in claimed if command.kind == "bind"]
            sent.extend(command.id for command in binds)
            reported = [command.id for command in claimed if command.kind == "report"]
            await binder.finish(epoch, [Outcome(each.id, each.uid, "done") for each in binds], reported)
            if over and not claimed:
                return

    async def prune():
        while not deciding.done():
            await pruner.prune(10**9)
            assert all(round_.is_intact() for round_ in await stored_rounds(pruner))

    deciding = asyncio.create_task(decide())
    await asyncio.gather(deciding, bind(), bind(), prune())
    commands = [command for round_ in decider.rounds for command in commands_for(round_.decisions)]
    handled = sent + [outcome.command_id for outcome in withdrawn]
    assert sorted(handled) == sorted(command.id for command in commands if command.kind == "bind")


async def test_a_cancelled_commit_is_whole_or_absent_and_holds_no_lock(sql):
    for step in range(20):
        epoch = await sql.take_epoch("decider", 0, "test", 1)
        number = (await sql.head()).last_round + 1
        made = decision(number)
        task = asyncio.create_task(sql.commit(Commit(epoch, [make_round(number, [made])], commands_for([made]), [])))
        await asyncio.sleep(step * 0.0004)
        task.cancel()
        await asyncio.wait([task])
    binder = await sql.take_epoch("binder", 0, "test", 1)
    await sql.take_epoch("decider", 0, "test", 1)
    assert await claim_ids(sql, binder) == [each.id for round_ in await stored_rounds(sql) for each in round_.decisions]


async def test_an_interrupted_sqlite_write_leaves_no_rows_and_no_lock(connect, tmp_path):
    ledger = await connect(f"sqlite:///{tmp_path}/ledger.db")

    def interrupted(session):
        session.connection.exec_driver_sql("UPDATE placelog_clusters SET last_round = 7")
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        await ledger._database.write(interrupted)
    assert await ledger.take_epoch("decider", 0, "test", 1) == 1
    assert (await ledger.head()).last_round == 0
