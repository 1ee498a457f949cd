"""The API server, its REST client, the kubelet stand-in and the stock components."""

import subprocess

import pytest

from placelog.stack import ApiError, ControllerManager, KubeletProcess, KubeScheduler, running, tool
from tests.support.objects import node, pod
from tests.support.servers import all_objects, remove_all_but, wait_for

TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


def manifest(api_version, kind, name, namespace=None, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **rest}


def readiness(item):
    return [each["status"] for each in item["status"].get("conditions", ()) if each["type"] == "Ready"]


def test_created_node_is_ready_with_only_its_own_taints(kube):
    kube.create_all([node("plain"), node("gpu", cpu="2", taints=[TAINT], **{"nvidia.com/gpu": 8})])
    gpu, plain = kube.list("/api/v1/nodes")
    assert readiness(gpu) == readiness(plain) == ["True"]
    assert (gpu["spec"].get("taints"), plain["spec"].get("taints")) == ([TAINT], None)
    assert gpu["status"]["allocatable"] == {"cpu": "2", "memory": "8Gi", "pods": "110", "nvidia.com/gpu": "8"}


def test_service_account_token_is_held_to_rbac(apiserver, kube):
    kube.create(manifest("v1", "ServiceAccount", "reader"))
    token = kube.token_for("reader")
    with apiserver.client(token) as reader, pytest.raises(ApiError) as refusal:
        reader.list("/api/v1/pods")
    assert refusal.value.status == 403
    whoami = [tool("kubectl"), "--kubeconfig", apiserver.kubeconfig_for(token), "--cache-dir=", "auth", "whoami"]
    assert "system:serviceaccount:default:reader" in subprocess.check_output(whoami, text=True)


def test_emptying_the_cluster_overcomes_finalizers_and_namespaces(kube):
    before = set(all_objects(kube))
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    definition = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [version],
    }
    made = [
        kube.create(manifest("v1", "Namespace", "team")),
        kube.create_node(node("n1")),
        kube.create(pod("bound", "team", node="n1")),
        kube.create(manifest("v1", "PersistentVolumeClaim", "claim", "team", spec=storage)),
        kube.create(
            manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", spec=definition)
        ),
        kube.create(manifest("example.com/v1", "Widget", "widget", "team")),
    ]
    kube.patch(made[2], {"metadata": {"finalizers": ["example.com/hold"]}})
    remove_all_but(kube, before)
    assert [kube.find(item) for item in made] == [None] * len(made)
    kube.create(manifest("v1", "Namespace", "team"))
    assert kube.create(pod("bound", "team"))["metadata"]["uid"] != made[2]["metadata"]["uid"]


def test_kubelet_tends_nodes_and_pods_across_a_crash_of_the_api_server(apiserver, kube, kubelet):
    n1 = kube.create(node("n1", taints=[TAINT]))
    wait_for(lambda: kube.get(n1)["spec"]["taints"] == [TAINT])
    assert readiness(kube.get(n1)) == ["True"]
    unbound, first = kube.create(pod("unbound")), kube.create(pod("first", node="n1"))
    wait_for(lambda: kube.get(first)["status"]["phase"] == "Running")
    assert readiness(kube.get(first)) == ["True"]
    assert kube.get(first)["status"]["startTime"]

    apiserver.kill()
    apiserver.start()

    kube.delete(first)
    second = kube.create(pod("second", node="n1"))
    wait_for(lambda: kube.find(first) is None and kube.get(second)["status"]["phase"] == "Running")
    assert kube.get(unbound)["status"]["phase"] == "Pending"


def test_stock_components_run_a_replica_set(apiserver, kube):
    kube.create_node(node("n1"))
    template = pod("web", scheduler="stock", labels={"app": "web"})
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    scheduler = KubeScheduler(apiserver, {"profiles": [{"schedulerName": "stock"}]}, ["-v=2"])
    with running(scheduler, ControllerManager(apiserver), KubeletProcess(apiserver.access)):
        web = kube.create(manifest("apps/v1", "ReplicaSet", "web", spec=spec))
        wait_for(lambda: kube.get(web)["status"].get("readyReplicas") == 2, timeout=60)
        assert "Successfully bound pod to node" in scheduler.log_path.read_text()
