"""`placelog queues`, and what `why` says of queues, gangs and holds. Every name in the namespace vault has "secret"."""

import asyncio
import itertools
import json

import msgspec
import pytest
from typer.testing import CliRunner

from placelog.cli.ask.queues import print_queues
from placelog.cli.main import app
from placelog.engine import dump_state
from placelog.model.config import Config
from placelog.model.queues import QUEUE_LABEL, HoldRules, QueueRules, Sharing
from placelog.query.answers import User
from placelog.query.port import HistoryQuery, PodRef
from placelog.query.remedies import remedies
from placelog.runtime.errors import BadInput, NotFound
from tests.query.rig import ref, running
from tests.sharing.pool import GPU, gang, gpu_nodes, job, queue
from tests.sharing.random_pool import RandomPool

CONFIG = Config(
    queues=(
        queue("labs", 16, 64, leaf=False),
        QueueRules("research", ("vault",), ((GPU, 8),), parent="labs"),
        queue("shop", 8, parent="labs"),
        queue("ml", limit=2, weight=3),
    ),
    holds=HoldRules(wait_s=0),
    sharing=Sharing(min_run_s=0),
)


async def play(rig):
    """Shop reclaims a node from vault, and vault's next gang then holds all four against a small pod."""

    async def put(manifests, stage):
        await rig.add(*manifests)
        for one in manifests[1:]:
            await rig.reaches("{namespace}/{name}".format(**one["metadata"]), stage)

    await put(gang("secret-old", 4, team="vault"), "bound")
    await put(gang("boss", 2, 4, "shop", nodeSelector={"kubernetes.io/hostname": "n0"}), "bound")
    await rig.reaches("vault/secret-old-0", "gone")
    for name in ("secret-a", "secret-b", "secret-c"):
        await rig.put(job(name, 5, "vault", activeDeadlineSeconds=3600))
    await rig.put(job("first", 2, "ml", activeDeadlineSeconds=600))
    await put(gang("secret-big", 3, team="vault"), "unschedulable")
    await rig.put(job("small", 1, "shop"), "unschedulable")
    await rig.put(job("second", 1, "ml"), "unschedulable")
    await rig.put(job("huge", 3, "ml"), "unschedulable")
    await rig.put(job("stray", 1, "shop", labels={QUEUE_LABEL: "ml"}), "unschedulable")


@pytest.fixture(scope="module")
def scene_dir(tmp_path_factory):
    async def record():
        async with running(directory, *gpu_nodes(4), config=CONFIG) as rig:
            await play(rig)

    directory = tmp_path_factory.mktemp("queues")
    asyncio.run(record())
    return directory


@pytest.fixture
def run(scene_dir):
    def run(args, **env):
        words = [*args.split(), "--data-dir", str(scene_dir)]
        return CliRunner().invoke(app, words, env=env, catch_exceptions=False).stdout

    return run


async def test_queues_give_quota_use_turn_and_line(questions):
    found = {one.name: one for one in (await questions.queues()).queues}
    assert {name: (one.used[GPU], one.borrowed.get(GPU), one.turn, one.waiting) for name, one in found.items()} == {
        "labs": (23, 7, 0, 3),
        "research": (15, 7, 3, 1),
        "shop": (8, None, 2, 2),
        "ml": (2, 2, 1, 2),
    }
    (big,) = found["research"].line
    assert (big.job.name, big.job.gang, big.needs) == ("vault/secret-big", True, {GPU: 24, "pods": 3})
    assert found["labs"].oldest_wait_ms == big.for_ms > found["shop"].oldest_wait_ms
    assert [(one.place, one.job.name) for one in found["ml"].line] == [(1, "ml/second"), (2, "ml/huge")]


async def test_one_queue_comes_with_those_below_it_and_with_starts(questions):
    found = await questions.queues("labs", 1)
    assert [(one.name, len(one.line)) for one in found.queues] == [("labs", 0), ("research", 1), ("shop", 1)]
    assert 3_500_000 < found.queues[1].line[0].expected_start.in_ms <= 3_600_000
    (hold,) = found.holds
    assert (hold.node_count, hold.room[GPU], hold.free[GPU], hold.against_equals) == (3, 24, 7, True)
    assert (await questions.queues("ml")).holds == []
    with pytest.raises(NotFound, match="the queues are labs, research, shop, ml"):
        await questions.queues("nope")
    with pytest.raises(BadInput):
        await questions.queues(limit=0)


async def test_a_gang_is_told_who_has_what_it_needs_and_that_it_only_waits(questions):
    found = await questions.remedies(ref("vault/secret-big-1"))
    (short,) = found.standing.shortages
    assert (short.resource, short.needed, short.free, short.total) == (GPU, 24, 7, 32)
    assert short.queues == [User("research", 15), User("shop", 8), User("ml", 2)]
    assert short.workloads[0] == User("gang shop/boss", 8)
    assert (found.standing.queues_ahead, found.standing.held.node_count) == (["ml", "shop"], 3)
    assert found.standing.only_waits and "only waiting" in found.standing.sentences[0]


async def test_a_limit_is_named_and_a_job_that_never_fits_is_not_said_to_wait(questions):
    second, huge, stray = [await questions.remedies(ref(pod)) for pod in ("ml/second", "ml/huge", "shop/stray")]
    assert [(one.limit_of, one.total, one.workloads) for one in second.standing.shortages] == [
        ("ml", 2, [User("ml/first", 2)])
    ]
    assert [one.standing.only_waits for one in (second, huge, stray)] == [True, False, False]
    assert 'queue "ml" does not list namespace shop' in stray.note


async def test_a_viewer_learns_of_other_jobs_but_not_their_names(questions):
    async def everything(visible):
        answers = [await questions.queues(name, 100, visible) for name in ("", "labs", "research")]
        for row in (await questions.history(HistoryQuery(namespace="shop"))).rows:
            for ask in (questions.why, questions.remedies, questions.node_table, questions.pod_timeline):
                answers += [await ask(one, visible=visible) for one in (PodRef(decision=row.id), PodRef(uid=row.uid))]
        return msgspec.json.encode(answers).decode()

    assert "secret" in await everything(None)
    told = await everything({"shop"})
    assert "secret" not in told and "vault" not in told and "a gang of another namespace (queue research)" in told
    (research,) = (await questions.queues("research", 100, {"shop"})).queues
    assert (research.waiting, research.line) == (1, [])
    by = (await questions.why(ref("vault/secret-old-0"), {"vault"})).preempted_by
    assert (by.pod, by.gang) == ("", "") and "reclaims its guarantee" in by.cause


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("queues", "Held for gang vault/secret-big (queue research): 24 nvidia.com/gpu (7 free) on "),
        ("queues ml", "ESTIMATED START"),
        ("queues ml --limit 1", "and 1 more job"),
        ("why shop/small", "It is kept out of what is held for gang vault/secret-big"),
        ("why shop/small --all-nodes", "has 8 nvidia.com/gpu held for gang vault/secret-big"),
        ("why shop/stray --all-nodes", 'the pod waits: queue "ml" does not list namespace shop'),
        ("why ml/second --all-nodes", 'the pod waits: queue "ml" would pass its limit'),
        ("why ml/second", "queue ml has 0 left of its limit of 2"),
        ("why ml/huge", "more than the whole limit of queue ml"),
        ("why vault/secret-big-2 --all-nodes", 'the pod waits: podgroup "secret-big" does not fit whole'),
        ("why vault/secret-old-3", "by gang shop/boss, through shop/boss-"),
        ("why vault/secret-old-3", 'queue "shop" reclaims its guarantee; podgroup "secret-old" cannot run in part'),
        ("timeline vault/secret-old-3", "preempted by gang shop/boss: its queue"),
    ],
)
def test_the_commands_say_it_in_words(run, args, words):
    assert words in run(args)


def test_only_waiting_comes_before_any_remedy_and_json_heeds_the_variables(run):
    text = run("why vault/secret-big-0")
    assert text.index("It is only waiting") < text.index("What would let it start now")
    (ml,) = json.loads(run("queues ml", PLACELOG_OUTPUT="json", PLACELOG_LIMIT="1"))["queues"]
    assert (ml["limit"], ml["weight"], len(ml["line"])) == ({GPU: 2}, 3, 1)


async def test_victims_are_given_with_their_own_nodes(questions):
    rows = (await questions.history(HistoryQuery(outcomes=("preempting",)))).rows
    victims = [one for row in rows for one in (await questions.why(PodRef(decision=row.id))).victims]
    assert sorted(one.node for one in victims) == ["n0", "n1", "n2", "n3"]


async def test_raising_a_limit_is_checked_like_any_remedy(tmp_path):
    async with running(tmp_path, *gpu_nodes(2), config=Config(queues=(queue("ml", limit=4),))) as rig:
        await rig.put(job("first", 3, "ml"))
        answer = await rig.put(job("second", 2, "ml"), "unschedulable")
        (remedy,) = (await rig.questions.remedies(ref("ml/second"))).remedies
    assert answer.stage.detail == f'queue "ml" would pass its limit of {GPU}'
    assert remedy.text == f"fits on 2 nodes if queue ml's limit of {GPU} is raised from 4 to 5"


async def test_without_queues_holds_are_still_shown(tmp_path, capsys):
    async with running(tmp_path, *gpu_nodes(2)) as rig:
        await rig.put(job("one", priority=-1))
        await rig.add(*gang("g", 2, preemptionPolicy="Never"))
        await rig.reaches("g-1", "unschedulable")
        print_queues(await rig.questions.queues(), named=False)
        with pytest.raises(NotFound, match="the config has no queues"):
            await rig.questions.queues("a")
    text = capsys.readouterr().out
    assert "The config has no queues" in text
    assert f"gang default/g: 16 {GPU} (15 free) on n0, n1, against lower priorities now and equals in 9m" in text


@pytest.mark.parametrize("seed", range(6))
async def test_any_waiting_pod_of_a_random_pool_can_be_explained(seed):
    pool = RandomPool(seed)
    for _ in itertools.islice(pool.play(60), 9, None, 10):
        before = dump_state(pool.state)
        for uid in sorted(pool.state.queue.waiting):
            found = await remedies(pool.state.fork(), pool.state.pods[uid], None, pool.now_ms)
            assert found.remedies or found.note
            if stands := found.standing:
                assert 1 <= stands.place <= stands.waiting
                assert all(hold.job.name != stands.job.name for hold in stands.kept_out_by)
                assert not (
                    stands.only_waits and any(one.limit_of and one.needed > one.total for one in stands.shortages)
                )
        assert dump_state(pool.state) == before


def test_pending_passes_over_pods_and_knows_a_mistyped_namespace(run):
    whole, rest = (json.loads(run(f"pending -n vault -o json --offset {offset}"))["groups"][0] for offset in (0, 2))
    assert [one["pod"] for one in rest["pods"]] == [whole["pods"][2]["pod"]]
    assert run("pending -n Valt").startswith("Namespace Valt is not on record. Did you mean vault")


async def test_a_hidden_namespace_is_not_suggested(questions):
    assert (await questions.pending("valt", ["valt", "shop"])).note == "Namespace valt is not on record."
