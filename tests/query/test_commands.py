import csv
import io
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from placelog.cli.ask import history
from placelog.cli.ask.asking import RowFormat
from placelog.cli.ask.why_text import print_why
from placelog.cli.main import app
from placelog.cli.rows import RowPrinter
from placelog.model.decisions import Step
from placelog.query.answers import Event
from placelog.runtime.errors import BadInput
from tests.query.rig import ref
from tests.support.live import clean_environment, placelog


@pytest.fixture
def run(scene_dir):
    def run(*args):
        return CliRunner().invoke(app, [*args, "--data-dir", str(scene_dir)], catch_exceptions=False)

    return run


def test_history_streams_the_same_rows_in_every_format(run, monkeypatch):
    monkeypatch.setattr(history, "MAX_PAGE", 5)
    rows = json.loads(run("history", "--limit", "0", "-o", "json").stdout)
    assert len(rows) > 20 and rows[0].keys() >= {"id", "time", "pod", "uid", "node", "outcome"}
    assert list(map(json.loads, run("history", "-o", "jsonl").stdout.splitlines())) == rows
    ids = [row["id"] for row in rows]
    assert [row["id"] for row in csv.DictReader(io.StringIO(run("history", "-o", "csv").stdout))] == ids
    assert [line.split()[1] for line in run("history").stdout.splitlines()] == ["ID", *ids]
    first = run("history", "--limit", "7", "-o", "json")
    assert f"--before-seq {rows[6]['seq']}" in first.stderr
    rest = run("history", "--before-seq", str(rows[6]["seq"]), "-o", "json")
    assert json.loads(first.stdout) + json.loads(rest.stdout) == rows
    assert json.loads(run("history", "nobody", "-o", "json").stdout) == []


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("why shop/web-1", "b (chosen)"),
        ("why pod/big -n shop", "fits on 1 node with cpu at most 3 (b)"),
        ("why big -n shop --node a", "NodeResourcesFit: needs 4 CPU, 2.5 free of 4"),
        ("why shop/web-1 --node a", "a fits, and ranks 3: 39 points behind b."),
        ("why shop/web-1 --all-nodes", "3 of 6 nodes fit."),
        ("why shop/victim", "by vault/secret-boss"),
        ("pending", "13 pods pending."),
        ("timeline shop/boss", "makes room on c by evicting vault/secret-victim"),
        ("timeline --node c", "preempted by shop/boss"),
        ("facts --kind Configured", "serving placelog"),
    ],
)
def test_answers_read_well(run, args, words):
    assert words in run(*args.split()).stdout


def test_why_as_json(run):
    answer = json.loads(run("why", "shop/big", "--node", "a", "-o", "json").stdout)
    assert (answer["pod"], answer["node"]) == ("shop/big", "") and "Insufficient cpu" in answer["message"]
    assert answer["remedies"]["remedies"] and answer["node_table"]["nodes"][0]["node"] == "a"


@pytest.mark.parametrize(
    "args",
    [
        "history --since yesterday",
        "history --since 2026-13-01",
        "history --since 1h --until 2h",
        "history --outcome happy",
        "history -l app=web,",
        "history --workload web",
        "history a/b/c",
        "history --node a\0",
        "history -f --until 1h",
        "why",
        "why shop/big -n vault",
        "timeline",
        "facts --kind Teapot",
    ],
)
def test_bad_input_is_refused(run, args):
    with pytest.raises(BadInput):
        run(*args.split())


def test_an_unknown_pod_exits_1_with_nothing_on_stdout(scene_dir):
    done = placelog("why", "default/big", "-o", "json", "--data-dir", scene_dir, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Did you mean shop/big?" in done.stderr


async def test_users_text_stays_text(questions, capsys):
    hostile = "=1+1 [red]\x1b[2J\nx"
    for output in (RowFormat.csv, RowFormat.table):
        RowPrinter(output, Event, ["TEXT"], lambda event: [event.text]).print([Event("t", " @k", hostile)])
    answer = await questions.why(ref("shop/big"))
    print_why(answer.__replace__(message=hostile))
    lines, escaped = capsys.readouterr().out.splitlines(), r"=1+1 [red]\x1b[2J\nx"
    assert lines[1] == f"t,' @k,'{escaped},,,,"
    assert lines.count(escaped) == 2


async def test_a_plugin_that_scored_is_not_said_to_be_skipped(questions, capsys):
    filtered = [Step("filter", "NodeAffinity", "the pod has no node affinity"), Step("filter", "TaintToleration")]
    answer = await questions.why(ref("shop/web-1"))
    for steps, said in ((filtered, True), ([*filtered, Step("score", "NodeAffinity")], False)):
        print_why(answer.__replace__(steps=steps))
        assert ("Skipped NodeAffinity; --steps says why." in capsys.readouterr().out) == said


def test_quick_questions_load_neither_the_engine_nor_the_kubernetes_client(scene_dir):
    script = """
import sys
from placelog.cli.main import app
for args in ("--help", "history", "why shop/web-1", "why shop/stray --no-remedies", "pending", "timeline shop/boss",
             "changes", "why deploy/web --no-remedies", "timeline --node c"):
    app(args.split(), standalone_mode=False)
heavy = ("numpy", "aiohttp", "kubernetes", "placelog.engine", "placelog.kube.client")
sys.exit(", ".join(name for name in sys.modules if name.startswith(heavy)) or None)
"""
    env = clean_environment() | {"PLACELOG_DATA_DIR": str(scene_dir)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "b scored best" in done.stdout
