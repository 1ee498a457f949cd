"""The decision stream on real Kafka."""

import asyncio
import json
import shutil
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import jsonschema
import msgspec
import pytest
from prometheus_client import CollectorRegistry

from placelog.ledger.open import open_ledger
from placelog.log.kafka.log import KafkaLog
from placelog.log.kafka.url import parse_url
from placelog.model.decisions import Decision, Victim
from placelog.model.facts import Outcome
from placelog.replay.retention import prune
from placelog.runtime.errors import Unavailable
from placelog.stack import Kafka, free_port
from placelog.stream.events import DecisionEvent, encode
from placelog.stream.service import Stream, StreamMetrics
from tests.ops.operating import command, metric
from tests.query.rig import running
from tests.replay.recorder import Recorder, busy_day, node, pod
from tests.support import objects
from tests.support.live import Installation
from tests.support.servers import wait_for

ROOT = Path(__file__).parents[2]
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "schemas/stream.schema.json").read_text()))


@asynccontextmanager
async def opened(directory, url=None):
    ledger = await open_ledger(url, "default", directory, "live")
    try:
        yield ledger
    finally:
        await ledger.close()


@pytest.fixture
async def ledger(tmp_path):
    async with opened(tmp_path) as one:
        yield one


@pytest.fixture
async def topic(kafka, cluster_name):
    yield (log := KafkaLog(parse_url(kafka.url), f"placelog.{cluster_name}.decisions", None))
    await log.close()


async def until(predicate):
    async with asyncio.timeout(90):
        while not predicate():
            await asyncio.sleep(0.02)


@asynccontextmanager
async def publishing(ledger, topic):
    """Gives a function that waits until the topic is level with the ledger, as it also does at the end."""
    metrics = StreamMetrics(CollectorRegistry())
    task = asyncio.create_task(Stream(ledger, topic, "default", metrics).run())

    async def level():
        for _ in range(2):  # the first pass may have begun before the last commit
            await until(lambda since=metrics.level_at_s: metrics.level_at_s > since or (task.done() and task.result()))

    try:
        yield level
        await level()
    finally:
        task.cancel()
        await asyncio.wait([task])


async def publish(ledger, topic):
    async with publishing(ledger, topic):
        pass
    return await read(topic)


async def read(topic):
    position, end = await topic.bounds()
    events = []
    while position.offset < end.offset:
        records, position = await topic.read(position, 1000, 1)
        events += [json.loads(value) for _, value in records if value.startswith(b"{")]
    for event in events:
        SCHEMA.validate(event)
    return events


def once(events):
    """What a consumer keeps. A repeat must be of something that it has seen."""
    kept = []
    for event in events:
        if not kept or event["position"] > kept[-1]["position"]:
            kept.append(event)
        assert event in kept
    return kept


def told(events):
    return [(one.get("name"), one.get("result") or one.get("outcome") or one["cause"]) for one in events]


async def assert_agrees_with_history(events, ledger):
    rows = await ledger.history(limit=0, after_seq=0)
    assert [one["id"] for one in events if one["type"] == "decision"] == [row.id for row in rows]
    outcomes = {one["id"]: one["outcome"] for one in events if one["type"] == "outcome"}
    assert outcomes == {row.id: row.outcome for row in rows if row.settled_ms is not None}


async def test_a_day_is_published_whole_and_a_restart_adds_only_what_is_new(topic, tmp_path, pg_url):
    async with opened(tmp_path, pg_url) as ledger:
        day = await busy_day(ledger)
        first = await publish(ledger, topic)
        assert first == once(first)
        await assert_agrees_with_history(first, ledger)
        assert [what for name, what in told(first) if name == "urgent"] == ["nominated", "placed", "bound"]
        assert next(one for one in first if one.get("result") == "nominated")["decision"]["victims"]
        assert {one["workload"] for one in first if one["name"] == "web-1"} == {"ReplicaSet/web"}

        await topic.append([b"someone else's record"])
        decision_id = day.state.pods["uid-late"].decision_id
        await day.step(pod("forged", on="a", scheduler="other"), seconds=3600)
        for name in ("forged", "late"):
            day.change(name, decision_id=decision_id, finished="Failed", finish_reason="OutOfcpu")
        day.tell(Outcome(decision_id, "uid-late", "done"))
        await day.step()
        events = await publish(ledger, topic)
        assert (events[: len(first)], told(events[len(first) :])) == (first, [("late", "rejected")])


async def test_lost_acknowledgements_and_a_second_publisher_only_cause_repeats(ledger, topic):
    class Forgetful:
        bounds, read, calls = topic.bounds, topic.read, 0

        async def append(self, records):
            self.calls += 1
            await topic.append(records[: len(records) // 2] if self.calls % 2 else records)
            if self.calls % 2:
                raise Unavailable("no answer")

    day = await busy_day(ledger)
    async with publishing(ledger, Forgetful()), publishing(ledger, topic):
        for number in range(5):
            await day.step(pod(f"small-{number}", cpu=0.1), pod(f"large-{number}", cpu=99))
            await asyncio.sleep(0.1)
    events = await read(topic)
    assert len(once(events)) < len(events)
    await assert_agrees_with_history(once(events), ledger)


async def test_rounds_that_were_pruned_unpublished_leave_one_gap(ledger, topic):
    day = await Recorder(ledger).start(node("a"), pod("early"))
    await publish(ledger, topic)
    await day.step(pod("missed"))
    await day.step(pod("kept"), seconds=60)
    await prune(ledger, day.now_ms - 30_000)
    await publish(ledger, topic)
    events = await publish(ledger, topic)
    assert told(events) == [
        ("early", "placed"),
        ("early", "bound"),
        (None, "pruned"),
        ("kept", "placed"),
        ("kept", "bound"),
    ]
    assert events == once(events)


async def test_a_restored_ledger_is_told_and_its_reused_rounds_are_not_taken_for_repeats(topic, tmp_path):
    async with opened(tmp_path / "lost") as ledger:
        day = await Recorder(ledger).start(node("a"), pod("shared"))
    shutil.copytree(tmp_path / "lost", tmp_path / "backup")
    views = day.views()

    class Database:
        def __getattr__(self, name):
            return getattr(ledger, name)

    async with opened(tmp_path / "lost") as ledger, opened(tmp_path / "backup") as backup:
        async with publishing(Database(), topic) as level:
            day.ledger = ledger
            await day.step(pod("lost"))
            await level()
            day.ledger = backup
            await day.start(*views, pod("new"))
            ledger = backup
        events = await publish(backup, topic)
    assert events == once(events)
    gap = told(events).index((None, "restored"))
    assert told(events[:gap]) == [(name, what) for name in ("shared", "lost") for what in ("placed", "bound")]
    assert "lost" not in {name for name, _ in told(events[gap:])}
    assert told(events[-2:]) == [("new", "placed"), ("new", "bound")]
    assert {one["position"][0] for one in events[gap:]} == {1}


def test_a_decision_too_large_for_kafka_loses_its_victims_and_not_the_stream():
    victims = tuple(Victim(f"{number:036}", "team", "x" * 200) for number in range(5000))
    about = dict.fromkeys(("cluster", "round_hash", "time", "id", "namespace", "name", "uid", "workload", "node"), "x")
    decision = Decision(1, 1, "uid", "team", "gang", "placelog", "nominated", victims=victims)
    event = DecisionEvent(**about, position=(0, 1, 1), message="", result="nominated", decision=decision)
    SCHEMA.validate(sent := msgspec.json.decode(encode(event)))
    assert (sent["truncated"], "victims" in sent["decision"]) == (True, False)


async def test_pods_are_bound_while_kafka_is_down_and_the_example_then_prints_everything_once(tmp_path):
    port = free_port()

    async def published(count):
        await asyncio.to_thread(wait_for, lambda: metric(port, "placelog_stream_events_total") == count, 90)

    with Kafka() as kafka, Installation(tmp_path, None) as installation:
        installation.start("stream", "--to", kafka.url, "--metrics-port", port)
        await asyncio.to_thread(installation.wait_for_output, "stream", "there is no ledger")
        async with running(tmp_path / "data", objects.node("node-1")) as rig:
            await rig.put(objects.pod("before"))
            await published(2)
            kafka.kill()
            await rig.put(objects.pod("during"))
            await rig.stop("decider")
            rig.start("decider")
            await rig.put(objects.pod("failover"))
            await until(lambda: metric(port, "placelog_stream_lag_seconds") > 3)
            await asyncio.to_thread(kafka.start)
            await published(6)
            await until(lambda: metric(port, "placelog_stream_lag_seconds") < 3)
            assert installation.stop("stream") == 0
            await rig.put(objects.pod("after"))
            installation.start("stream", "--log", kafka.url)
            rows = await rig.ledger.history(after_seq=0)

        example = [sys.executable, "-u", ROOT / "examples/consume_decisions.py", kafka.address, "default"]
        consumer = await asyncio.create_subprocess_exec(*example, stdout=asyncio.subprocess.PIPE)
        try:
            lines = [(await asyncio.wait_for(consumer.stdout.readline(), 90)).decode().split() for _ in range(8)]
        finally:
            consumer.kill()
            await consumer.wait()
    assert [row.name for row in rows] == ["before", "during", "failover", "after"]
    kinds = (("decision", "placed"), ("outcome", "bound"))
    assert lines == [[kind, row.id, row.name, what, "node-1"] for row in rows for kind, what in kinds]


@pytest.mark.parametrize(("flags", "error"), [((), "give --to"), (("--to", "kafka://a:b:c"), "Bad --to URL: broker 1")])
def test_a_missing_or_bad_url_is_refused(flags, error, tmp_path):
    done = command(Installation(tmp_path, None), "stream", *flags)
    assert (done.status, error in done.text) == (2, True)
