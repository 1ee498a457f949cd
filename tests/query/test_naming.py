"""What a name on the command line finds, and the habits of kubectl's users."""

import asyncio
import json

import pytest
import yaml
from msgspec.structs import replace
from typer.testing import CliRunner

from placelog.cli.main import app
from placelog.inputs.config import load_config
from placelog.ledger.open import open_ledger
from placelog.model.config import Config
from placelog.model.pod import Owner, Spread
from placelog.model.queues import QueueRules
from placelog.model.selectors import NodeAffinity, NodeTerm, PreferredNodeTerm, selector_of
from placelog.runtime.errors import BadInput, NotFound
from tests.replay.recorder import PACK, Recorder, node, pod

ZONE = "topology.kubernetes.io/zone"
SHARED = replace(PACK, queues=(QueueRules(name="shop", namespaces=("shop",)),))


def named(key, of="", cpu=1, **spec):
    namespace, name = key.split("/")
    owner = Owner(*of.split("/")) if of else None
    return replace(pod(name, cpu=cpu, **spec), uid=f"uid-{key}", namespace=namespace, owner=owner)


async def play(directory):
    ledger = await open_ledger(None, "default", directory, "live")
    recorder = await Recorder(ledger).start(
        node("a", labels={ZONE: "z1", "disk": "ssd"}), node("b", labels={ZONE: "z2"})
    )
    ssd = NodeAffinity(preferred=(PreferredNodeTerm(50, NodeTerm(selector_of({"disk": "ssd"}))),))
    small = [named(key, cpu=0.1) for key in ("default/both", "shop/both", "shop/twin", "bank/twin", "job/backup")]
    await recorder.step(*small, named("shop/fussy", cpu=0.1, spread=(Spread(ZONE, 1, selector=()),), node_affinity=ssd))
    await recorder.step(*(named(f"shop/web-{n}", "Deployment/web", cpu=3) for n in range(2)))
    recorder.put(replace(recorder.state.pods["uid-shop/web-0"], disruption="EvictionByEvictionAPI"))
    recorder.delete("shop/web-0")
    await recorder.step(*(named(f"shop/web-{n}", "Deployment/web", cpu=3) for n in range(2, 5)))
    await recorder.step(named("shop/backup-x", "Job/backup", cpu=0.1), named("bank/db-0", "StatefulSet/db", cpu=0.1))
    for config in (PACK, Config(), PACK, SHARED):
        recorder.configure(config)
        await recorder.step(seconds=60)
    await ledger.close()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("naming")
    asyncio.run(play(directory))
    contexts = [{"name": name, "context": {"cluster": "c", "namespace": name}} for name in ("bank", "shop", "empty")]
    kubeconfig = {"current-context": "empty", "contexts": contexts, "clusters": [{"name": "c", "cluster": {}}]}
    (directory / "kubeconfig").write_text(json.dumps(kubeconfig))

    def run(args, **variables):
        env = {f"PLACELOG_{name.upper()}": value for name, value in variables.items()}
        env |= {"PLACELOG_DATA_DIR": str(directory), "KUBECONFIG": str(directory / "kubeconfig")}
        return CliRunner().invoke(app, args.split(), env=env, catch_exceptions=False).stdout

    return run


@pytest.mark.parametrize(
    ("args", "variables", "found"),
    [
        ("both --context shop", {}, "default/both"),
        ("twin --context bank", {}, "bank/twin"),
        ("twin", {"namespace": "shop"}, "shop/twin"),
        ("db-0 --context shop", {}, "bank/db-0"),
        ("db-0 -A", {"namespace": "shop"}, "bank/db-0"),
        ("twin -n bank", {"all_namespaces": "true"}, "bank/twin"),
        ("pod/db-0", {}, "bank/db-0"),
        ("job/backup", {}, "job/backup"),
        ("job/backup -n shop", {}, "shop/Job/backup"),
        ("deploy/web", {}, "shop/Deployment/web"),
        ("deploy/web", {"namespace": "shop"}, "shop/Deployment/web"),
        ("deployment.apps/web", {}, "shop/Deployment/web"),
        ("Deployment/web -A", {}, "shop/Deployment/web"),
        ("bank/sts/db", {"namespace": "shop"}, "bank/StatefulSet/db"),
    ],
)
def test_a_name_is_found(run, args, variables, found):
    answer = json.loads(run(f"why {args} --no-remedies -o json", **variables))
    assert answer.get("pod", f"{answer.get('namespace')}/{answer['workload']}") == found


@pytest.mark.parametrize(
    ("args", "error", "words"),
    [
        ("why twin", NotFound, "one of bank/twin, shop/twin"),
        ("why twin -A --context bank", NotFound, "one of bank/twin, shop/twin"),
        ("why db-0 -n shop", NotFound, "Did you mean bank/db-0"),
        ("why deploy/web -n bank", NotFound, "no pod of Deployment/web is on record in namespace bank"),
        ("why FUS", NotFound, r"Did you mean shop/fussy\?"),
        ("why deploy/WEB -n shop", NotFound, "Did you mean shop/Deployment/web, shop/web-"),
        ("why ds/none", NotFound, "no pod of DaemonSet/none"),
        ("why db-0 --context typo", BadInput, "has no context 'typo'"),
        ("why shop/deploy/web -n bank", BadInput, "is not in namespace"),
        ("why a/b/c", BadInput, "write NAMESPACE/NAME"),
        ("timeline Deployment/web", BadInput, "try placelog why Deployment/web"),
        ("config show ffff", NotFound, f"which has {Config().digest()}"),
        ("config show --at 2001-01-01", NotFound, "does not reach back"),
        ("config diff absent.yaml", BadInput, "absent.yaml"),
    ],
)
def test_a_name_that_is_not_found_says_why(run, args, error, words):
    with pytest.raises(error, match=words):
        run(args)


@pytest.mark.parametrize("command", ["history", "pending", "facts", "changes", "stats"])
def test_all_namespaces_overrides_the_variable(run, command):
    assert run(f"{command} -A -o json", namespace="bank").count("shop") == run(f"{command} -o json").count("shop")


def test_history_takes_a_workload_as_why_does(run):
    rows = run("history --workload deploy/web -o json")
    assert "shop/web-4" in rows
    assert rows == run("history deploy/web -n shop -o json") == run("history shop/deploy/web -o json")
    assert [row["pod"] for row in json.loads(run("history job/backup -o json"))] == ["job/backup"]


def test_a_workload_is_summed_up_and_one_of_its_waiting_pods_explained(run):
    answer = json.loads(run("why deploy/web -o json"))
    assert answer["message"] == "shop/Deployment/web has 4 pods: 2 on 2 nodes, 2 pending"
    assert [(one["count"], one["cause"]) for one in answer["pending"]] == [(2, "Insufficient cpu")]
    assert [(one["pod"], one["text"][:7]) for one in answer["removed"]] == [("shop/web-0", "evicted")]
    assert answer["why"]["uid"] == answer["example"]["uid"] and answer["why"]["remedies"]["remedies"]
    text = run("why deploy/web")
    assert text.startswith(answer["message"]) and "is freed on" in text
    assert "\n0/2 nodes are available: 2 Insufficient cpu." in text and "no new claims" not in text


def test_skipped_steps_take_one_line_and_deny_no_rule_that_the_pod_has(run):
    brief, whole = run("why fussy"), run("why fussy --steps")
    assert [line.endswith("--steps says why.") for line in brief.splitlines() if "Skipped" in line] == [True]
    assert "no soft spread constraints" in whole and "no nodeSelector or required node affinity" in whole
    for text in (whole, run("why fussy -o json")):
        assert "no spread constraints" not in text and "no node affinity" not in text


def test_a_node_that_loses_on_affinity_is_told_the_rule(run):
    assert "NodeAffinity on b: the pod prefers disk=ssd (weight 50): not met" in run("why fussy --node b")


def test_a_config_on_record_reads_back_as_itself(run, tmp_path):
    for args, config in (("", SHARED), (PACK.digest()[:6], PACK), ("--at 2023-11-14T22:15:30Z", Config())):
        answer = json.loads(run(f"config show {args} -o json"))
        assert answer["digest"] == config.digest() and yaml.safe_load(run(f"config show {args}")) == answer["config"]
    (tmp_path / "shown.yaml").write_text(run(f"config show {Config().digest()}"))
    assert load_config(str(tmp_path / "shown.yaml")).config == Config()


def test_configs_are_compared_with_each_other_and_with_a_file(run, tmp_path):
    def differences(args):
        return json.loads(run(f"config diff {args} -o json"))["differences"]

    assert differences("") == ["queues[shop] added"]
    strategy = "profiles[placelog].strategy from"
    assert f"{strategy} LeastAllocated to MostAllocated" in differences(f"{Config().digest()} {PACK.digest()}")
    (file := tmp_path / "next.yaml").write_text("window: 64\n")
    assert {"window from 512 to 64", f"{strategy} MostAllocated to LeastAllocated"} <= set(differences(file))
    assert differences(f"{file} {file}") == []


def test_status_names_the_ledger_that_it_read(run):
    assert json.loads(run("status -o json"))["store"].endswith("ledger.db")
    assert "Read from   SQLite in /" in run("status")


def test_the_shell_completes_commands_and_flags():
    def completed(line):
        env = {"_PLACELOG_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return CliRunner().invoke(app, env=env, prog_name="placelog", catch_exceptions=False).stdout.split()

    assert completed("placelog cha") == ["changes"]
    assert completed("placelog why shop/web --all-n") == ["--all-nodes", "--all-namespaces"]
    assert completed("placelog config s") == ["show"]
    assert completed("placelog stats --by w") == ["workload"]
    assert completed("placelog stats --sort w") == ["wait", "waiting"]
