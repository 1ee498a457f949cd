"""Slips in hand-made files that must not give a confident, wrong answer."""

import json

import pytest

from placelog.runtime.errors import BadInput
from placelog.sim.simulate import simulate
from tests.support.objects import node, pod
from tests.support.storage import claim, storage_class, user


def run(tmp_path, value):
    (tmp_path / "in.json").write_text(json.dumps(value))
    return simulate([tmp_path / "in.json"])


def test_objects_of_different_kinds_may_share_a_uid(tmp_path):
    objects = [storage_class("s", "example.com"), claim("c", "s"), node("n1"), user("p", "c")]
    for one in objects:
        one["metadata"]["uid"] = "copied"
    assert run(tmp_path, objects).settled.placements == {"default/p": "n1"}


def test_a_misspelt_taint_effect_is_refused(tmp_path):
    with pytest.raises(BadInput, match='the nearest known is "NoSchedule"'):
        run(tmp_path, [node("n1", taints=[{"key": "k", "effect": "Noschedule"}]), pod("p")])


def test_one_page_of_a_list_is_said_to_be_partial(tmp_path):
    page = {"apiVersion": "v1", "kind": "PodList", "metadata": {"continue": "next"}, "items": [pod("p")]}
    assert any("one page of a longer list" in note for note in run(tmp_path, page).cluster.unread)


def test_a_slip_under_a_dotted_key_is_blamed_on_its_own_line(tmp_path):
    runtime = {"kind": "RuntimeClass", "metadata": {"name": "r"}, "scheduling": {"nodeSelector": {"x.io/os": "a"}}}
    text = json.dumps([runtime, pod("p", runtimeClassName="r", nodeSelector={"k": "v", "x.io/os": "b"})], indent=1)
    (tmp_path / "in.json").write_text(text)
    line = text[: text.rindex("x.io/os")].count("\n") + 1
    with pytest.raises(BadInput, match=f"in.json:{line}: .*x.io/os: conflicts with RuntimeClass r"):
        simulate([tmp_path / "in.json"])
