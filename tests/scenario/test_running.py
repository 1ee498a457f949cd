import json
from pathlib import Path

import pytest
import yaml

from placelog.model.config import Config
from placelog.runtime.errors import BadInput
from placelog.sim.simulate import simulate
from tests.scenario.steps import create, delete, document, done, events, patch, play, workload
from tests.support.live import placelog
from tests.support.objects import node, pod

EXAMPLES = Path(__file__).parents[2] / "examples"
ZONE = "topology.kubernetes.io/zone"
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 9}


def test_the_example_passes_alike_each_time_and_fails_under_another_policy(tmp_path):
    command = ("scenario", "run", EXAMPLES / "scenario.yaml")
    first, second = (placelog(*command, "-o", "json", env={"PYTHONHASHSEED": seed}).stdout for seed in "12")
    assert first == second
    assert json.loads(first)["counts"] == {"placed": 2, "pending": 3, "preempted": 1, "met": 5, "unmet": 0}
    packed = placelog(*command, "--config", EXAMPLES / "pack.yaml", check=False)
    assert packed.returncode == 1 and "FAIL step 1, web-uses-both-zones" in packed.stdout


def test_one_step_places_as_simulate_does(tmp_path):
    objects = [workload("web", 9), workload("db", 3, "StatefulSet"), workload("logs", kind="DaemonSet", cpu="100m")]
    objects += [workload("batch", 4, "Job"), pod("alone", cpu="2")]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects))
    nodes = ["5x4cpu,16Gi,zones=3"]
    expected = simulate([tmp_path / "all.yaml"], nodes)
    result = play(*(create(0, one) for one in objects), nodes=nodes)
    assert (result.placements, result.pending) == (expected.settled.placements, expected.pending)
    assert result.placements and result.pending


def test_the_upstream_shape_is_read(tmp_path):
    label = {"typeMeta": {"apiVersion": "v1", "kind": "Node"}, "objectMeta": {"name": "n", "creationTimestamp": None}}
    label |= {"patch": '{"metadata":{"labels":{"disk":"ssd"}}}', "PatchType": "application/merge-patch+json"}
    operations = [
        {"id": "label", "step": 2, "patchOperation": label | {"patchOptions": {}}, "doneOperation": None},
        {"id": "", "step": 1, "createOperation": {"object": node("n"), "createOptions": {}}},
        create(1, pod("p", nodeSelector={"disk": "ssd"}, scheduler="default-scheduler")),
    ]
    scenario = document(*operations) | {"apiVersion": "simulation.kube-scheduler-simulator.x-k8s.io/v1alpha1"}
    scenario["spec"]["controllers"] = {"simulationControllers": {"enabled": [{"name": "scheduler"}]}}
    result = json.loads(placelog("scenario", "run", "-", "-o", "json", stdin=json.dumps(scenario)).stdout)
    assert result["phase"] == "Paused"
    assert [(one["step"], one["action"]) for one in result["timeline"][2:]] == [
        (1, "pending"),
        (2, "patch"),
        (2, "placed"),
    ]


@pytest.mark.parametrize(
    ("expectation", "met"),
    [
        ({"pod": "a", "node": "node-1"}, True),
        ({"pod": "default/a", "node": "node-2"}, False),
        ({"pod": "a", "namespace": "other"}, False),
        ({"pod": "a", "nodeLabels": {ZONE: "zone-a"}}, True),
        ({"pod": "a", "nodeLabels": {ZONE: "zone-b"}}, False),
        ({"pod": "a", "state": "Pending"}, False),
        ({"pod": "a", "state": "Preempted"}, False),
        ({"pod": "a", "step": 0}, False),
        ({"pod": "big", "state": "Pending", "reason": "Insufficient cpu"}, True),
        ({"pod": "big", "state": "Pending", "reason": "taint"}, False),
        ({"pod": "low", "state": "Preempted", "node": "node-1"}, True),
        ({"pod": "low"}, False),
        ({"workload": "deployment/web", "count": 2, "nodeCount": 1}, True),
        ({"labels": {"app": "web"}, "count": 1}, False),
        ({"labels": {"app": "web"}, "distinct": {ZONE: 2}}, False),
        ({"labels": {"app": "web"}, "state": "Preempted", "count": 0}, True),
        ({"labels": {"app": "wbe"}, "state": "Pending", "count": 0}, False),
        ({"state": "Pending", "count": 1}, True),
        ({}, False),
    ],
)
def test_expectations(expectation, met):
    zone_a = {"nodeSelector": {ZONE: "zone-a"}}
    result = play(
        *(create(0, one) for one in (URGENT, pod("low", cpu="4", **zone_a), pod("big", cpu="9"), workload("web", 2))),
        create(1, pod("a", cpu="1", priorityClassName="urgent", **zone_a)),
        done(1),
        expect=[expectation],
    )
    assert (result.expectations[0].met, result.phase) == (met, "Succeeded" if met else "Failed")


def requests(cpu):
    return {"resources": {"requests": {"cpu": cpu}}}


@pytest.mark.parametrize(
    ("kind", "body", "placed"),
    [
        # A strategic patch adds to the containers, so 3 + 2 CPUs no longer fit; a merge patch replaces them.
        ("strategic", {"spec": {"template": {"spec": {"containers": [{"name": "b"} | requests("2")]}}}}, 0),
        ("strategic", {"spec": {"template": {"spec": {"containers": [{"name": "app"} | requests("2")]}}}}, 2),
        ("merge", {"spec": {"template": {"spec": {"containers": [{"name": "b"} | requests("2")]}}}}, 2),
        (
            "json",
            '[{"op": "replace", "path": "/spec/template/spec/containers/0/resources/requests/cpu", "value": 2}]',
            2,
        ),
    ],
)
def test_a_patched_template_replaces_the_pods(kind, body, placed):
    web = workload("web", 2, cpu="3", strategy={"type": "Recreate"})
    steps = create(0, web), patch(1, "Deployment", "web", body, patchType=kind)
    result = play(*steps, nodes=["1x4cpu,8Gi"])
    assert events(result, "delete") == [(1, "web-0"), (1, "web-1")]
    assert (result.counts.placed, result.counts.pending) == (placed, 2 - placed)


def test_controllers_scale_replace_and_clean_up():
    result = play(
        create(0, workload("web", 3)),
        create(0, workload("db", 2, "StatefulSet")),
        create(0, workload("logs", kind="DaemonSet", cpu="1m")),
        patch(1, "Deployment", "web", {"spec": {"replicas": 1}}),
        patch(2, "StatefulSet", "db", {"spec": {"replicas": 1}}),
        delete(3, "Pod", "db-0"),
        create(4, node("late")),
        delete(5, "Deployment", "web"),
        delete(6, "Node", "node-1"),
        delete(6, "Node", "node-2"),
    )
    assert events(result, "delete")[:4] == [(1, "web-1"), (1, "web-2"), (2, "db-1"), (3, "db-0")]
    assert (3, "db-0") in events(result, "placed")
    assert (result.placements, result.pending) == ({"default/db-0": "late", "default/logs-late": "late"}, {})


def test_a_finished_pod_frees_its_room_and_a_gate_can_be_lifted():
    result = play(
        create(0, workload("job", 1, "Job", cpu="4", completions=2)),
        create(0, pod("gated", cpu="4", schedulingGates=[{"name": "wait"}])),
        patch(1, "Pod", "job-0", {"status": {"phase": "Succeeded"}}),
        patch(2, "Pod", "gated", {"spec": {"schedulingGates": [{"name": "wait", "$patch": "delete"}]}}),
        patch(3, "Pod", "job-1", {"status": {"phase": "Succeeded"}}),
        nodes=["1x4cpu,8Gi"],
    )
    assert events(result, "placed") == [(0, "job-0"), (1, "job-1"), (3, "gated")]


def test_a_volume_keeps_its_pod_in_its_zone():
    zonal = {"kind": "StorageClass", "metadata": {"name": "zonal"}, "provisioner": "disk.example.com"}
    spec = {
        "storageClassName": "zonal",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    db = workload("db", 1, "StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": spec}])
    start = create(0, zonal | {"volumeBindingMode": "WaitForFirstConsumer"}), create(0, db)
    result = play(*start, delete(1, "Node", play(*start).placements["default/db-0"]))
    assert "didn't match PersistentVolume's node affinity" in result.pending["default/db-0"]


def test_virtual_time_lifts_the_limit_on_evictions():
    urgent = [create(1, pod(name, cpu="4", priorityClassName="urgent")) for name in "ab"]
    low = [create(0, pod(name, cpu="4")) for name in "xy"]
    result = play(create(0, URGENT), *low, *urgent, done(3600), config=Config(max_evictions_per_minute=1))
    (first, _), (second, _) = events(result, "preempted")
    assert first == 1 and 61 <= second < 120


DOUBLING = [{"op": "copy", "from": "/spec", "path": f"/spec/k{number}"} for number in range(60)]


@pytest.mark.parametrize(
    ("operations", "message"),
    [
        ([{"step": 1}], r"test.json:\d+: spec.operations\[1\]: needs exactly one of"),
        ([done(1), done(2)], r"operations\[2\].step: comes after the doneOperation"),
        ([done(10**6)], "must be from 0 to 86400"),
        ([done(0)] * 10_000, "past the limit of 10,000"),
        ([create(step, node("n")) for step in range(1001)], "past the limit of 1,000"),
        ([create(1, pod("p"))], "object.metadata.name: Pod default/p already exists"),
        ([create(1, pod("q", cpu="lots"))], r"test.json:\d+: Pod default/q: .*lots"),
        ([create(1, pod("q", priorityClassName="none"))], 'no PriorityClass "none"'),
        ([create(1, workload("web", 10**6))], "limit of 50,000 pods"),
        ([delete(1, "Pod", "pp")], 'objectMeta.name: at this step, unknown Pod "default/pp"; the nearest known'),
        ([delete(1, "pod", "p")], 'typeMeta.kind: unknown kind "pod"'),
        ([patch(1, "Pod", "p", {"spec": {"nodeName": "x"}})], "does not let spec.nodeName of a pod change"),
        ([patch(1, "Pod", "p", {"metadata": {"name": "x"}})], "may not change the kind"),
        ([patch(1, "Pod", "p", "[]")], "add patchType: json"),
        ([patch(1, "Pod", "p", '{"a": ')], "patchOperation.patch: its text:1"),
        ([patch(1, "Pod", "p", [{"op": "remove", "path": "/no"}], patchType="json")], "operation 0:"),
        ([patch(1, "Pod", "p", DOUBLING, patchType="json")], "past 2 MiB"),
    ],
)
def test_a_bad_step_is_named(operations, message):
    with pytest.raises(BadInput, match=message):
        play(create(0, pod("p")), *operations)


def test_a_workload_that_is_evicted_for_ever_is_stopped():
    stuck = workload("web", pod_spec={"nodeName": "node-1"})
    with pytest.raises(BadInput, match="step 0 never settles"):
        play(create(0, stuck), nodes=["1x4cpu,8Gi,taint:a=b:NoExecute"])
