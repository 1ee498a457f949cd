import json
import os
import re
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from msgspec.structs import replace

from placelog.cli.run import demo_tour

PLACELOG = [sys.executable, "-m", "placelog"]


def placelog(*args, **how):
    return subprocess.run([*PLACELOG, *map(str, args)], capture_output=True, text=True, timeout=200, **how)


def sections(output):
    parts = re.split(r"^\$ placelog (.*)\n", output, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo") / "record"
    done = placelog("demo", "--data-dir", directory)
    assert (done.returncode, done.stderr) == (0, "")
    return directory, sections(done.stdout)


def test_the_tour(kept):
    _, shown = kept
    whys = [f"why {pod}" for pod in ("shop/db-0", "ml/trainer", "vision/train-0", "speech/tune-0")]
    assert list(shown) == ["history", *whys, "queues", "replay --verify"]
    assert shown["history"].count(" bound ") == 7
    assert shown["why vision/train-0"].count("Device for train-0/gpus: gpu.example.com/gpu-") == 2
    assert "1 of the 2 pods it needs fit" in shown["why speech/tune-0"]
    assert re.search(r"vision .*/gpu +4 +- +6 +2\n.*speech +1 +gang speech/tune +2", shown["queues"], re.DOTALL)
    assert "node-2 scored best" in shown["why shop/db-0"]
    assert "if it tolerates spot=yes:NoSchedule" in shown["why ml/trainer"]
    assert re.search("Verified 10 decisions .* 0 mismatches", shown["replay --verify"])


def test_the_commands_print_the_same_from_the_kept_record(kept):
    directory, shown = kept
    assert placelog("history", "--data-dir", directory).stdout.strip() == shown["history"].strip()
    remedies = re.findall("fits on .*", placelog("why", "ml/trainer", "--data-dir", directory).stdout)
    assert remedies == re.findall("fits on .*", shown["why ml/trainer"]) != []


def test_a_directory_in_use_is_left_alone(tmp_path):
    (tmp_path / "ledger").write_text("real")
    for directory in (tmp_path, tmp_path / "ledger"):
        done = placelog("demo", "--data-dir", directory)
        assert done.returncode == 2
        assert done.stderr.startswith(f"placelog: --data-dir {directory}")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("ledger", "real")]


async def test_a_mismatch_fails_the_demo_before_it_serves(tmp_path, monkeypatch, capsys):
    class Altered:
        def __init__(self, ledger):
            self._ledger = ledger

        def __getattr__(self, name):
            return getattr(self._ledger, name)

        async def rounds(self, *span):
            async for recorded in self._ledger.rounds(*span):
                yield replace(recorded, attempts=[replace(one, node="elsewhere") for one in recorded.decisions])

    verify = demo_tour.verify
    monkeypatch.setattr(demo_tour, "verify", lambda ledger, *span: verify(Altered(ledger), *span))
    assert await demo_tour.run_demo(tmp_path, kept=False, port=0) == 1
    assert "FAILED" in capsys.readouterr().out


def test_serving_ignores_real_settings_and_leaves_nothing(tmp_path):
    unusable = ("PLACELOG_DB", "PLACELOG_LOG", "PLACELOG_DATA_DIR", "PLACELOG_CONFIG", "KUBECONFIG")
    env = os.environ | dict.fromkeys(unusable, "unusable") | {"TMPDIR": str(tmp_path)}
    command = [*PLACELOG, "demo", "--serve", "--port", "0"]
    fetch = build_opener(ProxyHandler({})).open
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, cwd=tmp_path) as demo:
        try:
            url = next(line.split()[1] for line in demo.stdout if line.startswith("Open "))
            with fetch(url) as page:
                assert b"<title>placelog</title>" in page.read()
            with fetch(f"{url}/api/v1/history/stream", timeout=60) as stream:
                row = next(json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
            assert row["pod"].startswith("batch/report-")
            assert len(list(tmp_path.iterdir())) == 1
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert list(tmp_path.iterdir()) == []
