"""Verification covers every column that an answer reads, and `rebuild` mends what follows from the chain."""

import asyncio
import gzip
import json
from pathlib import Path

import pytest
from sqlalchemy import JSON, Integer, LargeBinary, MetaData, literal_column, select, text

from placelog.engine import State, dump_state, evolve
from placelog.ledger.derived import rows
from placelog.ledger.derived.checking import check_tables, rebuild
from placelog.ledger.port import Commit
from placelog.ledger.restore import restore
from placelog.model.facts import FORMAT_VERSION, Fact, Upsert
from placelog.model.pod import Owner
from placelog.model.rounds import Snapshot, seal
from placelog.replay.retention import prune
from placelog.replay.verify import verify
from placelog.runtime.errors import Damaged
from tests.engine.random_cluster import RandomCluster
from tests.replay.recorder import Recorder, busy_day, node, pod
from tests.replay.test_verify import execute
from tests.sharing.random_pool import RandomPool

# What the services are doing now, which no round records.
NOT_HISTORY = {
    *("placelog_version", "placelog_services", "placelog_commands"),
    "placelog_signatures",  # test_signatures.py edits it
    *(f"placelog_clusters.{name}" for name in ("decider_epoch", "sync_above_epoch", "commands_issued")),
    *("placelog_clusters.id", "placelog_clusters.name"),  # without these the cluster is not found at all
    "placelog_snapshots.cluster",  # to lose a snapshot changes no answer
}


@pytest.fixture(params=["sqlite", "postgres"])
async def stored(request, connect):
    return await connect(url=request.getfixturevalue("pg_url") if request.param == "postgres" else None)


async def fault(ledger):
    difference = (await verify(ledger)).first_difference
    return difference.cause if difference else ""


async def run(ledger, statement):
    return await ledger.database.write(lambda session: session.execute(statement).rowcount)


async def schema_of(ledger):
    found = MetaData()
    await ledger.database.read(
        lambda session: found.reflect(session.connection, only=lambda name, _: "placelog" in name)
    )
    return [table for table in found.sorted_tables if table.name not in NOT_HISTORY]


async def first_row(ledger, table):
    query = select(table).order_by(*table.primary_key).limit(1)
    return await ledger.database.read(lambda session: session.execute(query).one()._asdict())


def edited(column, value):
    if isinstance(column.type, JSON):
        return {"edited": "yes"}
    if isinstance(column.type, Integer):
        return (value or 0) + 1000
    return value[:-1] if isinstance(column.type, LargeBinary) else f"{value}x"


@pytest.mark.filterwarnings("ignore:Skipped unsupported reflection")
async def test_an_edit_to_any_column_is_noticed(stored):
    recorder = await Recorder(stored).start(node("a"), pod("one"))
    await recorder.snapshot()
    await recorder.step(node("b"), node("c"), pod("two"))
    recorder.delete("b", kind="Node")
    await recorder.step()
    missed, tried = [], 0
    for table in await schema_of(stored):
        row = await first_row(stored, table)
        for column in table.c:
            if f"{table.name}.{column.name}" in NOT_HISTORY or column.computed is not None:
                continue
            changed = row | {column.name: edited(column, row[column.name])}
            for before, after in ((row, changed), (changed, row)):
                this = (key == before[key.name] for key in table.primary_key)
                value = literal_column("NULL") if after[column.name] is None else after[column.name]
                assert await run(stored, table.update().where(*this).values({column.name: value})) == 1
                if after is changed and (await verify(stored)).passed:
                    missed.append(f"{table.name}.{column.name}")
            tried += 1
    assert (missed, tried > 60) == ([], True)
    assert (await verify(stored)).passed


DAMAGE = {
    "UPDATE placelog_pods SET preempted_by = '', preempted_ms = NULL": "a row of placelog_pods (namespace default",
    "UPDATE placelog_pods SET name = '\ufffd0068uge' WHERE name = 'huge'": "uid uid-huge) is not what",
    "UPDATE placelog_pods SET cpu_milli = NULL": "is not what the rounds lead to",
    "DELETE FROM placelog_pods WHERE name = 'web-0'": "name web-0, uid uid-web-0, node ",
    "UPDATE placelog_pods SET uid = 'made-up' WHERE name = 'late'": "follows from no round",
    "UPDATE placelog_decisions SET outcome = 'refused', repeats = 9": "a row of placelog_decisions (seq 1,",
    "DELETE FROM placelog_node_changes WHERE node = 'b'": "a row of placelog_node_changes",
    "INSERT INTO placelog_node_changes (time_ms, cluster, node, change) VALUES (1, 1, 'a', 'x')": "from no round",
    "DELETE FROM placelog_changes": "is missing",
    "UPDATE placelog_clusters SET derived_from_round = NULL": "a release before 0.4.0 made round 1, but none did",
    "UPDATE placelog_changes SET after = ''": "a row of placelog_changes",
    "UPDATE placelog_clusters SET clock_slip_ms = -5000": "a row of placelog_clusters",
    "UPDATE placelog_snapshots SET time_ms = 0": "is not labelled as that round is",
}


async def test_rows_that_were_edited_added_or_deleted_are_named_and_rebuilt(stored, monkeypatch):
    monkeypatch.setattr(rows, "PAGE_ROWS", 3)
    monkeypatch.setattr("placelog.ledger.derived.checking.PAGE_ROWS", 6)
    await busy_day(stored)
    before = await stored.history(), await stored.pods_on("a", with_gone=True), await stored.node_changes("b")
    for statement, cause in DAMAGE.items():
        await execute(stored, statement)
        assert cause in await fault(stored), statement
        await rebuild(stored)
    assert (await verify(stored)).passed
    assert (await stored.history(), await stored.pods_on("a", with_gone=True), await stored.node_changes("b")) == before


async def test_the_commands_show_the_row_and_mend_it(day, cli):
    await execute(day.ledger, "UPDATE placelog_pods SET preempted_by = '', preempted_ms = NULL")
    status, out, _ = cli("replay", "--verify")
    assert (status, ["preempted_by", '""', "1-8"] in [line.split() for line in out.splitlines()]) == (1, True)
    assert "Not checked: the derived tables" in cli("replay", "--last-round", 2)[1]
    assert list(json.loads(cli("rebuild", "-o", "json")[1])["rows"]) == ["placelog_pods"]
    assert "The tables that answers read agree" in cli("replay")[1]
    assert "already agree" in cli("rebuild")[1]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE placelog_decisions SET node = 'z' WHERE seq = 2",
        "UPDATE placelog_clusters SET last_round = 2, last_hash = (SELECT hash FROM placelog_rounds WHERE number = 2)",
    ],
)
async def test_nothing_is_rebuilt_from_a_broken_or_shortened_chain(day, statement):
    await execute(day.ledger, statement)
    history = await day.ledger.history()
    assert await fault(day.ledger)
    with pytest.raises(Damaged):
        await rebuild(day.ledger)
    assert await day.ledger.history() == history


async def test_a_pruned_ledger_is_checked_as_far_as_its_rounds_tell(stored):
    recorder = await busy_day(stored)
    await recorder.step(pod("adopted", cpu=3))
    recorder.change("adopted", owner=Owner("StatefulSet", "db", "uid-db"))
    await recorder.step(seconds=60)
    await prune(stored, recorder.now_ms + 1)
    await recorder.step(node("d"), pod("new", cpu=0.1), seconds=60)
    recorder.delete("urgent")
    await recorder.step()
    result = await verify(stored)
    assert (result.passed, result.tables.unchecked_rows > 0, result.tables.inherited_pods > 0) == (True, True, True)
    await execute(stored, "UPDATE placelog_pods SET seen_ms = 5 WHERE name = 'late'")  # no kept round tells of it
    assert not await fault(stored)
    for statement in (
        "UPDATE placelog_pods SET seen_ms = 5 WHERE name = 'new'",
        "UPDATE placelog_pods SET node = 'z' WHERE name = 'late'",
        f"UPDATE placelog_pods SET preempted_ms = {recorder.now_ms} WHERE name = 'late'",
        "UPDATE placelog_pods SET gone_ms = 5 WHERE name = 'urgent'",
        "UPDATE placelog_pods SET cpu_milli = NULL WHERE name = 'late'",
        "DELETE FROM placelog_pods WHERE name = 'theirs'",
        "UPDATE placelog_decisions SET seq = 999 WHERE name = 'late'",
        "DELETE FROM placelog_node_changes WHERE node = 'd'",
        "INSERT INTO placelog_changes (round, time_ms, cluster, kind, namespace, name, before, after) "
        f"VALUES (1, {recorder.now_ms}, 1, 'Node', '', 'a', '', '')",
        f"UPDATE placelog_decisions SET time_ms = {recorder.now_ms} WHERE name = 'huge' AND seq < 9",
    ):
        await execute(stored, statement)
        assert await fault(stored), statement
        await rebuild(stored)
    assert (await verify(stored)).passed
    assert (await stored.pod("uid-late")).seen_ms == 5


async def test_commits_and_pruning_meanwhile_are_no_faults(stored, monkeypatch):
    recorder, loop, made = await busy_day(stored), asyncio.get_running_loop(), 0

    async def churn():
        nonlocal made
        made += 1
        await recorder.step(pod(f"more-{made}", cpu=0.01), node(f"tiny-{made}", cpu=0), seconds=20)
        recorder.delete(f"more-{made}")

    async def keep_writing():
        while True:
            await churn()
            await asyncio.sleep(0.005)

    writing = loop.create_task(keep_writing())
    try:
        assert (await verify(stored)).passed
        await execute(stored, 'UPDATE placelog_pods SET labels = \'{"a": "b"}\'')
        await rebuild(stored)
        assert (await verify(stored)).passed
    finally:
        writing.cancel()
        await asyncio.wait([writing])
    assert made > 3
    read = stored.database.read

    async def prune_before_comparing(work):
        if work.__qualname__.startswith("_compare"):
            await prune(stored, recorder.now_ms - 30_000)
        return await read(work)

    monkeypatch.setattr(stored.database, "read", prune_before_comparing)
    assert (await verify(stored)).passed
    assert (await stored.head()).first_round > 1


@pytest.mark.parametrize("kind", [RandomPool, RandomCluster])
async def test_an_untidy_cluster_agrees_wherever_it_is_cut(ledger, kind):
    pool, done, faults, last_hash = kind(1), 0, [], ""
    epoch = await ledger.take_epoch("decider", 0, "test", 0)
    for _ in pool.play(70):
        one = pool.rounds[-1]
        sealed = seal(one.start, one.facts, one.attempts, one.exhausted, last_hash)
        await ledger.commit(Commit(epoch, [sealed], (), pool.notes[done:]))
        done, last_hash = len(pool.notes), sealed.hash
    for cut in pool.rounds[:60:15]:
        await prune(ledger, cut.start.time_ms)
        checked = await check_tables(ledger, (await ledger.head()).first_round, faults.append)
        assert (faults, checked.rows > 10) == ([], True)


@pytest.mark.parametrize("pruned", [False, True])
async def test_an_earlier_releases_rows_are_told_from_edited_ones_after_an_upgrade(tmp_path, connect, pruned):
    packed = Path(__file__).parents[1] / "formats/0.3.0/ledger.db.gz"
    (tmp_path / "ledger.db").write_bytes(gzip.decompress(packed.read_bytes()))
    recorder = Recorder(ledger := await connect())
    state = (await restore(ledger)).state
    recorder.now_ms, recorder._watcher_epoch = state.round.time_ms + 60_000, state.feed.epoch
    await recorder.start(*filter(None, state.cluster.nodes.views), *(one for one in state.pods.values() if one.node))
    if pruned:
        await prune(ledger, recorder.now_ms + 1)
    await recorder.step(pod("new", cpu=0.1), seconds=60)
    result = await verify(ledger)
    assert (result.passed, result.tables.unfilled_rounds) == (True, 0 if pruned else state.round.number)
    if not pruned:
        await execute(ledger, "UPDATE placelog_clusters SET derived_from_round = derived_from_round - 27")
        assert "is not what the rounds lead to" in await fault(ledger)
        await execute(ledger, "UPDATE placelog_clusters SET derived_from_round = derived_from_round + 27")
    for name, edit in (("new", "cpu_milli = NULL"), ("last", "cpu_milli = 1")):
        await execute(ledger, f"UPDATE placelog_pods SET {edit} WHERE name = '{name}'")
        assert f"name {name}" in await fault(ledger)
        assert (await rebuild(ledger)).rows["placelog_pods"] > (name == "new") * 5
    assert (await verify(ledger)).passed
    assert await run(ledger, text("UPDATE placelog_pods SET node = node WHERE cpu_milli IS NULL")) == 0


async def test_an_earlier_release_kept_the_workload_of_a_pod_that_was_orphaned_and_resized(ledger, monkeypatch):
    with monkeypatch.context() as as_before:
        as_before.setattr("placelog.engine.framework.rounds.VIEW_VERSION", 0)
        as_before.setattr("placelog.engine.fold.sightings.is_news", lambda old, new: old.labels != new.labels)
        recorder = await Recorder(ledger).start(node("a"), pod("web-0", owner="web"))
        recorder.change("web-0", owner=None, spec=pod("web-0", cpu=2).spec)
        await recorder.step()
    await execute(ledger, "UPDATE placelog_pods SET cpu_milli = NULL, memory_bytes = NULL, gpu_milli = NULL")
    await execute(ledger, "DELETE FROM placelog_changes")
    await execute(ledger, "UPDATE placelog_clusters SET derived_from_round = NULL")
    assert (await ledger.pod("uid-web-0")).workload == "ReplicaSet/web"
    assert not await fault(ledger)


async def test_a_range_after_a_clock_was_set_back(ledger):
    recorder = await Recorder(ledger).start(node("a"))
    await recorder.step(pod("early"), node("b"), seconds=3600)
    recorder.delete("early")
    await recorder.step()
    await recorder.step(seconds=-3600)
    await recorder.step(pod("late"))
    last = (await ledger.head()).last_round
    assert (await ledger.round_start(last)).time_ms < (await ledger.pod("uid-early")).gone_ms
    assert (await verify(ledger, last)).tables.unchecked_rows > 5
    assert [(await verify(ledger, first)).passed for first in (1, last)] == [True, True]


@pytest.mark.parametrize("number", [0, -1])
async def test_a_snapshot_before_round_1_vouches_for_no_pod(day, number):
    state, invented = State("live"), pod("invented", on="elsewhere", scheduler="other")
    evolve(state, Fact(FORMAT_VERSION, 0, "user", Upsert(invented)))
    await day.ledger.save_snapshot(Snapshot(number, "", 0, state.round.position, dump_state(state)))
    await rebuild(day.ledger)
    assert await day.ledger.pod(invented.uid) is None
    assert await fault(day.ledger) == ""
    await prune(day.ledger, day.now_ms)
    assert await fault(day.ledger) == ""
