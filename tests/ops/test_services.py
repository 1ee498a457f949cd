"""Metrics, alerts, status and pausing, with three real services and a real Prometheus."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import yaml

from placelog.ledger.beats import Wait
from placelog.ops.monitor import Monitor
from placelog.runtime.health import Health
from placelog.runtime.metrics import serving
from placelog.stack import free_port, tool
from tests.limits.test_live import gate
from tests.ops.operating import ask, command, eventually, get, history, metric, samples, status_when
from tests.support.live import SERVICES, Installation, bound_pods, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import wait_for

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy" / "alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
METRIC_NAME = re.compile(r"\b(?:placelog|scheduler|rest_client)_(?!cluster\b)\w+")
LABELS = {
    "placelog_cluster": "test-[0-9a-f]+|default",
    "version": r"\d+\.\d+\.\d+\S*",
    "role": "watcher|decider|binder",
    "store": "log|ledger",
    "code": r"\d{3}|<error>",
    "method": "GET|POST|PUT|PATCH|DELETE",
    "stage": "log|decider|ledger|binder|confirmed",
    "le": r"[\d.]+|\+Inf",
    "profile": "placelog",
    "queue": "active|backoff|unschedulable|gated",
    "attempts": r"\d+|15\+",
    "outcome": "bound|refused|withdrawn|gone|superseded|rejected",
    "kind": "([A-Z]+[a-z]+)+",
    "cause": "paused|stale_watch|behind_log|binder|backlog|no_rounds",
}
RESULTS = {
    "scheduler": "scheduled|unschedulable|error",
    "placelog": "placed|nominated|pending|gated|error|shadow|external|limited|advised|scaling",
}


@contextmanager
def prometheus(directory, ports):
    """Yields a function that calls its API."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": [f"127.0.0.1:{p}" for p in ports]}]}],
    }
    (directory / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    arguments = [tool("prometheus"), "--storage.tsdb.path=tsdb", f"--web.listen-address=127.0.0.1:{port}"]

    def call(route, **query):
        status, body = get(port, f"/api/v1/{route}?{urlencode(query)}")
        return json.loads(body)["data"] if status == 200 else None

    with open(directory / "prometheus.log", "w") as log, subprocess.Popen(arguments, cwd=directory, stderr=log) as run:
        try:
            yield call
        finally:
            run.kill()


def alerts(api, state):
    found = [alert["labels"] for alert in api("alerts")["alerts"] if alert["state"] == state]
    return {(labels["alertname"], labels.get("role")) for labels in found}


def check_labels(found):
    assert found
    for sample in found:
        for label, text in sample.labels.items():
            pattern = RESULTS[sample.name.partition("_")[0]] if label == "result" else LABELS[label]
            assert re.fullmatch(pattern, text), f"{sample.name} has {label}={text!r}"


def check_counts(installation, kube, ports):
    decider = ports["decider"]
    kube.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "top"}, "value": 9}
    )
    kube.create_node(node("node-1", cpu="2"))
    wait_until_bound(kube, victim := kube.create(pod("victim", cpu="2")))
    urgent = kube.create(pod("urgent", cpu="1", priorityClassName="top"))
    wait_for(lambda: kube.get(victim)["metadata"].get("deletionTimestamp"))
    kube.delete(victim, force=True)
    wait_until_bound(kube, urgent)
    wait_until_unschedulable(kube, kube.create(pod("large", cpu="8")))
    kube.create(pod("gated", schedulingGates=[{"name": "example.com/later"}]))

    def pending():
        return [
            metric(decider, "scheduler_pending_pods", queue=queue) for queue in ("active", "unschedulable", "gated")
        ]

    eventually(pending, [0, 1, 1])
    assert metric(decider, "scheduler_schedule_attempts_total", profile="placelog", result="scheduled") == 2
    assert metric(decider, "scheduler_schedule_attempts_total", result="unschedulable") >= 2
    assert metric(decider, "scheduler_preemption_victims_sum") == 1
    assert metric(decider, "placelog_outcomes_total", outcome="bound") == 2
    assert metric(decider, "scheduler_scheduling_attempt_duration_seconds_count", result="scheduled") == 2
    assert metric(decider, "scheduler_pod_scheduling_sli_duration_seconds_count", attempts="1") == 1
    assert metric(decider, "scheduler_pod_scheduling_sli_duration_seconds_count") == 2
    assert metric(decider, "placelog_decisions_total") == len(history(installation))
    assert metric(decider, "placelog_unsettled_placements") == 0
    for stage in ("binder", "confirmed"):
        assert metric(decider, "placelog_stage_duration_seconds_count", stage=stage) == 2
    for role, stage in [("watcher", "log"), ("decider", "decider"), ("decider", "ledger")]:
        assert metric(ports[role], "placelog_stage_duration_seconds_sum", stage=stage) > 0
    for port in ports.values():
        check_labels(samples(port))
    return urgent


def check_pausing(installation, kube, ports):
    refused = command(installation, "pause", "--log", "")
    assert (refused.status, refused.text.startswith("there is no log at")) == (1, True)
    assert not (installation.directory / "data").exists()
    assert command(installation, "pause", "--reason", "x" * 501).status == 2

    paused = ask(installation, "pause", "--reason", "[red]node\x1b[2J upgrade")
    status = command(installation, "status", "-o", "json")
    assert (status.status, status.json["paused"]) == (1, True)
    assert status.json["pause_reason"] == "[red]node\x1b[2J upgrade"
    assert status.json["round"] >= paused["round"]
    assert "scheduling is paused: [red]node\\x1b[2J upgrade" in command(installation, "status").text

    waiting = kube.create(pod("waiting"))
    status_when(installation, lambda status: status["pending"]["active"] == 1)
    eventually(lambda: metric(ports["decider"], "placelog_paused"), 1)
    assert "default/waiting" not in bound_pods(kube)
    assert command(installation, "resume").text.startswith("Resumed cluster")
    wait_until_bound(kube, waiting)


def test_a_day_in_production(tmp_path, apiserver, kube, kafka, pg_url, cluster_name):
    ports = {role: free_port() for role in SERVICES}
    with (
        Installation(tmp_path, apiserver.kubeconfig, cluster_name, kafka.url, pg_url) as installation,
        prometheus(tmp_path, ports.values()) as api,
    ):
        for role, port in ports.items():
            installation.start(role, "--metrics-port", port)
        wait_for(lambda: all(get(port, "/readyz") == (200, "ok\n") for port in ports.values()), 90)
        urgent = check_counts(installation, kube, ports)

        status = status_when(installation, lambda status: status["ok"])
        assert [(one["role"], one["holder"], one["epoch"], one["state"]) for one in status["services"]] == [
            (role, role, 1, "up") for role in SERVICES
        ]
        assert (status["nodes"], status["pods"], status["unsettled"]) == (1, 3, 0)
        assert status["pending"] == {"active": 0, "backoff": 0, "unschedulable": 1, "gated": 1}
        assert status["lag"]["log_records"] < 20
        shown = command(installation, "status")
        assert (shown.status, "Pending     2 (1 unschedulable, 1 gated)" in shown.text) == (0, True)
        check_pausing(installation, kube, ports)

        wait_for(lambda: api("query", query="count(count_over_time(placelog_leader[1m]) > 1) == 3")["result"], 60)
        for name in sorted({name for rule in RULES for name in METRIC_NAME.findall(rule["expr"])}):
            assert name.startswith("placelog_stream_") or api("query", query=name)["result"], f"no service has {name}"
        documented = set(METRIC_NAME.findall((ROOT / "docs/guides/operations.md").read_text()))
        documented = {name for name in documented if not name.startswith("placelog_queue_")}  # this config has none
        served = {sample.name for port in ports.values() for sample in samples(port)}
        assert {name for name in served if METRIC_NAME.match(name) and not re.search("_(bucket|sum|count)$", name)} | {
            name.removesuffix("_bucket") for name in served if name.endswith("_bucket")
        } == documented
        assert alerts(api, "firing") == set()

        kube.patch(urgent, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, subresource="status")
        eventually(lambda: alerts(api, "firing"), {("PlacelogKubeletRejections", None)})
        assert metric(ports["decider"], "placelog_outcomes_total", outcome="rejected") == 1
        assert ("urgent", "rejected") in history(installation)
        loaded = [rule for group in api("rules")["groups"] for rule in group["rules"]]
        assert [(rule["name"], rule["health"]) for rule in loaded] == [(rule["alert"], "ok") for rule in RULES]

        installation.kill("decider")
        wait_for(lambda: ("PlacelogNoLeader", "decider") in alerts(api, "pending"), interval=0.3)
        unheard = command(installation, "pause", "--timeout", "0")
        assert (unheard.status, "It is in the log, and takes effect" in unheard.text) == (1, True)
        status = status_when(installation, lambda status: not status["ok"])
        assert status["problems"][0].startswith("no decider has been heard from for")
        assert ask(installation, "replay", "--verify")["mismatches"] == 0


def test_every_value_of_a_label_is_there_from_the_start():
    found = [sample for family in Monitor("default", SERVICES).registry.collect() for sample in family.samples]
    check_labels(found)
    for name, label, values in [
        ("placelog_decisions_total", "result", RESULTS["placelog"]),
        ("placelog_outcomes_total", "outcome", LABELS["outcome"]),
        ("placelog_longest_wait_seconds", "cause", LABELS["cause"]),
        ("scheduler_pending_pods", "queue", LABELS["queue"]),
    ]:
        assert {sample.labels[label] for sample in found if sample.name == name} == set(values.split("|"))


def test_a_long_wait_raises_an_alert_that_names_its_cause(tmp_path):
    port, monitor = free_port(), Monitor("default", ["decider"], health=Health(lambda: 0))

    def firing():
        found = [alert for alert in (api("alerts") or {"alerts": []})["alerts"] if alert["state"] == "firing"]
        return [(alert["labels"]["alertname"], alert["annotations"]["summary"]) for alert in found]

    with serving("127.0.0.1", port, monitor.registry, monitor.health), prometheus(tmp_path, [port]) as api:
        monitor.waited(Wait(180, "binder", "", ""))
        eventually(firing, [("PlacelogStalled", "Pods in cluster default have waited 3m 0s: binder.")])
        monitor.waited(Wait(360, "backlog", "", ""))
        eventually(firing, [("PlacelogPodsWaiting", "Pods in cluster default have waited 6m 0s: backlog.")])
        monitor.waited(Wait(180, "backlog", "", ""))
        eventually(firing, [])


def test_a_bad_config_and_a_refusing_webhook_are_named(tmp_path, apiserver, kube):
    port, config = free_port(), tmp_path / "config.yaml"
    config.write_text("strategy: MostAllocated\n")
    kube.create_node(node("node-1"))
    with (
        Installation(tmp_path, apiserver.kubeconfig) as installation,
        prometheus(tmp_path, [port]) as api,
        gate(
            kube,
            tmp_path,
            lambda request: not (request.get("subResource") and "barred" in request["name"]),
            ["pods/binding"],
        ),
    ):
        installation.start("run", "--metrics-port", port, "--config", config)
        wait_until_bound(kube, kube.create(pod("web")))
        good = status_when(installation, lambda status: status["ok"])["config"]

        config.write_text("strategy: MostAlocated\n")
        barred = kube.create_all(pod(f"barred-{index}") for index in range(3))
        status = status_when(installation, lambda status: status["config_error"] and refused(status) == [3])
        assert (status["ok"], status["config"]) == (False, good)
        assert re.search(rf"{config}.*\b1\b.*strategy.*MostAlocated", status["config_error"])
        shown = command(installation, "status")
        assert shown.status == 1
        assert 'admission webhook "gate.example.com" refuses to bind 3 pods, such as default/barred-0' in shown.text
        assert f"Config      {good['digest']}, in force since" in shown.text
        told = command(installation, "why", "default/barred-0").text
        assert "MostAlocated" in told and f"Config {good['digest']} has been in force since" in told
        doctor = command(installation, "doctor", "-o", "json")
        [failed] = [check for check in doctor.json["checks"] if check["result"] == "failed"]
        assert (doctor.status, failed["name"], status["config_error"] in failed["message"]) == (1, "config", True)
        eventually(lambda: [metric(port, "placelog_config_error"), metric(port, "placelog_refused_pods")], [1, 3])
        wait_for(lambda: {("PlacelogConfigError", None), ("PlacelogBindingsRefused", None)} <= alerts(api, "pending"))

        config.write_text("strategy: LeastAllocated\n")
        for manifest in barred:
            kube.delete(manifest, force=True)
        mended = status_when(installation, lambda status: status["ok"] and status["config"] != good)["config"]
        assert mended["digest"] != good["digest"] and mended["since"] > good["since"]
        assert ask(installation, "why", "default/web")["config"] == mended
        assert metric(port, "placelog_config_error") == 0


def refused(status):
    return [refusal["pods"] for refusal in status["refusals"]]


def test_every_alert_points_at_a_section_of_the_runbook():
    headings = re.findall(r"^#+ (.*)", (ROOT / "docs/guides/operations.md").read_text(), re.MULTILINE)
    sections = {f"docs/guides/operations.md#{heading.lower().replace(' ', '-')}" for heading in headings}
    assert {rule["annotations"]["runbook"] for rule in RULES} <= sections
