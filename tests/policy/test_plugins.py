import importlib
import json
import sys

import pytest

from placelog import testing
from placelog.plugins import column_filter, column_score, node_filter, node_score
from placelog.plugins.loading import load_plugins
from placelog.runtime.errors import BadInput
from tests.engine.driver import Live, placements, results
from tests.policy.configs import EXAMPLES, config, scores_of
from tests.replay import recorder
from tests.support.objects import node, pod

RULES = """
import asyncio, itertools, pathlib, sys
import numpy as np
from placelog.plugins import *

pathlib.Path(__file__).with_name("imported").touch()
calls = itertools.count()

@node_filter("node(s) had the wrong name")
def named(pod, node, prefix):
    return node.name.startswith(prefix)

@column_score()
def first(pod, nodes):
    return 100 * (np.arange(len(nodes)) == 0)

@node_score()
def fickle(pod, node):
    return next(calls) % 97

@node_filter("never")
def fussy(pod, node):
    print("judging", pod)
    if pod.name == "garbles":
        raise ValueError(chr(0) + chr(0xD800))
    if pod.name == "cancels":
        raise asyncio.CancelledError
    return {"raises": lambda: 1 / 0, "exits": sys.exit, "forgets": lambda: None}.get(pod.name, lambda: True)()

def plain(pod, node):
    return True
"""
NODES = [testing.node("b", labels={"zone": "x"}), testing.node("a", allocatable={"cpu": "2"})]

pytestmark = pytest.mark.usefixtures("forget_plugins")


@pytest.fixture
def ready(tmp_path):
    """Loads a config as if it were a file beside rules.py."""
    (tmp_path / "rules.py").write_text(RULES)
    return lambda text: load_plugins(config(text), named_file=tmp_path / "c.yaml")


def under(policy, *manifests):
    engine = Live(*manifests)
    engine.configure(policy)
    return engine


def test_the_example(cli, monkeypatch):
    folder = EXAMPLES / "plugin"
    status, out, _ = cli("simulate", folder / "cluster.yaml", "--config", folder / "config.yaml", "-o", "json")
    assert status == 0
    assert json.loads(out)["placements"] == {"shop/report": "shared-spot", "shop/checkout": "shared-steady"}
    rules = importlib.import_module("team_rules")
    nodes = [testing.node("ours", labels={"team": "shop"}), testing.node("theirs", labels={"team": "search"})]
    assert testing.passing(rules.same_team, testing.pod(labels={"team": "shop"}), nodes) == ["ours"]


def test_plugins_appear_in_the_explanation_and_see_nodes_by_name(ready):
    policy = ready(
        "plugins: [{filter: 'rules:named', args: {prefix: web}}, {score: 'rules:first', weight: 9, name: A}]"
    )
    (decision,) = under(policy, node("web2"), node("other"), node("web1"), pod("p")).settle()
    assert scores_of(decision, "A") == {"web1": 100, "web2": 0}
    assert ("A", 9) in decision.explanation.weights
    assert [(one.plugin, one.reason, one.nodes) for one in decision.explanation.rejections] == [
        ("named", "node(s) had the wrong name", 1)
    ]


def test_a_plugin_that_breaks_fails_only_that_pod(ready, capsys):
    pods = [pod(name) for name in ("raises", "exits", "cancels", "garbles", "forgets", "fine")]
    engine = under(ready("plugins: [{filter: 'rules:fussy'}]"), node("a"), *pods)
    assert results(engine.settle()) == dict.fromkeys(("raises", "exits", "cancels", "garbles", "forgets"), "error") | {
        "fine": "placed"
    }
    assert engine.latest["garbles"].message.endswith(r"ValueError: \x00\ud800")
    printed = capsys.readouterr()
    assert printed.out == "" and "judging Pod(default/fine)" in printed.err
    assert engine.latest["raises"].message == "plugin fussy failed: ZeroDivisionError: division by zero"
    assert engine.latest["forgets"].message.endswith("it returned NoneType for a, not True or False")


@pytest.mark.parametrize("answer", [101, -1, float("nan"), 10**30, "50", None, True, [1, 2, 3]])
@pytest.mark.parametrize("form", [node_score, column_score])
def test_nonsense_is_no_score(form, answer):
    with pytest.raises((TypeError, ValueError), match=r"it (scored|returned)"):
        testing.scores(form()(lambda *_: answer), testing.pod(), NODES)


def test_both_forms_see_the_same_cluster():
    web = {"app": "web"}
    residents = [testing.pod("w", labels=web, requests={"cpu": "1"}, on="a"), testing.pod("x", on="b")]
    placing = testing.pod(labels=web, requests={"cpu": "500m"})

    @node_score()
    def by_node(pod, node):
        peers = sum(other.labels == pod.labels for other in node.pods)
        used = (node.requested("cpu") + pod.request("cpu")) / node.allocatable("cpu")
        return 40 * used + 10 * peers + (node.labels.get("zone") == "x")

    @column_score()
    def by_column(pod, nodes):
        used = (nodes.requested("cpu") + pod.request("cpu")) / nodes.allocatable("cpu")
        return 40 * used + 10 * nodes.count_pods(pod.labels, pod.namespace) + (nodes.label("zone") == "x")

    for plugin in (by_node, by_column):
        assert testing.scores(plugin, placing, NODES + residents) == {"a": 40, "b": 6}
    assert testing.passing(column_filter("no")(lambda _, nodes: nodes.names == "b"), placing, NODES) == ["b"]


def test_a_plugin_cannot_change_what_it_sees():
    @column_score()
    def scribbles(pod, nodes):
        before = nodes.allocatable("cpu") // 1000
        nodes.allocatable("cpu")[:] = 0
        return before

    assert testing.scores(scribbles, testing.pod(), NODES) == {"a": 2, "b": 4}
    with pytest.raises(AttributeError):
        testing.passing(node_filter("no")(lambda _, node: node.labels.clear()), testing.pod(), NODES)


def test_the_testing_helper_finds_a_plugin_with_a_memory():
    seen = []
    with pytest.raises(AssertionError, match="not deterministic"):
        testing.scores(node_score()(lambda *_: seen.append(1) or len(seen)), testing.pod(), NODES)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{filter: 'nowhere:x'}", "importing nowhere failed: ModuleNotFoundError"),
        ("{filter: 'rules:absent'}", "rules has nothing called absent"),
        ("{filter: 'rules:plain'}", "it is no plugin"),
        ("{score: 'rules:fussy'}", "it is a filter"),
        ("{filter: 'rules:named'}", "args do not fit: missing a required argument: 'prefix'"),
        ("{filter: 'rules:fussy', args: {extra: 1}}", "args do not fit"),
        ("{filter: unheard-of}", "no package has this entry point"),
        ("{filter: 'rules.py:x y'}", "must be an entry point's name, or module:name"),
        ("{filter: a, score: b}", "give one of the keys"),
        ("{filter: 'rules:fussy', name: NodePorts}", "another plugin is called NodePorts"),
        ("{filter: 'rules:fussy', name: Extenders}", "another plugin is called Extenders"),
        ("{score: 'random:mine'}", r"read from .*random\.py"),
    ],
)
def test_mistakes_are_named(ready, entry, message):
    with pytest.raises(BadInput, match=message):
        ready(f"plugins: [{entry}]")


def test_a_new_config_is_not_run_on_old_code(ready, tmp_path):
    ready("plugins: [{score: 'rules:first'}]")
    (tmp_path / "rules.py").write_text(RULES)
    ready("plugins: [{score: 'rules:first', weight: 2}]")
    (tmp_path / "rules.py").write_text(RULES.replace("== 0", "== 1"))
    with pytest.raises(BadInput, match=r"rules\.py has changed since this process imported it; restart"):
        ready("plugins: [{score: 'rules:first', weight: 3}]")


def test_only_a_named_file_or_an_entry_point_gets_a_module_imported(ready, tmp_path):
    sys.path.append(str(tmp_path))
    with pytest.raises(BadInput, match="PLACELOG_PLUGIN"):
        load_plugins(config("plugins: [{score: 'rules:first'}]"))
    assert not (tmp_path / "imported").exists()

    package = tmp_path / "rules-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: rules\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[placelog.plugins]\nalphabet = rules:first\n")
    importlib.invalidate_caches()
    policy = load_plugins(config("plugins: [{score: alphabet}]"))
    assert placements(under(policy, node("z"), node("y"), pod("p")).settle()) == {"p": "y"}


async def record(ledger, policy):
    made = await recorder.Recorder(ledger).start(*map(recorder.node, "abc"), config=policy)
    await made.step(*(recorder.pod(f"p{n}") for n in range(3)))


async def test_replay_needs_the_recorded_plugin_and_says_so(ready, ledger, cli, forget_plugins, tmp_path):
    await record(ledger, ready("plugins: [{score: 'rules:first'}]"))
    forget_plugins()
    (tmp_path / "imported").unlink()
    status, out, err = cli("replay", "--verify", "-o", "json")
    assert (status, out) == (2, "")
    assert "plugin rules:first" in err
    assert not (tmp_path / "imported").exists()

    status, out, _ = cli("replay", "--verify", "--plugin", tmp_path / "rules.py", "-o", "json")
    assert (status, json.loads(out)["decisions"]) == (0, 3)

    forget_plugins()
    (tmp_path / "rules.py").write_text(RULES.replace("@column_score()", '@column_score(version="2")'))
    status, _, err = cli("replay", "--verify", "--plugin", tmp_path / "rules.py")
    assert status == 2
    assert "version 1 made the record, and this is version 2" in err


async def test_replay_finds_a_plugin_that_is_not_deterministic(ready, ledger, cli):
    await record(ledger, ready("plugins: [{score: 'rules:fickle'}]"))
    status, out, _ = cli("replay", "--verify", "-o", "json")
    assert (status, json.loads(out)["mismatches"]) == (1, 3)


async def test_why_names_a_plugin_that_it_has_not_imported(ready, ledger, cli, forget_plugins, tmp_path):
    await record(ledger, ready("plugins: [{filter: 'rules:named', args: {prefix: z}}]"))
    forget_plugins()
    (tmp_path / "imported").unlink()
    status, out, _ = cli("why", "default/p0")
    assert status == 0
    assert "node(s) had the wrong name" in out
    assert "is not loaded" not in out
    assert not (tmp_path / "imported").exists()
