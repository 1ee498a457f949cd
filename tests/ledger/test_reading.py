"""History, timelines and status."""

import random
from datetime import UTC, datetime

import pytest

from placelog.ledger.entries import ClusterEntry, CommandCount, HistoryFilter, NodeEntry, RoundEntry, ServiceEntry
from placelog.model.decisions import Repeat
from placelog.model.facts import Outcome
from placelog.model.notes import DecisionSettled, NodeChanged, PodBound, PodGone, PodPreempted
from placelog.model.pod import Owner
from placelog.model.rounds import Position
from placelog.model.selectors import Requirement
from placelog.runtime.errors import BadInput, Damaged
from tests.ledger.records import Decider, decision, run_sql, seen, stored_rounds


@pytest.fixture
async def decider(sql):
    return await Decider.start(sql)


async def seqs(ledger, limit=0, before_seq=None, after_seq=None, **wanted):
    return [entry.seq for entry in await ledger.history(HistoryFilter(**wanted), limit, before_seq, after_seq)]


async def test_history_filters_and_pages(sql, decider):
    web = {"labels": {"app": "web", 'a."b': "x\0"}, "owner": Owner("StatefulSet", "web")}
    await decider.commit(decision(1, "pending", "a"), notes=[seen("a", **web), seen("b", labels={"app": "db"})])
    await decider.commit(decision(2, pod="a"), decision(3, pod="b", node="node-1"))
    await decider.commit(
        decision(4, "nominated", "c", namespace="team"),
        notes=[seen("c", namespace="team"), DecisionSettled(3000, "1-2", "uid-a", "bound")],
    )
    for wanted, expected in [
        ({}, [4, 3, 2, 1]),
        ({"limit": 2, "before_seq": 4}, [3, 2]),
        ({"limit": 2, "after_seq": 1}, [2, 3]),
        ({"limit": 10**30, "before_seq": 10**30, "until_ms": 10**30, "since_ms": -(10**30)}, [4, 3, 2, 1]),
        ({"namespaces": {"team", "other"}}, [4]),
        ({"namespaces": set()}, []),
        ({"name": "a", "namespaces": {"default"}}, [2, 1]),
        ({"uid": "uid-a", "namespaces": {"team"}}, []),
        ({"name": "a\0%"}, []),
        ({"workload": "StatefulSet/web"}, [2, 1]),
        ({"node": "node-1"}, [3]),
        ({"outcomes": ["bound", "preempting"]}, [4, 2]),
        ({"outcomes": ["binding"], "node": "node-1"}, [3]),
        ({"since_ms": 2000, "until_ms": 2000}, [3, 2]),
        ({"since_ms": 3001}, []),
        ({"selector": (Requirement("app", "In", ("web", "db")),)}, [3, 2, 1]),
        ({"selector": (Requirement('a."b', "In", ("x\0",)),)}, [2, 1]),
        ({"selector": (Requirement("app", "NotIn", ("web",)),)}, [4, 3]),
        ({"selector": (Requirement("app", "Exists"), Requirement('a."b', "DoesNotExist"))}, [3]),
    ]:
        assert await seqs(sql, **wanted) == expected, wanted
    with pytest.raises(BadInput):
        await seqs(sql, selector=(Requirement("app", "Gt", ("1",)),))


async def test_time_filters_hold_when_the_clock_goes_back(sql, decider):
    times = dict(enumerate([10, 20, 30, 15, 18, 40, 50, 45, 60], 1))
    for seq, time_ms in times.items():
        await decider.commit(decision(seq), time_ms=time_ms)
    for bound in range(5, 66, 5):
        assert await seqs(sql, after_seq=0, since_ms=bound) == [seq for seq in times if times[seq] >= bound]
        assert await seqs(sql, after_seq=0, until_ms=bound) == [seq for seq in times if times[seq] <= bound]


async def test_since_finds_an_older_decision_that_was_tried_again(sql, decider):
    await decider.commit(decision(1, "pending"), decision(2, "pending"), decision(3), time_ms=10)
    await decider.commit(Repeat(2, "uid-p2"), time_ms=20)
    await decider.commit(Repeat(1, "uid-p1"), decision(4, "pending"), time_ms=30)
    await decider.commit(Repeat(4, "uid-p4"), decision(5), time_ms=40)
    assert [await seqs(sql, since_ms=bound) for bound in (20, 21, 31, 41)] == [[5, 4, 2, 1], [5, 4, 1], [5, 4], []]
    assert await seqs(sql, since_ms=25, until_ms=26) == [1]
    assert await seqs(sql, since_ms=20, name="p2") == [2]
    pages = [await sql.history(HistoryFilter(since_ms=20), 3, *ends) for ends in ((None, None), (2, None), (None, 0))]
    assert [[entry.seq for entry in page] for page in pages] == [[5, 4, 2], [1], [1, 2, 4]]


async def test_repeats_and_settlements_change_the_row_but_not_the_hash(sql, decider):
    await decider.commit(decision(1, "pending"), decision(2), Repeat(1, "uid-p1"))
    wrong = [DecisionSettled(9, id_, uid, "gone") for id_, uid in [("2-2", "uid-p2"), ("1-2", "x"), ("1-1", "uid-p1")]]
    await decider.commit(Repeat(1, "uid-p1"), Repeat(1, "uid-p1"), Repeat(1, "other"), notes=wrong)
    placed, pending = await sql.history()
    assert (pending.outcome, pending.repeats, pending.time_ms, pending.last_tried_ms) == ("pending", 3, 1000, 2000)
    assert (placed.outcome, placed.settled_ms) == ("binding", None)
    for outcome, stands in [("bound", "bound"), ("gone", "bound"), ("rejected", "rejected"), ("bound", "rejected")]:
        await decider.commit(notes=[DecisionSettled(7, "1-2", "uid-p2", outcome, outcome.upper())])
        found = await sql.decision("1-2")
        assert (found.entry.outcome, found.entry.outcome_message, found.entry.settled_ms) == (stands, stands.upper(), 7)
    assert found.decision == decision(2)
    assert await sql.decisions_of("uid-p2") == [found]
    assert [await sql.decision(id_) for id_ in ("2-2", "1-3", "junk")] == [None] * 3
    assert await stored_rounds(sql) == decider.rounds


async def test_an_edited_or_missing_row_breaks_its_round(sql, decider):
    edits = [f"{column} = 'x'" for column in ("node", "uid", "name", "namespace", "scheduler_name", "message")]
    edits += ["result = 'gated'", "epoch = 2", "time_ms = 5", "round = 99"]
    for seq in range(1, len(edits) + 4):
        await decider.commit(decision(seq))
    for seq, edit in enumerate(edits, 2):
        await run_sql(sql, f"UPDATE placelog_decisions SET {edit} WHERE OURS AND seq = {seq}")
    await run_sql(sql, f"DELETE FROM placelog_decisions WHERE OURS AND seq = {len(edits) + 2}")
    intact = [round_.is_intact() for round_ in await stored_rounds(sql)]
    assert intact == [True, *[False] * (len(edits) + 1), True]


@pytest.mark.parametrize("table, column", [("decisions", "detail"), ("rounds", "facts"), ("rounds", "header")])
async def test_a_blob_that_cannot_be_read_is_damage(sql, decider, table, column):
    await decider.commit(decision(1))
    [(blob,)] = await run_sql(sql, f"SELECT {column} FROM placelog_{table}")
    for damaged in (b"", b"\x09", b"\x01junk", blob[:-3], blob + b"x"):
        await run_sql(sql, f"UPDATE placelog_{table} SET {column} = :blob", blob=damaged)
        with pytest.raises(Damaged, match="round 1"):
            await stored_rounds(sql)


async def test_a_pods_timeline_and_a_nodes(sql, decider):
    await decider.commit(decision(1, pod="a"), notes=[NodeChanged(1, "n", "added"), seen("a", 2, created_ms=1)])
    await decider.commit(notes=[PodBound(3, "uid-a", "n", "1-1"), seen("a", 4, node="n", labels={"v": "2"})])
    await decider.commit(notes=[PodPreempted(5, "uid-a", "1-7"), NodeChanged(5, "n", "cordoned")])
    assert [pod.uid for pod in await sql.pods_on("n")] == ["uid-a"]
    await decider.commit(notes=[PodGone(6, "uid-a", "Deleted"), seen("a", 6, uid="again"), seen("b", 7)])
    await decider.commit(decision(2, "gated", "a", uid="again"), decision(3, "pending", "a", uid="again"))
    again, first = await sql.pods_named("default", "a")
    assert (first.created_ms, first.seen_ms, first.bound_ms, first.preempted_ms, first.gone_ms) == (1, 2, 3, 5, 6)
    assert (first.node, first.bound_by, first.preempted_by, first.gone_reason) == ("n", "1-1", "1-7", "Deleted")
    assert first.labels == {"v": "2"}
    assert await sql.pod("again") == again
    pending = [(each.pod.uid, each.latest and each.latest.id) for each in await sql.pending_pods()]
    assert pending == [("again", "1-3"), ("uid-b", None)]
    assert await sql.pending_pods({"team"}) == await sql.pods_on("n") == await sql.pods_on("n", {"team"}, True) == []
    assert await sql.pods_on("n", with_gone=True) == [first]
    assert await sql.node_changes("n") == [NodeEntry(5, "n", "cordoned"), NodeEntry(1, "n", "added")]


async def test_notes_mean_the_same_however_they_are_batched(sql, decider, url, connect):
    rng = random.Random(1)

    def note(name, time_ms):
        uid, node = f"uid-{name}", rng.choice(["n1", "n2"])
        return rng.choice(
            [
                seen(name, time_ms, labels={"t": str(time_ms)}),
                seen(name, time_ms, node=node, decision_id=f"1-{time_ms}"),
                seen(name, time_ms, node=node, finished="Failed"),
                PodBound(time_ms, uid, node, f"2-{time_ms}"),
                PodGone(time_ms, uid, "Deleted"),
                PodPreempted(time_ms, uid, rng.choice(["", "1-1"])),
            ]
        )

    names = [f"p{n}" for n in range(300)]
    steps = [[seen(name) for name in names], *([note(name, time_ms) for name in names] for time_ms in range(2, 8))]
    for notes in steps:
        await decider.commit(notes=notes)
    batched = await Decider.start(await connect(url, cluster="batched"))
    for start in (0, 4):
        await batched.commit(notes=[each for notes in steps[start : start + 4] for each in notes])

    async def all_pods(ledger):
        found = [pod for node in ("", "n1", "n2") for pod in await ledger.pods_on(node, with_gone=True)]
        return {pod.uid: pod for pod in found}

    expected = await all_pods(sql)
    assert len(expected) == len(names)
    assert await all_pods(batched.ledger) == expected


async def test_status(sql, decider, cluster_name):
    assert await sql.last_round() is None
    await decider.commit(decision(1), decision(2))
    await decider.commit(decision(3))
    binder = await sql.take_epoch("binder", 4, "host", 10)
    await sql.beat("binder", binder, 11, "API server down")
    await sql.claim(binder, 2, 0)
    await sql.finish(binder, [Outcome("1-1", "uid-p1", "refused", "no")], [])
    assert (await sql.services())[1:] == [ServiceEntry("binder", "host", 5, 10, 11, "API server down")]
    [entry] = await sql.commands_of("uid-p1")
    assert (entry.command.id, entry.state, entry.result, entry.message) == ("1-1", "finished", "refused", "no")
    states = [("claimed", 1000), ("finished", 1000), ("queued", 2000)]
    assert await sql.command_counts() == [CommandCount("bind", state, 1, since) for state, since in states]
    assert await sql.last_round() == await sql.round_at(2000) == RoundEntry(2, 2000, Position("log", 2))
    assert (await sql.round_at(1999)).number == 1
    assert await sql.round_at(999) is None
    assert await sql.clusters() == [ClusterEntry(cluster_name, "live", 1, 2, 1)]


async def test_views_show_names_and_real_times(sql, decider, cluster_name, url):
    time_ms = 1_700_000_000_250
    await decider.commit(decision(1), notes=[seen("p1", time_ms), NodeChanged(time_ms, "n", "added")], time_ms=time_ms)
    at = "2023-11-14 22:13:20.250" if "sqlite" in url else datetime(2023, 11, 14, 22, 13, 20, 250_000, UTC)
    for query, row in [
        ("id, pod, outcome, decided_at, settled_at FROM placelog_history", ("1-1", "p1", "binding", at, None)),
        ("pod, seen_at, gone_at FROM placelog_pod_history", ("p1", at, None)),
        ("node, changed_at, change FROM placelog_node_history", ("n", at, "added")),
    ]:
        assert await run_sql(sql, f"SELECT cluster, {query}") == [(cluster_name, *row)]
