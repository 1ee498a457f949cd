"""Real tokens and roles, judged by the real API server."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from fastapi.routing import iter_route_contexts
from typer.testing import CliRunner

from placelog.api.access import TRUSTED_FOR_S, Reviewer
from placelog.api.app import create_app
from placelog.api.errors import Refusal
from placelog.cli.main import app as cli
from placelog.kube.client import connect
from placelog.stack import Kubelet
from placelog.stack.programs import tool
from tests.api import tenants
from tests.api.client import ROUTES, Client, check_against_openapi, next_event, parameters_of
from tests.api.hosting import another_loop, serving
from tests.api.tenants import MINE, NODES, SECRET, THEIRS, account, grant
from tests.support.live import Installation, clean_environment, placelog
from tests.support.servers import all_objects, remove_all_but, wait_for

WEB = Path(__file__).parents[2] / "services/placelog/web"
TIMED = re.compile(r".*_ms|cpu_hours|freshness|time|since|until|series|cursor|last_tried|repeats|round")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def world(apiserver, tmp_path_factory):
    """`placelog run` schedules and serves; beside it, `placelog api` serves HTTPS with the documented rights alone."""
    directory, port = tmp_path_factory.mktemp("rbac"), free_port()
    with apiserver.client() as kube:
        found = set(all_objects(kube))
        try:
            with Kubelet(apiserver.access), Installation(directory, apiserver.kubeconfig) as site:
                (directory / "config.json").write_text(json.dumps({"queues": tenants.QUEUES}))
                config = "--config", directory / "config.json"
                site.start("run", *config, "--no-leader-elect", "--api-port", port, "--api-auth")
                tokens = {name: account(kube, name) for name in ("server", "tenant", "senior", "auditor", "nobody")}
                grant(kube, "server", "tokenreviews", "create", group="authentication.k8s.io")
                grant(kube, "server", "subjectaccessreviews", "create", group="authorization.k8s.io")
                grant(kube, "server", "namespaces")
                pair = apiserver.authority.issue()
                (directory / "tls.crt").write_text(pair.certificate)
                (directory / "tls.key").write_text(pair.key)
                tls = "--tls-cert", directory / "tls.crt", "--tls-key", directory / "tls.key"
                site.start(
                    "api", "--port", 0, "--auth", *tls, "--kubeconfig", apiserver.kubeconfig_for(tokens["server"])
                )
                pods = tenants.play(kube)
                grant(kube, "tenant", "pods", within=MINE)
                grant(kube, "senior", "pods", within=MINE)
                grant(kube, "senior", "nodes")
                grant(kube, "auditor", "pods")
                grant(kube, "nobody", "pods", "get", within=MINE)
                url = wait_for(lambda: re.search(r"https://127.0.0.1:\d+", site.output("api")), 90)[0]
                tokens["admin"] = apiserver.token
                clients = {name: Client(url, token, apiserver.ca_path) for name, token in tokens.items()}
                wait_for(lambda: clients["admin"].get("pending")["total"] == 6)
                yield SimpleNamespace(kube=kube, site=site, pods=pods, plain=f"http://127.0.0.1:{port}", **clients)
        finally:
            remove_all_but(kube, found)


def pods_of(world, namespace):
    return [pod["metadata"] for pod in world.pods if pod["metadata"]["namespace"] == namespace]


def crawl(client, questions, without=()):
    """Put each question to every route that takes its parameters."""
    for method, path, operation in ROUTES:
        accepted = parameters_of(operation)
        required = {name for name, needed in accepted.items() if needed}
        for question in [{"after": 0}] if path.endswith("/stream") else questions:
            if required <= set(question) <= set(accepted) and path not in without:
                reply = client.call(path, method, "{}" if method == "POST" else None, **question)
                if reply.status == 200 or not question:
                    check_against_openapi(operation, reply)
                yield path, question, reply


def own_questions(world):
    named = [{"namespace": MINE, "name": pod["name"]} for pod in pods_of(world, MINE)]
    decisions = [{"decision": row["id"]} for row in world.admin.get("history", namespace=MINE)["rows"]]
    kinds = [{"kind": kind} for kind in ("Pod", "PersistentVolume", "Namespace", "Upsert", "Outcome", "Delete")]
    twins = [{"name": "twin"}, {"namespace": MINE, "name": "twin"}]
    wide = [{}, {"limit": 1000}, {"namespace": MINE}, {"selector": "tier=db"}, {"outcome": "preempting"}, {"at": "now"}]
    wide += [{"text": "O"}, {"text": "twin"}, {"search": "o"}, {"by": "workload"}, {"by": "queue"}]
    wide += [{"workload": f"job/{name}"} for name in ("own", "absent")] + [{"kind": "budget"}, {"kind": "config"}]
    return [*wide, *named, *decisions, *kinds, *twins, *({"node": name} for name in NODES)]


def secrets_in(world, text):
    return [word for word in (SECRET, *(pod["uid"] for pod in pods_of(world, THEIRS))) if word in text]


@pytest.mark.parametrize("caller", ["tenant", "senior"])
def test_a_one_namespace_token_learns_nothing_of_other_pods_on_any_route(world, caller):
    answered, visited = set(), set()
    # The senior has the tenant's rights and more, so the tenant need not ask about every pod.
    brief = [{}, {"namespace": MINE, "name": "shunned"}, {"node": "n1"}, {"text": "o"}, {"workload": "job/own"}]
    for path, question, reply in crawl(getattr(world, caller), own_questions(world) if caller == "senior" else brief):
        assert not secrets_in(world, reply.text), (path, question, reply.text)
        assert reply.status < 500, (path, question, reply.text)
        visited.add(path)
        answered |= {path} if reply.status == 200 else set()
    assert visited == {path for _, path, _ in ROUTES}
    refused = {"replay/compare", "shadow/report", "whatif", "config", "status"} | (
        {"why/nodes", "timeline/node", "usage", "node"} if caller == "tenant" else set()
    )
    assert visited - answered == {f"/api/v1/{path}" for path in refused}


@pytest.mark.parametrize(
    ("path", "question"),
    [
        ("why", {"name": "meek"}),
        ("why", {"name": "twin"}),
        ("timeline/pod", {"name": "boss"}),
        ("timeline/pod", {"name": "meek"}),
        ("why/nodes", {"name": "shunned"}),
        ("why/nodes", {"name": "picky"}),
        ("timeline/node", {"node": "n1"}),
        ("node", {"node": "n5"}),
        ("pending", {}),
        ("changes", {}),
        ("why/workload", {"workload": "job/own"}),
        ("search", {"text": "O"}),
        ("history", {"search": "o"}),
        ("stats", {"by": "workload"}),
        ("stats.csv", {}),
        ("facts", {"kind": "PersistentVolume"}),
    ],
)
def test_the_same_answers_do_name_those_pods_to_an_administrator(world, path, question):
    question = question | ({"namespace": MINE} if "name" in question else {})
    assert secrets_in(world, world.admin.call(path, **question).text)


def test_a_hidden_pod_cannot_be_told_from_one_that_never_was(world):
    pod = next(pod for pod in pods_of(world, THEIRS) if pod["name"] == f"{SECRET}-boss")
    decision = world.admin.get("history", uid=pod["uid"])["rows"][0]["id"]
    pairs = [
        ("uid", pod["uid"], "00000000-0000-4000-8000-000000000000"),
        ("decision", decision, "9-99999"),
        ("name", pod["name"], "absent-boss"),
        ("namespace", THEIRS, "absent-vault"),
        ("workload", f"Job/{SECRET}-job", "Job/absent-job"),
        ("selector", f"{SECRET}-key", "absent-key"),
        ("text", f"{SECRET}-bo", "absent-bo"),
        ("text", f"{THEIRS}/twin", "absent/twin"),
        ("search", f"{SECRET}-job", "absent-job"),
    ]

    def answers(key, value):
        for path, question, reply in crawl(world.senior, [{key: value}]):
            if key in question:
                timeless = re.sub(r'as of \w+ ago|"cursor":"[0-9.]+"', "", reply.text)
                yield path, reply.status, timeless.replace(value, "X")

    for key, hidden, absent in pairs:
        assert list(answers(key, hidden)) == list(answers(key, absent)) != []


def test_the_crawl_knows_every_route_of_the_app():
    """Also one that is left out of the OpenAPI document."""
    app = create_app(None)
    served = {(method, route.path) for route in iter_route_contexts(app.routes) for method in route.methods}
    files = {path for _, path in served if (WEB / path[1:]).exists()}
    public = {"/healthz", "/readyz", "/openapi.json", *files}
    assert {one for one in served if one[1] not in public} == {(method, path) for method, path, _ in ROUTES}


@pytest.mark.parametrize("by", ["namespace", "workload", "queue"])
def test_a_tenants_totals_queues_and_causes_are_of_its_own_pods(world, by):
    span = {"by": by, "until": world.admin.get("overview")["last_time"]}
    own, everyones = world.tenant.get("stats", **span), world.admin.get("stats", **span)
    assert own == world.admin.get("stats", namespace=MINE, **span)
    for answer, namespaces in ((own, [MINE]), (everyones, [MINE, THEIRS])):
        figures = answer["total"]["figures"]
        assert figures["pods"] >= sum(len(pods_of(world, one)) for one in namespaces)
        assert figures["preempted"] == len(namespaces)
    assert (own["total"]["figures"]["pods"], own["total"]["figures"]["waiting"]) == (len(pods_of(world, MINE)), 5)


def test_no_number_that_a_tenant_is_told_moves_when_others_pods_arrive(world):
    """A count can give away what a name does not. These two do count others' work, and the docs say so."""
    counting_all = {"/api/v1/overview", "/api/v1/queues"}
    questions = [{}, {"text": "o", "limit": 3}, {"node": "n3"}, {"workload": "Job/own"}]
    questions += [{"by": by, "step": "52w", "limit": 1} for by in ("namespace", "workload", "queue")]

    def timeless(value):
        if isinstance(value, dict):
            return {key: timeless(one) for key, one in value.items() if not TIMED.fullmatch(key)}
        return [timeless(one) for one in value] if isinstance(value, list) else value

    def told(client):
        return {
            (path, str(question)): timeless(reply.json)
            for path, question, reply in crawl(client, questions, without=counting_all)
            if reply.headers["Content-Type"] == "application/json"
        }

    before, counted = told(world.senior), world.admin.get("stats", by="queue")
    tenants.more_of_theirs(world.kube)
    wait_for(lambda: world.admin.get("pending")["total"] == 7)
    assert told(world.senior) == before
    after = world.admin.get("stats", by="queue")
    assert len(after["groups"]) > len(counted["groups"]) and SECRET in str(after["total"]["causes"])


def test_a_tenant_is_still_told_what_happened_to_its_own_pods(world):
    boss, meek = (world.tenant.get("why", namespace=MINE, name=name) for name in ("boss", "meek"))
    preemption = world.tenant.get("history", name="boss", outcome="preempting")["rows"][0]["id"]
    assert (boss["node"], world.tenant.get("why", decision=preemption)["hidden_victims"]) == ("n1", 1)
    assert secrets_in(world, world.admin.call("why", decision=preemption).text)
    assert meek["preempted_by"]["time"] and meek["preempted_by"]["pod"] == ""
    assert "anti-affinity" in world.tenant.get("why", namespace=MINE, name="shunned")["message"]
    assert world.tenant.get("pending")["total"] == 5
    assert world.senior.get("usage")["requested"]["cpu"] == [3000, 0, 0, 0, 0]
    assert world.admin.get("usage")["requested"]["cpu"] == [3000, 3000, 0, 0, 1237]
    nodes = [client.get("node", node=name) for client in (world.senior, world.admin) for name in ("n1", "n5")]
    held = [([pod["pod"] for pod in one["pods"]], one["requested"]["cpu"], one["requested"]["pods"]) for one in nodes]
    theirs = [f"{THEIRS}/twin", f"{THEIRS}/{SECRET}-listener"]
    assert held == [([f"{MINE}/boss"], 3000, 1), ([], 0, 0), ([f"{MINE}/boss"], 3000, 1), (theirs, 1237, 2)]


def test_the_right_to_list_all_pods_opens_replays_but_not_nodes(world):
    user = "system:serviceaccount:default:auditor"
    assert world.auditor.get("access") == {"user": user, "namespaces": None, "nodes": False}
    assert world.auditor.call("replay/compare", "POST", "{}").json["same"] > 0
    assert {fact["kind"] for fact in world.auditor.get("facts", limit=1000)["facts"]} == {"Pod"}
    assert world.auditor.call("facts", kind="Node").json["message"].endswith("may not list nodes")


def test_what_if_needs_nodes_and_all_pods(world):
    callers = world.tenant, world.senior, world.auditor, world.admin
    assert [one.call("whatif", "POST", '{"questions": [{}]}').status for one in callers] == [403, 403, 403, 200]


def test_every_route_refuses_a_caller_with_no_token_a_false_one_or_no_rights(world):
    callers = (world.admin._replace(token=""), 401), (world.admin._replace(token="forged"), 401), (world.nobody, 403)
    for client, status in callers:
        for method, path, _ in ROUTES:
            assert client.call(path, method).status == status, path
    anyone = world.admin._replace(token="")
    assert anyone.call("history").headers["WWW-Authenticate"] == "Bearer"
    assert [anyone.call(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]
    assert Client(world.plain).call("history").status == 401
    assert not any(world.admin.token in world.site.output(name) for name in ("run", "api"))


async def test_a_right_that_is_taken_away_or_given_counts_once_the_cache_has_expired(world, apiserver):
    token, now = f"Bearer {account(world.kube, 'leaver')}", [0.0]
    binding = grant(world.kube, "leaver", "pods", within=MINE)
    kube = await connect(apiserver.kubeconfig)
    try:
        reviewer = Reviewer(kube, lambda: now[0])
        assert (await reviewer.access(token)).namespaces == {MINE}
        world.kube.delete(binding)
        grant(world.kube, "leaver", "pods", within="default")
        assert (await reviewer.access(token)).namespaces == {MINE}
        now[0] += TRUSTED_FOR_S
        assert (await reviewer.access(token)).namespaces == {"default"}
        with pytest.raises(Refusal, match="may not list pods in namespace 'team'"):
            await reviewer.access(token, MINE)
    finally:
        await kube.close()


async def test_a_server_that_cannot_check_tokens_lets_nobody_in(world, apiserver):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        unreachable = await connect(server=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        powerless = await connect(apiserver.kubeconfig_for(world.nobody.token))
        for kube, cause in ((unreachable, "does not answer"), (powerless, "may not create tokenreviews")):
            with pytest.raises(Refusal, match=cause) as refusal:
                await Reviewer(kube).access(f"Bearer {apiserver.token}")
            await kube.close()
            assert refusal.value.status == 503


def test_a_stream_ends_when_its_callers_right_does(world, apiserver, monkeypatch):
    monkeypatch.setattr("placelog.api.access.TRUSTED_FOR_S", 0)
    token = account(world.kube, "listener")
    binding = grant(world.kube, "listener", "pods", within=MINE)
    with another_loop() as (run, enter):
        kube = run(connect(apiserver.kubeconfig))
        api = enter(serving(world.site.directory / "data", kube))._replace(token=token)
        with api.open("history/stream", name="nobody") as events:
            world.kube.delete(binding)
            assert next_event(events)["data"]["error"] == "forbidden"
            assert next_event(events) is None
        run(kube.close())


def test_kubectl_runs_placelog_as_a_plugin_with_the_kubeconfigs_token(world, apiserver):
    env = clean_environment() | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "KUBECONFIG": str(apiserver.kubeconfig_for(world.tenant.token)),
        "PLACELOG_API": world.tenant.url,
        "PLACELOG_API_CA": str(apiserver.ca_path),
    }
    done = subprocess.run(
        [tool("kubectl"), "placelog", "history", "-o", "json"], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert {row["pod"] for row in json.loads(done.stdout)} == {f"{MINE}/{pod['name']}" for pod in pods_of(world, MINE)}


def test_status_and_config_go_through_the_api_and_a_context_that_is_forbidden_is_passed_over(world, tmp_path):
    context = {"name": "c", "context": {"cluster": "c", "namespace": THEIRS}}
    kubeconfig = {"current-context": "c", "contexts": [context], "clusters": [{"name": "c", "cluster": {}}]}
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))

    def run(client, args):
        env = {"PLACELOG_API": world.plain, "PLACELOG_TOKEN": client.token, "KUBECONFIG": str(tmp_path / "kubeconfig")}
        return json.loads(
            CliRunner().invoke(cli, [*args.split(), "-o", "json"], env=env, catch_exceptions=False).stdout
        )

    status = run(world.admin, "status")
    assert (status["store"], status["nodes"]) == (f"placelog's API at {world.plain}", len(NODES))
    assert run(world.admin, "config show")["digest"] == status["config"]["digest"]
    assert run(world.tenant, "why job/own")["removed"][0]["text"] == "preempted by a pod of another namespace"
    budgets = [one["objects"] for one in run(world.tenant, "changes")["changes"] if one["kind"] != "config"]
    assert budgets == [[f"{MINE}/own"]]


def test_the_command_line_says_what_stands_between_it_and_an_answer(world, tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{world.tenant.token}\r\n")
    refused = placelog("why", f"{THEIRS}/twin", "--api", world.plain, "--token-file", tmp_path / "token", check=False)
    assert refused.returncode == 1 and "tenant may not list pods in namespace" in refused.stderr
    untrusted = placelog("history", "--api", world.tenant.url, env={"PLACELOG_TOKEN": world.tenant.token}, check=False)
    assert untrusted.returncode == 1 and "--api-ca" in untrusted.stderr and world.tenant.token not in untrusted.stderr
    tokenless = placelog("history", "--api", world.plain, check=False)
    assert tokenless.returncode == 2 and "--token-file" in tokenless.stderr


def test_sigterm_stops_a_server_cleanly_although_a_stream_is_open(world):
    site = world.site.start("api", "--port", 0, name="brief")
    api = Client(wait_for(lambda: re.search(r"http://127.0.0.1:\d+", site.output("brief")), 90)[0])
    (worker,) = psutil.Process(site.processes["brief"].pid).children()
    with api.open("history/stream") as events:
        assert site.stop("brief") == 0
        assert next_event(events) is None
    assert "Traceback" not in site.output("brief") and not worker.is_running()
