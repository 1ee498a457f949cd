import json
import re
import urllib.error
import urllib.request
from pathlib import Path

import msgspec
import pytest

from placelog.model.config import Config
from placelog.sim.scenario.run import Run
from placelog.sim.scenario.scheduler import Scheduler
from placelog.sim.scenario.spec import load_scenario
from placelog.sim.scenario.start import load_start
from tests.scenario.steps import create, delete, document, done
from tests.support.live import Installation, placelog
from tests.support.objects import pod
from tests.support.servers import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "scenario.yaml"
TOKEN = "only-for-this-test"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sandbox")
    with Installation(directory, None) as site:
        site.start("sandbox", "--port", 0, env={"PLACELOG_SANDBOX_TOKEN": TOKEN, "TMPDIR": str(directory)})
        site.wait_for_output("sandbox", "Serving")
        url = re.search(r"http://\S+", site.output("sandbox"))[0]

        def call(path, body=None, token=TOKEN):
            headers = {"Authorization": f"Bearer {token}"}
            request = urllib.request.Request(f"{url}/api/v1/{path}", body, headers, method="PUT" if body else "GET")
            with _DIRECT.open(request, timeout=120) as answer:
                return json.load(answer)

        call.data_dir = next(directory.glob("placelog-sandbox-*"))
        yield call
        assert site.stop("sandbox") == 0
        assert TOKEN not in site.output("sandbox") and not call.data_dir.exists()


def finished(sandbox, name, body):
    sandbox(f"scenarios/{name}", body)
    wait_for(lambda: sandbox(f"scenarios/{name}")["phase"] not in ("Pending", "Running"), 120)
    return sandbox(f"scenarios/{name}")


def test_each_run_gives_the_offline_result_and_a_record_that_explains_and_replays(sandbox):
    run = Run(Scheduler(Config()), load_start())
    run.begin()
    offline = json.loads(msgspec.json.encode(run.play(load_scenario(EXAMPLE))))
    assert finished(sandbox, "first", EXAMPLE.read_bytes()) == offline
    broken = json.dumps(document(create(0, pod("report")), delete(1, "Node", "none"), done(1))).encode()
    failed = finished(sandbox, "broken", broken)
    assert failed["phase"] == "Failed" and failed["message"].startswith("spec.operations[1].deleteOperation")
    assert finished(sandbox, "second", EXAMPLE.read_bytes()) == offline

    history = sandbox("history")["rows"]
    assert sandbox("scenarios/first", broken) == offline and sandbox("history")["rows"] == history
    assert sandbox("why?namespace=default&name=report")["node"] == "a1"
    pending = sandbox("pending")
    assert [(group["stage"], group["count"]) for group in pending["groups"]] == [("unschedulable", 3)]
    assert not pending["freshness"]["problems"]
    assert "Insufficient cpu" in json.dumps(sandbox("why/nodes?namespace=default&name=web-7"))
    assert len(sandbox("usage")["nodes"]) == 2
    verified = placelog("replay", "--verify", "--cluster", "sandbox", "--data-dir", sandbox.data_dir, "-o", "json")
    assert json.loads(verified.stdout)["mismatches"] == 0 and json.loads(verified.stdout)["decisions"] > 20


@pytest.mark.parametrize(("path", "body"), [("history", None), ("scenarios/a", None), ("scenarios/a", b"{}")])
def test_nothing_is_answered_without_the_token(sandbox, path, body):
    with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
        sandbox(path, body, token="wrong")
    assert b'"this is a sandbox' in refusal.value.read()  # the sign-in page goes by this


def test_it_does_not_serve_beyond_loopback_without_a_token():
    refused = placelog("sandbox", "--host", "*", "--port", 0, check=False)
    assert refused.returncode == 2 and "PLACELOG_SANDBOX_TOKEN" in refused.stderr
