"""Each folder's command, run as its case.json gives it. The function of the folder's name asserts the right answer."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from placelog.cli.main import app
from placelog.runtime.errors import PlacelogError
from tests.query.rig import running

HERE = Path(__file__).parent
CHECKS: dict[str, Callable] = {}


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def answer(self):
        """Of a what-if question."""
        (only,) = self.json["answers"]
        return only


def case(check):
    CHECKS[check.__name__.replace("_", "-")] = check
    return check


def run(*args):
    done = CliRunner().invoke(app, list(map(str, args)))
    if isinstance(done.exception, PlacelogError):
        return Ran(done.exception.exit_status, done.stdout, done.stderr + str(done.exception))
    if done.exception and not isinstance(done.exception, SystemExit):
        raise done.exception
    return Ran(done.exit_code, done.stdout, done.stderr)


# Drains and scale-down


def blocked(ran):
    return {(one["pod"].removeprefix("default/") or one["node"], one["kind"]) for one in ran.answer["blockers"]}


@case
def drain_crashing_always_allow(ran):
    assert (ran.status, [one["node"] for one in ran.answer["placements"]]) == (0, ["n2"])


@case
def drain_job_without_retries(ran):
    assert (ran.status, blocked(ran), ran.answer["placements"]) == (1, {("train-a", "job_fails")}, [])


@case
def drain_scratch_data(ran):
    assert (ran.status, blocked(ran)) == (1, {("cache-a", "local_data")})
    assert run("whatif", "drain", "n1", "--from", "cluster.yaml", "--delete-emptydir-data").status == 0


@case
def drain_template_nodename(ran):
    assert (ran.status, blocked(ran), ran.answer["placements"]) == (1, {("pinned-a", "pinned")}, [])


@case
def scale_down_control_plane(ran):
    assert ran.answer["scale_down"]["removable"] == [] and ("cp", "control_plane") in blocked(ran)


@case
def scale_down_custom_daemon(ran):
    assert (ran.status, ran.answer["scale_down"]["removable"]) == (0, ["n1"])


@case
def scale_down_opt_outs(ran):
    assert ran.answer["scale_down"]["removable"] == []
    assert blocked(ran) >= {("ci-a", "opt_out"), ("train-a", "opt_out"), ("n3", "opt_out")}


@case
def scale_down_spread_budget(ran):
    assert (ran.status, ran.answer["scale_down"]["removable"]) == (1, [])
    assert blocked(ran) == {
        (f"web-n{n}{end}", kind) for n in "123" for end, kind in (("a", "no_room"), ("b", "budget"))
    }


# Admission and rollouts


@case
def fit_classes_of_the_base(ran):
    assert (ran.status, ran.answer["summary"]) == (0, "It fits: 1 of 1 pod placed.")


@case
def fit_quota(ran):
    assert (ran.status, len(ran.answer["placements"]), len(ran.answer["pending"])) == (1, 4, 6)
    assert "exceeded quota: q, requested: pods=1, used: pods=4, limited: pods=4" in ran.answer["pending"][0]["message"]


@case
def limitrange_default(ran):
    assert (ran.status, len(ran.answer["placements"]), len(ran.answer["pending"])) == (1, 4, 6)
    assert "Insufficient cpu" in ran.answer["pending"][0]["message"]


@case
def rollout_deadlock(ran):
    assert (ran.status, ran.answer["complete"], ran.answer["placements"]) == (1, True, [])
    assert "stuck, as default/web-3 is pending (maxSurge 1, maxUnavailable 0)" in ran.answer["summary"]
    assert "anti-affinity" in ran.answer["pending"][0]["message"]


@case
def simulate_changed_release(ran):
    assert sorted(ran.json["placements"].values()) == ["n1", "n2"]
    assert ["Insufficient cpu" in message for message in ran.json["pending"].values()] == [True, True]


# Remedies


def test_why_frees_room_and_never_drops_the_architecture_or_os(tmp_path, monkeypatch):
    """Its command reads a record, which the services make first."""
    folder = HERE / "why-drop-arch-or-os"

    async def record():
        async with running(
            tmp_path / "record", *yaml.safe_load_all((folder / "recorded-cluster.yaml").read_text())
        ) as rig:
            for name in ("amd-only", "late", "agent-full"):
                await rig.reaches(name, "unschedulable")

    asyncio.run(record())
    monkeypatch.chdir(tmp_path)
    command, _, *flags = json.loads((folder / "case.json").read_text())["args"]
    for name in ("amd-only", "agent-full", "late"):
        (only,) = run(command, f"default/{name}", *flags).json["remedies"]["remedies"]
        assert only["text"].endswith("if full runs 1 pod fewer") and bool(only["caution"]) == (name == "late")
        assert not any(word in only["text"] for word in ("/arch", "/os", "ToBeDeleted"))


# New nodes


def pods_by_new_node(ran):
    assert (ran.status, ran.answer["pending"]) == (0, [])
    return [node["pods"] for node in ran.answer["scale_up"]["nodes"]]


@case
def scale_up_attach_limit(ran):
    assert pods_by_new_node(ran) == [3, 3, 3]


@case
def scale_up_daemon_of_empty_pool(ran):
    assert pods_by_new_node(ran) == [1, 1, 1, 1]


@case
def scale_up_static_pods(ran):
    assert pods_by_new_node(ran) == [3, 3, 3, 3]


@case
def scale_up_volume_in_empty_zone(ran):
    assert pods_by_new_node(ran) == [1]


# What people have


@case
def cluster_info_stdout(ran):
    assert ran.status == 0
    assert "0 placed, 0 pending, 0 preempted; 4 already on a node." in ran.out
    assert len(re.findall(r"^\S+ +2/110 ", ran.out, re.MULTILINE)) == 2


@case
def fit_skips_workloads_silently(ran):
    answer = ran.answer
    assert (ran.status, answer["ok"], answer["complete"]) == (1, False, True)
    stems = Counter(one["pod"].split("/")[1].split("-")[0] for one in answer["placements"] + answer["pending"])
    assert stems == {"web": 1, "shop": 5, "ml": 5, "report": 1}
    assert len(answer["placements"]) == 2


@case
def simulate_hpa_minimum(ran):
    assert (len(ran.json["placements"]), ran.json["pending"]) == (3, {})


@case
def simulate_kustomize_overlay(ran):
    assert ran.status == 2 and "kubectl kustomize prod |" in ran.err


@case
def simulate_rollout(ran):
    assert (len(ran.json["placements"]), len(ran.json["pending"])) == (2, 3)


# Gangs, GPUs and load


@case
def gang_mixed_sizes(ran):
    assert ran.json["placements"] == {"default/job-a": "small", "default/job-b": "large"}


@case
def gang_starved(ran):
    events = ran.json["timeline"]
    placed = {one["name"]: one["step"] for one in events if one["action"] == "placed"}
    ended = {one["name"]: one["step"] for one in events if one["action"] == "patch"}
    last_of_the_first_four = max(ended[f"default/small-{n}"] for n in range(4))
    assert [placed[f"default/big-{n}"] for n in range(4)] == [last_of_the_first_four] * 4
    assert ran.json["preempted"] == []


@case
def gpu_two_containers(ran):
    assert ran.json["placements"] == {"default/duo": "node-1"}
    assert len(set(ran.json["gpus"]["devices"]["default/duo"])) == ran.json["gpus"]["allocated"] == 3


@case
def load_ceiling_daemon(ran):
    assert (ran.json["placements"], ran.json["pending"]) == ({"default/logs-n1": "n1"}, {})


# The one that needs a record has a test of its own above.
@pytest.mark.parametrize(
    "name", sorted({path.parent.name for path in HERE.glob("*/case.json")} - {"why-drop-arch-or-os"})
)
def test_the_right_answer(name, monkeypatch):
    monkeypatch.chdir(HERE / name)
    CHECKS[name](run(*json.loads(Path("case.json").read_text())["args"]))
