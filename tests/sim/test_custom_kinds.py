"""Operators' objects, autoscalers and kinds that are passed over, in simulate, what-if and scenarios."""

import copy
import json

import pytest

from placelog import whatif
from placelog.cli.ask.whatif_flags import manifests
from placelog.inputs.config import load_config
from placelog.model.config import Config
from placelog.runtime.errors import BadInput
from placelog.sim.simulate import simulate
from tests.cases.test_cases import run
from tests.sim import custom as make
from tests.sim.custom import OBJECTS, SECRET, custom, deployment, hpa, template
from tests.support.objects import node, pod

CACHE = custom("example.com/v1", "Cache", {"token": SECRET, "pools": {"hot": {"size": 2, "pod": template()}}})
CACHE_CONFIG = {"group": "example.com", "kind": "Cache", "gang": True}
CACHE_CONFIG["pods"] = [{"each": "spec.pools", "template": "pod", "replicas": "size"}]


@pytest.fixture
def file(tmp_path):
    def write(*objects):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        path.write_text("\n".join(json.dumps(one, indent=1) for one in objects))
        return str(path)

    return write


def cpus(simulation):
    return sorted(one.spec.requests["cpu"] / 1000 for one in simulation.cluster.pods)


def stored(manifest, owner=""):
    manifest = copy.deepcopy(manifest)
    manifest["metadata"]["uid"] = f"{manifest['kind']}-{manifest['metadata']['name']}"
    if owner:
        kind, name = owner.split("/")
        manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "uid": owner, "controller": True}]
    return manifest


def running(name, labels, owner, cpu):
    labels = dict(pair.split("=") for pair in labels.split(",") if pair)
    return stored(pod(name, cpu=cpu, node="n", labels=labels), owner)


def fit(base, *files, flags=()):
    return run("whatif", "fit", *files, "--from", base, *flags, "-o", "json").answer


@pytest.mark.parametrize("kind", OBJECTS)
def test_each_kind_gets_its_pods_once(kind, file):
    manifest, wanted, shown = OBJECTS[kind]
    exact, pods = node("n", cpu=sum(wanted)), [running(*one) for one in shown]
    for objects in ([manifest], [*pods, manifest], [*pods, stored(manifest), manifest]):
        result = simulate([file(exact, *objects)])
        assert (cpus(result), result.pending, result.cluster.passed_over) == (wanted, {}, {})
    dumped = simulate([file(exact, *pods, stored(manifest))])
    assert cpus(dumped) == ([1] if kind == "CronJob" else wanted)
    assert SECRET not in json.dumps(manifests([file(manifest)]))
    # A change that cannot be seen, as to env, would need room for these to roll. Spark's ask for more memory.
    rolls = kind in ("Rollout", "RayService", "LeaderWorkerSet", "SparkApplication")
    roomy = node("n", cpu=2 * sum(wanted)) if rolls else exact
    for base in ([exact], [roomy, *pods], [roomy, manifest]):
        assert fit(file(*base), file(manifest))["ok"]
    assert not fit(file(node("n", cpu=sum(wanted) - 0.1), *pods), file(manifest))["ok"]


def test_the_workloads_of_a_dumped_object_speak_for_it_until_a_manifest_does(file):
    own = stored(custom("apps/v1", "ReplicaSet", {"replicas": 2, "template": template()}, "x-5d9c"), "Rollout/x")
    dump = node("n"), stored(make.rollout(replicas=2)), own, running(*OBJECTS["Rollout"][2][0])
    assert cpus(simulate([file(*dump)])) == [1, 1]
    assert cpus(simulate([file(*dump, make.rollout(replicas=3))])) == [1, 1, 1]


@pytest.mark.parametrize(
    ("objects", "wanted"),
    [
        ([deployment(), hpa("Deployment", 3)], 3),
        ([hpa("Deployment", 3), deployment(replicas=1)], 3),
        ([deployment(replicas=20), hpa("Deployment", 3)], 9),
        ([deployment(replicas=0), hpa("Deployment", 3)], 0),
        ([deployment(), hpa("StatefulSet", 3)], 1),
        ([make.rollout(), hpa("Rollout", 4)], 4),
        ([make.lws(), hpa("LeaderWorkerSet", 3)], 6),
        (
            [
                deployment(),
                custom("keda.sh/v1alpha1", "ScaledObject", {"scaleTargetRef": {"name": "x"}, "minReplicaCount": 2}),
            ],
            2,
        ),
        ([make.rollout(template=None, replicas=3, workloadRef={"name": "x"}), deployment(replicas=0)], 3),
        ([make.rollout(template=None, replicas=3, workloadRef={"name": "x"}), deployment(replicas=2)], 5),
        ([make.rollout(template=None, workloadRef={"name": "x", "scaleDown": "onsuccess"}), deployment(replicas=2)], 1),
        ([custom("ray.io/v1", "RayCluster", make.ray(0, minReplicas=2, numOfHosts=4))], 9),
        ([custom("ray.io/v1", "RayCluster", make.ray(7, maxReplicas=3))], 4),
        ([custom("ray.io/v1", "RayCluster", make.ray(7, suspend=True))], 1),
        ([make.pytorch(runPolicy={"suspend": True})], 0),
        ([make.pytorch() | {"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}], 0),
        ([make.rollout() | {"status": {"conditions": [{"type": "Completed", "status": "True"}]}}], 1),
        ([make.spark(executor={}, dynamicAllocation={"enabled": True, "minExecutors": 5})], 6),
        ([make.spark(executor={}, sparkConf={"spark.executor.instances": "3"})], 4),
        (
            [
                {
                    "apiVersion": "batch/v1",
                    "kind": "CronJobList",
                    "items": [make.CRON_JOB | {"apiVersion": None, "kind": None}],
                }
            ],
            2,
        ),
    ],
)
def test_counts(objects, wanted, file):
    assert len(simulate([file(*objects)], ["1x99cpu,99Gi"]).settled.placements) == wanted


def test_spark_adds_its_overhead_to_sizes_in_the_jvms_units(file):
    executor = {
        "instances": 1,
        "memory": "10g",
        "coreRequest": "500m",
        "gpu": {"name": "nvidia.com/gpu", "quantity": 1},
    }
    app = make.spark(type="Python", driver={"memory": "512m"}, executor=executor)
    assert [one.spec.requests for one in simulate([file(app)]).cluster.pods] == [
        {"cpu": 1000, "memory": (512 + 384) << 20},
        {"cpu": 500, "memory": (10240 + 4096) << 20, "nvidia.com/gpu": 1},
    ]


def test_a_train_job_takes_its_runtimes_pods(file):
    step = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    jobs = [{"name": "node", "template": {"metadata": step, "spec": {"template": template()}}}]
    api, trainer = "trainer.kubeflow.org/v1alpha1", {"numNodes": 3, "resourcesPerNode": {"limits": {"cpu": 2}}}
    runtime = custom(api, "ClusterTrainingRuntime", {"template": {"spec": {"replicatedJobs": jobs}}}, "torch")
    job = custom(api, "TrainJob", {"runtimeRef": {"name": "torch"}, "trainer": trainer})
    whole, alone = simulate([file(job, runtime)]), simulate([file(job)])
    assert cpus(whole) == cpus(alone) == [2, 2, 2]
    assert not whole.cluster.unread and "ClusterTrainingRuntime torch, which the files lack" in alone.cluster.unread[0]


@pytest.mark.parametrize(
    ("manifest", "placed"),
    [
        (make.volcano(), 0),
        (make.volcano(minAvailable=2), 2),
        (make.pytorch(), 2),
        (make.pytorch(runPolicy={"schedulingPolicy": {"queue": "q"}}), 0),
        (custom("ray.io/v1", "RayCluster", make.ray()), 2),
        (custom("ray.io/v1", "RayCluster", make.ray(), labels={"ray.io/gang-scheduling-enabled": "true"}), 0),
        (make.spark(batchScheduler="volcano"), 0),
        (make.lws("volcano"), 2),
    ],
)
def test_what_asks_to_be_a_gang_is_one(manifest, placed, file):
    small = file(node("n", cpu=3.5))
    assert len(simulate([small, file(manifest)]).settled.placements) == placed
    assert len(fit(small, file(manifest))["placements"]) == placed


def test_missing_members_join_the_group_of_those_that_run(file):
    first = running("x-ps-0", "", "Job/x", 2)
    first["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "x-1234", "volcano.sh/task-spec": "ps"}
    assert len(simulate([file(node("n"), first, stored(make.volcano()))]).settled.placements) == 2
    assert len(simulate([file(node("n", cpu=3), first, stored(make.volcano()))]).pending) == 2


@pytest.mark.parametrize(
    "manifest",
    [
        make.job_set(annotations={"alpha.jobset.sigs.k8s.io/exclusive-topology": "topology.kubernetes.io/zone"}),
        make.lws(annotations={"leaderworkerset.sigs.k8s.io/exclusive-topology": "topology.kubernetes.io/zone"}),
    ],
)
def test_an_exclusive_group_needs_a_domain_of_its_own(manifest, file):
    assert [len(simulate([file(manifest)], [f"4x9cpu,9Gi,zones={zones}"]).pending) for zones in (1, 2)] == [2, 0]


def test_an_autoscaler_counts_wherever_it_and_its_workload_are(file):
    def pods(base, *objects):
        answer = fit(file(node("n", cpu=99), *base), file(*objects))
        return len(answer["placements"]), answer["ok"]

    assert pods([hpa("Deployment", 3)], deployment()) == (3, True)
    assert pods([deployment(replicas=5)], deployment(template=template(2)), hpa("Deployment", 3)) == (5, True)
    assert not fit(file(node("n"), deployment(replicas=2)), file(hpa("Deployment", 5)))["ok"]
    assert fit(file(node("n"), deployment(replicas=2)), file(hpa("Deployment", 4)))["ok"]


def service(cpu):
    return custom("ray.io/v1", "RayService", {"rayClusterConfig": make.ray(template=template(cpu))})


@pytest.mark.parametrize(
    ("workload", "needs"),
    [
        (lambda cpu: make.rollout(replicas=2, template=template(cpu)), 5),
        (lambda cpu: make.rollout(replicas=2, template=template(cpu), strategy={"canary": {"maxSurge": 0}}), 4),
        (lambda cpu: make.rollout(replicas=2, template=template(cpu), strategy={"blueGreen": {}}), 6),
        (service, 10),
    ],
)
def test_a_change_from_one_cpu_to_two_needs_the_room_of_its_strategy(workload, needs, file):
    answers = [fit(file(node("n", cpu=cpu), workload(1)), file(workload(2))) for cpu in (needs - 0.5, needs)]
    assert [(one["ok"], one["complete"]) for one in answers] == [(False, True), (True, True)]


def test_simulate_replaces_dumped_pods_that_a_manifest_changes(file):
    dump = file(node("n", cpu=5), *(running(f"x-w-worker-{n}", "", "RayCluster/x", 1) for n in "ab"))
    result = simulate([dump, file(custom("ray.io/v1", "RayCluster", make.ray(template=template(2))))])
    assert (cpus(result), len(result.pending)) == ([2, 2, 2], 1)


def test_a_config_adds_kinds_and_keeps_its_digest(file):
    harmless = {"group": "example.com", "kind": "Backup", "pods": []}
    config, app = file({"workloadKinds": [CACHE_CONFIG, harmless]}), file(CACHE, custom("example.com/v1", "Backup", {}))
    assert load_config(config).config.digest() == Config().digest()
    ran = run("simulate", app, "--nodes", "1x2cpu,1Gi", "--config", config, "-o", "json").json
    assert (list(ran["placements"]), "unread" in ran) == (["default/x-hot-0", "default/x-hot-1"], False)
    assert fit(file(node("n", cpu=2)), app, flags=["--config", config])["ok"]
    assert len(fit(file(node("n", cpu=1)), app, flags=["--config", config])["pending"]) == 2
    assert SECRET not in json.dumps(manifests([app], config))
    with pytest.raises(BadInput, match=r":\d+: workloadKinds\[0\].pods\[0\].template: write keys joined by dots"):
        load_config(file({"workloadKinds": [CACHE_CONFIG | {"pods": [{"template": "spec.pools[*].pod"}]}]}))


def test_only_what_could_change_the_answer_spoils_a_yes(file):
    hook = custom("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", None)
    harmless = [custom("v1", "ConfigMap", None), custom("monitoring.coreos.com/v1", "ServiceMonitor", {}), hook]
    assert fit(file(node("n"), *harmless), file(deployment(), *harmless))["ok"]
    database, injector = (
        custom("example.com/v1", "Database", {}),
        hook | {"webhooks": [{"rules": [{"resources": ["pods"]}]}]},
    )
    for other in (CACHE, database, injector, make.rollout(workloadRef={"name": "elsewhere"})):
        for answer in (
            fit(file(node("n")), file(deployment("web"), other)),
            fit(file(node("n")), file(other)),
            fit(file(node("n"), other), file(deployment("web"))),
            whatif.from_files(file(node("n"))).ask({"fit": [deployment("web"), other]})["answers"][0],
            whatif.from_files(file(node("n"))).ask({"drain": {"nodes": ["n"]}}, changes=[{"apply": [other]}])[
                "answers"
            ][0],
        ):
            assert (answer["ok"], answer["complete"]) == (False, False)
            assert answer["summary"].startswith(f"Cannot tell: {other['kind']} ")
        assert run("simulate", file(node("n"), other), "-o", "json").json["complete"] is False
        assert SECRET not in json.dumps(manifests([file(other)]))
    no = fit(file(node("n")), file(deployment(replicas=5), CACHE))
    assert (no["ok"], no["complete"]) == (False, True) and "holds a pod template" in no["notes"][-1]


def test_a_dump_shows_what_its_own_objects_led_to(file):
    def unread(*objects):
        return simulate([file(node("n"), running("other", "", "", 1), *objects)]).cluster.unread

    assert not unread(stored(custom("example.com/v1", "Database", {})))
    assert not unread(stored(CACHE), running("x-0", "", "Cache/x", 1))
    assert unread(stored(CACHE)) and unread(CACHE, running("x-0", "", "Cache/x", 1))


def test_a_fault_names_its_own_line(tmp_path):
    text = json.dumps(custom("ray.io/v1", "RayCluster", make.ray(template=template("lots"))), indent=1)
    (tmp_path / "ray.json").write_text(text)
    with pytest.raises(BadInput, match=f"ray.json:{text[: text.index('lots')].count(chr(10)) + 1}: "):
        simulate([tmp_path / "ray.json"])


@pytest.mark.parametrize("kind", OBJECTS)
def test_any_part_may_have_the_wrong_type(kind, file):
    def broken(value, wrong):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for inner in (wrong, *(() if key == "containers" else broken(value[key], wrong))):
                changed = copy.copy(value)
                changed[key] = inner
                yield changed

    refused = 0
    for manifest in (one for wrong in (7, [7], {"a": []}) for one in broken(OBJECTS[kind][0], wrong)):
        try:
            manifests([file(manifest)])
        except BadInput:
            refused += 1
    assert refused > 10


def test_too_many_sets_are_refused(file):
    group = make.lws()
    group["spec"]["replicas"] = 2**31 - 1
    with pytest.raises(BadInput, match="past the limit of 10,000"):
        simulate([file(group)])


def test_a_scenario_creates_scales_and_deletes_them(file):
    def target(kind, api):
        return {"typeMeta": {"kind": kind, "apiVersion": api}, "objectMeta": {"name": "x"}}

    more = {"patch": {"spec": {"pytorchReplicaSpecs": {"Worker": {"replicas": 4}}}}}
    operations = [
        {"createOperation": {"object": make.pytorch()}},
        {"patchOperation": target("PyTorchJob", "kubeflow.org/v1") | more},
        {"deleteOperation": target("PyTorchJob", "kubeflow.org/v1")},
        {"createOperation": {"object": make.volcano()}},
        {"deleteOperation": target("Job", "batch.volcano.sh/v1alpha1")},
        {"createOperation": {"object": make.rollout()}},
        {"createOperation": {"object": hpa("Rollout", 3)}},
        {"deleteOperation": target("Rollout", "argoproj.io/v1alpha1")},
        {"deleteOperation": target("RayCluster", "ray.io/v1")},
    ]
    start = file(node("n", cpu=99), running(*OBJECTS["RayCluster"][2][0]), stored(OBJECTS["RayCluster"][0]))
    counts = []
    for last in range(1, len(operations) + 1):
        steps = [one | {"step": step} for step, one in enumerate(operations[:last], 1)]
        scenario = file(custom("placelog.io/v1alpha1", "Scenario", {"operations": steps}))
        counts.append(run("scenario", "run", scenario, "--state", start, "-o", "json").json["counts"]["placed"] - 3)
    assert counts == [3, 5, 0, 3, 0, 1, 3, 0, -3]
