"""examples/plugin under placelog run, on a real API server."""

import shutil

from tests.policy.configs import EXAMPLES
from tests.support.live import Installation, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod

MOODY = """

@node_filter("never")
def moody(pod, node):
    print("judging", pod)
    if pod.name == "exits":
        raise SystemExit(3)
    return True
"""


def test_plugins_place_pods_are_explained_and_replay(apiserver, kube, tmp_path):
    folder = shutil.copytree(EXAMPLES / "plugin", tmp_path / "plugin")
    config, rules = folder / "config.yaml", folder / "team_rules.py"
    rules.write_text(rules.read_text() + MOODY)
    config.write_text(config.read_text() + "  - filter: team_rules:moody\n")
    labels = {"theirs": {"team": "search", "capacity-type": "spot"}, "spot": {"capacity-type": "spot"}, "steady": {}}
    kube.create_all([node(name, labels=its) for name, its in labels.items()])
    with Installation(tmp_path, apiserver.kubeconfig, config=config) as ours:
        ours.start("run")
        failed = wait_until_unschedulable(kube, kube.create(pod("exits")))
        assert failed["message"] == "plugin moody failed: RuntimeError: it raised SystemExit"
        assert wait_until_bound(kube, kube.create(pod("report", labels={"team": "shop"}))) == "spot"

        code = rules.read_text()
        rules.write_text(code.replace("100, 0", "0, 100"))
        config.write_text(config.read_text().replace("weight: 2", "weight: 3"))
        ours.wait_for_output("run", "restart to run the new code")
        assert wait_until_bound(kube, kube.create(pod("later", labels={"team": "shop"}))) == "spot"
        assert ours.stop("run") == 0
    rules.write_text(code)

    why = ours.run("why", "default/report").stdout
    assert "prefer_spot" in why and "node(s) belonged to another team" in why
    unallowed = ours.run("why", "default/report", "--all-nodes", check=False)
    assert unallowed.returncode == 2 and "PLACELOG_PLUGIN" in unallowed.stderr
    report = ours.json("replay", "--verify", "--plugin", rules)
    assert report["mismatches"] == 0 and report["decisions"] >= 3
    ours.env["PLACELOG_PLUGIN"] = str(rules)
    table = ours.json("why", "default/report", "--all-nodes")["node_table"]["nodes"]
    assert [(one["node"], one["feasible"]) for one in table] == [("spot", True), ("steady", True), ("theirs", False)]
