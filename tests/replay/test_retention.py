import asyncio
import json
from collections import Counter

import pytest
from msgspec.structs import asdict

from placelog.replay import retention
from placelog.replay.verify import verify
from placelog.runtime.errors import Unavailable
from placelog.runtime.text import iso_time
from tests.replay.recorder import START_MS, Recorder, busy_day, node, pod
from tests.replay.test_verify import execute


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_what_is_kept_replays_and_a_new_decider_carries_on(store, request, connect):
    day = await busy_day(await connect(url=request.getfixturevalue("pg_url") if store == "postgres" else None))
    for second in (2, 4, 5, 11):
        kept = [one async for one in day.ledger.rounds(1) if one.start.time_ms >= START_MS + second * 1000]
        assert (await retention.prune(day.ledger, START_MS + second * 1000)).first_round == kept[0].start.number
        result = await verify(day.ledger)
        assert (result.passed, result.rounds) == (True, len(kept))
    await retention.prune(day.ledger, day.now_ms + 1)
    views = day.views()
    await day.start(*views)
    await day.step(pod("after", 0.1))
    assert day.state.pods["uid-after"].node
    assert [view for view in day.views() if view.name != "after"] == views
    assert (await verify(day.ledger)).passed


async def test_a_quiet_cluster_with_no_snapshot_is_pruned(ledger, cli):
    recorder = await Recorder(ledger).start(node("a"), pod("web"))
    for _ in range(3):
        await recorder.step(seconds=30)
    assert await ledger.snapshot() is None
    pruned = json.loads(cli("prune", "--before", iso_time(recorder.now_ms), "-o", "json")[1])
    assert (pruned["rounds"], pruned["first_round"]) == (4, 5)
    assert cli("replay")[0] == 0
    assert cli("prune", "--before", iso_time(recorder.now_ms))[1].startswith("Dropped 0 rounds")


async def test_a_damaged_snapshot_never_becomes_the_base(day):
    snapshot = await day.ledger.snapshot()
    await execute(day.ledger, "UPDATE placelog_snapshots SET data = substr(data, 1, 99)")
    assert (await retention.prune(day.ledger, snapshot.time_ms + 1)).first_round == snapshot.round + 1
    assert (await verify(day.ledger)).passed


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("prune", "--before", "2999-01-01"), "in the future"),
        (("prune", "--before", "30"), "give a span"),
        (("prune", "--before", ""), "is empty"),
        (("decider", "--retain", "2020-01-01"), "give a span with its unit"),
        (("decider", "--retain", "0d"), "above zero"),
    ],
)
async def test_a_slip_deletes_nothing(day, cli, command, cause):
    status, _, err = cli(*command)
    assert (status, (await day.ledger.head()).first_round) == (2, 1)
    assert cause in err


async def test_the_schedule_outlasts_a_failure(day, monkeypatch, caplog):
    monkeypatch.setattr(retention, "_LONGEST_PAUSE_S", 0.01)
    prune, failures = day.ledger.prune, [Unavailable("the database is down")]

    async def failing_once(before_ms):
        if failures:
            raise failures.pop()
        return await prune(before_ms)

    monkeypatch.setattr(day.ledger, "prune", failing_once)
    task = asyncio.create_task(retention.keep_pruned(day.ledger, 5000, lambda: day.now_ms))
    async with asyncio.timeout(30):
        while (head := await day.ledger.head()).first_round == 1:
            await asyncio.sleep(0.02)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert head.first_round == head.last_round
    assert "Could not prune: the database is down" in caplog.text


async def test_prune_does_not_guess_between_a_typed_directory_and_a_variable(day, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PLACELOG_DB", f"sqlite:///{tmp_path}/ledger.db")
    status, _, err = cli("prune", "--before", "now", "--data-dir", tmp_path / "elsewhere")
    assert (status, (await day.ledger.head()).first_round) == (2, 1)
    assert "PLACELOG_DB" in err


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_a_dry_run_counts_what_pruning_then_drops(store, request, connect, cli):
    url = request.getfixturevalue("pg_url") if store == "postgres" else None
    day, seen = await busy_day(await connect(url=url)), Counter()
    for second in (0, 3, 3, 5, 2, 99):
        before_ms, history = START_MS + second * 1000 + 1, await day.ledger.history()
        counted = await retention.preview(day.ledger, before_ms)
        assert await day.ledger.history() == history
        if second == 99:
            command = ["prune", "--before", "now", "--dry-run", *(["--db", url] if url else [])]
            assert cli(*command)[1].startswith(f"Would drop {counted.rounds} rounds")
        assert await retention.prune(day.ledger, before_ms) == counted
        seen.update(asdict(counted))
    assert all(seen.values())
