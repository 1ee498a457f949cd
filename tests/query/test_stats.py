"""The figures of an untidy run, against a count made pod by pod from what the watcher said and the decider decided."""

import asyncio
import csv
import json
import math
import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from placelog.cli.main import app
from placelog.ledger.open import open_ledger
from placelog.model import facts
from placelog.model.config import Config
from placelog.model.gpu import Gpu, GpuShare
from placelog.model.notes import PodSeen
from placelog.model.pod import Owner, Pod, PodSpec
from placelog.model.queues import QUEUE_LABEL, QueueRules
from placelog.query import words
from placelog.query.ledger import LedgerQuestions
from placelog.query.stats import report
from placelog.query.stats.answers import StatsQuery
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time
from tests.devices.objects import GPU as GPU_CLASS
from tests.devices.objects import NIC, device_class, resource_slice, wants
from tests.devices.playing import Devices
from tests.ledger.records import run_sql
from tests.replay.recorder import START_MS, Recorder, node, pod
from tests.support import objects as manifests

HOUR, GPU = 3_600_000, "nvidia.com/gpu"
QUEUES = Config(queues=(QueueRules("web", ("shop",)), QueueRules("train", ("ml",)), QueueRules("eval", ("ml",))))


@dataclass
class Life:
    pod: Pod
    seen: int
    bound: float = math.inf
    gone: float = math.inf
    preempted: float = math.inf
    failures: list = field(default_factory=list)


class Bookkeeper(Recorder):
    def __init__(self, ledger):
        super().__init__(ledger)
        self.lives, self.queues_from = {}, math.inf

    def tell(self, body):
        super().tell(body)
        if isinstance(body, facts.Upsert) and isinstance(view := body.object, Pod):
            life = self.lives.setdefault(view.uid, Life(view, self.now_ms))
            life.pod = view
            if view.node:
                life.bound = min(life.bound, self.now_ms)
            if view.disruption == "PreemptionByScheduler":
                life.preempted = min(life.preempted, self.now_ms)
            if view.finished:
                life.gone = self.now_ms
        elif isinstance(body, facts.Delete) and body.kind == "Pod":
            self.lives[body.uid].gone = min(self.lives[body.uid].gone, self.now_ms)

    async def read_decisions(self):
        async for recorded in self.ledger.rounds(1):
            for one in recorded.decisions:
                if one.result in ("pending", "gated", "nominated"):
                    self.lives[one.uid].failures.append((recorded.start.time_ms, words.cause(one.message)))
                for victim in one.victims:
                    self.lives[victim.uid].preempted = recorded.start.time_ms

    def group(self, by, life):
        view = life.pod
        if by != "queue":
            return view.namespace + (f"/{view.workload}" if by == "workload" else "")
        queue = {"shop": "web", "ml": view.labels.get(QUEUE_LABEL, "train")}.get(view.namespace, "")
        return queue if life.gone >= self.queues_from else ""


def _machine(name, dice):
    plain = node(name, dice.choice([4, 8, 16]))
    return replace(plain, allocatable=plain.allocatable | {GPU: dice.choice([0, 0, 4])})


def _arrival(number, dice, now_ms, nodes):
    namespace = dice.choice(["shop", "ml", "misc"])
    requests = {
        "cpu": dice.choice([100, 750, 2000, 6000, 6000, 99_000]),
        GPU: dice.choice([0, 1, 2]) * (namespace == "ml"),
    }
    foreign = dice.random() < 0.15
    spec = PodSpec(
        "other" if foreign else "placelog",
        priority=dice.choice([0, 0, 10]),
        requests={name: amount for name, amount in requests.items() if amount},
        gates=("example.com/quota",) * (dice.random() < 0.05),
    )
    return Pod(
        uid=f"uid-p{number}",
        name=f"p{number}",
        namespace=namespace,
        spec=spec,
        labels={QUEUE_LABEL: "eval"} if namespace == "ml" and dice.random() < 0.4 else {},
        owner=dice.choice([None, Owner("Job", "a"), Owner("StatefulSet", "b")]),
        created_ms=now_ms - dice.choice([0, 900, 600_000]),
        node=dice.choice(nodes) if foreign and requests["cpu"] < 1000 else "",
    )


async def _untidy_run(ledger):
    dice, nodes = random.Random(4), [f"n{number}" for number in range(5)]
    book = await Bookkeeper(ledger).start(*(_machine(name, dice) for name in nodes))
    for step in range(60):
        book.now_ms += dice.randrange(1, HOUR)
        if step == 15:
            book.queues_from = book.now_ms
            book.configure(QUEUES)
            book.now_ms += 1
        if step == 30:
            await book.snapshot()
            await book.start(*book.views(), config=QUEUES)
        if step % 10 == 9:
            nodes.append(f"n{step}")
            book.put(_machine(nodes[-1], dice))
        for view in [one for one in book.views() if isinstance(one, Pod) and dice.random() < 0.08]:
            if view.node and dice.random() < 0.3:
                book.change(view.name, spec=replace(view.spec, requests=view.spec.requests | {"cpu": 50}))
            elif view.node and view.spec.scheduler_name == "other":
                book.change(view.name, disruption="PreemptionByScheduler", terminating=True)
                book.delete(view.name)
            elif view.node:
                book.change(view.name, finished="Succeeded")
            else:
                book.delete(view.name)
        book.put(*(_arrival(step * 10 + n, dice, book.now_ms, nodes) for n in range(dice.randrange(9))))
        await book.step(seconds=dice.choice([0.02, 3]))
    await book.read_decisions()
    return book


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stats")
    url = request.getfixturevalue("postgres").create_database("untidy-stats") if request.param == "postgres" else None

    async def record():
        ledger = await open_ledger(url, "default", directory, "live")
        try:
            return await _untidy_run(ledger)
        finally:
            await ledger.close()

    book = asyncio.run(record())
    book.url, book.directory = url, directory
    return book


@pytest.fixture
async def asked(run):
    ledger = await open_ledger(run.url, "default", run.directory, None)
    yield LedgerQuestions(ledger, lambda: run.now_ms + 5 * HOUR)
    await ledger.close()


def ms(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)


def check(figures, lives):
    """Returns the lives that waited."""
    since, until = ms(figures.since), ms(figures.until)
    waited = [one for one in lives if one.bound != one.seen < until and min(one.bound, one.gone) >= since]
    waits = sorted(
        min(one.bound, one.gone, until) - (one.pod.created_ms if one.seen - one.pod.created_ms > 9999 else one.seen)
        for one in waited
    )
    percentiles = [waits[math.ceil(len(waits) * part) - 1] if waits else None for part in (0.5, 0.99)]
    assert [figures.pods, figures.wait_p50_ms, figures.wait_p99_ms] == [len(waits), *percentiles]
    assert figures.waiting == sum(min(one.bound, one.gone) >= until for one in waited)
    assert figures.preempted == sum(since <= one.preempted < until for one in lives)
    for hours, resource, unit in ((figures.cpu_hours, "cpu", 1000), (figures.gpu_hours, GPU, 1)):
        ran = ((one.pod.spec.requests.get(resource, 0), min(one.gone, until) - max(one.bound, since)) for one in lives)
        assert hours == pytest.approx(sum(n * span for n, span in ran if span > 0) / HOUR / unit, abs=1e-5)
    return waited


@pytest.mark.parametrize("by", ["namespace", "workload", "queue"])
async def test_every_figure_of_every_group_and_bucket(run, asked, by, monkeypatch):
    monkeypatch.setattr(report, "MOST_CAUSES", 99)
    middle = {"since": iso_time(START_MS + 9 * HOUR), "until": iso_time(START_MS + 20 * HOUR + 17), "step": "90m"}
    for span, visible in (({}, None), ({"since": "30d"}, None), (middle, None), (middle, ["ml"])):
        answer = await asked.stats(StatsQuery(by=by, **span), visible)
        since, until = ms(answer.since), ms(answer.until)
        lives = [one for one in run.lives.values() if one.pod.namespace in (visible or [one.pod.namespace])]
        names = {run.group(by, one) for one in lives if one.seen < until and one.gone >= since}
        assert sorted(group.name for group in answer.groups) == sorted(names)
        for group in (answer.total, *answer.groups):
            own = [one for one in lives if group is answer.total or run.group(by, one) == group.name]
            earlier = ([cause for time, cause in one.failures if time < until] for one in check(group.figures, own))
            assert {one.cause: one.pods for one in group.causes} == Counter(one[-1] for one in earlier if one)
            assert [one.since for one in group.series] == [answer.since, *(one.until for one in group.series[:-1])]
            assert group.series[-1].until == answer.until
            for bucket in group.series:
                check(bucket, own)


async def test_the_run_is_untidy_and_ranges_end_with_the_record(run, asked):
    answer = await asked.stats(StatsQuery(since="30d"))
    whole = answer.total.figures
    assert min(whole.waiting, whole.preempted, whole.gpu_hours, len(answer.total.causes)) > 3
    assert (ms(answer.since), ms(answer.until)) == (START_MS + 1000, run.now_ms + 1)
    assert [note.split(" at ")[0] for note in answer.notes] == ["The record ends", "The record begins"]
    day = await asked.stats(StatsQuery())
    assert (ms(day.until) - ms(day.since), day.step_ms) == (24 * HOUR, HOUR)
    for outside in ({"since": "1h"}, {"until": "30d"}, {"namespace": "absent"}):
        nothing = await asked.stats(StatsQuery(**outside))
        assert (nothing.groups, nothing.total.figures.cpu_hours, nothing.total.figures.wait_p99_ms) == ([], 0, None)


async def test_the_total_covers_the_groups_that_the_limit_leaves_out(asked):
    every = await asked.stats(StatsQuery(by="workload"))
    for sort, key in (("wait", "wait_p99_ms"), ("gpu", "gpu_hours"), ("preempted", "preempted"), ("cpu", "cpu_hours")):
        few = await asked.stats(StatsQuery(by="workload", sort=sort, limit=2))
        highest = sorted((getattr(group.figures, key) for group in every.groups), reverse=True)
        assert [getattr(group.figures, key) for group in few.groups] == highest[:2]
        assert (few.total, few.more_groups) == (every.total, len(every.groups) - 2)


async def test_bad_and_oversized_questions(asked, monkeypatch):
    for query, message in [
        (StatsQuery(by="node"), "choose from namespace, workload, queue"),
        (StatsQuery(sort="name"), "choose from cpu"),
        (StatsQuery(step="soon"), "give a span"),
        (StatsQuery(step="0s"), "give a span"),
        (StatsQuery(step="1s"), "more than 1,000 buckets"),
        (StatsQuery(since="1h", until="2h"), "later than"),
    ]:
        with pytest.raises(BadInput, match=message):
            await asked.stats(query)
    for name, message in (("MOST_FIGURES", "longer step"), ("MOST_PODS", "more than 20 pods")):
        monkeypatch.setattr(report, name, 20)
        with pytest.raises(BadInput, match=message):
            await asked.stats(StatsQuery())


def test_the_command_prints_the_same_figures_in_each_format(run):
    def printed(*args):
        store = ["--db", run.url] if run.url else ["--data-dir", str(run.directory)]
        done = CliRunner().invoke(app, ["stats", "--by", "queue", "-A", *args, *store], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    groups = json.loads(printed("-o", "json", "--step", "6h"))["groups"]
    rows = list(csv.DictReader(printed("-o", "csv").splitlines()))
    assert [(row["name"], float(row["gpu_hours"]), sum(json.loads(row["causes"]).values())) for row in rows] == [
        (one["name"], one["figures"]["gpu_hours"], sum(cause["pods"] for cause in one["causes"])) for one in groups
    ]
    lines = [json.loads(line) for line in printed("-o", "jsonl", "--step", "6h").splitlines()]
    assert lines == [{"name": one["name"], **bucket, "causes": None} for one in groups for bucket in one["series"]]
    table = [line.split() for line in printed().splitlines()[2 : 3 + len(groups)]]
    assert [line[0] for line in table] == [*(one["name"] or "(none)" for one in groups), "(all)"]
    assert [int(line[1]) for line in table[:-1]] == [one["figures"]["pods"] for one in groups]


async def test_the_new_views_have_requests_and_null_for_none(run, asked):
    def query(statement):
        return run_sql(asked._ledger, statement)

    columns = "uid, workload, queue, node, cpu, gpus, bound_at, gone_reason, other_requests"
    rows = await query(f"SELECT {columns} FROM placelog_pod_requests")
    assert len(rows) == len(run.lives)
    for uid, workload, queue, on, cpu, gpus, bound_at, gone_reason, others in rows:
        life = run.lives[uid]
        view, asked_for = life.pod, life.pod.spec.requests
        assert (workload, queue, on) == (view.workload or None, run.group("queue", life) or None, view.node or None)
        assert (float(cpu), gpus, others is None) == (asked_for["cpu"] / 1000, asked_for.get(GPU, 0), not gpus)
        assert (bound_at is None, gone_reason is None) == (life.bound in (life.seen, math.inf), life.gone == math.inf)
    new = await query("SELECT id, node, message, uid, cpu FROM placelog_decision_requests ORDER BY seq")
    old = await query("SELECT id, node, message FROM placelog_history ORDER BY seq")
    assert [row[:3] for row in new] == [tuple(cell or None for cell in row) for row in old]
    assert all(float(cpu) == run.lives[uid].pod.spec.requests["cpu"] / 1000 for *_, uid, cpu in new)
    assert "" in {cell for row in old for cell in row}


async def test_a_resize_or_a_new_queue_changes_nothing_else_in_a_pods_row(tmp_path):
    """Earlier releases stored nothing then, and their rows must still verify."""
    ledger = await open_ledger(None, "default", tmp_path, "live")
    recorder = await Recorder(ledger).start(node("a"), pod("orphan", owner="web", on="a"))
    before = await ledger.pod("uid-orphan")
    recorder.change("orphan", owner=None, spec=pod("orphan", cpu=2).spec)
    recorder.configure(Config(queues=(QueueRules("all", ("*",)),)))
    await recorder.step()
    assert await ledger.pod("uid-orphan") == before
    assert await run_sql(ledger, "SELECT queue, cpu FROM placelog_pod_requests") == [("all", 2)]
    await ledger.close()


def test_devices_count_as_gpus_by_their_class_and_only_once():
    live = Devices(manifests.node("a"), resource_slice("a", GPU_CLASS, 4), resource_slice("a", NIC, 1))
    live.add(device_class(GPU_CLASS, extendedResourceName="example.com/gpu"))
    live.run("trainer", gpus=wants(count=2), nic=wants(NIC))
    assert [note.gpu_milli for note in live.notes + live.state.notes if isinstance(note, PodSeen)] == [2000, 2000]


async def test_a_shared_gpu_counts_by_its_part(tmp_path):
    ledger = await open_ledger(None, "default", tmp_path, "live")
    recorder = await Recorder(ledger).start(node("a", gpus=(Gpu("gpu-0", "A100", 40_000, slots=10),)))
    plain = pod("quarter", scheduler="other")
    await recorder.step(replace(plain, spec=replace(plain.spec, requests={GPU: 1, "nvidia.com/gpumem": 10_000})))
    recorder.change("quarter", node="a", gpus=(GpuShare("gpu-0", 10_000),))
    await recorder.step(seconds=8 * 3600)
    answer = await LedgerQuestions(ledger, lambda: recorder.now_ms).stats(StatsQuery())
    await ledger.close()
    assert answer.total.figures.gpu_hours == pytest.approx(2)
