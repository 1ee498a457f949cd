"""`placelog doctor` against real servers."""

import asyncio

import pytest

from placelog.ops.doctor.checks import clock_check
from placelog.ops.rights import rules_for
from placelog.runtime import clock
from placelog.stack import free_port
from tests.log.admin import create_topic, has_topic
from tests.ops.operating import command, get, status_when
from tests.support.live import Installation, wait_until_bound
from tests.support.objects import node, pod
from tests.support.servers import wait_for

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def installation(tmp_path, apiserver, kafka, pg_url, cluster_name):
    with Installation(tmp_path, apiserver.kubeconfig, cluster_name, kafka.url, pg_url) as made:
        yield made


def doctor(installation, *args):
    """The exit status, and each check's name with its results and messages."""
    ran, checks = command(installation, "doctor", *args, "-o", "json"), {}
    for check in ran.json["checks"]:
        checks.setdefault(check["name"], []).append((check["result"], check["message"]))
    assert ran.json["ok"] == (ran.status == 0)
    return ran.status, checks


def results(checks):
    return {name: [result for result, _ in found] for name, found in checks.items()}


def test_before_the_first_start_it_creates_nothing(installation, kafka, postgres, pg_url, cluster_name):
    status, checks = doctor(installation)
    assert status == 0
    assert {name: found for name, found in results(checks).items() if found != ["ok"]} == {
        "ledger": ["warning"],
        "log": ["warning"],
        "ledger.cluster": ["skipped"],
    }
    assert "Kubernetes v1.34" in checks["kubernetes"][0][1]
    assert not asyncio.run(has_topic(kafka, cluster_name))
    tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
    assert postgres.sql(tables, pg_url.rpartition("/")[2]) == "0"

    assert doctor(installation, "--log", "", "--db", "")[0] == 0
    assert not (installation.directory / "data").exists()
    assert command(installation, "doctor", "--log", "nonsense").status == 2


def test_it_names_each_bad_topic_setting(installation, kafka, cluster_name):
    settings = {"cleanup.policy": "compact", "max.message.bytes": "1000", "retention.ms": "60000"}
    asyncio.run(create_topic(kafka, cluster_name, partitions=2, settings=settings))
    wait_for(lambda: "log.topic" in doctor(installation, "--role", "decider")[1])
    status, checks = doctor(installation, "--role", "decider")
    assert status == 1
    assert [(result, message.partition(",")[0].partition(";")[0]) for result, message in checks["log.topic"]] == [
        ("failed", "it has 2 partitions"),
        ("warning", "it has one replica"),
        ("failed", "it is compacted"),
        ("failed", "it would refuse large facts"),
        ("warning", "it keeps facts for 1m"),
    ]


def test_it_names_the_missing_rule(installation, apiserver, kube):
    def grant(kind, rules, **scope):
        metadata = {"name": "binder", **scope}
        rules = [{"apiGroups": [rule.group], "resources": [rule.resource], "verbs": rule.verbs} for rule in rules]
        kube.create({"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules})
        subjects = [{"kind": "ServiceAccount", "name": "binder", "namespace": "default"}]
        binding = {"roleRef": {"apiGroup": RBAC, "kind": kind, "name": "binder"}, "subjects": subjects}
        kube.create({"apiVersion": f"{RBAC}/v1", "kind": f"{kind}Binding", "metadata": metadata, **binding})

    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "binder", "namespace": "default"}})
    grant("ClusterRole", rules_for("binder", without=["election", "preemption"]))
    grant("Role", rules_for("decider"), namespace="default")
    as_binder = "--kubeconfig", apiserver.kubeconfig_for(kube.token_for("binder"))
    lacks = "system:serviceaccount:default:binder lacks"

    wait_for(lambda: doctor(installation, *as_binder, "--role", "binder")[0] == 0)
    _, checks = doctor(installation, *as_binder, "--role", "binder")
    rule = '{apiGroups: [""], resources: [pods], verbs: [delete]}'
    assert checks["rights.binder"] == [("warning", f"{lacks} {rule} cluster-wide, so no pod can preempt")]
    assert checks["bootstrap"] == [("skipped", "these credentials may not list pods")]
    assert "rights.watcher" not in checks

    status, checks = doctor(installation, *as_binder, "--lease-namespace", "kube-public")
    assert status == 1
    rule = '{apiGroups: [""], resources: [pods], verbs: [list, watch]}'
    assert ("failed", f"{lacks} {rule} cluster-wide") in checks["rights.watcher"]
    rule = '{apiGroups: ["coordination.k8s.io"], resources: [leases], verbs: [get, create, update]}'
    assert checks["rights.decider"] == [("failed", f"{lacks} {rule} in namespace kube-public")]
    assert doctor(installation, *as_binder, "--role", "decider", "--lease-namespace", "x", "--no-leader-elect")[0] == 0


def test_it_warns_of_pods_that_placelog_needs_and_must_schedule(installation, kube):
    def service(name, app):
        spec = {"selector": {"app": app}, "ports": [{"port": 5432}]}
        return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "default"}, "spec": spec}

    # localhost is the one name that is both a valid Service name and leads to the test's server.
    kube.create_all([service("localhost", "db"), service("shop", "shop")])
    own = {"app.kubernetes.io/name": "placelog"}
    kube.create_all([pod("db-0", labels={"app": "db"}), pod("shop", labels={"app": "shop"}), pod("own", labels=own)])
    kube.create(pod("safe", scheduler="default-scheduler", labels=own | {"app": "db"}))
    status, checks = doctor(installation, "--db", installation.env["PLACELOG_DB"].replace("127.0.0.1", "localhost"))
    assert status == 0
    assert [(result, message.partition(";")[0]) for result, message in checks["bootstrap"]] == [
        ("warning", "placelog schedules the pods of placelog (default/own)"),
        ("warning", "placelog schedules the pods of Postgres (default/db-0)"),
    ]


def test_it_compares_the_ledger_with_the_cluster(installation, kube):
    installation.start("run")
    kube.create_node(node("node-1"))
    wait_until_bound(kube, leaver := kube.create(pod("leaver")))
    foreign = kube.create(pod("foreign", scheduler="other"))
    status_when(installation, lambda status: status["ok"] and status["pods"] == 2)
    status, checks = doctor(installation)
    assert status == 0
    assert checks["ledger.cluster"] == [("ok", "the ledger matches the cluster (nodes: 1, pods: 2)")]

    installation.kill("run")
    kube.delete(leaver, force=True)
    kube.create(f"{kube.path(foreign)}/binding", {"metadata": {"name": "foreign"}, "target": {"name": "node-1"}})
    kube.create(pod("unseen"))
    status, checks = doctor(installation)
    differences = (
        "it lacks pod default/unseen, pod default/foreign is on node-1 but recorded on none, pod default/leaver is gone"
    )
    assert status == 1
    assert checks["ledger.cluster"] == [("failed", f"the ledger differs from the cluster: {differences}")]


def test_a_shadow_needs_no_binder_and_no_lease(installation, kube):
    kube.create_node(node("node-1"))
    installation.start("run", "--shadow", "--metrics-port", port := free_port())
    status = status_when(installation, lambda status: status["ok"] and status["nodes"])
    assert (status["mode"], [one["role"] for one in status["services"]]) == ("shadow", ["watcher", "decider"])
    assert get(port, "/readyz") == (200, "ok\n")
    code, checks = doctor(installation)
    assert (code, checks["rights.decider"], "rights.binder" in checks) == (0, [("ok", "it needs none")], False)
    assert "Traceback" not in installation.output("run")


def test_it_finds_a_skewed_clock(installation, monkeypatch):
    true_ms = clock.wall_ms
    monkeypatch.setattr(clock, "wall_ms", lambda: true_ms() + 60_000)
    status, checks = doctor(installation, "--role", "decider")
    assert status == 1
    for name in ("database.clock", "kubernetes.clock"):
        assert results(checks)[name] == ["failed"]
        assert "s behind this machine's" in checks[name][0][1]


@pytest.mark.parametrize(
    ("theirs_ms", "result"), [(0, "ok"), (29_000, "ok"), (35_000, "warning"), (-5_000, "warning"), (50_000, "failed")]
)
def test_a_slow_reply_is_not_skew(theirs_ms, result):
    assert clock_check("clock", "its", (theirs_ms, theirs_ms), (0, 30_000)).result == result
