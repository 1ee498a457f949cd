"""LimitRanges, quotas and classes in answers. tests/sim checks each rule against a real API server."""

import msgspec
import pytest

from placelog.model import facts
from placelog.model.config import Config
from placelog.runtime.errors import BadInput
from placelog.sim.admission import over_quota
from tests.engine.driver import KINDS, Live, view_of
from tests.scenario.steps import create, delete, events, patch, play, workload
from tests.support.objects import node, pod
from tests.support.storage import claim, storage_class, user
from tests.whatif.releases import NODES, Files, changed, limit_range, namespaced, quota, web
from tests.whatif.test_questions import on_live

VM = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}}
VM |= {"overhead": {"podFixed": {"cpu": "2"}}}
CLAIMING = {"volumeClaimTemplates": [claim("data", "fast", "2Gi")]}
FAST = storage_class("fast", "example.com")


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def here(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "default"}}


@pytest.mark.parametrize(
    ("rules", "release", "placed", "cause"),
    [
        ([quota({"requests.cpu": "2500m"})], web(4), 2, "requested: requests.cpu=1, used: requests.cpu=2, limited:"),
        ([quota({"limits.memory": "1Gi"})], web(), 0, "must specify limits.memory for: app"),
        ([quota({"limits.memory": "1Gi"}), limit_range(default={"memory": "512Mi"})], web(), 2, "limits.memory=1Gi"),
        ([quota({"pods": "0"}, scopes=["BestEffort"])], web(), 3, ""),
        ([quota({"pods": "5"}) | {"status": {"used": {"pods": "4"}}}, pod("seen", node="n0")], web(), 1, "pods=5"),
        ([limit_range(default={"cpu": "500m"})], web(), 0, "the request 1 is above the limit 500m"),
        ([limit_range(min={"cpu": "2"})], web(), 0, "minimum cpu usage per Container is 2, but request is 1"),
        ([VM], web(4, pod_spec={"runtimeClassName": "vm"}), 3, "Insufficient cpu"),
        ([FAST, quota({"requests.storage": "5Gi"})], web(3, "StatefulSet", **CLAIMING), 2, "requests.storage=5Gi"),
        (
            [FAST, limit_range("PersistentVolumeClaim", max={"storage": "1Gi"})],
            web(1, "StatefulSet", **CLAIMING),
            0,
            "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi",
        ),
        ([quota({"count/deployments.apps": "0"})], web(), 0, "would refuse Deployment default/web"),
    ],
)
def test_every_way_of_asking_admits_alike(files, rules, release, placed, cause):
    cluster = [*NODES, *rules]
    for found in (files.ask(cluster, fit=[release]), files.ask(cluster, changes=[{"apply": [release]}])):
        assert (found["ok"], len(found["placements"])) == (not cause, placed)
        assert not cause or cause in found["pending"][0]["message"]
    more = files.ask(cluster, replicas={"manifests": [release], "limit": release["spec"]["replicas"]})
    assert more["replicas"]["more"] == placed
    simulated = files.simulate(cluster, [release])
    assert len(simulated.settled.placements) == placed and cause in str(simulated.pending)
    played = play(create(1, release), nodes=(), start=[files.write("start.json", cluster)])
    assert len(events(played, "placed")) == placed and cause in str((played.pending, played.notes))


def test_quota_use_follows_the_pods_of_a_fork(files):
    cluster = [*NODES, quota({"pods": "4"}), web(), pod("waiting", cpu=99)]
    assert not files.ask(cluster, fit=[pod("new")])["ok"]
    assert files.ask(cluster, changes=[{"remove_pods": {"pod": "default/waiting"}}], fit=[pod("new")])["ok"]
    assert files.ask(cluster, fit=[pod("new"), changed(web(), replicas=1)])["ok"]
    assert files.ask(cluster, fit=[quota({"pods": "5"}), pod("new")])["ok"]
    more = files.ask([*NODES, quota({"pods": "5"}), web()], replicas={"workload": "default/Deployment/web"})
    assert more["replicas"]["more"] == 2 and "exceeded quota" in more["pending"][0]["message"]


def test_no_yes_rests_on_quota_that_another_controller_would_take(files):
    urgent = web(2, cpu="2", pod_spec={"priority": 9})
    found = files.ask([NODES[0], quota({"pods": "2"}), workload("meek", cpu="4")], fit=[urgent])
    assert (len(found["preempted"]), len(found["placements"]), found["ok"]) == (1, 1, False)
    before = web(2, strategy={"type": "Recreate"})
    for wanted, summary in ((1, "It fits"), (2, "Cannot tell: Deployment default/rival lacks pods for want of quota")):
        cluster = [*NODES, quota({"pods": "3"}), before, workload("rival", wanted)]
        assert files.ask(cluster, fit=[changed(before)])["summary"].startswith(summary)


def test_quota_use_follows_a_live_state_once_it_is_asked_for():
    live, probe = Live(node("a"), here(quota({"requests.cpu": "3"})), pod("one", cpu=2)), view_of(pod("new", cpu=2))
    assert over_quota(live.state, probe)
    fork = live.state.fork()
    live.add(pod("one", cpu=1))
    assert not over_quota(live.state, probe) and over_quota(fork, probe)
    live.add(pod("two", cpu=1), pod("abroad", "elsewhere", cpu=9))
    assert over_quota(live.state, probe)
    live.change("Pod/two", finished="Succeeded")
    assert not over_quota(live.state, probe)


def test_only_the_count_of_finished_pods_is_taken_from_a_quotas_status():
    def with_status(hard, used):
        return here(quota(hard)) | {"status": {"hard": hard, "used": used}}

    assert view_of(with_status({"cpu": "4"}, {"cpu": "1"})) == view_of(with_status({"cpu": "4"}, {"cpu": "2"}))
    live = Live(node("a"), with_status({"count/pods": "5"}, {"count/pods": "3"}), pod("running", node="a"))
    (found,) = on_live(live, questions=[{"fit": [web(cpu="1m")]}]).answers
    assert len(found.placements) == 2


def test_a_later_limit_range_sizes_further_replicas(files):
    bare = changed(web(1), resources={})
    question = {"replicas": {"workload": "default/Deployment/web"}}
    found = files.ask([NODES[0], bare], changes=[{"apply": [limit_range(defaultRequest={"cpu": "1"})]}], **question)
    assert found["replicas"]["more"] == 4


def test_a_refused_claim_is_named(files):
    cluster = [*NODES, FAST, quota({"persistentvolumeclaims": "1"}), claim("first", "fast")]
    assert files.ask(cluster, fit=[claim("first", "fast"), user("db", "first")])["ok"]
    found = files.ask(cluster, fit=[claim("second", "fast"), pod("apart")])
    assert not found["ok"] and "would refuse PersistentVolumeClaim default/second" in found["summary"]
    scratch = {"name": "s", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", "fast")["spec"]}}}
    before = web(2, pod_spec={"volumes": [scratch]})
    for most, ok in (("2", False), ("3", True)):
        cluster = [*NODES, FAST, quota({"persistentvolumeclaims": most}), before]
        assert files.ask(cluster, fit=[changed(before)])["ok"] == ok


def test_a_missing_class_is_no_yes(files):
    urgent, sandboxed = pod("p", priorityClassName="urgent"), pod("p", runtimeClassName="gvisor")
    assert 'the files hold no PriorityClass "urgent"' in files.ask(NODES, fit=[urgent])["pending"][0]["message"]
    unsure = files.ask(NODES, fit=[sandboxed])
    assert (unsure["ok"], unsure["complete"]) == (False, False) and 'RuntimeClass "gvisor"' in unsure["summary"]
    assert files.ask([*NODES, VM], fit=[sandboxed])["summary"].startswith("It does not fit")
    for found in on_live(Live(*NODES), questions=[{"fit": [urgent]}, {"fit": [sandboxed]}]).answers:
        assert found.complete and "the cluster has no" in found.pending[0].message


@pytest.mark.parametrize("kind", ["ResourceQuota", "LimitRange", "PriorityClass"])
def test_a_kind_that_is_not_on_record_is_no_yes(kind):
    live = Live(*NODES, pod("model", node="n0"), synced=False)
    live.sync(*(one for one in KINDS if one != kind))
    live.watch(facts.SyncEnd(kind, "forbidden"))
    questions = [{"fit": [web()]}, {"replicas": {"pod": "default/model", "limit": 1}}, {"fit": [web(cpu="5")]}]
    *unsure, large = on_live(live, questions=questions).answers
    for found in unsure:
        assert (found.ok, found.complete) == (False, False)
        assert f"no {kind} objects, as the watcher may not list them" in found.summary
    assert (large.ok, large.complete) == (False, True)


def test_an_export_lacks_what_its_record_did(files):
    def fits(**listed):
        views = [msgspec.to_builtins(view_of(one)) for one in NODES]
        moment = {"apiVersion": "placelog.io/v1", "kind": "ClusterMoment", "time": "", "round": 1, "views": views}
        return files.ask([moment | {"config": msgspec.to_builtins(Config()), **listed}], fit=[web()])["summary"]

    assert fits(listed=Live().state.feed.listed()).startswith("It fits")
    assert fits().startswith("Cannot tell") and "an older watcher" in fits()


def test_a_gpu_needs_a_limit(files):
    nodes = [node("a", **{"nvidia.com/gpu": 1})]
    asking = changed(web(1), resources={"requests": {"nvidia.com/gpu": "1"}})
    (found,) = on_live(Live(*nodes), questions=[{"fit": [asking]}]).answers
    assert "nvidia.com/gpu needs an equal limit" in found.pending[0].message
    assert "no equal limit, for: nvidia.com/gpu" in files.ask(nodes, fit=[asking])["notes"][0]


def test_a_scenarios_controller_tries_again_when_the_quota_allows():
    steps = [create(0, quota({"pods": "2"})), create(0, workload("web", 4)), create(1, pod("bare"))]
    result = play(
        *steps, patch(2, "ResourceQuota", "rule", {"spec": {"hard": {"pods": "3"}}}), delete(3, "ResourceQuota", "rule")
    )
    assert events(result, "placed") == [(0, "web-0"), (0, "web-1"), (2, "web-2"), (3, "web-3")]
    assert list(result.pending) == ["default/bare"] and (1, "bare") in events(result, "refused")


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        (quota({"cpu": "lots"}), r"spec.hard.cpu: 'lots' is not a quantity"),
        (quota({"pods": "1"}, scopes=["Besteffort"]), "BestEffort"),
        (namespaced("ResourceQuota", spec={"pods": "1"}), 'unknown key "pods"'),
        (limit_range(defaultRequests={"cpu": "1"}), 'nearest known is "defaultRequest"'),
        (limit_range("container", max={"cpu": "1"}), "Container"),
    ],
)
def test_a_slip_in_a_rule_is_bad_input(files, rule, fault):
    with pytest.raises(BadInput, match=f"cluster.json:1: .*{fault}"):
        files.ask([*NODES, rule], fit=[web()])
