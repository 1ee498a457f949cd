"""The download cache."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from placelog.stack import StackError, tool
from placelog.stack.cache import cached


def test_interrupted_entry_is_built_again_from_nothing(tmp_path):
    def interrupted(entry):
        (entry / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(tmp_path / "entry", interrupted)
    entry = cached(tmp_path / "entry", lambda entry: (entry / "whole").touch())
    assert (entry / "whole").exists()
    assert not (entry / "half").exists()


def test_rivals_build_an_entry_once(tmp_path):
    builds = []

    def build(entry):
        builds.append(entry)
        time.sleep(0.2)
        (entry / "file").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: (cached(tmp_path / "entry", build) / "file").read_text(), range(4)))
    assert (seen, len(builds)) == (["whole"] * 4, 1)


def test_unusable_cache_names_its_setting(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PLACELOG_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(StackError, match="PLACELOG_CACHE_DIR"):
        tool("helm")


def test_unknown_tool_lists_the_known_ones():
    with pytest.raises(StackError, match=r"no program named 'hlem'.*helm"):
        tool("hlem")
