"""Faults that other schedulers have had. A bare number is a kubernetes/kubernetes issue."""

import pytest

from placelog.model.node import HOSTNAME_LABEL
from tests.engine.driver import KINDS, Live, placements, results
from tests.engine.manifests import (
    NO_SCHEDULE,
    REQUIRED,
    affinity,
    budget,
    container,
    member,
    pod_group,
    resident,
    terminating,
)
from tests.support.objects import node, pod


def test_a_bound_pod_holds_its_init_containers_request_for_life():
    """volcano#1333"""
    old = resident("old", "n", "100m", initContainers=[container("init", cpu="6")])
    [decision] = Live(node("n", cpu="8"), old, pod("new", cpu="4")).settle()
    assert decision.message.startswith("0/1 nodes are available: 1 Insufficient cpu.")


@pytest.mark.parametrize(
    ("asked", "result"), [(4850880512, "pending"), (4849856513, "pending"), (4849856512, "placed")]
)
def test_memory_is_compared_to_the_byte(asked, result):
    """volcano#1068"""
    live = Live(node("n", memory="6414331904"), resident("old", "n", memory=1564475392), pod("new", memory=asked))
    assert results(live.settle()) == {"new": result}


def test_overhead_takes_room():
    """yunikorn-k8shim#520"""
    live = Live(node("n", cpu="2"), *(pod(name, cpu="1", overhead={"cpu": "250m"}) for name in "ab"))
    assert results(live.settle()) == {"a": "placed", "b": "pending"}


def test_a_zero_request_fits_an_overcommitted_node():
    """116408"""
    new = pod("new", containers=[container(memory="100Mi", cpu="0", **{"nvidia.com/gpu": "0"})])
    assert placements(Live(node("n", cpu="2"), resident("old", "n", "3"), new).settle()) == {"new": "n"}


def test_host_ports_clash_only_on_the_same_address_and_protocol():
    """51950"""

    def listening(**port):
        return [container(ports=[{"hostPort": 8080, **port}])]

    live = Live(
        node("n"),
        resident("old", "n", containers=listening(hostIP="10.0.0.1")),
        pod("a", containers=listening(hostIP="10.0.0.2")),
        pod("b", containers=listening(protocol="UDP")),
        pod("c", containers=listening()),
    )
    assert results(live.settle()) == {"a": "placed", "b": "placed", "c": "pending"}


def test_a_pod_pinned_to_a_missing_node_stops_no_other():
    """124930"""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["ghost"]}]}
    pinned = pod("a", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    assert results(Live(node("n"), pinned, pod("b")).settle()) == {"a": "pending", "b": "placed"}


def test_a_pod_that_wants_its_own_kind_starts_afresh_as_soon_as_the_last_one_goes():
    """141354"""
    labels = {"app": "x"}
    live = Live(
        node("n1") | {"spec": {"unschedulable": True}},
        node("n2"),
        terminating(resident("old", "n1", labels=labels)),
        pod("new", labels=labels, affinity=affinity("podAffinity", "x")),
    )
    assert results(live.settle()) == {"new": "pending"}
    live.delete("Pod/old")
    assert placements(live.settle()) == {"new": "n2"}


@pytest.mark.parametrize(("policy", "each"), [("Ignore", 1), ("Honor", 3)])
def test_a_tainted_node_is_a_spread_domain_unless_taints_are_honoured(policy, each):
    """107464"""
    rule = {"topologyKey": HOSTNAME_LABEL, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rule |= {"labelSelector": {"matchLabels": {"app": "x"}}, "nodeTaintsPolicy": policy}
    replicas = [pod(f"p{index}", labels={"app": "x"}, topologySpreadConstraints=[rule]) for index in range(6)]
    live = Live(node("n1"), node("n2"), node("n3", taints=[NO_SCHEDULE]), *replicas)
    assert sorted(placements(live.settle()).values()) == ["n1"] * each + ["n2"] * each


def test_a_gang_is_placed_whole_as_soon_as_room_is_freed():
    """scheduler-plugins#930"""
    nodes = node("n1", cpu="1"), node("n2", cpu="1")
    live = Live(*nodes, resident("other", "n1", "1"), pod_group(2), member("a"), member("b"))
    assert results(live.settle()) == {"a": "pending", "b": "pending"}
    live.delete("Pod/other")
    assert sorted(placements(live.settle()).values()) == ["n1", "n2"]


def test_a_gang_that_cannot_fit_holds_nothing():
    """scheduler-plugins#713"""
    live = Live(node("n", cpu="9"), pod_group(10), *(member(f"m{index}") for index in range(10)), pod("plain", cpu="9"))
    assert placements(live.settle()) == {"plain": "n"}


def test_victims_under_a_budget_are_still_ranked_by_their_highest_priority():
    """128307"""
    live = Live(
        node("n1", cpu="2"),
        node("n2", cpu="2"),
        resident("high", "n1", "1", priority=1000),
        resident("low", "n1", "1", priority=0, labels={"app": "low"}),
        resident("middle", "n2", "2", priority=100, labels={"app": "middle"}),
        budget("low"),
        budget("middle"),
        pod("new", cpu="2", priority=10000),
    )
    [decision] = live.settle()
    assert (decision.node, [(one.name, one.violates_budget) for one in decision.victims]) == ("n2", [("middle", True)])


def test_a_deletion_that_no_watch_reported_frees_its_room_at_the_next_list():
    """55587"""
    live = Live(node("n", cpu="1"), resident("old", "n", "1"), pod("new", cpu="1"))
    assert results(live.settle()) == {"new": "pending"}
    del live.objects["Pod/old"]
    live.sync(*KINDS)
    assert placements(live.settle()) == {"new": "n"}


def test_a_refused_binding_is_decided_again_and_counted_once():
    """49314"""
    live = Live(node("n", cpu="1"), pod("p", cpu="1"))
    live.answer(*live.settle(), "refused")
    assert (live.settle(), live.used("n")) == ([], 0)
    live.wait(1)
    live.land(*live.settle())
    assert (live.objects["Pod/p"].node, live.used("n"), live.state.held) == ("n", 1000, {})


def test_a_placement_is_doubted_when_another_scheduler_takes_its_room():
    """72043"""
    live = Live(node("n1", cpu="2"), pod("first", cpu="1"), pod("second", cpu="1"))
    _, second = live.settle()
    live.add(node("n2"), resident("theirs", "n1", "1"))
    live.round()
    assert live.doubts == {second.id: "n1 no longer suits the pod: Insufficient cpu"}
    live.answer(second, "withdrawn")
    assert placements(live.settle()) == {"second": "n2"}
    assert live.used("n1") == 2000
