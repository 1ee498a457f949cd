import json

import pytest

from placelog.model.node import Taint
from placelog.model.pod import ClaimUse, Spread
from placelog.model.selectors import Requirement
from placelog.replay.shadow import shadow_report
from placelog.replay.span import Wanted
from placelog.replay.verify import verify
from tests.replay.recorder import Recorder, node, pod


@pytest.fixture
async def shadow(connect):
    recorder = await Recorder(await connect("shadow")).start(node("a"), node("b"))
    yield recorder
    assert (await verify(recorder.ledger)).passed


async def bind(shadow, view, to):
    await shadow.step(view, seconds=0.1)
    shadow.change(view.name, node=to)
    await shadow.step(seconds=0.1)


async def give_up_on(shadow, *views):
    await shadow.step(*views)
    for view in views:
        shadow.change(view.name, unschedulable=True)
    await shadow.step()


async def test_ties_agree_and_a_gap_is_no_obstacle(shadow, cli):
    await bind(shadow, pod("tie-1", owner="web"), "a")
    shadow.delete("tie-1")
    await bind(shadow, pod("tie-2", owner="web"), "b")
    await bind(shadow, pod("crowded", owner="db"), "b")
    assert cli("shadow", "report")[0] == 0
    await give_up_on(shadow, pod("huge", 64))
    status, out, _ = cli("shadow", "report", "-o", "json")
    report = json.loads(out)
    assert (status, report["verdict"], report["pending"]) == (1, "unknown", 1)
    assert [one["verdict"] for one in report["workloads"]] == ["unknown", "go", "go"]
    rows = [(one["workload"], one["bound"], one["agreed"], one["max_gap"] > 0) for one in report["workloads"]]
    assert rows == [("", 0, 0, False), ("ReplicaSet/db", 1, 0, True), ("ReplicaSet/web", 2, 2, False)]


async def test_an_infeasible_binding_stops_only_its_workload(shadow, cli):
    await bind(shadow, pod("fine", owner="web"), "a")
    await bind(shadow, pod("forced", 4, owner="db"), "a")
    await shadow.step(seconds=6)
    shadow.delete("fine")  # too late to excuse it
    await shadow.step()
    report = await shadow_report(shadow.ledger)
    assert [(one.workload, one.verdict) for one in report.workloads] == [
        ("ReplicaSet/db", "no-go"),
        ("ReplicaSet/web", "go"),
    ]
    status, out, _ = cli("shadow", "report")
    assert status == 1
    assert "default/forced was bound to a, which placelog rules out: Insufficient cpu" in out


async def test_bindings_seen_out_of_order_are_not_infeasible(shadow):
    spread = (Spread("kubernetes.io/hostname", 1, selector=(Requirement("app", "In", ("web",)),)),)
    for name, to in (("first", "a"), ("third", "a"), ("second", "b")):
        await bind(shadow, pod(name, labels={"app": "web"}, spread=spread), to)
    await bind(shadow, pod("early"), "new")
    await shadow.step(node("new"))
    await shadow.step(node("b", taints=(Taint("late", "NoSchedule"),)))
    await bind(shadow, pod("decided-before-the-taint"), "b")
    report = await shadow_report(shadow.ledger)
    assert (report.verdict, report.raced, report.infeasible) == ("go", 3, 0)


async def test_room_counts_as_missed_only_after_the_grace(shadow):
    await give_up_on(shadow, pod("stuck"))
    assert (await shadow_report(shadow.ledger)).too_recent == 1
    await shadow.step(seconds=31)
    report = await shadow_report(shadow.ledger)
    assert (report.verdict, report.missed_room, report.too_recent) == ("no-go", 1, 0)
    begun = Wanted(first_round=shadow.state.round.number)
    assert (await shadow_report(shadow.ledger, begun)).missed_room == 1
    assert (await shadow_report(shadow.ledger, grace_ms=60_000)).missed_room == 0


async def test_room_that_the_real_scheduler_uses_is_not_missed(shadow):
    await give_up_on(shadow, pod("lucky", 8), pod("unlucky", 8))
    await shadow.step(node("big", 8))
    shadow.change("lucky", node="big", unschedulable=False)
    await shadow.step(seconds=2)
    await shadow.step(seconds=40)
    report = await shadow_report(shadow.ledger)
    assert (report.verdict, report.missed_room, report.too_recent) == ("go", 0, 0)
    assert (await shadow.ledger.decisions_of("uid-unlucky"))[0].decision.result == "pending"


async def test_time_with_no_watcher_is_not_held_against_the_real_scheduler(shadow):
    await give_up_on(shadow, pod("web"))
    shadow.now_ms += 40_000
    shadow.relist(node("a"), node("b"), pod("web", on="a"))
    await shadow.step(seconds=40)
    assert (await shadow_report(shadow.ledger)).missed_room == 0


async def test_a_missing_feature_is_a_no_go_whether_or_not_the_pod_was_bound(shadow):
    await bind(shadow, pod("bound", resource_claims=("gpu",)), "a")
    await give_up_on(shadow, pod("waiting", unknown_keys=("spec.novelty",)))
    report = await shadow_report(shadow.ledger)
    assert (report.verdict, report.unsupported, report.infeasible) == ("no-go", 2, 0)
    assert "resourceClaims were recorded by a watcher older" in report.workloads[0].findings[0].message


async def test_no_evidence_is_no_go_ahead(shadow, cli):
    status, out, _ = cli("shadow", "report")
    assert (status, out.splitlines()[-1]) == (1, "UNKNOWN: no pod was bound or left pending in that time.")
    await bind(shadow, pod("db", claims=(ClaimUse("data"),)), "a")  # claims were never listed
    report = await shadow_report(shadow.ledger)
    assert (report.verdict, report.unjudged, report.infeasible) == ("unknown", 1, 0)


async def test_a_live_record_is_refused(day, cli):
    status, _, err = cli("shadow", "report")
    assert status == 2
    assert "run --shadow" in err
