"""What any release stored opens whole in this one. Each directory here was written by `record.py`."""

import gzip
import json
import subprocess
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from placelog.cli.options import Storage
from placelog.engine import State, contents, enter_round, recompute
from placelog.engine.fold.snapshot import load_state
from placelog.inputs.keys import public_keys
from placelog.ledger.derived.checking import rebuild
from placelog.ledger.open import open_ledger
from placelog.ledger.restore import restore
from placelog.log.open import open_log
from placelog.model.facts import decode_fact
from placelog.model.rounds import Round
from placelog.replay.archive import open_archive
from placelog.replay.signatures import SignatureCheck
from placelog.replay.verify import verify
from placelog.stack.postgres import postgres_program
from tests.support.live import placelog

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/archive.bin"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    for packed in request.param.glob("*.gz"):
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    return request.param


async def check_replays(recording, history):
    result = await verify(recording)
    assert (result.passed, result.decisions, result.other_version_rounds) == (True, len(history), 0)
    state = (await restore(recording)).state
    bound = {row["uid"]: row["node"] for row in history if row["outcome"] == "bound"}
    assert {pod.uid: pod.node for pod in state.pods.values() if pod.node}.items() <= bound.items()
    assert [state.pods[uid].name for uid in state.held] == ["stateful"]


async def check_ledger(url, data_dir, history):
    async with Storage(db=url, data_dir=data_dir).ledger() as unmigrated:
        result = await verify(unmigrated)
        assert (result.passed, result.tables.rows > len(history)) == (True, True)
    ledger = await open_ledger(url, "default", data_dir, "live")
    try:
        await check_replays(ledger, history)
        await rebuild(ledger)
        result = await verify(ledger)
        assert (result.passed, result.tables.unfilled_rounds, result.tables.unchecked_rows) == (True, 0, 0)
        assert (await rebuild(ledger)).rows == {}
        waiting = next(row["uid"] for row in history if row["outcome"] == "binding")
        assert [entry.command.kind for entry in await ledger.commands_of(waiting)] == ["volumes", "bind"]
    finally:
        await ledger.close()
    flags = ["--db", url] if url else ["--data-dir", data_dir]
    rows = json.loads(placelog("history", "--limit", 0, "-o", "json", *flags).stdout)
    assert [{key: row[key] for key in then} for row, then in zip(rows, history, strict=True)] == history


def history_of(release, store):
    return json.loads((release / f"{store}-history.json").read_text())


def test_there_is_a_release_with_every_sort_of_decision():
    assert {row["outcome"] for row in history_of(RELEASES[0], "sqlite")} >= {
        "bound",
        "binding",
        "pending",
        "preempting",
    }


async def test_the_sqlite_ledger(release, tmp_path):
    await check_ledger(None, tmp_path, history_of(release, "sqlite"))


async def test_the_postgres_ledger(release, tmp_path, pg_url):
    subprocess.run([postgres_program("pg_restore"), "--no-owner", "-d", pg_url, release / "postgres.dump"], check=True)
    await check_ledger(pg_url, tmp_path, history_of(release, "postgres"))


async def test_the_log_holds_the_facts_that_the_archive_does(release, tmp_path):
    log = await open_log(None, "default", tmp_path, "live")
    batch = await log.read((await log.bounds())[0], 10_000, 0)
    await log.close()
    with open_archive(release / "archive.bin") as archive:
        folded = [decode_fact(raw) async for recorded in archive.rounds(1) for raw in recorded.facts]
    assert len(folded) > 50
    assert [decode_fact(raw) for _, raw in batch.records][: len(folded)] == folded


def test_the_snapshot(release):
    state = load_state((release / "snapshot.bin").read_bytes())
    assert state.cluster.nodes.count == 6
    assert [state.pods[uid].key for uid in state.queue.waiting] == ["ml/trainer"]
    assert [state.pods[uid].key for uid in state.cluster.reservations] == ["default/stateful"]
    assert [pod.name for pod in state.cluster.residents.on_node["node-2"].values() if pod.spec.priority] == ["urgent"]


async def test_the_archive(release):
    with open_archive(release / "archive.bin") as archive:
        await check_replays(archive, history_of(release, "sqlite"))


@pytest.mark.parametrize("key", sorted(Path(__file__).parent.glob("*/signing.pub")), ids=lambda one: one.parent.name)
async def test_signatures_hold_and_a_late_archive_says_why_a_pod_waits(key, tmp_path):
    (tmp_path / "ledger.db").write_bytes(gzip.decompress((key.parent / "ledger.db.gz").read_bytes()))
    async with Storage(data_dir=tmp_path).ledger() as ledger:
        with open_archive(key.parent / "late-archive.bin") as archive:
            for record in (ledger, archive):
                result = await verify(record, signed=SignatureCheck(public_keys([key]), "default"))
                assert (result.passed, result.signatures.ranges[-1].last_round) == (True, result.last_round)
            assert "ml/trainer" in [one.decision.pod for one in archive.earlier_decisions]


def test_random_runs_of_engine_1_are_decided_alike_and_lead_to_its_snapshots():
    """Release 0.2.0 made them, with tests/engine/random_cluster.py and the fault simulation."""
    packed = (Path(__file__).parent / "0.2.0/random-runs.json.gz").read_bytes()
    seen = set()
    for rounds, snapshots in msgspec.json.decode(
        gzip.decompress(packed), type=list[tuple[list[Round], dict[int, bytes]]]
    ):
        state = State()
        for recorded in rounds:
            enter_round(state, recorded)
            for theirs, ours, _ in recompute(state, recorded):
                assert ours == theirs
                seen |= {
                    field for field in ("victims", "group", "volumes", "gpus", "question") if getattr(ours, field, ())
                }
            if recorded.start.number in snapshots:
                assert contents(load_state(snapshots[recorded.start.number])) == contents(state)
                seen.add("snapshot")
    assert seen == {"victims", "group", "volumes", "gpus", "question", "snapshot"}


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*/shared-pools.json.gz")), ids=lambda one: one.parent.name
)
def test_runs_with_queues_and_holds_are_decided_alike_and_lead_to_their_snapshots(path):
    seen = set()
    for rounds, snapshot in msgspec.json.decode(
        gzip.decompress(path.read_bytes()), type=list[tuple[list[Round], bytes]]
    ):
        state = State()
        for recorded in rounds:
            enter_round(state, recorded)
            for theirs, ours, _ in recompute(state, recorded):
                assert ours == theirs
                seen |= {field for field in ("victims", "group", "may_hold") if getattr(ours, field, ())}
        assert contents(load_state(snapshot)) == contents(state)
    assert seen == {"victims", "group", "may_hold"}


def test_a_forged_round_of_engine_1_is_caught():
    packed = (Path(__file__).parent / "0.2.0/random-runs.json.gz").read_bytes()
    rounds, state = msgspec.json.decode(gzip.decompress(packed), type=list[tuple[list[Round], object]])[0][0], State()
    for recorded in rounds:
        enter_round(state, recorded)
        forged = [
            replace(one, node="elsewhere") if getattr(one, "result", "") == "placed" else one
            for one in recorded.attempts
        ]
        if any(theirs != ours for theirs, ours, _ in recompute(state, replace(recorded, attempts=tuple(forged)))):
            return
    pytest.fail("no forgery was caught")
