"""Volumes bound by the live services, through Kafka and Postgres, with the real volume controller."""

import pytest

from placelog.stack import ControllerManager
from tests.support.live import Installation, bound_pods, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import wait_for
from tests.support.storage import HOSTNAME, SELECTED_NODE, capacity, claim, csi_driver, storage_class, user, volume

WINDOW = 2
DRIVER = "example.com"


@pytest.fixture
def installation(tmp_path, apiserver, kube, kafka, pg_url, cluster_name):
    config = tmp_path / "config.yaml"
    config.write_text(f"window: {WINDOW}\n")
    kube.create_all([node("n1"), node("n2"), storage_class("local"), storage_class("made", DRIVER)])
    with (
        Installation(tmp_path, apiserver.kubeconfig, cluster_name, kafka.url, pg_url, config=config) as installed,
        ControllerManager(apiserver, ["persistentvolume-binder-controller"]),
    ):
        yield installed.start("run")


def selected_node(kube, manifest):
    return kube.get(manifest)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def provision(kube, manifest):
    """Do as an external provisioner does, and return the node that was selected."""
    chosen, meta = wait_for(lambda: selected_node(kube, manifest), 60), manifest["metadata"]
    reference = {key: meta[key] for key in ("namespace", "name", "uid")}
    kube.create(volume(f"made-{meta['name']}", "made", on=[chosen], claimRef=reference))
    return chosen


def test_pods_get_the_smallest_volumes_and_the_last_waits_for_a_new_one(kube, installation):
    sizes = {"tiny": "1Mi", "small": "2Gi", "large": "9Gi"}
    volumes = kube.create_all(volume(name, "local", size, ["n2"]) for name, size in sizes.items())
    wait_for(lambda: all(kube.get(one)["status"]["phase"] == "Available" for one in volumes))
    claims = kube.create_all(claim(name, "local") for name in "abc")
    pods = [kube.create(user(name, name)) for name in "abc"]

    assert [wait_until_bound(kube, one) for one in pods[:2]] == ["n2", "n2"]
    assert [kube.get(one)["spec"]["volumeName"] for one in claims[:2]] == ["small", "large"]
    assert "2 node(s) didn't find available persistent volumes" in wait_until_unschedulable(kube, pods[2])["message"]

    kube.create(volume("late", "local", on=["n1"]))
    assert wait_until_bound(kube, pods[2]) == "n1"
    assert kube.get(claims[2])["spec"]["volumeName"] == "late"


def test_pod_moves_on_when_the_provisioner_gives_its_node_up(kube, installation):
    pool, *_ = kube.create_all([capacity("pool", "made", {HOSTNAME: "n1"}, "5Gi"), csi_driver(DRIVER)])
    data, app = kube.create(claim("data", "made")), kube.create(user("app", "data"))
    assert wait_for(lambda: selected_node(kube, data), 60) == "n1"

    kube.patch(pool, {"capacity": "0"})
    kube.patch(data, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert "2 node(s) did not have enough free storage" in wait_until_unschedulable(kube, app)["message"]

    kube.create(capacity("other", "made", {HOSTNAME: "n2"}, "5Gi"))
    assert provision(kube, data) == "n2"
    assert wait_until_bound(kube, app) == "n2"
    installation.run("replay")


def test_pods_waiting_for_a_provisioner_leave_the_window_free(kube, installation):
    names = [f"p{index}" for index in range(6 * WINDOW)]
    claims = kube.create_all(claim(name, "made") for name in names)
    kube.create_all(user(name, name) for name in names)
    wait_for(lambda: all(selected_node(kube, one) for one in claims), 60, 0.2)

    wait_until_bound(kube, kube.create(pod("plain")))
    assert list(bound_pods(kube)) == ["default/plain"]

    chosen = {f"default/{name}": provision(kube, one) for name, one in zip(names, claims, strict=True)}
    wait_for(lambda: len(bound_pods(kube)) > len(names), 60, 0.2)
    assert chosen.items() <= bound_pods(kube).items()
