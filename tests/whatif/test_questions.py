"""The ready-made questions, through the public Python API."""

import json
import runpy
from pathlib import Path

import pytest

from placelog import whatif
from placelog.inputs.config import read_config
from placelog.model import facts
from placelog.model.config import Config
from placelog.model.extenders import Extender
from placelog.model.gpu import ALLOCATED_ANNOTATION
from placelog.model.load import sample_of
from placelog.model.pod import GANG_LABEL
from placelog.sim.importers.files import cursor_at
from placelog.sim.whatif.answering import answer
from placelog.sim.whatif.request import parse_request
from placelog.sim.whatif.world import Origin
from tests.engine.driver import Live
from tests.support.objects import node, pod
from tests.support.storage import bound, user

ZONE = "topology.kubernetes.io/zone"
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def cluster(tmp_path):
    def make(*manifests):
        (tmp_path / "cluster.json").write_text(json.dumps(manifests))
        return whatif.from_files(tmp_path / "cluster.json")

    return make


def one(cluster, **question):
    return cluster.ask(question)["answers"][0]


def owned(manifest, kind="Job", name="job"):
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": name, "controller": True}]
    return manifest


def deployment(name, cpu, replicas=None, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod(name, cpu=cpu, **spec)["spec"]}
    body = {"template": template} | ({} if replicas is None else {"replicas": replicas})
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": body}


def budget(app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec}


def group(name, cpus, most=10, cost=1, **more):
    return {"name": name, "size": f"{cpus}cpu,64Gi", "max": most, "cost": cost, **more}


def blocked(found):
    return {(row["pod"].removeprefix("default/"), row["kind"]) for row in found["blockers"]}


def on_live(live, limit_s=None, **request):
    return answer(Origin(live.state, recorded=True), parse_request(json.dumps(request).encode()), limit_s=limit_s)


def test_a_manifest_replaces_its_workload_and_keeps_an_unstated_count(cluster):
    shop = cluster(node("a"), deployment("web", 1, replicas=3))
    assert one(shop, fit=[deployment("web", 1, replicas=4)])["ok"]
    assert len(one(shop, fit=[deployment("other", 1, replicas=2)])["pending"]) == 1
    recreated = deployment("web", 2)
    recreated["spec"]["strategy"] = {"type": "Recreate"}
    larger = one(shop, fit=[recreated])
    assert (len(larger["placements"]), len(larger["pending"])) == (2, 1)
    assert "1 Insufficient cpu" in larger["pending"][0]["message"]
    assert not one(shop, fit=[pod("pinned", cpu=2, node="a")])["ok"]
    assert one(shop, fit=[pod("urgent", cpu=2, priority=5)])["preempted"][0]["by"] == "default/urgent"


def test_replicas_are_counted_without_preempting(cluster):
    shop = cluster(node("a"), node("b"), pod("meek", cpu=2, node="a"), deployment("web", 1, priority=9))
    found = one(shop, replicas={"workload": "default/deployment/web"})
    assert found["replicas"] == {"more": 5, "at_limit": False}
    assert found["pending"][0]["message"] == "0/2 nodes are available: 2 Insufficient cpu."
    assert one(shop, replicas={"manifests": [deployment("x", 1)], "limit": 2})["replicas"]["at_limit"]


def test_a_drain_names_each_blocker(cluster):
    here = {"node": "a", "cpu": "100m"}
    shop = cluster(
        *(node("a", cpu=8), node("b"), pod("bare", **here), owned(pod("agent", **here), "DaemonSet")),
        *(owned(pod("large", node="a", cpu=5)), *bound("disk", on=["a"]), owned(user("db", "disk", **here))),
        *(owned(pod("guarded", labels={"app": "guarded"}, **here)), budget("guarded", minAvailable=1)),
        *(owned(pod(f"web-{n}", labels={"app": "web"}, **here)) for n in range(3)),
        budget("web", maxUnavailable=1),
    )
    drained = one(shop, drain={"nodes": ["a"]})
    common = {("bare", "bare_pod"), ("large", "no_room"), ("db", "volume"), ("guarded", "budget")}
    assert blocked(drained) == common and not drained["ok"]
    assert "Insufficient cpu" in next(row["message"] for row in drained["blockers"] if row["kind"] == "no_room")
    assert {(row["moved_from"], row["node"]) for row in drained["placements"]} == {("a", "b")}
    # A drain takes the web pods one at a time, and a failure takes all three.
    assert blocked(one(shop, lose={"nodes": ["a"]})) == common | {("web-1", "budget"), ("web-2", "budget")}
    assert one(shop, drain={"selector": "kubernetes.io/hostname=b"})["ok"]


def test_cheapest_and_fewest_differ_and_daemons_take_room(cluster):
    agent = owned(pod("agent", cpu=1, node="a"), "DaemonSet")
    shop = cluster(node("a", cpu=1), agent, deployment("web", 1, replicas=6), pod("huge", cpu=99))
    groups = [group("small", 4, cost=1), group("large", 16, cost=5)]
    cheapest = one(shop, scale_up={"groups": groups})
    assert (cheapest["scale_up"]["add"], cheapest["scale_up"]["cost"]) == ({"small": 2}, 2)
    assert cheapest["pending"][0]["groups"] == {"small": "Insufficient cpu", "large": "Insufficient cpu"}
    assert one(shop, scale_up={"groups": groups, "goal": "fewest"})["scale_up"]["add"] == {"large": 1}
    capped = one(shop, scale_up={"groups": [group("small", 4, most=1)]})
    assert len(capped["placements"]) == 3 and "no more than 1" in capped["pending"][0]["groups"]["small"]


def test_a_gang_gets_all_of_its_nodes_or_none(cluster):
    gang = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}
    members = [pod(f"m{n}", cpu=3, labels={GANG_LABEL: "g"}) for n in range(4)]
    shop = cluster(node("a"), gang | {"spec": {"minMember": 4}}, *members)
    assert one(shop, scale_up={"groups": [group("g", 4, most=3)]})["scale_up"]["add"] == {"g": 3}
    short = one(shop, scale_up={"groups": [group("g", 4, most=2)]})
    assert not short["scale_up"]["add"] and "would not be whole" in short["pending"][0]["groups"]["g"]


def test_pods_that_spread_get_nodes_in_every_zone(cluster):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    web = deployment("web", 1, 9, topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "web"}}}])
    shop = cluster(*(node(zone, cpu=0, labels={ZONE: zone}) for zone in "abc"), web)
    found = one(shop, scale_up={"groups": [group(zone, 4, labels={ZONE: zone}) for zone in "abc"]})
    assert found["ok"] and found["scale_up"]["add"] == {"a": 1, "b": 1, "c": 1}


def test_nodes_that_could_each_go_cannot_all_go(cluster):
    shop = cluster(*map(node, "abc"), *(owned(pod(name, cpu=2, node=name)) for name in "abc"))
    assert one(shop, scale_down={"alone": True})["scale_down"]["removable"] == ["a", "b", "c"]
    assert one(shop, scale_down={})["scale_down"]["removable"] == ["a"]


def test_changes_move_remove_and_reconfigure(cluster):
    shop = cluster(node("a"), node("b"), pod("x", cpu=3, node="a"), pod("y", cpu=2, node="b"))
    new = {"fit": [pod("new", cpu=1)]}
    assert one(shop, **new)["placements"][0]["node"] == "b"
    for change in ({"cordon": {"nodes": ["b"]}}, {"remove_pods": {"pod": "default/x"}}):
        assert one(shop, changes=[change], **new)["placements"][0]["node"] == "a"
    packing = {"config": (EXAMPLES / "pack.yaml").read_text()}
    assert one(shop, changes=[packing], **new)["placements"][0]["node"] == "a"
    forced = one(shop, changes=[{"move_pods": {"pod": "default/y", "to": "a"}}], fit=[pod("new", cpu=4)])
    assert forced["ok"] and "objects: Insufficient cpu" in forced["notes"][0]


def test_a_fork_keeps_held_room_and_says_that_extenders_are_not_called():
    live = Live(node("a"), pod("first", cpu=3), pod("theirs", cpu=1, scheduler="other"), window=1)
    live.settle()
    assert live.state.held and not live.state.free_window()
    live.configure(Config(extenders=(Extender("gate", verbs=("filter",)),), window=1))
    questions = [{"fit": [pod("new", cpu=2)]}, {"changes": [{"config": {}}], "fit": [pod("new", cpu=1)]}]
    large, small = on_live(live, questions=questions).answers
    assert not large.ok and "Extenders are not called" in large.notes[0] and small.ok


def test_a_pod_with_a_node_name_keeps_its_own_affinity(cluster):
    ssd = {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [ssd]}}}
    shop = cluster(node("a"), node("b", labels={"disk": "ssd"}))
    assert [one(shop, fit=[pod("p", node=name, affinity=affinity)])["ok"] for name in "ab"] == [False, True]


def sharing(name, node=None, device=""):
    """It takes half of a GPU."""
    limits = {"nvidia.com/gpu": 1, "nvidia.com/gpumem": 8000}
    made = owned(pod(name, node=node, containers=[{"name": "main", "image": "x", "resources": {"limits": limits}}]))
    made["metadata"]["annotations"] = {ALLOCATED_ANNOTATION: f"{device},NVIDIA,8000,0:;"} if device else {}
    return made


def test_shared_gpus_are_chosen_anew_and_new_nodes_have_them(tmp_path):
    (tmp_path / "pods.json").write_text(json.dumps([sharing(name, "node-1", "GPU-0") for name in "ab"]))
    shop = whatif.from_files(tmp_path / "pods.json", nodes=["2x8cpu,32Gi,2gpu"], config=EXAMPLES / "gpus/config.yaml")
    room = {"replicas": {"pod": "default/a"}}
    assert one(shop, **room)["replicas"]["more"] == 6
    assert one(shop, changes=[{"move_pods": {"pod": "default/a", "to": "node-2"}}], **room)["replicas"]["more"] == 6
    assert one(shop, changes=[{"add_nodes": {"size": "8cpu,32Gi,1gpu"}}], **room)["replicas"]["more"] == 8
    assert one(shop, drain={"nodes": ["node-1"]})["ok"]
    assert one(shop, fit=[sharing("copy", "node-1", "GPU-0")])["ok"]  # on the other device
    many = [{"apply": [sharing(f"p{number}") for number in range(11)]}]
    groups = [{"name": "g", "size": "8cpu,32Gi,2gpu", "max": 5}]
    assert one(shop, changes=many, scale_up={"groups": groups})["scale_up"]["add"] == {"g": 2}


def test_a_new_nodes_label_names_the_model_of_its_gpus():
    shop = whatif.from_files(EXAMPLES / "gpus/pods.yaml", nodes=["1x4cpu,16Gi"], config=EXAMPLES / "gpus/config.yaml")
    for model, ok in (("Tesla-T4", True), ("H200", False)):
        groups = [{"name": "g", "size": "32cpu,128Gi,2gpu", "max": 5, "labels": {"nvidia.com/gpu.product": model}}]
        assert one(shop, scale_up={"groups": groups})["ok"] == ok


def test_a_fork_keeps_load_samples():
    live = Live(node("a"))
    live.configure(read_config(cursor_at("config", 1, {"load": {"metrics": {"cpu": {"ceiling": 80}}}})).config)
    live.tell(facts.Sampled(sample_of("cpu", live.now_ms, {"a": 9000})))
    live.add(pod("waits", cpu=1))
    live.settle()
    (found,) = on_live(live, questions=[{"scale_up": {"groups": [{"name": "g", "like": "a", "max": 5}]}}]).answers
    assert found.scale_up.add == {"g": 1} and found.placements[0].node == "g-new-1"


def test_what_time_does_not_allow_is_marked():
    (found,) = on_live(Live(node("a")), limit_s=0, questions=[{"scale_down": {}}]).answers
    assert not found.complete and not found.ok


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"drian": {}}, 'the nearest known is "drain"'),
        ({"drain": {}}, "name the nodes"),
        ({"drain": {"nodes": ["b"]}}, r'questions\[0\].drain.nodes\[0\]: the cluster has no node "b"'),
        ({"lose": {"zone": "x"}}, "no node matches"),
        ({"drain": {"zone": "x"}, "lose": {"zone": "x"}}, "are two questions"),
        ({"fit": [deployment("web", 1, replicas=10_001)]}, "past the limit of 10,000"),
        ({"fit": [{"kind": "Secret"}]}, "create no pod"),
        ({"scale_up": {"groups": [group("g", 1, cost=-1)]}}, "cost: must be a number"),
        ({"scale_up": {"groups": [group("g", 1), group("g", 2)]}}, "two groups are named"),
        ({"changes": [{"add_nodes": {"size": "8cpu"}}]}, "give both CPU and memory"),
        ({"changes": [{"config": {"plugins": [{"filter": "this:s"}]}}]}, "imports no module"),
    ],
)
def test_bad_questions_are_refused_with_their_cause(cluster, question, cause):
    with pytest.raises(whatif.BadInput, match=cause):
        cluster(node("a")).ask(question)


def test_the_python_example(capsys):
    runpy.run_path(str(EXAMPLES / "whatif.py"))
    assert capsys.readouterr().out.endswith("With 1 spare node(s), any one node can be lost.\n")
