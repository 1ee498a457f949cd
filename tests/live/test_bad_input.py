"""What a user sees when a flag is wrong or a server is away."""

import json

import pytest

from placelog.stack import free_port
from tests.support.live import Installation, placelog, wait_until_bound
from tests.support.objects import node, pod
from tests.support.servers import wait_for

SECRET = "hunter2"


def closed(scheme, userinfo=""):
    return f"{scheme}://{userinfo}127.0.0.1:{free_port()}"


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--log", f"http://user:{SECRET}@127.0.0.1"], "kafka://"),
        (["--db", f"mysql://user:{SECRET}@127.0.0.1/x"], "postgres"),
        (["--cluster", "Not/A Name"], "--cluster"),
        (["--config", "missing.yaml"], "missing.yaml"),
        (["--scheduler-name", ""], "--scheduler-name"),
        (["--lease-seconds", "soon"], "--lease-seconds"),
    ],
)
def test_a_bad_flag_exits_2_and_names_the_cause(tmp_path, flags, named):
    done = placelog("run", "--server", closed("http"), "--data-dir", tmp_path, *flags, check=False)
    assert done.returncode == 2
    assert named in done.stderr
    assert "Traceback" not in done.stderr
    assert SECRET not in done.stderr + done.stdout


def test_a_bad_kubeconfig_exits_2(tmp_path):
    (tmp_path / "kubeconfig").write_text(f"users: [{{token: {SECRET}\n")
    done = placelog("run", "--kubeconfig", tmp_path / "kubeconfig", "--data-dir", tmp_path, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert str(tmp_path / "kubeconfig") in done.stderr
    assert SECRET not in done.stderr


def test_unreachable_stores_are_named_once_and_retried(tmp_path):
    log, db = closed("kafka"), closed("postgresql", f"placelog:{SECRET}@") + "/placelog"
    with Installation(tmp_path, None, log=log, db=db, server=closed("http"), log_format="json") as installation:
        installation.start("decider").wait_for_output("decider", "(retrying)", times=2)
        assert installation.stop("decider") == 0
        messages = [json.loads(line)["message"] for line in installation.output("decider").splitlines()]
    for url in (log, db.removesuffix("/placelog")):
        assert sum(f":{url.rpartition(':')[2]}" in message for message in messages) == 1
    assert SECRET not in "".join(messages)


def test_an_unreachable_api_server_is_named_and_retried(tmp_path):
    server = closed("http")
    with Installation(tmp_path, None, server=server) as installation:
        installation.start("run").wait_for_output("run", "(retrying)")
        assert installation.stop("run") == 0
        assert server in installation.output("run")
        assert "Traceback" not in installation.output("run")


def test_an_edited_config_takes_effect_and_a_broken_one_does_not(tmp_path, apiserver, kube):
    config = tmp_path / "config.yaml"
    config.write_text("profiles: [{schedulerName: first}]\n")
    kube.create_node(node("node-1"))
    with Installation(tmp_path, apiserver.kubeconfig, config=config) as installation:
        installation.start("run").wait_for_output("run", "Deciding")
        config.write_text("profiles: [{schedulerNam: second}]\n")
        wait_for(lambda: "keeping config" in installation.output("run"))
        assert wait_until_bound(kube, kube.create(pod("one", scheduler="first"))) == "node-1"
        waiting = kube.create(pod("two", scheduler="second"))
        config.write_text("profiles: [{schedulerName: second}]\n")
        assert wait_until_bound(kube, waiting) == "node-1"
        assert installation.json("replay", "--verify")["decisions"] == 2
