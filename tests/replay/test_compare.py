import json
import random

import pytest
from msgspec.structs import replace

from placelog.model.config import Config, Profile
from placelog.model.pod import Owner
from placelog.replay.compare import compare
from placelog.replay.span import Wanted
from tests.replay.recorder import PACK, Recorder, busy_day, node, pod

NO_PREEMPTION = Config((Profile(preemption=False),))


def differences(result):
    return result.moved, result.only_recorded, result.only_alternative


async def test_the_same_policy_gives_the_same_day(ledger):
    result = await compare((await busy_day(ledger)).ledger, Config())
    assert (result.same, differences(result)) == (8, (0, 0, 0))
    assert (result.recorded.pending, result.recorded.preemptions) == (1, 1)
    assert replace(result.alternative, waits=None, average=None) == replace(result.recorded, waits=None, average=None)


@pytest.mark.parametrize("seed", range(4))
async def test_the_same_policy_gives_the_same_placements_under_churn(seed, ledger):
    dice, config = random.Random(seed), replace(PACK if seed % 2 else Config(), window=3)
    recorder = await Recorder(ledger).start(*map(node, "abcd"), config=config)
    for wave in range(25):
        living = sorted(one.name for one in recorder.state.pods.values())
        recorder.delete(*dice.sample(living, len(living) // 4))
        await recorder.step(*(pod(f"{wave}-{n}", dice.choice([0.5, 1, 3])) for n in range(dice.randrange(8))))
    for wanted in (Wanted(), Wanted(first_round=20)):
        result = await compare(ledger, config, wanted)
        assert result.same > 15
        assert differences(result) == (0, 0, 0)
        assert result.alternative == result.recorded


async def test_packing_is_set_beside_spreading(connect, cli, tmp_path):
    daemons = [replace(pod(f"d-{name}", 0, on=name), owner=Owner("DaemonSet", "d")) for name in "abcd"]
    recorder = await Recorder(await connect()).start(*map(node, "abcd"), *daemons)
    await recorder.step(*(pod(f"web-{n}", owner="web") for n in range(4)))
    await recorder.step(pod("big", 4), seconds=9)
    await recorder.step(seconds=10)
    (tmp_path / "pack.yaml").write_text("strategy: MostAllocated\n")
    result = json.loads(cli("replay", "--config", tmp_path / "pack.yaml", "-o", "json")[1])
    recorded, alternative = result["recorded"], result["alternative"]
    assert (recorded["pending"], recorded["at_end"]) == (1, {"nodes_in_use": 4, "packing": {"cpu": 25}})
    assert (alternative["pending"], alternative["at_end"]) == (0, {"nodes_in_use": 2, "packing": {"cpu": 100}})
    assert alternative["average"]["nodes_in_use"] == round((9 * 1 + 10 * 2) / 20, 1)
    assert (result["moved"], result["same"], result["only_alternative"]) == (3, 1, 1)
    status, out, _ = cli("replay", "--config", tmp_path / "pack.yaml", "--examples", 1)
    assert status == 0
    assert "and 2 more" in out
    assert "3 pods moved and 1 stayed; 0 placed only in the record, 1 only by the alternative." in out
    assert cli("replay", "--config", tmp_path / "pack.yaml", "--verify")[0] == 2


async def test_other_schedulers_pods_stay_where_they_were(ledger):
    recorder = await Recorder(ledger).start(node("a"), node("b"))
    await recorder.step(pod("theirs", scheduler="other"), pod("waits", 9, scheduler="other"))
    recorder.change("theirs", node="b")
    await recorder.step(pod("ours"))
    result = await compare(ledger, PACK)
    assert [(one.pod, one.recorded, one.alternative) for one in result.examples] == [("default/ours", "a", "b")]
    assert (result.alternative.placed, result.alternative.pending) == (1, 0)


async def test_a_pod_preempted_only_in_the_record_lives_on_in_place_of_its_replacement(ledger):
    recorder = await Recorder(ledger).start(node("a"), pod("low", 4, owner="low"))
    await recorder.step(pod("high", 4, priority=9))
    await recorder.step(pod("low-again", 4, owner="low"))
    result = await compare(ledger, NO_PREEMPTION)
    assert [(side.preemptions, side.pending) for side in (result.recorded, result.alternative)] == [(1, 1), (0, 1)]
    assert [(one.pod, one.alternative) for one in result.examples] == [("default/high", "")]
    assert "Insufficient cpu" in result.examples[0].message

    await recorder.step(seconds=30)
    recorder.delete("low-again")
    await recorder.step(seconds=0)
    later = (await compare(ledger, NO_PREEMPTION)).alternative
    assert (later.pending, later.waits.longest_ms) == (0, 32_000)


@pytest.mark.parametrize(("owner", "pending"), [("low", 1), ("", 0)])
async def test_a_pod_preempted_only_in_the_alternative_returns_if_it_has_an_owner(ledger, owner, pending):
    recorder = await Recorder(ledger).start(node("a"), pod("low", 4, owner=owner), config=NO_PREEMPTION)
    await recorder.step(pod("high", 4, priority=9))
    recorder.change("low", labels={"still": "running"})
    await recorder.step()
    result = await compare(ledger, Config())
    assert (result.alternative.preemptions, result.alternative.pending, result.only_alternative) == (1, pending, 1)
    recorder.delete("low")
    await recorder.step()
    assert (await compare(ledger, Config())).alternative.pending == 0


async def test_what_a_new_list_lacks_is_gone_from_both_sides(ledger):
    recorder = await Recorder(ledger).start(node("a"), node("b"), pod("anchor", on="a"), pod("gone", on="b", cpu=2))
    await recorder.step(pod("web", owner="web"))  # the record has it on a, the alternative on b
    recorder.relist(*(view for view in recorder.views() if view.name not in ("b", "gone")))
    await recorder.step()
    result = await compare(ledger, PACK)
    assert result.moved == 1
    assert result.alternative.at_end == result.recorded.at_end
    assert result.alternative.at_end.packing == {"cpu": 50}


async def test_a_shadow_record_is_compared_with_the_real_scheduler(connect):
    recorder = await Recorder(await connect("shadow")).start(node("a"), node("b"), pod("anchor", on="a"))
    await recorder.step(pod("web", scheduler="default-scheduler"))
    await recorder.step(seconds=2)
    recorder.change("web", node="b")
    await recorder.step()
    result = await compare(recorder.ledger, PACK)
    assert result.shadow
    assert [(one.recorded, one.alternative) for one in result.examples] == [("b", "a")]
    assert (result.recorded.waits.median_ms, result.alternative.waits.median_ms) == (2000, 0)


async def test_a_policy_that_starves_pods_has_the_longer_waits(connect, cli, tmp_path):
    recorder = await Recorder(await connect()).start(node("a"))
    await recorder.step(pod("runs"), pod("brief"), pod("gated", gates=("hold",)), pod("huge", 64))
    await recorder.step(seconds=10)
    recorder.delete("brief")
    recorder.change("huge", terminating=True)
    await recorder.step(seconds=0)
    await recorder.step(seconds=20)
    (tmp_path / "none.yaml").write_text("namespaces: [other]\n")
    result = json.loads(cli("replay", "--config", tmp_path / "none.yaml", "-o", "json")[1])
    assert [result[side]["placed"] for side in ("recorded", "alternative")] == [2, 0]
    assert result["recorded"]["waits"] == {"median_ms": 0, "p95_ms": 10_000, "longest_ms": 10_000, "never_ran": 1}
    assert result["alternative"]["waits"] == {
        "median_ms": 10_000,
        "p95_ms": 30_000,
        "longest_ms": 30_000,
        "never_ran": 3,
    }
    assert ">= 10s / 30s / 30s" in cli("replay", "--config", tmp_path / "none.yaml")[1]
