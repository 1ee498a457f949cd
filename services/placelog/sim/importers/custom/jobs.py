"""CronJobs, and the jobs of Kubeflow's training operator and of Volcano."""

from collections.abc import Iterator

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import check, open_record
from placelog.sim.importers.custom.objects import (
    Custom,
    PodSet,
    Reading,
    append,
    follow,
    items,
    number,
    pod_set,
    text,
)

GANG_SCHEDULERS = ("volcano", "scheduler-plugins-scheduler")
_OF_A_JOB = ("completions", "completionMode", "backoffLimit", "backoffLimitPerIndex", "podFailurePolicy")


def batch_job(name: str, spec: Cursor, labels: dict[str, str]) -> PodSet:
    count = number(spec["parallelism"])
    more = {key: spec[key].value for key in _OF_A_JOB if spec[key].present}
    return pod_set(
        name, spec["template"], min(count, number(spec["completions"], count)), labels, kind="Job", spec=more
    )


def cron_job(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    yield batch_job(custom.name, custom.at["spec"]["jobTemplate"]["spec"], {})


def kubeflow_job(specs: str, custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec = custom.at["spec"]
    check(spec, open_record(specs))
    policy, roles = spec["runPolicy"]["schedulingPolicy"], list(items(spec[specs]))
    is_gang = policy.present or any(at["template"]["spec"]["schedulerName"].value in GANG_SCHEDULERS for _, at in roles)
    if policy["minAvailable"].present:
        reading.gangs[custom.name] = {"minMember": number(policy["minAvailable"])}
    counts, elastic = {role: number(at["replicas"]) for role, at in roles}, spec["elasticPolicy"]
    if "Worker" in counts:  # a master counts toward the minimum, unless an HPA scales the workers
        masters = 0 if elastic["metrics"].value else counts.get("Master", 0)
        counts["Worker"] = max(counts["Worker"], number(elastic["minReplicas"], 0) - masters)
    for role, at in roles:
        labels = {"training.kubeflow.org/job-name": custom.name, "training.kubeflow.org/replica-type": role.lower()}
        yield pod_set(f"{custom.name}-{role}", at["template"], counts[role], labels, gang=custom.name * is_gang)


def volcano_job(path: str, custom: Custom, reading: Reading) -> Iterator[PodSet]:
    spec, volumes = follow(custom.at, path), []
    check(spec, open_record("tasks"))
    for place, at in items(spec["volumes"]):
        claim = text(at["volumeClaimName"], f"{custom.name}-pvc-{place}")
        volumes.append({"name": f"job-volume-{place}", "persistentVolumeClaim": {"claimName": claim}})
        if at["volumeClaim"].present:
            reading.claims.append({"metadata": {"name": claim}, "spec": at["volumeClaim"].value})
    least = {}
    for index, (_, at) in enumerate(items(spec["tasks"])):
        task, count = text(at["name"], f"default{index}"), number(at["replicas"], 0)
        least[task] = number(at["minAvailable"], count)
        labels = {"volcano.sh/job-name": custom.name, "volcano.sh/task-spec": task}
        pods = pod_set(f"{custom.name}-{task}", at["template"], count, labels, gang=custom.name)
        own = pods.template["spec"]
        own["schedulerName"] = own.get("schedulerName") or text(spec["schedulerName"], "volcano")
        own["priorityClassName"] = own.get("priorityClassName") or text(spec["priorityClassName"]) or None
        append(own, "volumes", *volumes)
        if at["partitionPolicy"].present:
            reading.unread.append("has a partitionPolicy, which placelog does not implement")
        yield pods
    reading.gangs[custom.name] = {
        "minMember": number(spec["minAvailable"], 0) or sum(least.values()),
        "minTaskMember": least,
        "networkTopology": spec["networkTopology"].value,
    }
