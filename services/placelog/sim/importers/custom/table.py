"""The kinds whose pods placelog can work out. A config's `workloadKinds` add rows, or replace them."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from placelog.model.workload_kinds import WorkloadKind
from placelog.sim.importers.custom import argo, jobs, ray, replicated, spark
from placelog.sim.importers.custom.objects import Custom, PodSet, Reader, Reading, follow, items, number, pod_set


class Row(NamedTuple):
    read: Reader
    suspend: str = "spec.suspend"
    periodic: bool = False  # it has pods only now and then
    ends: bool = True  # its status may say that it has finished


def _no_pods(custom: Custom, reading: Reading) -> Iterator[PodSet]:
    return iter(())


def _kubeflow(specs: str) -> Row:
    return Row(partial(jobs.kubeflow_job, specs), "spec.runPolicy.suspend")


_BUILT_IN = {
    ("batch", "CronJob"): Row(jobs.cron_job, periodic=True),
    ("argoproj.io", "Rollout"): Row(argo.rollout, "", ends=False),
    ("ray.io", "RayCluster"): Row(partial(ray.cluster, "spec")),
    ("ray.io", "RayService"): Row(ray.service),
    ("ray.io", "RayJob"): Row(partial(ray.job, "spec")),
    ("ray.io", "RayCronJob"): Row(partial(ray.job, "spec.jobTemplate"), periodic=True),
    ("kubeflow.org", "PyTorchJob"): _kubeflow("pytorchReplicaSpecs"),
    ("kubeflow.org", "TFJob"): _kubeflow("tfReplicaSpecs"),
    ("kubeflow.org", "MPIJob"): _kubeflow("mpiReplicaSpecs"),
    ("kubeflow.org", "XGBoostJob"): _kubeflow("xgbReplicaSpecs"),
    ("kubeflow.org", "PaddleJob"): _kubeflow("paddleReplicaSpecs"),
    ("kubeflow.org", "JAXJob"): _kubeflow("jaxReplicaSpecs"),
    ("kubeflow.org", "MXJob"): _kubeflow("mxReplicaSpecs"),
    ("trainer.kubeflow.org", "TrainJob"): Row(replicated.train_job),
    ("trainer.kubeflow.org", "TrainingRuntime"): Row(_no_pods, ""),
    ("trainer.kubeflow.org", "ClusterTrainingRuntime"): Row(_no_pods, ""),
    ("batch.volcano.sh", "Job"): Row(partial(jobs.volcano_job, "spec")),
    ("batch.volcano.sh", "CronJob"): Row(partial(jobs.volcano_job, "spec.jobTemplate.spec"), periodic=True),
    ("jobset.x-k8s.io", "JobSet"): Row(replicated.job_set),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): Row(replicated.leader_worker_set, "", ends=False),
    ("sparkoperator.k8s.io", "SparkApplication"): Row(partial(spark.application, "spec")),
    ("sparkoperator.k8s.io", "ScheduledSparkApplication"): Row(
        partial(spark.application, "spec.template"), periodic=True
    ),
}


def table(own: Iterable[WorkloadKind]) -> dict[tuple[str, str], Row]:
    """By API group and kind."""
    return _BUILT_IN | {(one.group, one.kind): Row(partial(_by_paths, one), one.suspend, ends=False) for one in own}


def _by_paths(kind: WorkloadKind, custom: Custom, reading: Reading) -> Iterator[PodSet]:
    gang, found = custom.name * kind.gang, False
    if (least := follow(custom.at, kind.min_member)).present:
        reading.gangs[gang] = {"minMember": number(least)}
    for pods in kind.pods:
        own_role = pods.template.removeprefix("spec.").removesuffix("template") * (len(kind.pods) > 1)
        for role, at in items(follow(custom.at, pods.each)) if pods.each else [(own_role, custom.at)]:
            if (template := follow(at, pods.template)).present or pods.each:
                found = True
                yield pod_set(f"{custom.name}-{role}", template, number(follow(at, pods.replicas)), gang=gang)
    if kind.pods and not found:
        reading.unread.append("has no pod template where the config's workloadKinds say")
