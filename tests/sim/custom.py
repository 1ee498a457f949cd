"""Operators' objects, small, each with the pods that its operator makes of it."""

SECRET = "hunter2"


def template(cpu=1, **spec):
    container = {"name": "node", "image": "nginx", "resources": {"requests": {"cpu": cpu}}}
    container |= {"env": [{"name": "KEY", "value": SECRET}], "command": [SECRET], "args": [SECRET]}
    return {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [container], **spec}}


def custom(api, kind, spec, name="x", **meta):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **meta}, "spec": spec}


def deployment(name="x", **spec):
    return custom("apps/v1", "Deployment", {"template": template(), **spec}, name)


def hpa(kind, least, most=9, name="x"):
    spec = {"scaleTargetRef": {"kind": kind, "name": name}, "minReplicas": least, "maxReplicas": most}
    return custom("autoscaling/v2", "HorizontalPodAutoscaler", spec, name)


def rollout(**spec):
    spec = {"selector": {"matchLabels": {"app": "x"}}, "template": template(), "strategy": {"canary": {}}} | spec
    return custom("argoproj.io/v1alpha1", "Rollout", spec)


def ray(workers=2, **group):
    head = {"template": template(2), "rayStartParams": {"redis-password": SECRET}}
    groups = [{"groupName": "w", "replicas": workers, "template": template(), **group}]
    return {"headGroupSpec": head, "workerGroupSpecs": groups}


def pytorch(workers=2, **spec):
    roles = {"Master": {"template": template(2)}, "Worker": {"replicas": workers, "template": template()}}
    return custom("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": roles, **spec})


def volcano(**spec):
    tasks = [{"name": "ps", "replicas": 1, "template": template(2)}, {"replicas": 2, "template": template()}]
    return custom("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks, **spec})


def job_set(**meta):
    job = {"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 2, "template": template()}}}
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": [job]}, **meta)


def lws(scheduler=None, **meta):
    group = {"size": 2, "leaderTemplate": template(2), "workerTemplate": template(schedulerName=scheduler)}
    return custom(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", {"replicas": 2, "leaderWorkerTemplate": group}, **meta
    )


def spark(**spec):
    roles = {"driver": {"cores": 2, "envVars": {"KEY": SECRET}}, "executor": {"instances": 2, "javaOptions": SECRET}}
    return custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", {"arguments": [SECRET], **roles, **spec})


CRON_JOB = custom("batch/v1", "CronJob", {"jobTemplate": {"spec": {"parallelism": 2, "template": template()}}})
_RAY = [("head-abcde", "ray.io/node-type=head"), ("w-worker-abcde", "ray.io/node-type=worker,ray.io/group=w")]
_LWS = "leaderworkerset.sigs.k8s.io/name=x,leaderworkerset.sigs.k8s.io/group-index=1"
# Each with the CPUs of its pods, and some of them as a dump shows them: name, labels, owner and CPUs.
OBJECTS = {
    "CronJob": (CRON_JOB, [1, 1], [("x-29000000-abcde", "", "Job/x-29000000", 1)]),
    "Rollout": (rollout(replicas=3), [1, 1, 1], [("x-5d9c-abcde", "app=x", "ReplicaSet/x-5d9c", 1)]),
    "RayCluster": (custom("ray.io/v1", "RayCluster", ray()), [1, 1, 2], [(*_RAY[1], "RayCluster/x", 1)]),
    "RayService": (
        custom("ray.io/v1", "RayService", {"rayClusterConfig": ray(), "serveConfigV2": SECRET}),
        [1, 1, 2],
        [(*_RAY[0], "RayCluster/x-raycluster-abcde", 2)],
    ),
    "RayJob": (
        custom("ray.io/v1", "RayJob", {"rayClusterSpec": ray(), "entrypoint": SECRET}),
        [0.5, 1, 1, 2],
        [(*_RAY[1], "RayCluster/x-abcde", 1), ("x-fghij", "", "Job/x", 0.5)],
    ),
    "PyTorchJob": (pytorch(), [1, 1, 2], [("x-worker-1", "", "PyTorchJob/x", 1)]),
    "Volcano": (volcano(), [1, 1, 2], [("x-ps-0", "", "Job/x", 2)]),
    "JobSet": (job_set(), [1, 1, 1, 1], [("x-w-1-0-abcde", "", "Job/x-w-1", 1)]),
    "LeaderWorkerSet": (
        lws(),
        [1, 1, 2, 2],
        [
            ("x-1", f"{_LWS},leaderworkerset.sigs.k8s.io/worker-index=0", "StatefulSet/x", 2),
            ("x-1-1", f"{_LWS},leaderworkerset.sigs.k8s.io/worker-index=1", "StatefulSet/x-1", 1),
        ],
    ),
    "SparkApplication": (
        spark(),
        [1, 1, 2],
        [
            ("x-driver", "", "SparkApplication/x", 2),
            ("pi-exec-1", "sparkoperator.k8s.io/app-name=x,spark-role=executor", "Pod/x-driver", 1),
        ],
    ),
}
