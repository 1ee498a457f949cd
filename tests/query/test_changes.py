import asyncio
import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from placelog.cli.main import app
from placelog.ledger.open import open_ledger
from placelog.model import facts
from placelog.model.config import Config, FitArgs, Profile
from placelog.model.node import Taint
from placelog.model.selectors import selector_of
from placelog.model.workloads import PodDisruptionBudget
from placelog.query.changes import listing, reading
from placelog.query.ledger import LedgerQuestions
from placelog.query.port import ChangeQuery, NeedsState
from placelog.replay.retention import prune
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time
from tests.replay.recorder import node, pod

NODES = [node(name, labels={"pool": "a"}) for name in "abc"]
MAINTENANCE = Taint("maintenance", "NoSchedule", "true")
CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
PACK = Config((Profile(fit=FitArgs("MostAllocated")),))


def budget(namespace, **fields):
    selector = selector_of({"app": "web"})
    return PodDisruptionBudget(uid=f"uid-{namespace}", name="web", namespace=namespace, selector=selector, **fields)


async def a_day(recorder):
    await recorder.start(*NODES, budget("shop", min_available=1), pod("web"))
    for view in NODES:
        await recorder.step(replace(view, taints=(MAINTENANCE,), managers={"taints": "kubectl-taint"}), seconds=60)
    await recorder.snapshot()
    await recorder.step(*NODES, seconds=3600)
    await recorder.step(cordoned := replace(NODES[0], unschedulable=True, managers={"unschedulable": "kubectl"}))
    await recorder.step(replace(cordoned, taints=(CORDON,), images={"nginx": 1}))
    relabelled = NODES[1].labels | {"pool": "b", "disk": "ssd"}
    await recorder.step(node("b", cpu=6, labels=relabelled, managers={"label:pool": "helm"}))
    recorder.delete("a", kind="Node")
    await recorder.step(node("d", cpu=8), budget("shop", min_available=1, disruptions_allowed=3))
    await recorder.step(budget("shop", min_available="50%", manager="argocd"), budget("vault", max_unavailable=0))
    recorder.configure(PACK)
    recorder.tell(facts.Paused(True, "moving the vault"))
    await recorder.step()
    await recorder.start(*recorder.views(), *recorder.state.cluster.objects, config=PACK)  # a restart changes nothing


async def texts(questions, visible=None, **query):
    return [one.text for one in (await questions.changes(ChangeQuery(**query), visible)).changes]


async def test_a_day_is_told_as_grouped_differences(recorder):
    await a_day(recorder)
    recorder.configure(Config())
    await recorder.step()
    answer, first, second = await recorder.questions.changes(ChangeQuery()), Config().digest(), PACK.digest()
    strategy = "profiles[placelog].strategy from"
    assert [(one.text, one.manager) for one in answer.changes] == [
        (f"config {first} came into force", ""),
        ("taint maintenance=true:NoSchedule added to 3 nodes", "kubectl-taint"),
        ("taint maintenance=true:NoSchedule removed from 3 nodes", ""),
        ("node a cordoned", "kubectl"),
        ("label disk=ssd added to node b", ""),
        ("label pool changed from a to b on node b", "helm"),
        ("allocatable cpu changed from 4 to 6 on node b", ""),
        ("node a removed", ""),
        ("node d added", ""),
        ("minAvailable changed from 1 to 50% on budget shop/web", "argocd"),
        ("budget vault/web added (selector app=web, maxUnavailable 0)", ""),
        (f"config changed from {first} to {second}: {strategy} LeastAllocated to MostAllocated", ""),
        ("scheduling paused: moving the vault", ""),
        (f"config changed from {second} to {first}: {strategy} MostAllocated to LeastAllocated", ""),
    ]
    assert (answer.capacity, answer.changes[1].objects, answer.truncated) == ({"cpu": 6000}, ["a", "b", "c"], False)


async def test_filters_and_limits(recorder, monkeypatch):
    await a_day(recorder)
    questions = recorder.questions
    assert await texts(questions, node="c", until="30m") == ["taint maintenance=true:NoSchedule added to node c"]
    assert [len(await texts(questions, kinds=("PDB",), namespace=name)) for name in ("", "shop")] == [2, 1]
    assert await texts(questions, since="50m", until="40m") == []
    latest = await questions.changes(ChangeQuery(kinds=("nodes",), limit=1))
    assert ([one.text for one in latest.changes], latest.truncated) == (["node d added"], True)
    for module in (listing, reading):
        monkeypatch.setattr(module, "MOST_CHANGES", 3)
    cut = await questions.changes(ChangeQuery())
    assert cut.truncated and "Only the latest 3 changes" in cut.notes[0]
    for bad in ({"kinds": ("pod",)}, {"since": "1h", "until": "2h"}, {"limit": 0}, {"node": "\0"}):
        with pytest.raises(BadInput):
            await texts(questions, **bad)


async def test_a_range_beyond_the_record_says_so(recorder):
    await a_day(recorder)
    later = LedgerQuestions(recorder.ledger, lambda: recorder.now_ms + 2 * listing.DAY_MS)
    answer = await later.changes(ChangeQuery())
    assert (answer.changes, answer.notes) == ([], [f"The record ends at {iso_time(recorder.now_ms)}."])
    assert (await recorder.questions.changes(ChangeQuery())).notes == []
    await prune(recorder.ledger, recorder.now_ms)
    assert (await recorder.questions.changes(ChangeQuery())).notes[0].startswith("The record begins at")


async def test_a_tenant_sees_its_own_budgets_and_no_settings(recorder):
    await a_day(recorder)
    answer = await recorder.questions.changes(ChangeQuery(), ["shop"], with_nodes=False)
    assert [one.kind for one in answer.changes] == ["config", "budget", "config", "pause"]
    assert "vault" not in repr(answer) and "Allocated" not in repr(answer) and not answer.capacity
    assert await texts(recorder.questions, ["shop"], kinds=("budget",), namespace="vault") == []


async def test_a_taint_that_comes_and_goes_keeps_its_order(recorder):
    await recorder.start(*NODES, pod("web"))
    a, b = (replace(view, taints=(MAINTENANCE,)) for view in NODES[:2])
    for view in (a, NODES[0], b, a):
        await recorder.step(view)
    found = (await recorder.questions.changes(ChangeQuery(kinds=("node",)))).changes
    assert [(one.action, one.objects) for one in found] == [("added", ["a", "b"]), ("removed", ["a"]), ("added", ["a"])]


async def test_a_nodes_timeline_says_what_changed_to_what(recorder):
    await a_day(recorder)
    a, b = [[e.text for e in (await recorder.questions.node_timeline(n)).events if e.kind == "node"] for n in "ab"]
    taint = "taint maintenance=true:NoSchedule"
    assert a == ["added", f"{taint} added (by kubectl-taint)", f"{taint} removed", "cordoned (by kubectl)", "removed"]
    assert b[-1] == (
        "label disk=ssd added, label pool changed from a to b (by helm), allocatable cpu changed from 4 to 6"
    )


@pytest.mark.parametrize("rows_from", [6, None])
@pytest.mark.parametrize("query", [ChangeQuery(), ChangeQuery(since="30m"), ChangeQuery(until="30m", node="b")])
async def test_rounds_stored_without_their_changes_give_the_same_answer(recorder, tmp_path, rows_from, query):
    await a_day(recorder)
    expected = await recorder.questions.changes(query), await recorder.questions.node_timeline("b")
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        database.execute("DELETE FROM placelog_changes WHERE round < ?", [rows_from or 999])
        database.execute("UPDATE placelog_clusters SET derived_from_round = ?", [rows_from])
    assert (await recorder.questions.changes(query), await recorder.questions.node_timeline("b")) == expected
    with pytest.raises(NeedsState):
        await LedgerQuestions(recorder.ledger, rows_only=True).changes(ChangeQuery(since="1999-01-01"))


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_the_ledgers_of_earlier_releases_show_their_changes(release, tmp_path):
    stored = Path(__file__).parent.parent / "formats" / release / "ledger.db.gz"
    (tmp_path / "ledger.db").write_bytes(gzip.decompress(stored.read_bytes()))

    async def migrate():
        await (await open_ledger(None, "default", tmp_path, "live")).close()

    asyncio.run(migrate())
    args = ["changes", "--since", "2000-01-01", "--data-dir", str(tmp_path), "-o", "json"]
    found = json.loads(CliRunner().invoke(app, args, catch_exceptions=False).stdout)
    assert (found["changes"][0]["kind"], found["changes"][0]["action"]) == ("config", "added")
