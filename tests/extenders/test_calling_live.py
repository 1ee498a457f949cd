"""placelog calls extenders on a real API server, with real kube-scheduler as the judge."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from placelog.stack import KubeScheduler, free_port
from tests.extenders.hosting import Hosted, names_in, passing
from tests.support.live import Installation, bound_pods, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "extender"
WIDGET = "example.com/widget"
VERBS = ("filter", "prioritize", "preempt", "bind")


def routes(kube):
    """Never n0; the pod's label says which node is best; evictions only on n2."""

    def keep_off_n0(request):
        return passing(request, lambda name: name != "n0", FailedAndUnresolvableNodes={"n0": "it is haunted"})

    def prioritize(request):
        best = request["Pod"]["metadata"].get("labels", {}).get("best")
        return [{"Host": name, "Score": 10 * (name == best)} for name in names_in(request)]

    def preempt(request):
        pods = (request["NodeNameToMetaVictims"] or request["NodeNameToVictims"])["n2"]["Pods"]
        return {
            "NodeNameToMetaVictims": {
                "n2": {"Pods": [{"UID": one.get("UID") or one["metadata"]["uid"]} for one in pods]}
            }
        }

    def bind(request):
        binding = {
            "metadata": {"name": request["PodName"], "uid": request["PodUID"]},
            "target": {"name": request["Node"]},
        }
        kube.request("POST", f"/api/v1/namespaces/{request['PodNamespace']}/pods/{request['PodName']}/binding", binding)
        return {}

    shared = {"filter": keep_off_n0, "prioritize": prioritize, "preempt": preempt, "bind": bind}
    return {f"{form}/{verb}": route for form in ("whole", "names", "widgets") for verb, route in shared.items()}


def scene(kube, host):
    """The placements, the message of a pod that the extender keeps off its only node, and the requests."""
    uids = {}

    def create(name, **spec):
        created = kube.create(pod(name, scheduler="ours", **spec))
        uids[created["metadata"]["uid"]] = f"uid of {name}"
        return created

    for name, best in (("a", "n3"), ("b", "n1"), ("c", "n2")):
        wait_until_bound(kube, create(name, cpu=3, labels={"best": best}))
    widget = {"name": "main", "image": "nginx", "resources": {"limits": {WIDGET: "1"}}}
    wait_until_bound(kube, create("widget", containers=[widget], labels={"best": "n3"}))
    urgent = create("urgent", cpu=3, priorityClassName="high")
    victim = wait_for(lambda: [one for one in kube.list("/api/v1/pods") if "deletionTimestamp" in one["metadata"]], 60)
    kube.delete(victim[0] | {"apiVersion": "v1", "kind": "Pod"}, force=True)
    wait_until_bound(kube, urgent)
    message = wait_until_unschedulable(kube, create("haunted", nodeSelector={"kubernetes.io/hostname": "n0"}))[
        "message"
    ]
    placements = bound_pods(kube)
    first = {}
    for path, request in host.requests:
        text = json.dumps(request)
        for uid, stand_in in uids.items():
            text = text.replace(uid, stand_in)
        # How often a pending pod is retried is each scheduler's own affair.
        first.setdefault(
            (path, request.get("PodName") or request["Pod"]["metadata"]["name"]), _steady(json.loads(text))
        )
    return placements, message, first


def _steady(value, key=""):
    """Without what differs between two runs of one scheduler."""
    if isinstance(value, list):
        items = [_steady(item) for item in value]
        return (
            sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if key in ("items", "NodeNames") else items
        )
    if not isinstance(value, dict):
        return value
    passing_keys = (
        "resourceVersion",
        "creationTimestamp",
        "lastTransitionTime",
        "managedFields",
        "volumes",
        "volumeMounts",
    )
    if key == "Pod" and value["metadata"]["name"] == "urgent":
        passing_keys += ("status",)  # whether it is yet marked Unschedulable
    return {name: _steady(inner, name) for name, inner in value.items() if name not in passing_keys}


def test_one_extender_serves_both_schedulers_alike(apiserver, kube, tmp_path):
    kube.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
    )
    kube.create_all([node(f"n{index}") for index in range(4)])
    with Hosted(routes(kube)) as host:
        verbs = {f"{verb}Verb": verb for verb in VERBS[:3]} | {"weight": 10}
        widgets = [{"name": WIDGET, "ignoredByScheduler": True}]
        config = {
            "profiles": [{"schedulerName": "ours"}],
            "extenders": [
                {"urlPrefix": f"{host.url}/names/", "nodeCacheCapable": True, "ignorable": True, **verbs},
                {"urlPrefix": f"{host.url}/whole", "bindVerb": "bind", **verbs},
                {"urlPrefix": f"{host.url}/widgets", "managedResources": widgets, **verbs},
            ],
        }
        with KubeScheduler(apiserver, config) as scheduler:
            (tmp_path / "config.json").write_text((scheduler.directory / "config.json").read_text())
            expected = scene(kube, host)
        kube.request("DELETE", "/api/v1/namespaces/default/pods", {"gracePeriodSeconds": 0})
        host.requests.clear()
        with Installation(tmp_path, apiserver.kubeconfig, config=tmp_path / "config.json") as ours:
            ours.start("run")
            found = scene(kube, host)
            assert ours.stop("run") == 0
    assert "Cannot follow nodes" not in ours.output("run")
    assert {path.partition("/")[2] for path, _ in expected[2]} == set(VERBS)
    assert expected[0] == {"default/a": "n3", "default/b": "n1", "default/widget": "n3", "default/urgent": "n2"}
    assert found[:2] == expected[:2]
    assert found[2].keys() == expected[2].keys()
    for key, request in expected[2].items():
        assert found[2][key] == request, key
    assert {row["pod"] for row in ours.json("history", "--limit", 0) if row["outcome"] == "bound"} >= set(found[0])
    assert ours.json("replay", "--verify")["mismatches"] == 0


@contextmanager
def sample_extender(port):
    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    process = subprocess.Popen([sys.executable, EXAMPLE / "extender.py", str(port)])
    try:
        wait_for(listens)
        yield
    finally:
        process.kill()
        process.wait()


def test_the_sample_extender_and_why_prioritize_was_skipped(apiserver, kube, tmp_path):
    labels = {"closed": {"maintenance": "true", "price": "0"}, "cheap": {"price": "1"}, "dear": {"price": "9"}}
    kube.create_all([node(name, cpu=4 if name == "cheap" else 8, labels=its) for name, its in labels.items()])
    port, config = free_port(), tmp_path / "config.yaml"
    with (
        sample_extender(port),
        Hosted({"filter": passing, "prioritize": []}) as second,
        Installation(tmp_path, apiserver.kubeconfig, config=config) as ours,
    ):
        config.write_text(
            (EXAMPLE / "calling.yaml").read_text().replace("8890", str(port))
            + f"- {{urlPrefix: '{second.url}', filterVerb: filter, prioritizeVerb: prioritize, weight: 1}}\n"
        )
        ours.start("run")
        assert "FAILED" not in ours.run("config", "check", "--probe").stdout
        assert wait_until_bound(kube, kube.create(pod("small", cpu=1))) == "cheap"
        second.requests.clear()
        assert wait_until_bound(kube, kube.create(pod("large", cpu=6))) == "dear"
        assert [path for path, _ in second.requests] == ["filter"]
        assert ours.stop("run") == 0
    why = ours.json("why", "default/large", "--all-nodes")
    objections = {one["node"]: [its["reason"] for its in one["objections"]] for one in why["node_table"]["nodes"]}
    assert objections == {"dear": [], "cheap": ["Insufficient cpu"], "closed": ["node(s) were under maintenance"]}
    calls = why["extenders"]
    assert [call["answer"] for call in calls if call["verb"] == "filter"] == [
        "passed 1 of 2 node(s)",
        "passed 1 of 1 node(s)",
    ]
    assert [call["skipped"] for call in calls if call["verb"] == "prioritize"] == ["only one node is feasible"] * 2
    report = ours.json("replay", "--verify")
    assert report["mismatches"] == 0 and report["decisions"] >= 2
