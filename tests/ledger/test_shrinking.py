"""Pruning a SQLite ledger gives disk back."""

import gzip
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from placelog.ledger.databases import sqlite
from placelog.ledger.open import open_ledger
from placelog.log.sqlite import RELEASE_STEP, SqliteLog
from placelog.replay import retention
from tests.ledger.records import Decider, decision, stored_rounds
from tests.support.live import Installation, placelog, wait_until_bound
from tests.support.objects import node, pod

RELEASED = sorted((Path(__file__).parents[1] / "formats").glob("*/ledger.db.gz"))
MB = 1 << 20


def on_disk(path):
    """With its WAL."""
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


def run_script(path, script):
    with closing(sqlite3.connect(path, timeout=30)) as db:
        db.executescript(script)


async def fill(ledger, megabytes):
    decider = await Decider.start(ledger)
    for number in range(1, megabytes + 1):
        await decider.commit(decision(number), facts=[random.Random(number).randbytes(MB)])
        await decider.save_snapshot()
    return decider


@pytest.mark.parametrize("auto_vacuum", [None, "NONE"], ids=["new", "as 0.2.0 made it"])
async def test_the_files_shrink_with_each_pruning_while_others_have_them_open(connect, tmp_path, auto_vacuum):
    decider, path = await fill(await connect(None), 12), tmp_path / "ledger.db"
    if auto_vacuum:
        run_script(path, f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    pruner = await connect(None, None)
    for dropped in (1, 2, 11):
        await pruner.prune(dropped * 1000 + 1)
        assert 0 < on_disk(path) - (12 - dropped) * MB < MB / 2
        await decider.commit()
    assert await stored_rounds(decider.ledger) == decider.rounds[11:]


@pytest.mark.parametrize("is_old", [False, True])
async def test_only_a_large_old_file_waits_until_a_rewrite_is_worth_it(connect, tmp_path, monkeypatch, is_old):
    monkeypatch.setattr(sqlite, "QUICK_REWRITE_PAGES", 0)
    ledger, path = (await fill(await connect(None), 8)).ledger, tmp_path / "ledger.db"
    if is_old:
        run_script(path, "PRAGMA auto_vacuum = NONE; VACUUM")
    await ledger.prune(1001)
    assert on_disk(path) // MB == (8 if is_old else 7)
    await ledger.prune(3001)
    assert on_disk(path) // MB == 5


async def test_a_reader_in_mid_query_only_puts_the_shrinking_off(connect, tmp_path):
    ledger, path = (await fill(await connect(None), 4)).ledger, tmp_path / "ledger.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM placelog_rounds").fetchall()
        assert (await ledger.prune(10**30)).rounds == 4
        assert reader.execute("SELECT count(*) FROM placelog_rounds").fetchall() == [(4,)]
    await ledger.prune(10**30)
    assert on_disk(path) < MB / 2


@pytest.mark.parametrize("packed", RELEASED, ids=lambda path: path.parent.name)
async def test_a_released_ledger_shrinks_and_what_is_kept_verifies(packed, tmp_path, connect):
    path = tmp_path / "ledger.db"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    # In so small a file, the pages of the tables and indexes that migrating adds outweigh the rounds.
    (unpruned := tmp_path / "unpruned").mkdir()
    (unpruned / "ledger.db").write_bytes(path.read_bytes())
    await (await open_ledger(None, "default", unpruned, "live")).close()
    before = on_disk(unpruned / "ledger.db")
    ledger = await connect(None, None, "default")
    await retention.prune(ledger, (await ledger.last_round()).time_ms)
    await ledger.close()
    assert on_disk(path) < before
    assert json.loads(placelog("replay", "--verify", "--data-dir", tmp_path, "-o", "json").stdout)["rounds"] > 0


def test_an_old_file_shrinks_under_a_running_scheduler(tmp_path, apiserver, kube):
    kube.create_node(node("n1"))
    path = tmp_path / "data" / "ledger.db"
    path.parent.mkdir()
    run_script(path, "CREATE TABLE old AS SELECT zeroblob(20000000); DROP TABLE old")
    with Installation(tmp_path, apiserver.kubeconfig) as installation:
        installation.start("run")
        wait_until_bound(kube, kube.create(pod("before")))
        assert on_disk(path) > 19 * MB
        assert installation.json("prune", "--before", "now")["rounds"] > 0
        assert on_disk(path) < 2 * MB
        wait_until_bound(kube, kube.create(pod("after")))
        assert installation.stop("run") == 0
        assert installation.json("replay", "--verify")["mismatches"] == 0


async def test_the_log_gives_back_the_room_of_a_burst(tmp_path):
    log = SqliteLog(tmp_path / "log.sqlite", "live")
    await log.append([bytes(10_000)] * RELEASE_STEP * 2)
    assert on_disk(tmp_path / "log.sqlite") > 19 * MB
    _, end = await log.bounds()
    await log.append([b"kept"])
    await log.release(end)
    assert on_disk(tmp_path / "log.sqlite") < MB
    assert (await log.read(end, 10, 0)).records == [(end.offset, b"kept")]
    await log.close()
