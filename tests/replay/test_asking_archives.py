"""An archive answers as the ledger that it came from."""

import asyncio
import json
import tempfile
from pathlib import Path

import msgspec
import pytest
import typer

from placelog.cli.main import app
from placelog.engine import State, dump_state
from placelog.model.rounds import Snapshot
from placelog.replay import frames
from placelog.replay.unpacking import unpacked
from tests.api.hosting import serving
from tests.replay.recorder import pod

RELEASES = sorted((Path(__file__).parents[1] / "formats").glob("*/archive.bin"))
QUESTIONS = [
    ("history",),
    ("history", "--workload", "rs/web", "--outcome", "bound"),
    ("why", "urgent", "--all-nodes"),
    ("why", "huge"),
    ("pending",),
    ("timeline", "web-0"),
    ("timeline", "--node", "a"),
    ("facts",),
    ("whatif", "drain", "a"),
    ("replay",),
]
_OF_THE_PRESENT = ("freshness", "detail", "waits_on", "tables")


def timeless(answer):
    if isinstance(answer, dict):
        return {key: timeless(value) for key, value in answer.items() if key not in _OF_THE_PRESENT}
    return list(map(timeless, answer)) if isinstance(answer, list) else answer


@pytest.fixture
def archive(day, cli, tmp_path):
    assert cli("export", tmp_path / "audit.placelog")[0] == 0
    return tmp_path / "audit.placelog"


async def test_the_answers_are_the_ledgers_and_no_copy_is_left(day, archive, cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("time.time_ns", lambda: day.now_ms * 1_000_000)
        expected = [cli(*question, "-o", "json") for question in QUESTIONS]
    monkeypatch.setenv("PLACELOG_DATA_DIR", "/nowhere")
    monkeypatch.setenv("PLACELOG_API", "http://127.0.0.1:1")
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    for question, (status, out, _) in zip(QUESTIONS, expected, strict=True):
        got = cli(*question, "-o", "json", "--archive", archive)
        ours, theirs = (timeless(json.loads(text)) for text in (got[1], out))
        if question == ("replay",):
            theirs["snapshots"] = 0
        assert (got[0], ours) == (status, theirs), question
    assert not list(Path(tempfile.gettempdir()).iterdir())


async def test_the_present_is_the_archives_end(archive, cli):
    assert "default/huge, for 1" in cli("pending", "--archive", archive)[1]
    assert "This is the archive audit.placelog" in cli("why", "huge", "--archive", archive)[1]
    rows = json.loads(cli("history", "--archive", archive, "--since", "10s", "--outcome", "bound", "-o", "json")[1])
    assert [row["pod"] for row in rows] == ["default/late"]


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.parent.name)
def test_archives_of_earlier_releases(path, cli):
    rows = json.loads(cli("history", "--archive", path, "--limit", 0, "-o", "json")[1])
    then = json.loads((path.parent / "sqlite-history.json").read_text())
    assert [{key: row[key] for key in old} for row, old in zip(rows, then, strict=True)] == then


async def test_the_api_serves_an_archive(archive):
    async with unpacked(archive) as opened, serving(Path("/nowhere"), archive=opened) as client:
        overview = await asyncio.to_thread(client.get, "overview")
        table = await asyncio.to_thread(client.get, "why/nodes", namespace="default", name="huge")
    assert (overview["freshness"]["archive"], overview["freshness"]["now"]) == (archive.name, overview["last_time"])
    assert [row["node"] for row in table["nodes"]] == ["a", "b", "c"]


async def test_mistakes_are_named(archive, cli, monkeypatch, tmp_path):
    for command in ("history", "why", "timeline"):
        status, _, err = cli(command, archive)
        assert (status, f"give --archive {archive}" in err) == (2, True)
    assert "--archive and --db each say" in cli("pending", "--archive", archive, "--db", "sqlite:///x")[2]
    archive.write_bytes(archive.read_bytes()[:-9])
    assert "is cut short" in cli("pending", "--archive", archive)[2]
    monkeypatch.setenv("PLACELOG_ARCHIVE", str(archive))
    assert cli("pending")[0] == 1
    assert cli("pending", "--data-dir", tmp_path)[0] == 0


def test_whatever_can_ask_a_server_can_read_an_archive():
    def commands(group):
        for one in group.commands.values():
            yield from commands(one) if hasattr(one, "commands") else [one]

    flags = {
        one.name: {flag for each in one.params for flag in each.opts} for one in commands(typer.main.get_command(app))
    }
    reading = {name for name in flags if "--archive" in flags[name]}
    assert reading >= {"api", "why", "queues", "report", "fit", *(name for name in flags if "--api-ca" in flags[name])}
    assert reading.isdisjoint({"prune", "rebuild", "pause", "run"})


async def test_a_pod_that_waited_before_the_range_keeps_its_reason(day, cli, tmp_path):
    await day.step(pod("last", cpu=0.1))
    last = (await day.ledger.head()).last_round
    cli("export", tmp_path / "most", "--first-round", last - 2)
    cli("export", tmp_path / "end", "--archive", tmp_path / "most", "--first-round", last)
    ours, theirs = (
        json.loads(cli("why", "huge", "-o", "json", *flags)[1]) for flags in (["--archive", tmp_path / "end"], [])
    )
    assert (ours["stage"]["name"], ours["id"], ours["message"]) == ("unschedulable", theirs["id"], theirs["message"])


@pytest.mark.parametrize("command", ["history", "facts"])
async def test_an_archive_cannot_be_followed(archive, cli, command):
    status, _, error = cli(command, "--archive", archive, "--follow")
    assert status == 2 and "an archive does not grow" in error


async def test_an_archive_from_round_1_may_have_no_snapshot(archive, cli):
    planted, state = archive.with_name("planted.placelog"), State("live")
    with archive.open("rb") as source, planted.open("wb") as file:
        reader, writer = frames.FrameReader(source, "source"), frames.FrameWriter(file)
        for frame in reader:
            writer.write(frame.kind, frame.last_round, reader.content(frame))
            if frame.kind == frames.HEADER:
                base = Snapshot(0, "", 0, state.round.position, dump_state(state))
                writer.write(frames.SNAPSHOT, 0, msgspec.msgpack.encode(base))
    status, _, error = cli("replay", planted)
    assert status == 1 and "a snapshot before round 1" in error
