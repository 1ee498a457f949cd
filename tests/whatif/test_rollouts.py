"""Changed workloads are rolled as their controllers roll them, in fit, simulate and scenarios alike."""

import json
from collections import Counter

import pytest

from placelog.runtime.errors import BadInput
from placelog.sim.importers.cluster import load_cluster
from placelog.sim.rollouts.rollout import node_of
from placelog.stack import ControllerManager
from tests.engine.driver import Live, view_of
from tests.scenario.steps import create, events, patch, play
from tests.support.objects import node, pod
from tests.support.servers import wait_for
from tests.whatif.releases import NODES, ONE_A_NODE, Files, changed, limit_range, quota, rolling, web
from tests.whatif.test_questions import on_live, owned

RECREATE, ON_DELETE = {"strategy": {"type": "Recreate"}}, {"updateStrategy": {"type": "OnDelete"}}
PARALLEL = {"podManagementPolicy": "Parallel"}
FAST = ("--kube-api-qps=500", "--kube-api-burst=500")
SURGING = rolling("updateStrategy", maxSurge=1, maxUnavailable=0)
SECRET = [{"name": "KEY", "value": "hush"}]
BY_REVISION = {"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
BY_REVISION |= {"labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["pod-template-hash"]}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize(
    ("before", "change", "rules", "placed", "cause"),
    [
        (web(pod_spec=ONE_A_NODE), {}, [], 0, "is pending (maxSurge 1, maxUnavailable 0)"),
        (web(pod_spec=ONE_A_NODE, **rolling(maxUnavailable=1)), {}, [], 3, ""),
        (web(pod_spec=ONE_A_NODE, **RECREATE), {}, [], 3, ""),
        (web(pod_spec=ONE_A_NODE), {"replicas": 2}, [], 2, ""),
        (web(12), {}, [], 12, ""),
        (web(12, **rolling(maxUnavailable="8%")), {}, [], 0, "(maxSurge 3, maxUnavailable 0)"),
        (web(3, **rolling(maxSurge=0, maxUnavailable="1%")), {"cpu": "4"}, [], 3, ""),
        (web(6, pod_spec={"topologySpreadConstraints": [BY_REVISION]}), {}, [], 6, ""),
        (web(), {}, [quota({"pods": "3"})], 0, "is refused"),
        (web(), {}, [quota({"pods": "4"})], 3, ""),
        (web(4), {}, [quota({"requests.cpu": "4"})], 4, ""),
        # The old template is scaled up first, and its pods fill the nodes.
        (web(1, cpu="4"), {"cpu": "1", "replicas": 3}, [], 0, "is pending"),
        (web(3, "StatefulSet", "4"), {}, [], 3, ""),
        (web(3, "StatefulSet"), {"cpu": "5"}, [], 0, "default/web-2 is pending (OrderedReady)"),
        (web(4, "StatefulSet", "4"), {"cpu": "1"}, [], 0, "default/web-3 is pending (OrderedReady)"),
        (web(4, "StatefulSet", "3", **PARALLEL), {"cpu": "1"}, [], 4, ""),
        (web(3, "StatefulSet", **rolling("updateStrategy", partition=2)), {}, [], 1, ""),
        (web(3, "StatefulSet", **ON_DELETE), {"replicas": 4}, [], 1, ""),
        (web(kind="DaemonSet", cpu="3"), {}, [], 3, ""),
        (web(kind="DaemonSet", cpu="3", **SURGING), {}, [], 0, "is pending (maxSurge 1, maxUnavailable 0)"),
        (web(kind="DaemonSet", cpu="2", **SURGING), {}, [], 3, ""),
        (web(kind="DaemonSet"), {"cpu": "5"}, [], 0, "is pending (maxSurge 0, maxUnavailable 1)"),
    ],
)
def test_every_way_of_asking_rolls_alike(files, before, change, rules, placed, cause):
    after, cluster = changed(before, **change), [*NODES, *rules, before]

    found = files.ask(cluster, fit=[after])
    assert (found["ok"], found["complete"], len(found["placements"])) == (not cause, True, placed)
    assert cause in found["summary"]

    applied = files.ask(cluster, changes=[{"apply": [after]}])
    assert applied["ok"] == (not cause)

    simulated = files.simulate(cluster, [after])
    notes = "\n".join(simulated.cluster.notes)
    assert (cause in notes, "is stuck" in notes, bool(simulated.pending)) == (True, bool(cause), bool(cause))
    assert simulated.pending.keys().isdisjoint(simulated.settled.placements)
    new = [one for one in simulated.cluster.pods if one.spec.images == ("app:2",)]
    assert sum(one.key in simulated.settled.placements for one in new) == placed

    played = play(*(create(0, one) for one in cluster), patch(1, before["kind"], "web", after), nodes=())
    assert [cause in one.message for one in played.timeline if one.action == "stuck"] == [True] * bool(cause)
    assert bool(played.pending) == bool(cause)
    assert cause or [step for step, _ in events(played, "placed")].count(1) == placed


def test_where_a_rollout_stops_is_where_the_real_controllers_stop(apiserver, kube, kubelet, files):
    """The new pods never get a node."""
    befores = [
        web(10),
        web(3),
        web(7, **rolling(maxSurge="30%", maxUnavailable="30%")),
        web(4, **rolling(maxSurge=0, maxUnavailable="10%")),
        web(3, **RECREATE),
        web(3, "StatefulSet", **rolling("updateStrategy", maxUnavailable=2)),
        web(3, "StatefulSet", **PARALLEL, **rolling("updateStrategy", partition=3)),
        web(2, "StatefulSet", **ON_DELETE),
        web(kind="DaemonSet", **rolling("updateStrategy", maxUnavailable="34%")),
        web(kind="DaemonSet", **SURGING),
    ]
    befores = [json.loads(json.dumps(one).replace('"web"', f'"w{n}"')) for n, one in enumerate(befores)]
    nodes, afters = [node(f"n{n}", cpu=99) for n in range(3)], [changed(one, cpu="100") for one in befores]
    afters[0]["spec"]["replicas"], afters[1]["spec"]["replicas"] = 12, 2

    def census(pods):
        return Counter((one.labels["app"], one.spec.images) for one in pods)

    def real():
        pods = kube.list("/api/v1/pods")
        for one in pods:
            if one["spec"]["containers"][0]["image"] == "app" and not one["spec"].get("nodeName"):
                target = {"name": node_of(view_of(one | {"kind": "Pod"})) or "n0"}
                kube.create(
                    kube.path(one) + "/binding", {"metadata": {"name": one["metadata"]["name"]}, "target": target}
                )
        return [view_of(one | {"kind": "Pod"}) for one in pods]

    running = census(load_cluster([files.write("all.json", [*nodes, *befores])]).pods)
    expected = census(files.simulate([*nodes, *befores], afters).cluster.pods)
    for manifest in nodes:
        kube.create_node(manifest)
    kube.create_all(befores)
    with ControllerManager(apiserver, ("deployment", "replicaset", "statefulset", "daemonset"), FAST):
        wait_for(lambda: census(one for one in real() if one.node and not one.unready) == running)
        for after in afters:
            kube.patch(after, {"spec": after["spec"]})
        seen = []
        wait_for(lambda: seen.append(census(real())) or seen[-5:] == [expected] * 5)


def test_a_template_that_only_looks_unchanged_is_no_yes_if_its_rollout_would_stick(files):
    plain = web(pod_spec=ONE_A_NODE)
    assert files.ask([*NODES, plain], fit=[plain])["summary"] == "It fits: it changes none of its 3 running pods."
    with_env = changed(plain, env=SECRET)
    for before, after in ((plain, with_env), (with_env, with_env), (with_env, plain)):
        found = files.ask([*NODES, before], fit=[after])
        assert (found["ok"], found["complete"]) == (False, False)
        assert "looks unchanged" in found["summary"] and "is stuck" in found["summary"]
    assert files.ask([*NODES, node("spare"), with_env], fit=[with_env])["ok"]
    assert "is stuck" in files.simulate([*NODES, plain], [with_env]).cluster.unread[0]


def test_a_servers_defaults_leave_a_template_the_same_and_no_digest_covers_a_secret(kube):
    plain = changed(web(cpu="0.5"), ports=[{"containerPort": 80}])
    assert view_of(kube.create(plain)).digest == view_of(plain).digest != ""
    assert view_of(changed(plain, imagePullPolicy="Never")).digest != view_of(plain).digest
    assert not any(view_of(changed(plain, **more)).digest for more in ({"env": SECRET}, {"args": ["hush"]}))


def test_more_replicas_join_the_pods_that_stay(files):
    before = web(2, pod_spec={"topologySpreadConstraints": [BY_REVISION]})
    cluster = [node("big", cpu=99), node("small", cpu=1), before]
    assert files.ask(cluster, fit=[before | {"spec": before["spec"] | {"replicas": 3}}])["ok"]
    found = files.ask(cluster, fit=[before | {"spec": before["spec"] | {"replicas": 4}}])
    assert found["summary"] == "It does not fit: 1 of 2 pods placed, and 2 left running."


def running(name, on, cpu=1, ready=True, kind="ReplicaSet", **spec):
    made = pod(name, cpu=cpu, node=on, labels={"app": "web", "pod-template-hash": "1"}, **spec)
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    return owned(made | {"status": status}, kind, "web-1" if kind == "ReplicaSet" else "web")


def test_unready_old_pods_go_first_and_halt_an_ordered_stateful_set(files):
    pods = [running("a", "n0", 4), running("b", "n1", 4, ready=False), running("c", "n2", 4)]
    assert files.ask([*NODES, *pods], fit=[web(cpu="4", **rolling(maxUnavailable=1))])["ok"]
    assert not files.ask([*NODES, *pods], fit=[web(cpu="4")])["ok"]
    members = [running(f"web-{n}", f"n{n}", ready=n > 0, kind="StatefulSet") for n in range(3)]
    assert "default/web-0 is not ready" in files.ask([*NODES, *members], fit=[web(kind="StatefulSet")])["summary"]
    assert files.ask([*NODES, *members], fit=[web(kind="StatefulSet", **PARALLEL)])["ok"]


def test_no_yes_rests_on_which_old_pod_goes_first(files):
    cluster = [node("roomy", cpu=4), node("tight", cpu=1), running("a", "roomy", 3), running("b", "tight")]
    found = [
        files.ask(cluster[:2] + pods, fit=[web(2, cpu="2", **rolling(maxSurge=0, maxUnavailable=1))])
        for pods in (cluster[2:], cluster[:1:-1])
    ]
    assert [one["ok"] for one in found] == [False, False]
    assert any("depends on which old pods" in one["summary"] for one in found)


def test_what_a_strategy_puts_off_is_said(files):
    for before in (web(kind="DaemonSet", **ON_DELETE), web(paused=True), web(kind="ReplicaSet")):
        found = files.ask([*NODES, before], fit=[changed(before, cpu="5")])
        assert found["ok"] and "3 pods of" in found["notes"][0] and "are replaced too" in found["notes"][1]


def test_the_surge_preempts_and_a_webhooks_containers_take_room(files):
    before, meek = web(1, cpu="2", pod_spec={"priority": 9}), pod("meek", cpu=2, node="n0")
    found = files.ask([NODES[0], meek, before], fit=[changed(before)])
    assert found["ok"] and [one["pod"] for one in found["preempted"]] == ["default/meek"]
    meshed = running("a", "n0")
    meshed["spec"]["containers"].append({"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "1"}}})
    answers = [files.ask([NODES[0], meshed, web(1)], fit=[changed(web(1), cpu=cpu)]) for cpu in ("1", "2")]
    assert [one["ok"] for one in answers] == [True, False]


def test_a_stuck_rollout_goes_on_after_a_later_change_and_scale_up_finds_its_room(files):
    before = web(pod_spec=ONE_A_NODE)
    cluster, applying, size = [*NODES, before], {"apply": [changed(before)]}, {"size": "4cpu,8Gi"}
    found = files.ask(cluster, changes=[applying, {"add_nodes": size}])
    assert (found["ok"], len(found["placements"])) == (True, 3)
    found = files.ask(cluster, changes=[applying], scale_up={"groups": [{"name": "g", "max": 9, **size}]})
    assert (found["ok"], found["scale_up"]["add"]) == (True, {"g": 1})


def test_a_scenario_resumes_a_stuck_rollout_and_rolls_it_back():
    before = web(pod_spec=ONE_A_NODE)
    steps = [*(create(0, one) for one in (*NODES, before)), patch(1, "Deployment", "web", changed(before))]
    resumed = play(*steps, create(2, node("late")), nodes=())
    assert ([step for step, _ in events(resumed, "delete")], resumed.pending) == ([2, 2, 2], {})
    undone = play(*steps, patch(2, "Deployment", "web", before), nodes=())
    assert (events(undone, "delete"), undone.pending, undone.notes) == ([(2, "web-3")], {}, [])


def test_a_recorded_workload_is_rolled_under_its_recorded_rules():
    before = web(cpu="2") | {"metadata": {"name": "web", "namespace": "default"}}
    bounds = limit_range(max={"cpu": "2"}) | {"metadata": {"name": "sizes", "namespace": "default"}}
    live = Live(*NODES, before, bounds, *(running(f"p{n}", f"n{n}", 2) for n in range(3)))
    fine, large = on_live(live, questions=[{"fit": [changed(before, cpu=cpu)]} for cpu in "13"]).answers
    assert (fine.ok, len(fine.placements)) == (True, 3)
    assert "is refused" in large.summary and "above the limit 2" in large.pending[0].message


def test_simulate_rolls_only_what_runs(files):
    first = files.simulate([web(2)], [web(3, cpu="2")], nodes=["1x8cpu,8Gi"])
    assert sorted(first.settled.placements) == [f"default/web-{n}" for n in range(3)]
    cluster = [*NODES, running("a", "n0", 4), running("b", "n1", 4)]
    assert {name: use["cpu"] for name, use in files.simulate(cluster, [web(1)]).requested().items()} in (
        {name: 1000} for name in ("n0", "n1", "n2")
    )
    assert "Not rolled out" in files.simulate(cluster, [web(1)], each=True).cluster.notes[0]


def test_simulate_passes_over_no_changed_job_or_replica_set(files):
    for kind, said in (("Job", "replaces 1 present pod at once"), ("ReplicaSet", "would keep the old template")):
        dumped = owned(pod("web-x", cpu=1, node="n0", labels={"app": "web"}), kind, "web")
        simulated = files.simulate([*NODES, dumped], [web(1, kind, cpu="5")])
        assert said in simulated.cluster.notes[0] and bool(simulated.pending) == (kind == "Job")


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        (rolling(maxSurge=0, maxUnavailable="0%"), "may not be 0 when maxSurge is 0"),
        (rolling(maxSurge="1"), "maxSurge: must be a count or a percentage"),
        (rolling(maxUnavailible=1), 'nearest known is "maxUnavailable"'),
        ({"strategy": {"type": "OnDelete"}}, "spec.strategy.type: unknown type"),
    ],
)
def test_a_strategy_that_the_api_server_refuses_is_bad_input(files, spec, fault):
    with pytest.raises(BadInput, match=fault):
        files.ask(NODES, fit=[web(**spec)])


def test_a_selector_cannot_change(files):
    after = json.loads(json.dumps(web()).replace('"app": "web"', '"app": "shop"'))
    assert "its selector cannot change" in files.ask([*NODES, web()], fit=[after])["summary"]


def test_a_new_pod_of_the_release_may_take_the_quota_that_a_surge_needs(files):
    before, release = [*NODES, web(), quota({"pods": "4"})], changed(web())
    assert files.ask(before, fit=[release])["ok"]
    found = files.ask(before, fit=[release, pod("migrate", cpu="100m")])
    assert not found["complete"] and "depends on which controller acts first" in found["summary"]


def test_a_release_that_preempts_may_hit_its_own_pod(files):
    own, other = pod("own", cpu=4, node="a"), pod("other", cpu=4, node="b", priority=1)
    before, urgent = [node("a"), node("b"), node("c", cpu=1), own, other], pod("urgent", cpu=4, priority=9)
    assert files.ask(before, fit=[urgent])["ok"]
    found = files.ask(before, fit=[urgent, pod("meek", cpu=1)])
    assert not found["complete"] and "its own default/meek may be the victim" in found["summary"]
