import pytest
from msgspec.structs import replace

from placelog.query import facts, words
from placelog.query.parsing import parse_selector, parse_time
from placelog.query.port import FactQuery, HistoryQuery
from placelog.runtime.errors import BadInput, NotFound
from tests.query.rig import ref


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ({"workload": "deploy/web"}, ["web-2", "web-1"]),
        ({"selector": "app in (web, shy),!pod-template-hash"}, ["port"]),
        ({"namespace": "shop", "node": "c", "outcomes": ("bound",)}, ["boss", "victim"]),
        ({"name": "db-0", "since": "1h"}, ["db-0", "db-0"]),
        ({"until": "1h"}, []),
    ],
)
async def test_history_filters(questions, wanted, names):
    assert [row.pod for row in (await questions.history(HistoryQuery(**wanted))).rows] == [f"shop/{n}" for n in names]


async def test_history_pages_join_up(questions):
    query, rows = HistoryQuery(limit=4), []
    while query:
        page = await questions.history(query)
        rows += page.rows
        query = page.next and replace(query, before=page.next)
    assert rows == (await questions.history(HistoryQuery())).rows
    assert [row.seq for row in rows] == list(range(rows[0].seq, 0, -1))


@pytest.mark.parametrize(
    ("text", "time_ms"),
    [
        ("90s", 10**9 - 90_000),
        ("1h30m", 10**9 - 5_400_000),
        ("1.5h", 10**9 - 5_400_000),
        ("999999w", 0),
        ("1970-01-02", 86_400_000),
        ("1970-01-02T01:00+01:00", 86_400_000),
        ("1970-01-02 00:00:00.5z", 86_400_500),
    ],
)
def test_times(text, time_ms):
    assert parse_time("since", text, 10**9) == time_ms


@pytest.mark.parametrize("text", ["app=web,tier!=db", "zone in (a,b),!canary,example.com/x", "zone notin (a,b)", "a="])
def test_selectors_read_back_as_written(text):
    assert words.selector(parse_selector(text)) == text


@pytest.mark.parametrize(
    ("resource", "amount", "down", "up"),
    [("cpu", 2500, "2.5", "2.5"), ("memory", 4 * 2**30 - 1, "3.99Gi", "4Gi"), ("memory", 100, "100", "100")],
)
def test_amounts_round_apart(resource, amount, down, up):
    assert (words.number_of(resource, amount), words.number_of(resource, amount, up=True)) == (down, up)


async def test_a_pods_timeline(questions):
    boss, victim = [(await questions.pod_timeline(ref(pod))).events for pod in ("vault/secret-boss", "shop/victim")]
    assert [event.kind for event in boss if event.kind != "created"] == ["seen", "preempting", "decided", "bound"]
    assert [event.text for event in victim[-3:]] == ["bound to c", "preempted by vault/secret-boss", "gone (Deleted)"]


async def test_a_nodes_timeline(questions):
    whole = await questions.node_timeline("c")
    assert [(event.kind, event.pod) for event in whole.events[:5]] == [
        ("node", ""),
        *((kind, "shop/victim") for kind in ("bound", "preempted", "gone")),
        ("bound", "vault/secret-boss"),
    ]
    latest = await questions.node_timeline("c", limit=2)
    assert (latest.events, latest.truncated, whole.truncated) == (whole.events[-2:], True, False)
    assert (await questions.node_timeline("c", since=latest.events[0].time)).events == latest.events
    with pytest.raises(NotFound):
        await questions.node_timeline("z")


async def test_pending_pods_are_grouped_by_cause(questions):
    answer = await questions.pending()
    groups = {group.cause: {pod.pod for pod in group.pods} for group in answer.groups}
    short_of_cpu = "Insufficient cpu, node(s) had untolerated taint(s), node(s) were unschedulable"
    assert groups[short_of_cpu] == {"shop/big", "vault/secret-big"}
    assert groups["left to default-scheduler"] == {"shop/stray"}
    assert answer.total == sum(group.count for group in answer.groups) == 13
    assert (await questions.pending("vault")).total == 1


async def test_usage_now_and_then(questions):
    now = await questions.usage()
    assert (now.nodes, now.cordoned) == (["a", "b", "c", "cordoned", "spot-1", "spot-2"], [3])
    assert now.requested["cpu"] == [1500, 1000, 2000, 0, 0, 0]
    then = await questions.usage((await questions.why(ref("shop/web-1"))).time)
    assert (then.requested["cpu"], then.allocatable) == ([1500, 1000, 0, 0, 0, 0], now.allocatable)
    with pytest.raises(NotFound, match="does not reach back"):
        await questions.usage("1h")


async def test_overview(questions):
    answer = await questions.overview()
    assert (answer.cluster, answer.mode, answer.first_round) == ("default", "live", 1)
    assert answer.first_time < answer.last_time
    assert [one.state for one in answer.freshness.services] == ["up"] * 3


async def test_fact_pages_hold_every_fact_once(questions, ledger, monkeypatch):
    monkeypatch.setattr(facts, "_SCANNED_PER_PAGE", 5)
    query, places = FactQuery(kinds=facts.KINDS, limit=7), []
    while query:
        page = await questions.facts(query)
        places += [(fact.round, fact.index) for fact in page.facts]
        query = page.more and replace(query, after=page.cursor)
    assert places == [(one.start.number, index) async for one in ledger.rounds(1) for index in range(len(one.facts))]


async def test_facts_by_object_kind_and_time(questions):
    rows = (await questions.facts(FactQuery(namespace="shop", name="victim"))).facts
    assert {row.type for row in rows} == {"Upsert", "Outcome", "Delete"}
    assert len({row.uid for row in rows}) == 1
    added = (await questions.facts(FactQuery(kinds=("nodes",), name="spot-1"))).facts
    assert [row.summary for row in added] == ["8 CPU, 8Gi memory, spot=yes:NoSchedule"]
    moment = (await questions.facts(FactQuery(since=rows[0].time, until=rows[0].time))).facts
    assert rows[0] in moment and {row.time for row in moment} == {rows[0].time}
    with pytest.raises(BadInput):
        await questions.facts(FactQuery(after="x"))
