"""What keeps manifests from running though every pod has room: disks, quotas on objects, and immutable fields."""

from copy import deepcopy

import pytest

from placelog.cli.ask.whatif_flags import manifests
from placelog.runtime.errors import BadInput
from tests.sim import custom as make
from tests.sim.test_custom_kinds import run
from tests.support.objects import node, pod
from tests.whatif.releases import NODES, ONE_A_NODE, Files, changed, namespaced, quota, rolling, web
from tests.whatif.test_questions import owned

YES, NO, CANNOT_TELL = (True, True), (False, True), (False, False)
DATA = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
TOGETHER = DATA | {"affinity": {"podAffinity": ONE_A_NODE["affinity"]["podAntiAffinity"]}}
QUEUED = {"kueue.x-k8s.io/queue-name": "q"}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def verdict(answer):
    return answer["ok"], answer["complete"]


def fit(files, cluster, *release):
    """Through what the command sends."""
    return files.ask(cluster, fit=manifests([files.write("release.json", release)]))


def claim(name="data", size="1Gi", mode="ReadWriteOnce", **spec):
    spec |= {"accessModes": [mode], "resources": {"requests": {"storage": size}}}
    return namespaced("PersistentVolumeClaim", name, spec=spec)


def disk(driver="ebs.csi.aws.com", mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "capacity": {"storage": "1Gi"}, "csi": {"driver": driver, "volumeHandle": "v"}}
    return [namespaced("PersistentVolume", "pv", spec=spec), claim(mode=mode, volumeName="pv")]


@pytest.mark.parametrize(
    ("before", "storage", "wanted"),
    [
        (web(1, cpu="3", pod_spec=DATA), disk(), NO),
        (web(1, cpu="3", pod_spec=DATA), disk("nfs.csi.k8s.io"), YES),
        (web(1, cpu="3", pod_spec=DATA), disk(mode="ReadWriteMany"), YES),
        (web(1, cpu="3", pod_spec=DATA, strategy={"type": "Recreate"}), disk(), YES),
        (web(1, cpu="3", pod_spec=DATA, **rolling(maxUnavailable=1)), disk(), YES),
        (web(1, pod_spec=TOGETHER), disk(), YES),
    ],
)
def test_a_surge_pod_cannot_attach_the_old_pods_disk(files, before, storage, wanted):
    cluster = [*NODES, *storage, before]
    found = fit(files, cluster, changed(before))
    assert verdict(found) == wanted
    assert ("is stuck" in found["summary"] and "Multi-Attach" in found["pending"][0]["message"]) == (wanted == NO)
    assert bool(files.simulate(cluster, [changed(before)]).cluster.unread) == (wanted == NO)


@pytest.mark.parametrize(
    "storage",
    [disk(), [namespaced("StorageClass", "ebs", provisioner="ebs.csi.aws.com"), claim(storageClassName="ebs")]],
)
def test_replicas_share_a_disk_only_on_one_node(files, storage):
    apart, cluster = web(2, cpu="3", pod_spec=DATA), [*NODES, *storage]
    found = fit(files, NODES, *storage, apart)
    assert (verdict(found), len(found["placements"]), len(found["pending"])) == (NO, 1, 1)
    assert files.ask(cluster, replicas={"manifests": [apart]})["replicas"]["more"] == 1
    assert "Multi-Attach" in files.simulate(cluster, [apart]).cluster.unread[0]
    assert not files.ask(cluster, changes=[{"apply": [apart]}])["ok"]
    assert verdict(fit(files, cluster, web(2, pod_spec=TOGETHER))) == YES


def test_a_disk_that_is_shared_by_the_schedulers_choice_is_no_yes(files):
    cluster, both = [node("large", cpu=64, memory="999Gi"), node("small", cpu=1), *disk()], web(2, pod_spec=DATA)
    for found in (fit(files, cluster, both), files.ask(cluster, replicas={"manifests": [both], "limit": 2})):
        assert verdict(found) == CANNOT_TELL and "happens to choose large" in found["summary"]


def test_a_suspended_job_counts_if_kueue_will_resume_it_and_is_named_if_not(files):
    for large in (web(1, "Job", "64", suspend=True), make.pytorch(64, runPolicy={"suspend": True})):
        found = fit(files, NODES, large, make.deployment("other"))
        assert found["ok"] and sum(note.startswith("Suspended") for note in found["notes"]) == 1
        with pytest.raises(BadInput, match=r"create no pod\. Suspended"):
            fit(files, NODES, large)
        large["metadata"]["labels"] = QUEUED
        assert verdict(fit(files, NODES, large)) == NO and files.simulate(NODES, [large]).pending
    assert "is paused" in fit(files, NODES, web(paused=True))["notes"][0]


def test_an_elastic_job_needs_its_minimum(files):
    assert len(fit(files, NODES, make.pytorch(1, elasticPolicy={"minReplicas": 4}))["placements"]) == 4


@pytest.mark.parametrize(("cpu", "wanted"), [(11, CANNOT_TELL), (12, YES)])
def test_an_operators_changed_pods_must_fit_beside_the_old(files, cpu, wanted):
    assert verdict(fit(files, [node("n", cpu=cpu), make.lws()], make.lws())) == wanted


def test_so_must_those_of_a_resized_ray_cluster(files):
    before, after = (make.custom("ray.io/v1", "RayCluster", make.ray(template=make.template(cpu))) for cpu in (1, 2))
    found = [verdict(fit(files, [node("n", cpu=cpu), before], after)) for cpu in (5, 6, 10)]
    assert found == [NO, CANNOT_TELL, YES]


def service(name, kind, ports=1, **spec):
    return namespaced("Service", name, spec={"type": kind, "ports": [{"port": 80 + n} for n in range(ports)], **spec})


@pytest.mark.parametrize(
    ("name", "new", "wanted"),
    [
        ("services.loadbalancers", service("new", "LoadBalancer"), NO),
        ("services.loadbalancers", service("old", "LoadBalancer"), YES),
        ("services.nodeports", service("new", "NodePort"), NO),
        ("services.nodeports", service("old", "LoadBalancer", 2), NO),
        ("services.nodeports", service("new", "LoadBalancer", allocateLoadBalancerNodePorts=False), YES),
        ("secrets", namespaced("Secret"), CANNOT_TELL),
        ("secrets", namespaced("ConfigMap"), YES),
        ("count/ingresses.networking.k8s.io", make.custom("networking.k8s.io/v1", "Ingress", {}), CANNOT_TELL),
        (
            "count/networkpolicies.networking.k8s.io",
            make.custom("networking.k8s.io/v1", "NetworkPolicy", {}),
            CANNOT_TELL,
        ),
    ],
)
def test_a_full_quota_on_objects(files, name, new, wanted):
    def cluster(most):
        old = service("old", "LoadBalancer")
        old["metadata"]["uid"] = "old"
        return [*NODES, old, quota({name: most}) | {"status": {"used": {name: "1"}}}]

    assert verdict(fit(files, cluster("1"), web(), new)) == wanted
    assert verdict(fit(files, cluster("2"), web(), new)) == YES
    assert bool(files.simulate(cluster("1"), [new]).cluster.unread) == (wanted == CANNOT_TELL)


SET, JOB = web(0, "StatefulSet", volumeClaimTemplates=[claim()]), web(1, "Job") | {"status": {"succeeded": 1}}


@pytest.mark.parametrize(
    ("before", "change", "field"),
    [
        (SET, {"volumeClaimTemplates": [claim(size="5Gi")]}, "volumeClaimTemplates"),
        (SET, {"volumeClaimTemplates": [claim(size="1024Mi", volumeMode="Filesystem")]}, ""),
        (SET, {"serviceName": "other"}, "serviceName"),
        (SET, {"podManagementPolicy": "Parallel"}, "podManagementPolicy"),
        (SET, {"podManagementPolicy": "OrderedReady"}, ""),
        (web(0), {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}, "selector"),
        (JOB, changed(JOB)["spec"], "template"),
        (JOB, web(1, "Job", "1000m")["spec"], ""),
    ],
)
def test_some_fields_cannot_change(files, before, change, field):
    after = {key: deepcopy(part) for key, part in before.items() if key != "status"}
    after["spec"] |= change
    cluster = [*NODES, before | {"metadata": before["metadata"] | {"uid": "dumped"}}]
    found = fit(files, cluster, after, make.deployment())
    assert found["ok"] == (not field) and (f"its {field} cannot change" in found["summary"]) == bool(field)
    assert bool(files.simulate(cluster, [after]).cluster.unread) == bool(field)


def test_what_a_real_server_fills_in_is_no_change(kube, files):
    job = changed(web(1, "Job", "0.5", {"restartPolicy": "Never"}))
    job["spec"] = {"template": job["spec"]["template"]}
    written = [changed(SET, cpu="0.5"), job]
    assert verdict(fit(files, [*NODES, *map(kube.create, written)], *written)) == YES


def test_a_hook_is_deleted_before_it_is_created_again(files):
    hook = changed(web(1, "Job"))
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-upgrade"}
    assert fit(files, [*NODES, JOB], hook)["ok"]


@pytest.mark.parametrize(
    ("selected", "on", "fits"),
    [({"pool": "a"}, 3, False), ({"pool": "a"}, 2, True), ({"beta.kubernetes.io/os": "linux"}, 3, False)],
)
def test_a_new_node_runs_the_daemons_that_select_what_every_node_has(files, selected, on, fits):
    nodes = [node(f"n{number}", cpu=2, labels=selected if number < on else {}) for number in range(3)]
    cluster = [*nodes, web(kind="DaemonSet", pod_spec={"nodeSelector": selected}), pod("large", cpu=3.5)]
    assert files.ask(cluster, scale_up={"groups": [{"name": "g", "max": 1, "size": "4cpu,16Gi"}]})["ok"] == fits


def test_a_dump_without_claims_cannot_tell_of_a_drain(files):
    user = owned(pod("db-0", cpu=1, node="n0"), "StatefulSet", "db")
    user["spec"] |= DATA
    found = files.ask([*NODES, user], drain={"nodes": ["n0"]})
    assert verdict(found) == CANNOT_TELL and [one["kind"] for one in found["blockers"]] == ["volume"]
    assert "kubectl get pvc" in files.simulate([*NODES, user], []).cluster.notes[0]


def test_manifests_without_a_namespace_take_that_of_the_flag(files):
    elsewhere = make.deployment("y")
    elsewhere["metadata"]["namespace"] = "own"
    flags = (
        files.write("app.json", [web(1), make.CRON_JOB, elsewhere]),
        "--nodes=1x9cpu,9Gi",
        "-n",
        "shop",
        "-o",
        "json",
    )
    wanted = {"shop/web-0", "shop/x-0", "shop/x-1", "own/y-0"}
    assert set(run("simulate", *flags).json["placements"]) == wanted
    assert {one["pod"] for one in run("whatif", "fit", *flags).json["answers"][0]["placements"]} == wanted
