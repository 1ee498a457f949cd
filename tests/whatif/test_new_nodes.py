"""What a new node runs, and which labels and volume limits it has."""

import json

import pytest
from msgspec.structs import replace

from placelog.model.node import ZONE_LABEL, Node
from placelog.model.storage import CSINode
from placelog.sim.whatif.bases import from_files
from placelog.sim.whatif.groups import Mould, NodeGroup, template_of
from tests.cases.test_cases import run
from tests.engine.driver import Live
from tests.sim.custom import custom, deployment, template
from tests.support.objects import node, pod

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


@pytest.fixture
def file(tmp_path):
    def write(*objects):
        (tmp_path / "cluster.json").write_text(json.dumps(objects))
        return tmp_path / "cluster.json"

    return write


def daemon_set(name, **spec):
    return custom("apps/v1", "DaemonSet", {"template": template("100m", **spec)}, name)


def of(kind, owner, name, on):
    manifest = pod(name, cpu="100m", node=on)
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": owner, "uid": owner, "controller": True}]
    return manifest


def static(name, on):
    return of("Node", on, f"{name}-{on}", on)


def csi_node(name, *keys, **more):
    return custom("storage.k8s.io/v1", "CSINode", {"drivers": [{"name": "d", "topologyKeys": keys, **more}]}, name)


def mould(state, like="", **labels):
    base = template_of(state.cluster.nodes.get(like)) if like else Node(uid="t", name="t", allocatable={"cpu": 4000})
    return Mould(NodeGroup("g", replace(base, labels=base.labels | labels), 9, like=like), state)


def daemons(state, like="", **labels):
    return {one.name.removesuffix("-new") for one in mould(state, like, **labels).daemons_on("new", 0)}


def test_each_daemon_set_is_judged_by_its_template(file):
    def only(operator):
        terms = [{"matchExpressions": [{"key": "pool", "operator": operator, "values": ["ml"]}]}]
        return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}

    tainted = node("t", labels={"pool": "gpu"}, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    sets = [
        daemon_set("ml", affinity=only("In")),
        daemon_set("not-ml", affinity=only("NotIn")),
        daemon_set("linux", nodeSelector={"kubernetes.io/os": "linux"}),
        daemon_set("tolerant", tolerations=[{"operator": "Exists"}]),
        daemon_set("pinned", nodeSelector={"kubernetes.io/hostname": "a"}),
    ]
    state = from_files([file(node("a", labels={"kubernetes.io/os": "linux"}), tainted, *sets)]).state
    assert daemons(state, pool="ml") == {"ml", "linux", "tolerant"}
    assert daemons(state, "a") == {"not-ml", "linux", "tolerant"}
    assert daemons(state, "t") == {"tolerant"}
    assert not mould(state).notes


def test_a_daemon_gets_the_defaults_of_its_namespace(file):
    bare = custom("apps/v1", "DaemonSet", {"template": {"spec": pod("p")["spec"]}})
    limits = custom("v1", "LimitRange", {"limits": [{"type": "Container", "defaultRequest": {"cpu": 1}}]})
    assert mould(from_files([file(bare, limits)]).state).room("cpu") == 3000


def test_without_the_template_a_similar_nodes_pod_stands_in_and_a_note_says_so(file):
    state = from_files([file(node("a"), of("DaemonSet", "logs", "logs-x", "a"), daemon_set("known"))]).state
    assert daemons(state) == {"logs", "known"}
    assert "known only by their pods, so new nodes of g run those of a" in mould(state).notes[0]


def test_an_older_record_is_said_to_lack_daemon_sets():
    live = Live(node("a"), of("DaemonSet", "logs", "logs-x", "a"))
    live.state.feed.kinds.pop("DaemonSet", None)
    assert daemons(live.state) == {"logs"}
    assert mould(live.state).notes[0].startswith("The record holds no DaemonSets")


def test_static_pods_come_from_the_model_but_not_from_a_control_plane(file):
    first = [node("a", labels={CONTROL_PLANE: ""}), static("etcd", "a"), static("proxy", "a")]
    assert daemons(from_files([file(*first)]).state) == set()
    state = from_files(
        [file(*first, node("b"), node("c"), static("proxy", "b"), static("proxy", "c"), static("vip", "b"))]
    ).state
    assert [daemons(state, like) for like in ("", "a", "b")] == [{"proxy"}, {"etcd", "proxy"}, {"proxy", "vip"}]


@pytest.mark.parametrize("listed", [True, False], ids=["by the CSINode", "by their names"])
def test_a_drivers_labels_follow_the_zone_or_belong_to_one_node(listed, file):
    def labelled(name, zone, number):
        own = {"d/zone": zone, "d/zone-id": f"az-{zone}", "d/node": name, "d/nodeid": f"i-{number}", "d/cluster": "c"}
        return node(name, labels=own | {ZONE_LABEL: zone, "pool": zone, "role": name})

    keys = ["d/zone", "d/zone-id", "d/node", "d/nodeid", "d/cluster"] * listed
    nodes = [labelled("n1", "a", 1), labelled("n2", "a", 2), labelled("n3", "b", 3)]
    state = from_files([file(*nodes, *(csi_node(f"n{n}", *keys) for n in (1, 2, 3)))]).state

    def labels(like, **stated):
        made = mould(state, like, **stated).node("new").labels
        return {key: value for key, value in made.items() if "kubernetes.io" not in key}

    own = {"d/node": "new", "d/nodeid": "new"}
    copied = own | {"d/cluster": "c", "pool": "a", "role": "n1"}
    assert labels("n1") == copied | {"d/zone": "a", "d/zone-id": "az-a"}
    assert labels("n1", **{ZONE_LABEL: "b"}) == copied | {"d/zone": "b", "d/zone-id": "az-b"}
    assert labels("n1", **{ZONE_LABEL: "z"}) == copied | {"d/zone": "z"}
    assert labels("", **{ZONE_LABEL: "z"}) == own | {"d/zone": "z"} | ({"d/cluster": "c"} if listed else {})
    assert labels("n1", **{"d/zone": "mine"})["d/zone"] == "mine"


def test_a_label_that_volumes_use_is_judged_whatever_its_name(file):
    needs = [
        {"key": key, "operator": "In", "values": [value]}
        for key, value in (("owner", "n1"), ("site", "a"), ("disk", "ssd"))
    ]
    volume = custom(
        "v1", "PersistentVolume", {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": needs}]}}}
    )
    nodes = [node(name, labels={"owner": name, "site": "a", "disk": "ssd", ZONE_LABEL: "a"}) for name in ("n1", "n2")]
    state = from_files([file(*nodes, volume)]).state
    made = mould(state, "n1", **{ZONE_LABEL: "b"}).node("new").labels
    assert (made["owner"], made["site"], made["disk"]) == ("new", "b", "ssd")
    assert "disk" not in mould(state).node("new").labels


def test_a_local_volume_stays_on_its_node_and_a_new_node_has_room_for_another(file):
    here = {"matchExpressions": [{"key": "lvm/node", "operator": "In", "values": ["a"]}]}
    request = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "lvm",
        "resources": {"requests": {"storage": "1Gi"}},
    }
    volume = {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
    capacity = {"storageClassName": "lvm", "nodeTopology": here, "capacity": "9Gi"}
    storage = [
        csi_node("a", "lvm/node"),
        custom("storage.k8s.io/v1", "CSIDriver", {"storageCapacity": True}, "d"),
        custom("storage.k8s.io/v1", "CSIStorageCapacity", None) | capacity,
        custom("storage.k8s.io/v1", "StorageClass", None, "lvm")
        | {"provisioner": "d", "volumeBindingMode": "WaitForFirstConsumer"},
        custom("v1", "PersistentVolume", volume, "v"),
        custom("v1", "PersistentVolumeClaim", request | {"volumeName": "v"}, "old"),
        custom("v1", "PersistentVolumeClaim", request, "new"),
    ]
    pods = [
        pod(name, cpu=1, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}])
        for name in ("old", "new")
    ]
    path = file(node("a", labels={"lvm/node": "a"}), pod("full", cpu=4, node="a"), *storage, *pods)
    for asked in (
        ["scale-up", "--group", "3xlike=a"],
        ["ask", "--add-nodes", "1xlike=a"],
        ["ask", "--add-nodes", "1x4cpu,8Gi"],
    ):
        answer = run("whatif", *asked, "--from", path, "-o", "json").answer
        assert [[one["pod"] for one in answer[key]] for key in ("placements", "pending")] == [
            ["default/new"],
            ["default/old"],
        ]


def test_a_described_node_takes_the_volume_limits_of_one_whose_driver_has_started(file):
    state = from_files([file(node("a"), node("b"), csi_node("b", allocatable={"count": 3}), deployment())]).state
    assert list(mould(state).storage_of("new")) == [CSINode(uid="whatif/new/CSINode", name="new", limits={"d": 3})]
    assert mould(state).notes == ["New nodes of g get the volume limits of b, the most similar node"]
