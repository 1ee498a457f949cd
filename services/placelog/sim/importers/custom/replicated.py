"""Kinds that repeat a group of pods: JobSets, the TrainJobs that become them, and LeaderWorkerSets."""

from collections.abc import Iterator

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import check, open_record
from placelog.inputs.text import printable
from placelog.sim.apiserver.admission import REQUIRED
from placelog.sim.importers.custom.jobs import GANG_SCHEDULERS, batch_job
from placelog.sim.importers.custom.objects import Custom, PodSet, Reading, append, items, number, pod_set, text, texts

_JOB_SET, _LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def job_set(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    return (pods for pods, _ in _jobs(custom, custom.at))


def _jobs(custom: Custom, at: Cursor) -> Iterator[tuple[PodSet, Cursor]]:
    """Each Job with its template. One that waits for another to complete is counted beside it."""
    check(at["spec"], open_record("replicatedJobs"))
    for role, item in items(at["spec"]["replicatedJobs"]):
        notes = texts(at["metadata"]["annotations"]) | texts(item["template"]["metadata"]["annotations"])
        for index in range(number(item["replicas"])):
            own = {"jobset-name": custom.name, "replicatedjob-name": role, "job-index": str(index)}
            labels = {_JOB_SET + key: value for key, value in own.items()}
            pods = batch_job(f"{custom.name}-{role}-{index}", item["template"]["spec"], labels)
            pods.spec.setdefault("completionMode", "Indexed")
            _own_domain(pods, notes.get(f"alpha.{_JOB_SET}exclusive-topology"), f"{_JOB_SET}job-key", pods.name)
            yield pods, item["template"]


def train_job(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec, trainer = custom.at["spec"], custom.at["spec"]["trainer"]
    kind, name = text(spec["runtimeRef"]["kind"], "ClusterTrainingRuntime"), text(spec["runtimeRef"]["name"])
    namespace = custom.namespace if kind == "TrainingRuntime" else custom.default_namespace
    runtime = reading.others.get((kind, f"{namespace}/{name}"))
    resources = trainer["resourcesPerNode"].value
    if runtime is None:
        reading.unread.append(f"takes its pod templates from {printable(f'{kind} {name}')}, which the files lack")
        least = trainer.holding({"spec": {"containers": [{"name": "node", "resources": resources}]}})
        yield pod_set(f"{custom.name}-node-0", least, number(trainer["numNodes"]), kind="Job")
        return
    if patches := [key for key in ("runtimePatches", "podTemplateOverrides", "podSpecOverrides") if spec[key].value]:
        reading.unread.append(f"has {patches[0]}, which placelog does not apply")
    policy = runtime["spec"]["mlPolicy"]
    nodes = number(trainer["numNodes"], number(policy["numNodes"]))
    launcher_is_node = policy["mpi"]["runLauncherAsNode"].value is True
    for pods, job in _jobs(custom, runtime["spec"]["template"]):
        is_trainer = job["metadata"]["labels"][_STEP].value == "trainer"
        is_node = pods.labels[f"{_JOB_SET}replicatedjob-name"] == "node" or (is_trainer and not policy["mpi"].present)
        if is_node:
            pods.count = pods.spec["completions"] = max(nodes - launcher_is_node, 1)
        if resources and (is_node or (is_trainer and launcher_is_node)):
            pods.template["spec"]["containers"] = [
                one | {"resources": resources} if one.get("name") == "node" else one
                for one in pods.template["spec"]["containers"]
            ]
        pods.gang = custom.name * runtime["spec"]["podGroupPolicy"].present
        yield pods


def leader_worker_set(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    group, notes = custom.at["spec"]["leaderWorkerTemplate"], texts(custom.at["metadata"]["annotations"])
    worker = group["workerTemplate"]
    leader = group["leaderTemplate"] if group["leaderTemplate"].present else worker
    is_gang = worker["spec"]["schedulerName"].value in GANG_SCHEDULERS
    volumes = [
        {"name": text(at["metadata"]["name"]), "ephemeral": {"volumeClaimTemplate": {"spec": at["spec"].get({})}}}
        for _, at in items(group["volumeClaimTemplates"])
    ]
    if f"{_LWS}subgroup-exclusive-topology" in notes:
        reading.unread.append("gives each subgroup a topology domain of its own, which placelog does not model")
    for index in range(number(custom.at["spec"]["replicas"])):
        name, labels = f"{custom.name}-{index}", {f"{_LWS}name": custom.name, f"{_LWS}group-index": str(index)}
        for pods in (
            pod_set(f"{name}-leader", leader, 1, labels | {f"{_LWS}worker-index": "0"}),
            pod_set(f"{name}-worker", worker, max(number(group["size"]) - 1, 0), labels),
        ):
            pods.gang = name * is_gang
            append(pods.template["spec"], "volumes", *volumes)
            _own_domain(pods, notes.get(f"{_LWS}exclusive-topology"), f"{_LWS}group-key", name)
            yield pods


def _own_domain(pods: PodSet, topology: str | None, label: str, group: str) -> None:
    """Exclusive placement: the group keeps to one domain, which no other such group may enter."""
    if not topology:
        return
    pods.template["metadata"]["labels"][label] = group
    ours = [{"key": label, "operator": "In", "values": [group]}]
    others = [{"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": [group]}]
    affinity = pods.template["spec"]["affinity"] = dict(pods.template["spec"].get("affinity") or {})
    for key, needs in (("podAffinity", ours), ("podAntiAffinity", others)):
        affinity[key] = dict(affinity.get(key) or {})
        append(affinity[key], REQUIRED, {"topologyKey": topology, "labelSelector": {"matchExpressions": needs}})
