"""make-room and defrag. Their commands are run by real kubectl in the what-if differential."""

import pytest
from msgspec.structs import replace

from placelog.model import guards
from placelog.model.facts import Upsert
from placelog.model.pod import GANG_LABEL, Pod, PodSpec
from tests.support.objects import node, pod
from tests.whatif import fragmented
from tests.whatif.following import follow
from tests.whatif.workloads import blocked, budget, running

ROOM = {"make_room": {"pod": "default/big"}}
ZONE = "topology.kubernetes.io/zone"


def moves(found):
    return [(one["pod"].removeprefix("default/"), one["from_node"], one["to_node"]) for one in found["plan"]["moves"]]


def test_the_fewest_moves_come_first_and_then_the_least_harm(ask):
    small, big = running("small", "a", "a", cpu=1), pod("big", cpu=4)
    job, web = running("job", "b", kind="Job", cpu=2), running("web", "c", cpu=2)
    assert [move[:2] for move in moves(ask([*map(node, "abc"), *small, *job, *web, big], **ROOM))] == [("web-0", "c")]
    found = ask([*map(node, "ab"), *small, *job, big], **ROOM)
    assert moves(found) == [("job-0", "b", "a")] and found["placements"][0]["node"] == "b"
    assert found["plan"]["commands"] == [
        "kubectl cordon node/b",
        "kubectl -n default label --overwrite pod/job-0 placelog.io/move=true",
        "kubectl drain node/b --pod-selector=placelog.io/move --timeout=10m",
        "until [ $(kubectl -n default get pods -l app=job -o 'jsonpath={..conditions[?(@.type==\"Ready\")].status}'"
        " | grep -o True | wc -l) -ge 1 ]; do sleep 1; done",
        "kubectl uncordon node/b",
        "kubectl -n default wait --for=condition=PodScheduled pod/big --timeout=10m",
    ]


@pytest.mark.parametrize(
    ("stays", "kind"),
    [
        ([*running("web", "a", cpu=2), budget("web", minAvailable=1)], "budget"),
        (running("web", "a", cpu=2, annotations={guards.PREFER_NO_EVICTION: ""}), "opt_out"),
        (running("web", "a", cpu=2, kind="Job", spec={"backoffLimit": 0}), "job_fails"),
        (running("web", "a", cpu=2, volumes=[{"name": "v", "emptyDir": {}}]), "local_data"),
        ([pod("web-0", node="a", cpu=2)], "bare_pod"),
    ],
)
def test_a_plan_moves_nothing_that_a_drain_could_not(ask, stays, kind):
    cluster = [node("a"), node("b", cpu=3), *stays]
    for found in (ask([*cluster, pod("big", cpu=4)], **ROOM), ask(cluster, defrag={"nodes": ["a"]})):
        assert (found["ok"], moves(found), blocked(found)) == (False, [], {("web-0", kind)})


def test_room_is_first_made_for_the_pod_that_leaves(ask):
    nodes = [node("a"), node("b", cpu=3), node("c", cpu=1)]
    found = ask([*nodes, *running("web", "a", cpu=3), *running("tiny", "b"), pod("big", cpu=4)], **ROOM)
    assert moves(found) == [("tiny-0", "b", "c"), ("web-0", "a", "b")]
    assert not ask(
        [*nodes, *running("web", "a", cpu=3), *running("tiny", "b"), pod("big", cpu=4)],
        make_room={"pod": "default/big", "max_moves": 1},
    )["ok"]


def test_a_node_that_is_full_of_pods_can_be_given_room_for_one(ask):
    nodes = [node("a"), node("b", pods=1, cpu=3), node("c", cpu=1)]
    found = ask([*nodes, *running("web", "a", cpu=3), *running("tiny", "b"), pod("big", cpu=4)], **ROOM)
    assert moves(found) == [("tiny-0", "b", "c"), ("web-0", "a", "b")]


def test_a_large_pod_swaps_with_a_small_one(ask):
    cluster = [node("a"), node("b", cpu=2), *running("large", "a", cpu=2), *running("small", "b"), pod("big", cpu=3)]
    assert moves(ask(cluster, **ROOM)) == [("small-0", "b", "a"), ("large-0", "a", "b")]


def test_a_pod_that_repels_it_is_moved_although_there_is_room(ask):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "noisy"}}}
    shy = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    cluster = [node("a", cpu=8), node("b", cpu=2), *running("noisy", "a"), *running("quiet", "a")]
    assert moves(ask([*cluster, pod("big", cpu=4, affinity=shy)], **ROOM)) == [("noisy-0", "a", "b")]


def test_the_pod_that_it_must_be_near_stays(ask):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    big = pod("big", cpu=3, affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    assert moves(ask([*map(node, "ab"), *running("db", "a"), *running("web", "a"), big], **ROOM)) == [
        ("web-0", "a", "b")
    ]


def test_a_pod_follows_the_one_that_it_must_be_near(ask):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}
    edge = running(
        "edge", "a", cpu=2, affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )
    found = ask([node("a"), node("b", cpu=3), *running("db", "a"), *edge, pod("big", cpu=4)], **ROOM)
    assert moves(found) == [("db-0", "a", "b"), ("edge-0", "a", "b")]


def test_a_pod_ahead_in_the_queue_needs_its_room_too(ask):
    cluster = [*map(node, "abcd"), *running("web", *"abcd", cpu=2), pod("first", cpu=4), pod("big", cpu=4)]
    found = ask(cluster, **ROOM)
    assert len(moves(found)) == 2 and {one["pod"] for one in found["placements"]} == {"default/first", "default/big"}
    no = ask(cluster, make_room={"pod": "default/big", "max_moves": 1})
    assert not no["ok"] and "would take the room: default/first" in no["notes"][0]


def test_a_pod_whose_turn_may_pass_is_promised_no_room_that_another_could_take(ask):
    ported = {
        "name": "main",
        "image": "x",
        "resources": {"requests": {"cpu": 4}},
        "ports": [{"containerPort": 1, "hostPort": 1}],
    }
    cluster = [*map(node, "ab"), *running("web", *"ab", cpu=2), pod("big", containers=[ported]), pod("later", cpu=3)]
    found = ask(cluster, **ROOM)
    assert (found["ok"], found["complete"], len(moves(found))) == (False, False, 1)
    assert "default/later may take it first" in found["summary"]


def test_a_pod_that_tolerates_the_cordon_starts_during_the_plan(ask):
    big = pod("big", cpu=4, tolerations=[{"operator": "Exists"}])
    found = ask([*map(node, "ab"), *running("web", *"ab", cpu=2), big], **ROOM)
    assert found["ok"] and [one["pod"] for one in found["placements"]] == ["default/big"]


def test_a_gang_gets_room_for_all_its_members_in_one_domain(ask):
    nodes = [node(name, labels={ZONE: zone}) for name, zone in zip("abcde", "xyyzz", strict=True)]
    meta = {"name": "g", "annotations": {"placelog.io/required-topology": ZONE}}
    group = {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": meta,
        "spec": {"minMember": 2},
    }
    members = [pod(name, cpu=4, labels={GANG_LABEL: "g"}) for name in ("big", "other")]
    found = ask([*nodes, *running("web", *"abbcde"), group, *members], **ROOM)
    assert {source for _, source, _ in moves(found)} == {one["node"] for one in found["placements"]} == {"d", "e"}


def test_a_pod_that_fits_needs_no_move(ask):
    found = ask([node("a"), pod("big")], **ROOM)
    assert found["ok"] and not moves(found) and "needs no move" in found["summary"]


def test_defrag_spares_the_control_plane_and_fills_no_empty_node(ask):
    nodes = [node("a", labels={"node-role.kubernetes.io/control-plane": ""}), node("b"), node("idle", cpu=64)]
    found = ask([*nodes, *running("web", "a", "b", "b")], defrag={})
    assert found["plan"]["freed"] == ["b"] and {to for _, _, to in moves(found)} == {"a"}
    assert found["plan"]["commands"][-1] == "kubectl uncordon node/idle"


def test_no_pod_is_moved_to_gpus_that_it_does_not_want_or_to_a_leaving_node(ask):
    leaving = node("c", taints=[{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}])
    cluster = [node("a"), node("b", **{"nvidia.com/gpu": 1}), leaving, *running("web", *"abc")]
    assert not ask(cluster, defrag={"nodes": ["a"]})["ok"]


def overfull(state):
    nodes = state.cluster.nodes
    return any((nodes.used(name) > nodes.has(name)).any() for name in nodes.requested)


@pytest.mark.parametrize("gpus", [False, True])
def test_defrags_commands_do_what_it_says_and_leave_nothing_for_a_second_pass(gpus):
    freed = 0
    for seed in range(8):
        sandbox = fragmented.fragmented(seed, 10, gpus=gpus)
        question = {"max_moves": 300} | ({"resource": fragmented.GPU} if gpus else {})
        plan = fragmented.ask(sandbox.state, defrag=question).plan
        after, landed = follow(sandbox, plan)
        assert landed == [move.to_node for move in plan.moves] and not overfull(after.state), seed
        assert all(one.is_daemon for name in plan.freed for one in after.state.cluster.residents.on_node[name].values())
        assert {one.name for one in after.state.cluster.nodes.views if one and one.unschedulable} == set(
            [] if gpus else plan.freed
        )
        assert not any(sandbox.state.pods[move.uid].guards for move in plan.moves)
        assert not fragmented.ask(after.state, defrag=question).plan.moves, seed
        assert len(fragmented.ask(sandbox.state, defrag=question | {"max_moves": 4}).plan.moves) <= 4
        freed += len(plan.freed)
    assert freed >= 16


def test_make_rooms_commands_start_the_pod_beside_a_backlog():
    planned = 0
    for seed in range(20):
        sandbox = fragmented.fragmented(seed, 8, left=0.7)
        big = Pod(uid="", name="", namespace="shop", spec=PodSpec(requests={"cpu": 7000 + 400 * seed}))
        while len(sandbox.state.queue.waiting) < 1 + seed % 2:
            name = f"big-{len(sandbox.state.pods)}"
            sandbox.tell(Upsert(replace(big, uid=name, name=name)))
            sandbox.settle()
        found = fragmented.ask(sandbox.state, make_room={"pod": f"shop/{name}"})
        after, landed = follow(sandbox, found.plan)
        assert landed == [move.to_node for move in found.plan.moves], seed
        assert bool(after.state.pods[name].node) == found.ok, seed
        planned += found.ok
    assert planned >= 8
