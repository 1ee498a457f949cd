"""Releases that Helm installs on a real API server, with their pods run as local processes under real RBAC."""

import json

import pytest

from deploy.render import SIZES
from placelog.stack import Kafka, Postgres, running
from tests.deploy.charts import NAMESPACE, SWITCHED_ON, helm, restricted_namespace
from tests.deploy.pods import Pods
from tests.support.live import wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import wait_for


@pytest.fixture
def upgrade(apiserver, kube):
    kube.create(restricted_namespace())
    target = "--install", "placelog", f"--kubeconfig={apiserver.kubeconfig}"
    return lambda *flags, values=None: helm("upgrade", *target, *flags, values=values)


def create_secret(kube, name, data):
    metadata = {"name": name, "namespace": NAMESPACE}
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})


def outcomes(server, scheme="HTTP", token=""):
    status, body = server.get("api", "/api/v1/history", scheme, token)
    assert status == 200, body
    return {row["pod"].partition("/")[2]: row["outcome"] for row in reversed(json.loads(body)["rows"])}


def test_a_shadow_records_the_default_scheduler_s_pods(apiserver, kube, upgrade, tmp_path):
    upgrade(values=SIZES["shadow"])
    kube.create_node(node("node-1"))
    with Pods(apiserver, kube, tmp_path) as pods:
        pods.reconcile()
        pods.wait_until_ready()
        shadow = pods["placelog"]
        wait_for(lambda: "Deciding" in shadow.log() and shadow.get("api", "/readyz")[0] == 200, 90)
        watched = kube.create(pod("web", scheduler="default-scheduler"))
        kube.create(f"{kube.path(watched)}/binding", {"metadata": {"name": "web"}, "target": {"name": "node-1"}})
        wait_for(lambda: outcomes(shadow).get("web") == "shadow", 60, 0.2)
        assert pods.refusals() == []


def test_a_single_pod_binds_serves_https_and_rereads_its_config(apiserver, kube, upgrade, tmp_path):
    serving = apiserver.authority.issue()
    create_secret(kube, "tls", {"tls.crt": serving.certificate, "tls.key": serving.key})
    create_secret(kube, "plugins", {"sitecustomize.py": "import sys; print('plugins are found', file=sys.stderr)"})
    values = {
        "schedulerName": "trial",
        "config": {"namespaces": ["default"], "nodeSelector": {"team": "a"}},
        "api": {"tlsSecret": "tls"},
        "plugins": [{"name": "ours", "secret": {"secretName": "plugins"}}],
    }
    upgrade(values=values)
    kube.create_all([node("theirs", labels={"team": "b"}), node("ours", cpu="1", labels={"team": "a"})])
    with Pods(apiserver, kube, tmp_path) as pods:
        pods.reconcile()
        pods.wait_until_ready()
        single = pods["placelog"]
        assert wait_until_bound(kube, kube.create(pod("small", scheduler="trial"))) == "ours"
        large = kube.create(pod("large", cpu="2", scheduler="trial"))
        wait_until_unschedulable(kube, large)

        upgrade("--reuse-values", "--set=config.nodeSelector.team=b")
        pods.reconcile()
        assert pods["placelog"] is single
        assert wait_until_bound(kube, large) == "theirs"

        wait_for(lambda: single.get("api", "/api/v1/history", "HTTPS")[0] == 401, 60)
        wait_for(lambda: outcomes(single, "HTTPS", apiserver.token) == {"small": "bound", "large": "bound"}, 60, 0.2)
        assert json.loads(single.exec("history", "-o", "json"))[0]["node"] == "theirs"
        assert "plugins are found" in single.log()
        assert pods.refusals() == []


def test_the_full_services_bind_hand_over_with_both_stores_dead_and_hand_back(apiserver, kube, upgrade, tmp_path):
    kafka, postgres = Kafka(), Postgres(hba=["host ledger owner 127.0.0.1/32 scram-sha-256"])
    with running(kafka, postgres), Pods(apiserver, kube, tmp_path) as pods:
        postgres.sql("CREATE USER owner PASSWORD 'sesame'")
        postgres.sql("CREATE DATABASE ledger OWNER owner")
        # A Secret made from a file ends with a newline.
        create_secret(kube, "stores", {"kafka": f"{kafka.url}\n", "password": "sesame"})
        values = {
            "size": "full",
            "kafka": {"urlSecret": {"name": "stores", "key": "kafka"}},
            "postgres": {
                "url": f"postgresql://owner@127.0.0.1:{postgres.port}/ledger",
                "passwordSecret": {"name": "stores", "key": "password"},
            },
            "config": {"nodeSelector": {"team": "a"}, "scaleUp": SWITCHED_ON["config"]["scaleUp"]},
            "scaler": {"enabled": True},
        }
        upgrade(values=values)
        pods.reconcile()
        pods.wait_until_ready()
        api = pods["placelog-api"]
        kube.create_all([node("ours", cpu="2", labels={"team": "a"}), node("roomier", cpu="64")])
        assert wait_until_bound(kube, kube.create(pod("before"))) == "ours"
        assert api.get("api", "/api/v1/history")[0] == 401
        wait_for(lambda: outcomes(api, token=apiserver.token) == {"before": "bound"}, 60, 0.2)

        kafka.kill()
        postgres.kill()
        stranded = kube.create_all(pod(f"stranded-{number}", cpu="500m") for number in range(2))
        upgrade("--reuse-values", "--set=handover.active=true")
        assert not any(kube.get(one)["spec"].get("nodeName") for one in stranded)
        pods.reconcile()
        assert sorted(pods) == ["placelog-api", "placelog-handover", "placelog-scaler", "placelog-watcher"]
        pods.wait_until_ready("placelog-handover")
        for one in stranded:
            assert wait_until_bound(kube, one) == "ours"
            assert kube.get(one)["spec"] == one["spec"] | {"nodeName": "ours"}
        assert kube.find(f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/placelog-handover")

        kafka.start()
        postgres.start()
        upgrade("--reuse-values", "--set=handover.active=false")
        pods.reconcile()
        assert "placelog-handover" not in pods
        pods.wait_until_ready()
        assert wait_until_bound(kube, kube.create(pod("after"))) == "ours"
        expected = {"before": "bound", "stranded-0": "external", "stranded-1": "external", "after": "bound"}
        wait_for(lambda: outcomes(api, token=apiserver.token).get("after") == "bound", 60, 0.2)
        assert outcomes(api, token=apiserver.token) == expected
        assert pods.refusals() == []
