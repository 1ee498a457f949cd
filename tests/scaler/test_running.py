"""`placelog scaler` beside `placelog run` and the real kube-scheduler. The test plays the autoscaler."""

import asyncio
import json

import yaml

from placelog.ledger.open import open_ledger
from placelog.stack import KubeScheduler
from tests.scaler.prometheus import reporting
from tests.scaler.rig import DISABLED, EXAMPLES, NAMESPACE, PLACEHOLDERS, install, member
from tests.support.live import Installation, placelog, wait_until_bound, wait_until_unschedulable
from tests.support.objects import pod
from tests.support.servers import wait_for


def example_config(directory, prometheus):
    config = yaml.safe_load((EXAMPLES / "config.yaml").read_text())
    config["load"] |= {"prometheus": {"url": prometheus}, "intervalSeconds": 1}
    config["load"]["metrics"]["cpu"]["query"] = "cpu"
    config["scaleUp"]["delaySeconds"] = 0
    (directory / "config.yaml").write_text(json.dumps(config))
    return directory / "config.yaml"


def test_pods_held_back_by_load_get_a_node(tmp_path, apiserver, kube):
    own_rights = {"PLACELOG_KUBECONFIG": str(install(apiserver, kube)), "PLACELOG_LEASE_NAMESPACE": NAMESPACE}
    kube.create_all([member("old-1"), member("old-2")])
    kube.create(pod("hog", cpu="100m", node="old-1"))
    with (
        reporting({"old-1": 95, "old-2": 90}) as url,
        KubeScheduler(apiserver),
        Installation(tmp_path, apiserver.kubeconfig, config=example_config(tmp_path, url)) as live,
    ):
        live.start("run").start("scaler", env=own_rights)
        live.wait_for_output("scaler", "shielding node old-1")  # so a sample has come
        # Even an idle node would be above the ceiling with this one.
        kube.create(pod("huge", cpu="3500m"))
        live.wait_for_output("scaler", "default/huge: not asking for a node: no group would help")
        assert kube.list(PLACEHOLDERS) == []

        web = kube.create(pod("web", cpu="3"))
        assert "above the cpu load ceiling" in wait_until_unschedulable(kube, web)["message"]
        (placeholder,) = wait_for(lambda: kube.list(PLACEHOLDERS))
        condition = wait_until_unschedulable(kube, placeholder)
        assert (placeholder["spec"]["schedulerName"], condition["reason"]) == ("default-scheduler", "Unschedulable")
        assert "2 node(s) didn't match Pod's node affinity/selector" in condition["message"]

        # With no scaler, the placeholder takes the new node; the next scaler must get it out of the way.
        live.kill("scaler")
        live.run("pause")
        kube.create_node(member("new"))
        assert wait_until_bound(kube, placeholder) == "new"
        live.start("scaler", env=own_rights).run("resume")
        assert wait_until_bound(kube, web) == "new"
        wait_for(lambda: not kube.list(PLACEHOLDERS))

        second = kube.create(pod("second", cpu="3"))
        wait_until_unschedulable(kube, wait_for(lambda: kube.list(PLACEHOLDERS))[0])
        kube.create_node(member("newer"))
        assert wait_until_bound(kube, second) == "newer"
        wait_for(lambda: not kube.list(PLACEHOLDERS))

        steps = [notice["message"] for notice in live.json("why", "default/web")["notices"]]
        assert sum(step.startswith("asking the autoscaler for a node of group general") for step in steps) == 1
        assert sum(step.endswith("new joined the group") for step in steps) == 1
        assert live.json("replay", "--verify")["mismatches"] == 0

        kube.create(pod("third", cpu="3"))
        wait_for(lambda: kube.list(PLACEHOLDERS))
        assert live.stop("scaler") == 0
        removed = json.loads(placelog("scaler", "--clean-up", "-o", "json", env=own_rights).stdout)
        assert removed == {"cluster": "default", "orders": 1, "shields": 1}
        assert kube.list(PLACEHOLDERS) == []
        assert DISABLED not in json.dumps([one["metadata"].get("annotations") for one in kube.list("/api/v1/nodes")])


def test_a_shadows_ledger_is_refused(tmp_path, apiserver):
    async def create():
        await (await open_ledger(None, "default", tmp_path / "data", "shadow")).close()

    asyncio.run(create())
    done = Installation(tmp_path, apiserver.kubeconfig).run("scaler", "--config", EXAMPLES / "config.yaml", check=False)
    assert (done.returncode, "shadow" in done.stderr) == (2, True), done.stderr
