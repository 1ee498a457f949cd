"""The API with no tokens, beside a scheduler in the same event loop, on a simulated cluster."""

import asyncio
import csv
import io
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest
from msgspec.structs import replace

from placelog.api import stream
from placelog.api.errors import problem_of
from placelog.api.limits import MAX_CONFIG_BYTES, MAX_STATE_QUESTIONS
from placelog.query.port import FactQuery, HistoryQuery
from placelog.query.remote import RemoteQuestions
from placelog.runtime.errors import BadInput, Damaged, NotFound
from tests.api.client import ROUTES, check_against_openapi, next_event
from tests.api.hosting import another_loop, serving
from tests.query.rig import ref, running
from tests.support.live import placelog
from tests.support.objects import node, pod
from tests.support.servers import wait_for


def workers():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return sorted(
        (child for child in children if "placelog.api.worker" in child.cmdline()), key=psutil.Process.create_time
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("open")
    with another_loop() as (run, enter):
        rig = enter(running(directory, node("a"), node("b", cpu=2)))
        api = enter(serving(directory))
        for name in ("web", "db", "cache"):
            run(rig.put(pod(name, cpu="500m", labels={"app": name})))
        run(rig.put(pod("large", cpu=9), "unschedulable"))
        yield SimpleNamespace(run=run, rig=rig, api=api, directory=directory)
    assert not workers()


def test_history_comes_in_pages_as_json_and_as_csv_with_formulas_disarmed(site):
    owned = pod("owned", "sheets")
    owner = {"apiVersion": "v1", "kind": "=Sum", "name": 'a,"b', "uid": "1", "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    site.run(site.rig.put(owned))
    first = site.api.get("history", limit=2, outcome="bound")
    rest = site.api.get("history", before=first["next"], outcome="bound")
    assert [row["pod"] for row in first["rows"] + rest["rows"]][-3:] == ["default/cache", "default/db", "default/web"]
    assert rest["next"] is None
    reply = site.api.call("history.csv", limit=2, outcome="bound")
    rows = list(csv.DictReader(io.StringIO(reply.text)))
    assert [row["id"] for row in rows] == [row["id"] for row in first["rows"]]
    assert (rows[0]["workload"], reply.headers["Placelog-Next"]) == ("'=Sum/a,\"b", str(first["next"]))


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("history", {"namepsace": "x"}, 400, "namepsace: there is no such parameter"),
        ("history", {"limit": 1001}, 400, "limit: input should be less than or equal to 1000"),
        ("history", {"before": 10**30}, 400, "before: "),
        ("history", {"since": "yesterday"}, 400, "give a span such as"),
        ("history", {"name": "a\0b"}, 400, "cannot be printed"),
        ("history", {"name": "x" * 2001}, 400, "name: string should have at most 2000"),
        ("history/stream", {"selector": "a=("}, 400, "selector 'a=('"),
        ("why", {}, 400, "pod"),
        ("why", {"name": "nobody"}, 404, "default/nobody is not on record"),
        ("why", {"decision": "1-" + "9" * 40}, 404, "decision"),
        ("why/nodes", {"name": "web", "node": "z"}, 404, "z"),
        ("timeline/node", {}, 400, "node: field required"),
        ("usage", {"at": "1999-01-01"}, 404, "does not reach back"),
        ("facts", {"after": "x"}, 400, "cursor"),
        ("replay/compare", {}, 405, "no route takes this GET"),
        ("/docs", {}, 404, "see /openapi.json"),
        ("/../pyproject.toml", {}, 404, "no route"),
    ],
)
def test_a_bad_request_gets_its_cause_as_json(site, path, query, status, cause):
    reply = site.api.call(path, **query)
    assert (reply.status, list(reply.json)) == (status, ["error", "message"]), reply.text
    assert cause in reply.json["message"]


def test_a_fault_is_neither_a_traceback_nor_news_of_other_tenants(site, monkeypatch, caplog):
    async def fail(*_):
        raise KeyError("other/pod")

    monkeypatch.setattr("placelog.query.ledger.LedgerQuestions.overview", fail)
    reply = site.api.call("overview")
    assert (reply.status, reply.json["message"]) == (500, "placelog failed; its log has the details")
    assert "other/pod" in caplog.text
    assert [("other/pod" in problem_of(Damaged("other/pod"), trusted).message) for trusted in (True, False)] == [
        True,
        False,
    ]


def test_other_sites_pages_are_kept_out(site):
    for host in ("localhost:9", "127.0.0.1", "[::1]:8080"):
        assert site.api.call("overview", headers={"Host": host}).status == 200
    for host in ("example.com", "127.0.0.1.example.com", "localhost@example.com", ""):
        assert {site.api.call(path, headers={"Host": host}).status for path in ("overview", "/")} == {403}
    for origin in ("http://example.com", "null", "http://127.0.0.1:1"):
        assert site.api.call("replay/compare", "POST", "{}", {"Origin": origin}).status == 403
    assert site.api.call("replay/compare", "POST", "{}", {"Origin": site.api.url}, examples=-1).status == 400
    assert [site.api.call(path, headers={"Sec-Fetch-Site": "cross-site"}).status for path in ("usage", "/")] == [
        403,
        200,
    ]


def test_the_page_is_served_under_a_strict_policy(site):
    page = site.api.call("/")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    scripts = re.findall(r'<script[^>]* src="/?([^"]+)"', page.text)
    assert {site.api.call(f"/{script}").headers["Content-Type"] for script in scripts} == {
        "text/javascript; charset=utf-8"
    }
    assert site.api.call("history").headers["Cache-Control"] == "no-store"
    assert site.api.get("/openapi.json")["paths"].keys() >= {path for _, path, _ in ROUTES}


def test_a_stream_tells_of_a_decision_and_its_settling_and_resumes_where_it_left_off(site):
    site.run(site.rig.stop("binder"))
    with site.api.open("history/stream", namespace="live") as events:
        site.run(site.rig.add(pod("elsewhere"), pod("first", "live")))
        decided = next_event(events)
        site.run(start(site.rig, "binder"))
        settled = next_event(events)
    seen = [(event["event"], event["data"]["pod"], event["data"]["outcome"]) for event in (decided, settled)]
    assert seen == [("decision", "live/first", "binding"), ("settled", "live/first", "bound")]
    site.run(site.rig.put(pod("second", "live")))
    with site.api.open("history/stream", headers={"Last-Event-ID": decided["id"]}, namespace="live") as events:
        assert next_event(events)["data"]["pod"] == "live/second"


async def start(rig, role):
    rig.start(role)


def test_streams_are_limited_and_a_closed_one_frees_its_place(site, monkeypatch):
    def status():
        with site.api.open("history/stream") as response:
            return response.status

    monkeypatch.setattr(stream, "MAX_STREAMS", 3)
    with ExitStack() as held:
        wait_for(lambda: held.enter_context(site.api.open("history/stream")).status == 429)
    wait_for(lambda: status() == 200)


def test_a_replay_that_is_stuck_holds_up_only_other_replays_and_ends_with_its_caller(site):
    with socket.create_connection(site.api.url.removeprefix("http://").split(":")) as caller:
        caller.sendall(b"POST /api/v1/replay/compare HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}")
        replayer = wait_for(lambda: workers()[1:], interval=0.005)[0]
        replayer.suspend()
        second = site.api.call("replay/compare", "POST", "{}")
        assert (second.status, second.json["error"], second.headers["Retry-After"]) == (429, "busy", "2")
        site.run(site.rig.put(pod("meanwhile")))
        assert len(site.api.get("why/nodes", name="meanwhile")["nodes"]) == 2
    wait_for(lambda: not replayer.is_running())


def test_questions_that_need_a_state_queue_up_to_a_limit_and_outlive_their_worker(site):
    (worker,) = workers()
    worker.suspend()
    with ThreadPoolExecutor(MAX_STATE_QUESTIONS + 1) as pool:
        replies = as_completed([pool.submit(site.api.call, "usage") for _ in range(MAX_STATE_QUESTIONS + 1)])
        try:
            assert next(replies).result().status == 429
            assert site.api.get("why", name="web")["stage"]["name"] == "bound"
        finally:
            os.kill(worker.pid, signal.SIGKILL)
        assert sorted(reply.result().status for reply in replies) == [200] * (MAX_STATE_QUESTIONS - 1) + [503]


def test_the_servers_own_loop_never_restores_a_state(site, monkeypatch):
    monkeypatch.setattr("placelog.query.states.States.latest", None)
    site.run(site.rig.stop("binder"))
    config = site.rig.config
    site.rig.config = replace(config, window=1)
    try:
        site.run(asyncio.sleep(0.5))
        site.run(site.rig.add(pod("ahead"), pod("behind")))
        wait_for(lambda: "window of 1" in site.api.call("why", name="behind").text)
    finally:
        site.rig.config = config
        site.run(start(site.rig, "binder"))


def test_a_config_is_limited_in_size_whether_or_not_its_length_is_declared(site):
    declared = site.api.call("replay/compare", "POST", None, {"Content-Length": str(MAX_CONFIG_BYTES + 1)})
    chunked = site.api.call("replay/compare", "POST", iter([b"#" * MAX_CONFIG_BYTES, b"#"]))
    assert (declared.status, chunked.status) == (413, 413)


async def test_the_remote_client_gives_the_ledgers_own_answers(site):
    remote, local = RemoteQuestions(site.api.url, None), site.rig.questions
    try:
        for question, arguments in (
            ("history", [HistoryQuery(selector="app in (web,db)", outcomes=("bound", "gone"), after=0, limit=1)]),
            ("node_table", [ref("db"), "b"]),
            ("pod_timeline", [ref("web")]),
            ("facts", [FactQuery(kinds=("Node", "Configured"), limit=2)]),
        ):
            assert await getattr(remote, question)(*arguments) == site.run(getattr(local, question)(*arguments))
        assert (await remote.why(ref("web"))).candidates == site.run(local.why(ref("web"))).candidates != []
        assert (await remote.remedies(ref("large"))).remedies[0].fits == 1
        assert (await remote.node_timeline("a", "1h", 1)).truncated
        assert (await remote.usage()).nodes == ["a", "b"]
        assert ((await remote.overview()).mode, (await remote.pending("sheets")).total) == ("live", 0)
        assert (await remote.queues()).unqueued == site.run(local.queues()).unqueued > 0
        with pytest.raises(NotFound, match="the config has no queues"):
            await remote.queues("a")
        with pytest.raises(NotFound, match="not on record"):
            await remote.why(ref("nobody"))
        with pytest.raises(BadInput, match="outcome 'x'"):
            await remote.history(HistoryQuery(outcomes=("x",)))
    finally:
        await remote.aclose()


def test_commands_print_the_same_through_the_api_and_load_no_heavy_part(site, tmp_path):
    (tmp_path / "policy.yaml").write_text("{}")
    through = {"PLACELOG_API": site.api.url, "PYTHONPROFILEIMPORTTIME": "1"}
    remote = placelog("history", "-l", "app", env=through)
    assert remote.stdout == placelog("history", "-l", "app", "--data-dir", site.directory, env=through).stdout
    assert "default/web" in remote.stdout and "aiohttp" in remote.stderr
    assert not re.findall(r"numpy|sqlalchemy|kubernetes|placelog\.kube|fastapi", remote.stderr)
    compare = "replay", "--config", tmp_path / "policy.yaml", "--last-round", 4, "-o", "json"
    assert placelog(*compare, "--api", site.api.url).stdout == placelog(*compare, "--data-dir", site.directory).stdout
    (tmp_path / "policy.yaml").write_text("\nwindoe: 3")
    refused = placelog(*compare, "--api", site.api.url, check=False)
    assert refused.returncode == 2 and f"{tmp_path / 'policy.yaml'}:2: windoe" in refused.stderr


async def test_a_server_waits_for_its_ledger_and_then_gives_a_shadows_report(tmp_path):
    async with serving(tmp_path) as api:
        early = [await asyncio.to_thread(api.call, path) for path in ("/healthz", "/readyz", "history")]
        assert [reply.status for reply in early] == [200, 503, 503] and "there is no ledger" in early[2].text
        async with running(tmp_path, node("a"), mode="shadow") as rig:
            status = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
            await rig.put(pod("large", cpu=9, scheduler="default-scheduler") | {"status": status}, "unschedulable")
            assert (await asyncio.to_thread(api.call, "/readyz")).status == 200
            done = await asyncio.to_thread(placelog, "shadow", "report", "--api", api.url, "-o", "json", check=False)
    assert (json.loads(done.stdout)["verdict"], json.loads(done.stdout)["pending"]) == ("unknown", 1)
    operation = next(operation for _, path, operation in ROUTES if path.endswith("shadow/report"))
    check_against_openapi(operation, early[2]._replace(status=200, text=done.stdout))
