"""The operator on real API servers, under RBAC, driven by kubectl."""

import json
import signal
from collections import Counter

import pytest

from placelog.sim.scenario.result import MAX_STATUS_BYTES
from placelog.stack import ApiServer, ControllerManager
from tests.operator.node import MISSING_IMAGE, Node
from tests.operator.rig import CRD_RULES, EXAMPLES, HOST_RULES, PATIENCE_S, Rig, account, namespace, resource
from tests.scenario.steps import create, done, patch, workload
from tests.support.live import placelog
from tests.support.servers import wait_for

CONTROLLERS = ["garbage-collector-controller", "resourcequota-controller", "serviceaccount-controller"]


@pytest.fixture
def node(apiserver, kube, tmp_path):
    with ControllerManager(apiserver, CONTROLLERS), Node(kube, tmp_path) as running:
        yield running


def pods_per_node(status):
    return sorted(Counter(status["scenarioResult"]["placements"].values()).values())


def compare_two_schedulers(rig, pods_in):
    rig.kubectl("apply", "-f", EXAMPLES / "simulator-scenarios.yaml")
    rig.status("scenarios", "grow-packing", "Pending", 'there is no Simulator "packing" in namespace team')
    rig.kubectl("apply", "-f", EXAMPLES / "simulators.yaml")
    assert pods_per_node(rig.status("scenarios", "grow-spreading", "Succeeded")) == [3, 3, 3, 3]
    assert pods_per_node(rig.status("scenarios", "grow-packing", "Succeeded")) == [4, 8]
    names = ("team/spreading", "team/packing")
    assert rig.made() == {(kind, pods_in, name) for kind in ("Pod", "Service") for name in names}
    for name in ("spreading", "packing"):
        meta = rig.pod(name)["metadata"]
        service = rig.host.get(f"/api/v1/namespaces/{pods_in}/services/{meta['name']}")
        selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
        assert [pod["metadata"]["uid"] for pod in rig.host.list("/api/v1/pods", labelSelector=selector)] == [
            meta["uid"]
        ]


def odd_scenarios_hold_up_no_other(rig):
    def scenario(name, *operations):
        return resource("Scenario", name, simulatorName="packing", operations=operations)

    deep = json.dumps(scenario("a-deep", create(0, {"deep": "HERE"}))).replace('"HERE"', "[" * 1500 + "]" * 1500)
    rig.kubectl("create", "--raw", "/apis/placelog.io/v1alpha1/namespaces/team/scenarios", "-f", "-", stdin=deep)
    try:
        # With its whole result it would be past etcd's 1.5 MiB.
        padding = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": "x" * 1_540_000}}
        rig.crds.create(scenario("b-large", create(0, padding), create(0, workload("big", 100, cpu="99")), done(0)))
        rig.apply(scenario("c-plain", done(0)))
        result = rig.status("scenarios", "b-large", "Succeeded")["scenarioResult"]
        assert result["truncated"] and result["counts"]["pending"] == 100
        rig.status("scenarios", "c-plain", "Succeeded")
        assert "nested deeper than the limit" in rig.kubectl("get", "scenario", "a-deep")
    finally:
        rig.kubectl("delete", "scenario", "a-deep")  # the client that empties the shared server cannot read it


def test_with_the_crds_on_the_host(apiserver, kube, node, tmp_path):
    kubeconfig = account(apiserver, kube, "operator", CRD_RULES + HOST_RULES)
    with Rig(tmp_path, kubeconfig, [], apiserver, kube, kube, node) as rig:
        rig.start_operator()
        namespace(kube, "other")
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none", "namespace": "other"}}
        kube.create(quota | {"spec": {"hard": {"pods": "0"}}})
        wait_for(lambda: kube.get(quota)["status"].get("used"), PATIENCE_S)
        compare_two_schedulers(rig, "team")

        kube.create(resource("Simulator", "over-quota", "other"))
        kube.create(resource("Scenario", "reach", "other", simulatorName="packing", operations=[done(0)]))
        rig.apply(
            resource("Simulator", "bad-config", schedulerConfig="strategy: MostAlocated"),
            resource("Simulator", "bad-state", startingState="kind: Node\nmetadata: {name: UPPER}"),
            resource("Simulator", "bad-image", image=MISSING_IMAGE),
            resource("Simulator", "greedy", podTemplate={"spec": {"serviceAccountName": "operator"}}),
            resource("Scenario", "on-bad-config", simulatorName="bad-config", operations=[done(0)]),
            resource("Scenario", "typo", simulatorName="packing", operations=[done(0)], expectations=[{"nod": "a"}]),
            resource("Scenario", "unmet", simulatorName="packing", operations=[done(0)], expectations=[{"pod": "a"}]),
        )
        rig.status("simulators", "over-quota", "Failed", "exceeded quota", within="other")
        rig.status("scenarios", "reach", "Pending", 'no Simulator "packing" in namespace other', within="other")
        rig.status("simulators", "bad-config", "Failed", 'schedulerConfig:1: strategy: unknown name "MostAlocated"')
        rig.status("simulators", "bad-state", "Failed", "status 2: startingState:2: metadata.name:")
        rig.status("simulators", "bad-image", "Failed", "ImagePullBackOff")
        rig.status("simulators", "greedy", "Failed", "spec.podTemplate.spec.serviceAccountName: is not allowed")
        rig.status("scenarios", "on-bad-config", "Pending", "MostAlocated")
        rig.status("scenarios", "typo", "Failed", 'spec.expectations[0].nod: unknown key "nod"')
        rig.status("scenarios", "unmet", "Failed", "no such pod")
        assert "Available" in rig.kubectl("get", "simulator", "packing")
        odd_scenarios_hold_up_no_other(rig)

        # Without its config the packing Simulator spreads, and a changed Scenario runs again.
        old_pod = rig.pod("packing")
        rig.kubectl("patch", "simulator", "packing", "--type=merge", "-p", '{"spec": {"schedulerConfig": null}}')
        assert rig.pod("packing")["metadata"]["uid"] != old_pod["metadata"]["uid"]
        rig.kubectl("patch", "scenario", "grow-packing", "--type=merge", "-p", '{"spec": {"expectations": null}}')
        again = rig.status("scenarios", "grow-packing", "Succeeded")
        assert (pods_per_node(again), again["simulatorGeneration"]) == ([3, 3, 3, 3], 2)

        sandbox = node.container(rig.pod("packing"))
        token = {"PLACELOG_TOKEN": sandbox.env["PLACELOG_SANDBOX_TOKEN"]}
        why = placelog("why", "default/web-11", "--api", sandbox.url, "-o", "json", env=token)
        assert json.loads(why.stdout)["node"] == again["scenarioResult"]["placements"]["default/web-11"]

        kube.delete(resource("Simulator", "over-quota", "other"))
        rig.kubectl("delete", "simulators", "--all", f"--timeout={PATIENCE_S}s")
        wait_for(lambda: not rig.made())
        assert rig.stop("operator") == 0
        assert "forbidden" not in rig.output("operator") and "Traceback" not in rig.output("operator")


def test_with_the_crds_on_a_separate_server_and_crashes(apiserver, kube, node, tmp_path):
    with ApiServer() as separate, separate.client() as crds:
        namespace(kube, "sandboxes")
        kubeconfig = account(apiserver, kube, "operator", HOST_RULES, "sandboxes")
        flags = ["--sandbox-namespace", "sandboxes", "--crd-kubeconfig", account(separate, crds, "operator", CRD_RULES)]
        with Rig(tmp_path, kubeconfig, flags, separate, crds, kube, node) as rig:
            rig.start_operator()
            compare_two_schedulers(rig, "sandboxes")
            assert not kube.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
            assert not crds.list("/api/v1/pods")
            assert "ownerReferences" not in rig.pod("packing")["metadata"]

            steps = [create(0, workload("many", 800, cpu="10m"))]
            steps += [patch(step, "Node", "node-1", {"metadata": {"labels": {"n": str(step)}}}) for step in range(40)]
            long = {"simulatorName": "spreading", "operations": [*steps, done(40)]}
            sandbox = node.container(rig.pod("spreading"))

            def hold_mid_scenario(name):
                crds.create(resource("Scenario", name, **long))
                rig.status("scenarios", name, "Running")
                sandbox.process.send_signal(signal.SIGSTOP)

            hold_mid_scenario("survives")
            rig.kill("operator")
            rig.status("scenarios", "survives", "Running")
            sandbox.process.send_signal(signal.SIGCONT)
            # Meanwhile a Simulator is deleted by force, which leaves its pod and Service to the sweep.
            crds.patch(resource("Simulator", "packing"), {"metadata": {"finalizers": None}})
            crds.delete(resource("Simulator", "packing"))
            rig.start_operator()
            first = rig.status("scenarios", "survives", "Succeeded")
            result = first["scenarioResult"]
            assert (first["attempts"], result["counts"]["placed"], result["counts"]["pending"]) == (1, 440, 360)
            assert result["truncated"] and len(json.dumps(result, separators=(",", ":"))) <= MAX_STATUS_BYTES
            assert sandbox.log.read_text().count("Succeeded") == 2  # the example, and this one once
            wait_for(lambda: {name for _, _, name in rig.made()} == {"team/spreading"}, PATIENCE_S)

            hold_mid_scenario("restarts")
            sandbox.process.kill()
            second = rig.status("scenarios", "restarts", "Succeeded")
            assert (second["attempts"], second["scenarioResult"]) == (2, result)

            rig.kubectl("delete", "simulator", "spreading", f"--timeout={PATIENCE_S}s")
            assert not rig.made()
            assert "forbidden" not in rig.output("operator") and "Traceback" not in rig.output("operator")
