"""What kubectl, the Eviction API, the controllers and the autoscalers do when a node is emptied."""

import pytest

from placelog.model import facts, guards
from placelog.model.pod import GANG_LABEL
from tests.engine.driver import Live
from tests.support.objects import node, pod
from tests.support.storage import bound
from tests.whatif.test_questions import deployment, on_live
from tests.whatif.workloads import blocked, budget, running

TWO = [node("a"), node("b", cpu=8)]
DRAIN = {"drain": {"nodes": ["a"]}}
SCRATCH = [{"name": "v", "emptyDir": {}}]
ALWAYS = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}


@pytest.mark.parametrize(
    ("ready", "spec", "refused"),
    [
        ((True, True, True), {"maxUnavailable": 1}, []),  # each replacement gives the disruption back
        ((True, True, True), {"minAvailable": "100%"}, [0, 1]),
        ((True, True, True), {"minAvailable": "67%"}, [0, 1]),  # rounds up to 3
        ((True, True, True), {"maxUnavailable": "1%"}, []),
        ((True, True, False), {"maxUnavailable": 1}, [0, 1]),
        ((False, True, True), {"minAvailable": 2}, [1]),  # the budget is met, so the unready pod may go
        ((False, False, True), {"minAvailable": 2}, [0, 1]),
        ((False, False, True), {"minAvailable": 2} | ALWAYS, []),
        ((False, True, True), {"minAvailable": 3} | ALWAYS, [1]),
        ((False, False, False), {"minAvailable": 0}, [0, 1]),  # a known gap in IfHealthyBudget
    ],
)
def test_budgets_count_ready_pods(ask, ready, spec, refused):
    found = ask([*TWO, *running("web", "a", "a", "b", ready=ready), budget("web", **spec)], **DRAIN)
    assert blocked(found) == {(f"web-{number}", "budget") for number in refused}


def test_a_pod_that_has_not_started_ignores_its_budgets(ask):
    web, budgets = running("web", "a"), [budget("web", minAvailable=1), budget("web", "other", maxUnavailable=1)]
    assert "several budgets (other, web)" in ask([*TWO, *web, *budgets], **DRAIN)["blockers"][0]["message"]
    web[1]["status"] = {"phase": "Pending"}
    assert ask([*TWO, *web, *budgets], **DRAIN)["ok"]


def test_a_budget_counts_the_replicas_that_are_wanted_and_cannot_count_a_jobs(ask):
    short = running("web", "a", "b", "", cpu=4, nodeSelector={"big": "no"})
    nodes = [node(name, labels={"big": "no"}) for name in "ab"]
    assert blocked(ask([*nodes, *short, budget("web", maxUnavailable=1)], **DRAIN)) == {("web-0", "budget")}
    job = running("job", "a", "b", kind="Job")
    assert blocked(ask([*TWO, *job, budget("job", maxUnavailable=1)], **DRAIN)) == {("job-0", "budget")}
    assert ask([*TWO, *job, budget("job", minAvailable=1)], **DRAIN)["ok"]


def policy(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}


@pytest.mark.parametrize(
    ("spec", "failed", "fails"),
    [
        ({"backoffLimit": 2}, 0, False),
        ({"backoffLimit": 2}, 1, True),  # the second eviction is one too many
        ({}, 5, True),
        ({"backoffLimit": 0} | policy({"action": "Ignore"} | DISRUPTED), 0, False),
        (policy({"action": "FailJob"} | DISRUPTED), 0, True),
        (policy({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}}), 0, True),
        (policy({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}), 0, False),
        ({"backoffLimitPerIndex": 0}, 0, True),
        ({"backoffLimitPerIndex": 1}, 9, False),
    ],
)
def test_an_eviction_counts_against_a_job(ask, spec, failed, fails):
    found = ask([*TWO, *running("job", "a", "a", kind="Job", spec=spec, status={"failed": failed})], **DRAIN)
    assert {kind for _, kind in blocked(found)} == ({"job_fails"} if fails else set())


def test_a_stateful_set_waits_for_the_pods_before(ask):
    ordered = running("db", "b", "a", kind="StatefulSet", ready=(False, True))
    assert blocked(ask([*TWO, *ordered], **DRAIN)) == {("db-1", "not_replaced")}
    ordered[0]["spec"]["podManagementPolicy"] = "Parallel"
    assert ask([*TWO, *ordered], **DRAIN)["ok"]


def test_a_replacement_is_admitted_anew(ask):
    def namespaced(kind, **spec):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec}

    web = running("web", "a", "b")
    assert ask([*TWO, *web, namespaced("ResourceQuota", hard={"pods": 2})], **DRAIN)["ok"]
    lowered = ask([*TWO, *web, namespaced("ResourceQuota", hard={"pods": 1})], **DRAIN)
    assert blocked(lowered) == {("web-0", "not_replaced")} and "exceeded quota" in lowered["blockers"][0]["message"]
    defaults = namespaced("LimitRange", limits=[{"type": "Container", "defaultRequest": {"memory": "1Ti"}}])
    for number, one in enumerate(web[1:]):  # so they were admitted before it
        one["metadata"]["uid"] = f"stored-{number}"
    assert "Insufficient memory" in ask([*TWO, *web, defaults], **DRAIN)["blockers"][0]["message"]


@pytest.mark.parametrize(("least", "kinds"), [(3, {"gang"}), (2, set())])
def test_a_gang_breaks_below_its_minimum(ask, least, kinds):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}}
    members = running("train", "a", "b", "b", labels={GANG_LABEL: "g"})
    found = ask([*TWO, group | {"spec": {"minMember": least}}, *members], **DRAIN)
    assert {kind for _, kind in blocked(found)} == kinds


def test_a_drain_that_hangs_on_the_order_is_no_yes(ask):
    pods = [*running("large", "a", cpu=3), *running("small", "a", cpu=1)]
    found = ask([node("a"), node("b", cpu=3), node("c", cpu=1), *pods], **DRAIN)
    assert (found["ok"], found["complete"], blocked(found)) == (False, False, {("large-0", "no_room")})
    plan = ask([node("a"), node("b", cpu=3), node("c", cpu=1), *pods], defrag={"nodes": ["a"]})["plan"]
    assert [(move["pod"], move["to_node"]) for move in plan["moves"]] == [
        ("default/large-0", "b"),
        ("default/small-0", "c"),
    ]


def test_a_replica_that_waited_may_take_the_evicted_ones_place(ask):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
    web = running(
        "web", "a", "", affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )
    found = ask([*(node(name, labels={"zone": "x"}) for name in "ab"), *web], **DRAIN)
    assert found["ok"] and [(one["moved_from"], one["node"]) for one in found["placements"]] == [("a", "b")]


def test_kubectls_flags_and_an_unreachable_node(ask):
    pods = [pod("bare", node="a"), *running("cache", "a", volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}])]
    assert blocked(ask([*TWO, *pods], **DRAIN)) == {("bare", "bare_pod"), ("cache-0", "local_data")}
    forced = ask([*TWO, *pods], drain={"nodes": ["a"], "force": True, "delete_emptydir_data": True})
    assert forced["ok"] and "Deleted for good, as they have no controller: default/bare" in forced["notes"]
    silent = node("a")
    silent["spec"] = {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]}
    assert blocked(ask([silent, node("b"), *running("web", "a")], **DRAIN)) == {("web-0", "stuck")}


@pytest.mark.parametrize(
    ("annotations", "volumes", "kind"),
    [
        ({}, SCRATCH, "local_data"),
        ({}, [{"name": "v", "emptyDir": None}], "local_data"),
        ({}, [{"name": "v", "hostPath": {"path": "/x"}}], "local_data"),
        ({}, [{"name": "v", "emptyDir": {"medium": "Memory"}}], None),
        ({guards.SAFE_LOCAL_VOLUMES: "u, v"}, SCRATCH, None),
        ({guards.SAFE_TO_EVICT: "true"}, SCRATCH, None),
        ({guards.SAFE_TO_EVICT: "on-completion"}, [], "opt_out"),
        ({guards.DO_NOT_DISRUPT: "1h30m"}, [], "opt_out"),
        ({guards.DO_NOT_DISRUPT: "false"}, [], None),
        ({guards.DO_NOT_EVICT: "true"}, [], "opt_out"),
    ],
)
def test_scale_down_heeds_the_autoscalers_rules(ask, annotations, volumes, kind):
    found = ask([*TWO, *running("web", "a", annotations=annotations, volumes=volumes)], scale_down={"nodes": ["a"]})
    assert blocked(found) == ({("web-0", kind)} if kind else set()) and found["ok"] == (kind is None)


def test_a_cordoned_node_counts_for_spread_until_it_is_removed(ask):
    rule = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
    web = running(
        "web", "a", "b", topologySpreadConstraints=[rule | {"labelSelector": {"matchLabels": {"app": "web"}}}]
    )
    assert blocked(ask([*TWO, *web], **DRAIN)) == {("web-0", "no_room")}
    assert ask([*TWO, *web], scale_down={"nodes": ["a"]})["ok"]


def test_a_record_that_lacks_what_an_eviction_depends_on_gives_no_yes():
    live = Live(*TWO, *running("job", "a", kind="Job"))
    assert on_live(live, questions=[DRAIN]).answers[0].ok
    live.watch(facts.SyncEnd("Job", "forbidden"))
    (found,) = on_live(live, questions=[DRAIN]).answers
    assert not found.ok and not found.complete and "Jobs are not known: the watcher may not list" in found.summary
    for kind in live.state.feed.kinds.values():
        kind.view_version = 3
    for found in on_live(live, questions=[DRAIN, {"scale_down": {}}, {"defrag": {"nodes": ["a"]}}]).answers:
        assert not found.ok and not found.complete and "an older watcher wrote the record" in found.summary


def test_a_deployment_stands_in_for_the_replica_set_that_files_lack(ask):
    web = deployment("web", 1, replicas=2)
    assert {kind for _, kind in blocked(ask([*TWO, web, budget("web", maxUnavailable=0)], drain={"nodes": ["b"]}))} == {
        "budget"
    }
    assert blocked(ask([*TWO, deployment("web", 1, node="a")], **DRAIN)) == {("web-0", "pinned")}


@pytest.mark.parametrize("kind", ["Job", "Workflow"])
def test_a_batch_pod_whose_controller_is_not_at_hand_gives_no_yes_and_is_in_no_plan(ask, kind):
    cluster = [*TWO, *running("step", "a", kind=kind, restartPolicy="Never")[1:], *running("web", "b")]
    found = ask(cluster, **DRAIN)
    assert not found["complete"] and "end the run of default/step-0" in found["summary"]
    assert blocked(ask(cluster, defrag={"nodes": ["a"]})) == {("step-0", "job_fails")}


@pytest.mark.parametrize(("part", "ours", "theirs"), [("os", "linux", "windows"), ("arch", "amd64", "arm64")])
def test_a_pod_is_not_sent_to_a_platform_that_it_is_not_known_to_run_on(ask, part, ours, theirs):
    nodes = [node(name, labels={f"kubernetes.io/{part}": value}) for name, value in (("a", ours), ("b", theirs))]
    cluster = [*nodes, *running("web", "a"), *running("other", "b")]
    found = ask(cluster, **DRAIN)
    assert (found["complete"], blocked(found)) == (False, {("web-0", "platform")})
    assert not ask(cluster, defrag={})["ok"]
    assert ask([*nodes, *running("web", "a", "b")], **DRAIN)["ok"]


def test_a_disk_that_another_pod_keeps_attached_cannot_follow(ask):
    disk = bound("data")
    next(one for one in disk if one["kind"] == "PersistentVolume")["spec"]["csi"] = {
        "driver": "disk.example.com",
        "volumeHandle": "h",
    }
    uses = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}
    cluster = [*TWO, node("c", cpu=8), *disk, *running("web", "a", "a", **uses)]
    assert {kind for _, kind in blocked(ask(cluster, **DRAIN))} == {"volume"}
    assert not ask(cluster, defrag={"nodes": ["a"]})["ok"]
    driver = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "disk.example.com"}}
    assert ask([*cluster, driver | {"spec": {"attachRequired": False}}], **DRAIN)["ok"]


def test_kubectl_stops_at_pods_that_need_no_new_place(ask):
    held = running("held", "a")[1]
    held["metadata"] |= {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["example.com/backup"]}
    agents = running("agent", "a", kind="Agent", annotations={guards.DAEMON_POD: "true"})[1:]
    orphan, other = running("orphan", "a", kind="DaemonSet")[1], running("other", kind="DaemonSet")[0]
    found = ask([*TWO, held, *agents, budget("agent", minAvailable=1), orphan, other], **DRAIN)
    assert blocked(found) == {("held-0", "stuck"), ("agent-0", "budget"), ("orphan-0", "bare_pod")}


def test_a_pod_that_tolerates_the_cordon_may_come_back_on_a_tie(ask):
    found = ask([node("a"), node("b"), *running("web", "a", tolerations=[{"operator": "Exists"}])], **DRAIN)
    assert (found["ok"], found["complete"]) == (False, False)


def test_the_control_plane_is_known_by_more_than_its_label(ask):
    tainted = node("tainted", taints=[{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}])
    static = running("kube-apiserver", "a", kind="Node")[1]
    nodes = [*TWO, node("rke", labels={"node-role.kubernetes.io/etcd": "true"}), tainted]
    assert ask([*nodes, static], scale_down={})["scale_down"]["removable"] == ["b"]
