"""The real kube-scheduler and volume controller give the answers that the volume cases expect of the engine."""

import re

from placelog.stack import ControllerManager, KubeScheduler
from tests.engine.volume_cases import CASES, cluster_of
from tests.support.servers import wait_for
from tests.support.storage import SELECTED_NODE

CLAIMS, VOLUMES = "/api/v1/persistentvolumeclaims", "/api/v1/persistentvolumes"
SCORED = re.compile(r'final score for pod" pod="default/([^"]+)" node="([^"]+)"')


def by_name(kube, path):
    return {item["metadata"]["name"]: item for item in kube.list(path)}


def answer(case, pod, claims):
    """The node, the volumes and the message; or None while kube-scheduler is not done with the pod."""
    for condition in pod["status"].get("conditions", ()):
        if condition["status"] == "False":
            return "", {}, re.match(r".*?\.(?= |$)", condition["message"])[0]
    volumes = {name: claims[name]["spec"].get("volumeName", "") for name in case.volumes}
    selected = {claims[name]["metadata"].get("annotations", {}).get(SELECTED_NODE) for name in case.volumes}
    node = pod["spec"].get("nodeName") or (len(selected) == 1 and selected.pop())
    return (node, volumes, "") if node else None


def test_kube_scheduler_agrees_with_every_case(apiserver, kube):
    def controller_is_done():
        phases = [item["status"]["phase"] for item in kube.list(VOLUMES)]
        return "Pending" not in phases and by_name(kube, CLAIMS)["lost"]["status"]["phase"] == "Lost"

    def answers():
        pods, claims = by_name(kube, "/api/v1/pods"), by_name(kube, CLAIMS)
        return {name: answer(case, pods[name], claims) for name, case in CASES.items()}

    kube.create_all([*cluster_of(*CASES.values()), *(case.pod for case in CASES.values())])
    claims = by_name(kube, CLAIMS)
    for name, made in by_name(kube, VOLUMES).items():
        # The controller calls a bound claim lost unless its volume has its UID.
        if "claimRef" in made["spec"] and name in claims:
            kube.patch(made, {"spec": {"claimRef": {"uid": claims[name]["metadata"]["uid"]}}})
    config = {"profiles": [{"schedulerName": "placelog"}], "percentageOfNodesToScore": 100}
    with ControllerManager(apiserver, ["persistentvolume-binder-controller"]):
        wait_for(controller_is_done, 60, 0.2)
        with KubeScheduler(apiserver, config, ["--vmodule=schedule_one=10"]) as scheduler:
            wait_for(lambda: all(answers().values()), 60, 0.2)
            found, scored = answers(), SCORED.findall(scheduler.log_path.read_text())
    for name, (node, volumes, message) in found.items():
        # A lone feasible node is not scored.
        feasible = sorted({each for pod, each in scored if pod == name}) or node.split()
        found[name] = (feasible, node, volumes, message)
    assert found == {
        name: (case.feasible, "".join(case.feasible[:1]), case.volumes, case.message) for name, case in CASES.items()
    }
