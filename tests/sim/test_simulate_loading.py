import json
from pathlib import Path

import pytest

from placelog.model.pod import HostPort
from placelog.model.selectors import Requirement, matches
from placelog.runtime.errors import BadInput
from placelog.sim.importers.cluster import load_cluster
from placelog.sim.openb import openb_manifests

SAMPLES = Path(__file__).parents[1] / "samples"
POD_SPEC = "{containers: [{name: a, image: a}]}"
NODE = "kind: Node\nmetadata: {name: real}\nstatus: {allocatable: {cpu: 1, pods: 9}}\n---\n"


def workload(kind, spec="", pod_spec=POD_SPEC):
    template = f"  template:\n    metadata: {{labels: {{app: w}}}}\n    spec: {pod_spec}\n"
    return f"kind: {kind}\nmetadata: {{name: w}}\nspec:\n  {spec}\n{template}"


def by_name(cluster, kind):
    return {view.name: view for view in cluster.views if view.kind == kind}


@pytest.fixture(scope="module")
def everything():
    return load_cluster([SAMPLES / "everything.yaml"])


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, *nodes, name="m.yaml"):
        Path(name).write_text(text)
        return load_cluster([name], nodes)

    return load


def test_workloads_add_only_the_missing_pods_with_daemons_first(everything):
    names = ["web-abc-x1", "agent-plain", "agent-cordoned", "web-0", "web-1", "db-5", "sum-0", "sum-1"]
    assert [pod.name for pod in everything.pods] == names
    assert everything.passed_over == {"Service.serving.knative.dev": 1}
    assert everything.views == load_cluster([SAMPLES / "everything.yaml"]).views


def test_new_replicas_join_the_replica_set_of_the_dumped_ones(everything):
    pods, replica_set = by_name(everything, "Pod"), by_name(everything, "ReplicaSet")["web-abc"]
    assert pods["web-0"].owner == pods["web-abc-x1"].owner
    assert pods["web-0"].workload == "Deployment/web"
    assert matches(replica_set.selector, pods["web-0"].labels)
    assert not matches(replica_set.selector, {"app": "web"})


def test_pods_get_the_api_servers_defaults(everything):
    spec = by_name(everything, "Pod")["web-0"].spec
    assert spec.requests == {"cpu": 750, "memory": 2**30}
    assert (spec.priority, spec.preempts) == (10, False)
    assert spec.node_selector == (Requirement("kubernetes.io/hostname", "In", ("plain",)),)
    assert [own.key.rpartition("/")[2] for own in spec.tolerations] == ["not-ready", "unreachable", "vm"]
    assert spec.preferred_affinity[0].selector == (
        Requirement("pod-template-hash", "In", ("abc",)),
        Requirement("app", "NotIn", ("web",)),
    )
    assert by_name(everything, "Pod")["web-abc-x1"].spec.priority == 0


def test_a_daemon_is_pinned_to_its_node(everything):
    spec = by_name(everything, "Pod")["agent-cordoned"].spec
    (term,) = spec.node_affinity.required
    assert term.fields == (Requirement("metadata.name", "In", ("cordoned",)),)
    assert (spec.host_ports, spec.priority) == ((HostPort(9100),), 2_000_001_000)


def test_claims_are_created_defaulted_and_bound_unless_they_wait_for_the_scheduler(everything):
    claims, pods = by_name(everything, "PersistentVolumeClaim"), by_name(everything, "Pod")
    assert [use.claim for use in pods["db-5"].spec.claims] == ["shared", "data-db-5"]
    assert (claims["data-db-5"].storage_class, claims["data-db-5"].volume) == ("disks", "")
    assert (claims["shared"].volume, claims["shared"].bind_completed) == ("share", True)
    assert by_name(everything, "PersistentVolume")["share"].claim_uid == claims["shared"].uid
    assert claims["sum-1-scratch"].owner_uid == pods["sum-1"].uid


def test_a_budget_without_status_gets_one(everything):
    # Three pods are expected, 70% rounds up to three that may be down, and one is up.
    assert by_name(everything, "PodDisruptionBudget")["web"].disruptions_allowed == 1


@pytest.mark.parametrize(
    ("before", "meta", "bound"),
    [
        ("", "", True),
        (NODE, "", False),
        (NODE + "kind: StorageClass\nmetadata: {name: fast}\nprovisioner: x\n---\n", "", True),
        (NODE + "kind: StorageClass\nmetadata: {name: fast}\nprovisioner: x\n---\n", ", uid: dumped", False),
        ("kind: StorageClass\nmetadata: {name: other}\nprovisioner: x\n---\n", "", False),
    ],
)
def test_a_volume_is_assumed_only_where_something_would_provision_it(load, before, meta, bound):
    claim = f"kind: PersistentVolumeClaim\nmetadata: {{name: c{meta}}}\nspec: {{storageClassName: fast}}"
    assert by_name(load(before + claim, "1x1cpu,1Gi"), "PersistentVolumeClaim")["c"].bind_completed == bound


@pytest.mark.parametrize(
    ("kind", "spec", "pods"),
    [
        ("Deployment", "replicas: 0", 0),
        ("ReplicaSet", "", 1),
        ("ReplicationController", "replicas: 2", 2),
        ("Job", "suspend: true", 0),
        ("Job", "completions: 9", 1),
    ],
)
def test_replica_counts(load, kind, spec, pods):
    assert len(load(workload(kind, spec)).pods) == pods


def test_workloads_of_one_name_do_not_share_pods(load):
    cluster = load("---\n".join(workload(kind) for kind in ("Deployment", "Job", "StatefulSet")))
    assert len({pod.name for pod in cluster.pods}) == len({pod.uid for pod in cluster.pods}) == 3


def test_a_pod_with_a_missing_priority_class_is_refused_alone(load):
    cluster = load(workload("Job", pod_spec="{priorityClassName: gold, containers: [{}]}"))
    assert (cluster.pods, list(cluster.refused)) == ([], ["default/w-0"])
    assert 'no PriorityClass "gold"' in cluster.refused["default/w-0"]


def test_typed_lists_arrays_and_directories(tmp_path):
    node = {"metadata": {"name": "a", "uid": "same"}}
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/nodes.json").write_text(json.dumps({"kind": "NodeList", "apiVersion": "v1", "items": [node]}))
    (tmp_path / "array.json").write_text(json.dumps([{"kind": "Node", "metadata": {"name": "b", "uid": "same"}}]))
    (tmp_path / "values.yaml").write_text("replicas: 3")
    cluster = load_cluster([tmp_path])
    assert [node.name for node in cluster.nodes] == ["b", "a"]
    assert len({node.uid for node in cluster.nodes}) == 2
    assert "values.yaml" in cluster.notes[0]


def test_made_up_nodes(load):
    gpu = "1x500mcpu,memory=1Gi,2gpu,name=gpu,example.com/fpga=1,label:pool=ml,taint:ml=yes:NoSchedule"
    nodes = by_name(load("", "3x8cpu,32Gi,zones=2", "1x1cpu,1Gi,zones=east", gpu), "Node")
    zones = {name: node.labels["topology.kubernetes.io/zone"] for name, node in nodes.items()}
    assert zones == {"node-1": "zone-a", "node-2": "zone-b", "node-3": "zone-a", "node-4": "east", "gpu-1": "zone-a"}
    wanted = {"cpu": 500, "memory": 2**30, "nvidia.com/gpu": 2, "example.com/fpga": 1, "pods": 110}
    assert wanted.items() <= nodes["gpu-1"].allocatable.items()
    assert (nodes["gpu-1"].labels["pool"], str(nodes["gpu-1"].taints[0])) == ("ml", "ml=yes:NoSchedule")


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("8cpu", "a count and a size"),
        ("3x8cpu", "both CPU and memory"),
        ("3x8cpu,32GB", "not an amount"),
        ("3x8cpu,32Gi,zone=a", 'the nearest known is "zones"'),
        ("3x8cpu,32Gi,kubernetes.io/os=linux", "write label:"),
        ("999999x8cpu,32Gi", "past the limit"),
    ],
)
def test_bad_node_descriptions(load, description, message):
    with pytest.raises(BadInput, match=message):
        load("", description)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (workload("Deployment", "replicas: 2000000000"), ":4: spec.replicas: Deployment default/w takes the pods"),
        (workload("StatefulSet", "replicas: 2000000000"), "past the limit of 150,000"),
        (workload("Deployment", "replicas: '3'"), ":4: spec.replicas: must be a whole number"),
        (workload("Deployment", "replica: 3"), 'the nearest known is "replicas"'),
        (workload("Deployment", "nodeSelector: {}"), "belongs in the pod's spec"),
        (workload("Deployment", "selector: {matchLabels: {app: other}}"), ":4: spec.selector: does not match"),
        (workload("Job", pod_spec="{containers: [{resources: {request: {}}}]}"), 'nearest known is "requests"'),
        (workload("Job", pod_spec="{containers: [{resources: {limits: {cpu: 1 core}}}]}"), ":7: "),
        (workload("Job", pod_spec="{containers: [{image: 'a:{{ .Values.tag }}'}]}"), ":7: "),
        (workload("Job", pod_spec="{nodeSelector: {gpu: yes}, containers: [{}]}"), "put it in quotes"),
        ("kind: Pod\nmetadata: {name: '${NAME}'}\nspec: " + POD_SPEC, ":2: metadata.name: holds an unrendered"),
        ("kind: Pod\nmetadata: {}\nspec: " + POD_SPEC, 'the key "name" is missing'),
        ("kind: Node\nmetadata: {name: Big}", "is not a Kubernetes name"),
        ("kind: deployment", 'the nearest known is "Deployment"'),
        ("replicas: 3", 'the key "kind" is missing'),
        ("NAME   READY\nweb    1/1\n", "use -o yaml"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_manifests_are_named(load, text, message):
    with pytest.raises(BadInput, match=r"^m\.yaml:\d") as caught:
        load(text)
    assert message in str(caught.value)


def test_openb_pods_come_in_order_of_creation_with_whole_gpus():
    pods = load_cluster([SAMPLES / "pods.csv"]).pods
    gpus = [(pod.name, pod.spec.requests.get("nvidia.com/gpu")) for pod in pods]
    assert gpus == [("shared", 1), ("pair", 2), ("plain", None), ("late", 1)]
    assert (pods[0].spec.requests["cpu"], pods[0].spec.requests["memory"]) == (6000, 12 * 2**30)
    assert pods[1].spec.node_affinity.required[0].labels[0].values == ("P100", "V100")


def test_openb_from_a_spreadsheet(tmp_path):
    clean = (SAMPLES / "nodes.csv").read_text()
    saved = "Nodes;;\n\n" + clean.replace(",", ";").replace("cpu_milli", "CPU Milli").replace("4000", "4 000") + ";;\n"
    (tmp_path / "n.csv").write_text(saved, encoding="utf-16")
    assert openb_manifests(tmp_path / "n.csv") == openb_manifests(SAMPLES / "nodes.csv")


@pytest.mark.parametrize("cell", ["4.000", '"4,000"', "-1", "4.5", "lots"])
def test_openb_numbers_are_never_guessed(load, cell):
    with pytest.raises(BadInput, match=r"n\.csv:2: cpu_milli: "):
        load((SAMPLES / "nodes.csv").read_text().replace("4000", cell), name="n.csv")
