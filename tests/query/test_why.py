import asyncio

import pytest

from placelog.query import states, table
from placelog.query.port import HistoryQuery, PodRef
from placelog.runtime.errors import NotFound
from tests.query.rig import ref


async def test_the_winner_is_set_against_the_runners_up(questions):
    answer = await questions.why(ref("shop/web-1"))
    assert (answer.node, answer.outcome, answer.workload) == ("b", "bound", "Deployment/web")
    assert answer.message.startswith("b scored best of the 3 nodes that fit (of 6): 25 points ahead of c")
    assert [one.node for one in answer.candidates] == ["b", "c", "a"]
    assert all(one.total == sum(s.score * s.weight for s in one.scores) for one in answer.candidates)
    assert ("NodePorts", "the pod has no host ports") in [(step.plugin, step.skipped) for step in answer.steps]
    assert answer.freshness.problems == []


@pytest.mark.parametrize(
    ("pod", "stage", "words"),
    [
        ("big", "unschedulable", "3 Insufficient cpu"),
        ("gated", "gated", "example.com/quota"),
        ("stray", "other-scheduler", "its schedulerName is default-scheduler, and placelog serves placelog"),
    ],
)
async def test_a_waiting_pod_has_a_stage_and_no_node(questions, pod, stage, words):
    answer = await questions.why(ref(f"shop/{pod}"))
    assert (answer.stage.name, answer.node, answer.stage.waits_on) == (stage, "", "")
    assert words in answer.message


async def test_both_sides_of_a_preemption_name_each_other(questions):
    victim = await questions.why(ref("shop/victim"))
    assert (victim.stage.name, victim.preempted_by.pod) == ("gone", "vault/secret-boss")
    cause = await questions.why(PodRef(decision=victim.preempted_by.decision))
    assert ([one.pod for one in cause.victims], cause.nominated_node, cause.latest) == (["shop/victim"], "c", False)


async def test_pods_that_share_a_name_stay_apart(questions):
    new = await questions.why(ref("shop/db-0"))
    (namesake,) = new.namesakes
    old = await questions.why(ref("shop/db-0", uid=namesake.uid))
    assert [(one.node, one.stage.name) for one in (new, old)] == [("b", "bound"), ("a", "gone")]
    with pytest.raises(NotFound):
        await questions.why(ref("shop/web-1", uid=namesake.uid))


@pytest.mark.parametrize(
    ("pod", "hint"),
    [
        ("default/big", "Did you mean shop/big?"),
        ("shop/web", "Did you mean shop/Deployment/web, shop/web-"),
        ("x/y", "Check the namespace"),
    ],
)
async def test_an_unknown_pod_gets_a_hint(questions, pod, hint):
    with pytest.raises(NotFound) as raised:
        await questions.why(ref(pod))
    assert hint in str(raised.value)


@pytest.mark.parametrize(
    ("pod", "node", "details"),
    [
        ("big", "a", ["needs 4 CPU, 2.5 free of 4"]),
        ("big", "spot-1", ["has the taint spot=yes:NoSchedule, which the pod does not tolerate"]),
        ("big", "cordoned", ["is cordoned"]),
        ("huge", "a", ["nodeSelector wants disk=nvme (the node has disk=hdd)", "needs 5 CPU, 2.5 free of 4"]),
        ("loner", "b", ["must avoid pods with app=web, and kubernetes.io/hostname=b has shop/web-1"]),
        ("claimer", "a", ['persistentvolumeclaim "data" not found']),
        (
            "port",
            "a",
            [
                "host port 80/TCP is taken by vault/secret-listener",
                "the anti-affinity of vault/secret-listener keeps it out of kubernetes.io/hostname=a",
            ],
        ),
        (
            "web-2",
            "c",
            [
                "skew would be 2, above maxSkew 1: topology.kubernetes.io/zone=z1 has 1 pod with app=web, "
                "and the emptiest has 0"
            ],
        ),
    ],
)
async def test_a_node_is_ruled_out_with_the_particulars(questions, pod, node, details):
    (verdict,) = (await questions.node_table(ref(f"shop/{pod}"), node)).nodes
    assert (verdict.node, verdict.feasible, [one.detail for one in verdict.objections]) == (node, False, details)


async def test_every_table_agrees_with_its_decision_even_when_asked_at_once(questions):
    refs = [PodRef(decision=row.id) for row in (await questions.history(HistoryQuery())).rows]
    refs = refs[::2] + refs[1::2][::-1]
    tables = await asyncio.gather(*map(questions.node_table, refs))
    assert len(tables) > 20
    assert len(questions._states._kept) <= states.KEPT
    for one, recomputed in zip(refs, tables, strict=True):
        answer = await questions.why(one)
        fitting = [verdict for verdict in recomputed.nodes if verdict.feasible]
        assert (recomputed.id, len(recomputed.nodes)) == (answer.id, answer.nodes)
        assert all(bool(verdict.objections) != verdict.feasible for verdict in recomputed.nodes)
        if not recomputed.notes:
            assert len(fitting) == answer.feasible
        if answer.feasible > 1:
            assert [(v.node, v.scores) for v in fitting[:3]] == [(c.node, c.scores) for c in answer.candidates]
        assert [verdict.node for verdict in fitting if verdict.chosen] == [c.node for c in answer.candidates[:1]]


async def test_a_table_from_another_engine_version_says_so(questions, monkeypatch):
    monkeypatch.setattr(table, "ENGINE_VERSIONS", ())
    monkeypatch.setattr(table, "ENGINE_VERSION", "next")
    (note,) = (await questions.node_table(ref("shop/web-1"))).notes
    assert "version next recomputed it" in note


async def test_a_node_that_did_not_exist_is_not_found(questions):
    with pytest.raises(NotFound, match="there was no node z at"):
        await questions.node_table(ref("shop/web-1"), "z")


REMEDIES = {
    "big": {
        "fits on 1 node if 1 pod is moved",
        "fits on 2 nodes if it tolerates spot=yes:NoSchedule",
        "fits on 1 node with cpu at most 3",
        "fits on 1 node if 1 CPU is freed on b",
        "fits on 1 node if cordoned is uncordoned",
    },
    "huge": {
        "fits on 2 nodes without the nodeSelector disk=nvme and if it tolerates spot=yes:NoSchedule",
        "fits on 1 node without the nodeSelector disk=nvme and with cpu at most 3",
        "fits on 1 node without the nodeSelector disk=nvme and if cordoned is uncordoned",
    },
    "web-2": {
        "fits on 3 nodes with maxSkew 2 over topology.kubernetes.io/zone",
        "fits on 2 nodes if it tolerates spot=yes:NoSchedule",
        "fits on 1 node if cordoned is uncordoned",
    },
    "train-0": {
        "the whole gang fits on 2 nodes with cpu at most 1.5",
        "the whole gang fits on 2 nodes if 1 CPU is freed on b",
        "the whole gang fits on 2 nodes if it tolerates spot=yes:NoSchedule",
        "the whole gang fits on 2 nodes if cordoned is uncordoned",
    },
    "gated": {"fits on 3 nodes once its scheduling gates are removed"},
    "stray": {"fits on 3 nodes with schedulerName placelog"},
    "claimer": set(),
    "web-1": set(),
}


async def test_remedies_are_the_smallest_and_leave_the_state_as_it_was(questions):
    for pod in [*REMEDIES, *REMEDIES]:
        found = await questions.remedies(ref(f"shop/{pod}"))
        assert {remedy.text for remedy in found.remedies} == REMEDIES[pod]
        assert bool(found.note) != bool(found.remedies)
