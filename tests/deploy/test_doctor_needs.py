"""`placelog doctor` names the rights that a config needs beyond those of a default release."""

import json
import subprocess
import sys
from pathlib import Path

from tests.deploy.charts import NAMESPACE, SWITCHED_ON, render, restricted_namespace
from tests.support.live import clean_environment


def test_it_names_each_right_that_only_the_config_needs(apiserver, kube, tmp_path):
    for one in (restricted_namespace(), *render({})):
        if "Role" in one["kind"] or one["kind"] in ("Namespace", "ServiceAccount"):
            kube.create(one)
    kubeconfig = apiserver.kubeconfig_for(kube.token_for("placelog", NAMESPACE))
    (tmp_path / "config.yaml").write_text(json.dumps(SWITCHED_ON["config"] | {"gpus": {}}))

    def lacks(*flags):
        command = [Path(sys.executable).with_name("placelog"), "doctor", f"--kubeconfig={kubeconfig}", "-o", "json"]
        command += [f"--data-dir={tmp_path}", f"--lease-namespace={NAMESPACE}", "--placeholder-namespace=spare", *flags]
        done = subprocess.run(command, env=clean_environment(), cwd=tmp_path, capture_output=True, text=True)
        checks = [one for one in json.loads(done.stdout)["checks"] if one["name"].startswith("rights")]
        return done.returncode, [
            (one["result"], one["message"].partition("resources: ")[2].partition(", so")[0])
            for one in checks
            if one["result"] != "ok"
        ]

    assert lacks() == (0, [])
    assert lacks("--config=config.yaml") == (
        1,
        [
            ("warning", "[nodes], verbs: [list]} cluster-wide"),
            ("warning", "[pods/resize], verbs: [patch]} cluster-wide"),
            ("warning", "[pods], verbs: [create]} cluster-wide"),
            ("warning", "[secrets], verbs: [list, create, delete]} in namespace placelog"),
            ("warning", "[nodes], verbs: [patch]} cluster-wide"),
            ("warning", "[pods], verbs: [patch]} cluster-wide"),
            ("failed", "[nodes], verbs: [patch]} cluster-wide"),
            ("failed", "[pods], verbs: [create]} in namespace spare"),  # it may list and evict everywhere
            ("failed", "[podtemplates], verbs: [list, create, delete]} in namespace spare"),
            ("failed", "[provisioningrequests], verbs: [list, create, delete]} in namespace spare"),
        ],
    )
