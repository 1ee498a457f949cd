"""Random pods and claims, under random rules: we admit, fill in and refuse what the real API server does."""

import json
import random
from collections import Counter

from msgspec.structs import replace

from placelog.engine import Sandbox
from placelog.model.config import Config
from placelog.model.facts import Upsert
from placelog.model.kinds import read_view
from placelog.model.read.admission import quota_amounts
from placelog.sim.admission import admit, object_refusal, with_unseen
from placelog.stack.client import ApiError
from tests.support.objects import pod
from tests.support.servers import wait_for

SEED, NAMESPACES, TRIES = 1, 24, 20
GPU = "example.com/gpu"
AMOUNTS = {
    "cpu": ("0", "100m", "250m", "0.5", "1", "2"),
    "memory": ("64Mi", "256Mi", "1G"),
    "ephemeral-storage": ("1Gi", "2Gi"),
}
CLASSES = [
    {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, **fields}
    for name, fields in (
        ("usual", {"value": 5, "globalDefault": True}),
        ("calm", {"value": 9, "preemptionPolicy": "Never"}),
    )
] + [
    {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "handler": "vm"}
    | {"overhead": {"podFixed": {"cpu": "250m", "memory": "100Mi"}}}
    | {"scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}}
]
BOUNDS = (
    {"type": "Container", "max": {"cpu": "1"}},
    {"type": "Container", "min": {"cpu": "200m", "memory": "100Mi"}},
    {"type": "Container", "default": {"cpu": "500m", "memory": "256Mi"}, "defaultRequest": {"cpu": "100m"}},
    {"type": "Container", "maxLimitRequestRatio": {"cpu": "2.5"}, "default": {"cpu": "1"}},
    {"type": "Container", "defaultRequest": {"cpu": "250m", "ephemeral-storage": "1Gi"}},
)
OTHER_BOUNDS = (
    {"type": "Pod", "max": {"cpu": "2"}},
    {"type": "Pod", "min": {"memory": "300Mi"}},
    {"type": "Pod", "maxLimitRequestRatio": {"cpu": "3"}},
)
CLAIM_BOUNDS = {"type": "PersistentVolumeClaim", "min": {"storage": "2Gi"}, "max": {"storage": "5Gi"}}
COMPUTE = {"pods": "6", "cpu": "3", "requests.cpu": "2500m", "limits.cpu": "5", "memory": "3Gi", "limits.memory": "3Gi"}
OTHER = {"count/pods": "7", f"requests.{GPU}": "2", "limits.ephemeral-storage": "3Gi", "ephemeral-storage": "4Gi"}
STORAGE = {"requests.storage": "9Gi", "persistentvolumeclaims": "3", "count/persistentvolumeclaims": "2"}
STORAGE |= {"fast.storageclass.storage.k8s.io/requests.storage": "4Gi"}
CAUSES = ("exceeded quota", "must specify", "usage per", "ratio", "no PriorityClass", "RuntimeClass", "limit")


def some(dice, amounts, most):
    return dict(dice.sample(sorted(amounts.items()), dice.randint(1, most)))


def rules(dice, namespace):
    def made(kind, name, spec):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}

    limits = [dice.choice(each) for each, odds in ((BOUNDS, 0.7), (OTHER_BOUNDS, 0.3)) if dice.random() < odds]
    yield made("LimitRange", "sizes", {"limits": limits + [CLAIM_BOUNDS] * dice.randint(0, 1)})
    hard = some(dice, OTHER, 3) | some(dice, STORAGE, 2) | (some(dice, COMPUTE, 2) if dice.random() < 0.5 else {})
    yield made("ResourceQuota", "all", {"hard": hard})
    need = {"scopeName": "PriorityClass", "operator": dice.choice(("In", "NotIn")), "values": ["usual"]}
    scope = dice.choice(("Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "CrossNamespacePodAffinity"))
    scoped = {"scopeSelector": {"matchExpressions": [need]}} if dice.random() < 0.3 else {"scopes": [scope]}
    hard = {"pods": "1"} | (some(dice, COMPUTE, 1) if scope != "BestEffort" and dice.random() < 0.4 else {})
    yield made("ResourceQuota", "scoped", {"hard": hard, **scoped})


def container(dice, name, **more):
    resources = {}
    for resource, sizes in AMOUNTS.items():
        low, high = sorted(dice.choices(range(len(sizes)), k=2), reverse=dice.random() < 0.03)
        ways = ((), (), (("requests", low),), (("limits", high),), (("requests", low), ("limits", high)))
        for key, index in dice.choice(ways):
            resources.setdefault(key, {})[resource] = sizes[index]
    if dice.random() < 0.15:
        resources.setdefault("limits", {})[GPU] = "2"
        resources.setdefault("requests", {})[GPU] = dice.choice("2221")
    return {"name": name, "image": "app", "resources": resources if dice.random() < 0.8 else {}, **more}


def random_pod(dice, name, namespace):
    term = {"topologyKey": "zone", "labelSelector": {}, "namespaces": [namespace]}
    extras = {
        "initContainers": [container(dice, "side", restartPolicy="Always"), container(dice, "init")][
            dice.randint(0, 1) :
        ],
        "priorityClassName": dice.choice(("calm", "calm", "usual", "none")),
        "runtimeClassName": dice.choice(("vm", "vm", "vm", "none")),
        "activeDeadlineSeconds": 60,
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "resources": {"requests": {"cpu": "2", "memory": "2G"}, "limits": {"cpu": "2", "memory": "2G"}},
    }
    spec = {key: value for key, value in extras.items() if dice.random() < 0.15}
    return pod(name, namespace, containers=[container(dice, f"c{n}") for n in range(dice.randint(1, 2))], **spec)


def random_claim(dice, name, namespace):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": dice.choice(("fast", "slow"))}
    spec["resources"] = {"requests": {"storage": dice.choice(("1Gi", "2Gi", "3Gi", "6Gi"))}}
    meta = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta, "spec": spec}


def view(manifest):
    return read_view(manifest["kind"], json.dumps(manifest).encode())


def with_uid(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"uid": "/".join(manifest["metadata"].values())}}


def attempt(kube, manifest):
    try:
        return kube.create(manifest), ""
    except ApiError as error:
        assert error.status in (403, 422), error
        return None, str(error)


def test_random_pods_and_claims_fare_as_on_a_real_server(kube):
    dice, names = random.Random(SEED), [f"admit-{n}" for n in range(NAMESPACES)]
    kube.create_all({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in [*names, "last"])
    written = [*CLASSES, *(rule for name in names for rule in rules(dice, name))]
    closed = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "closed", "namespace": "last"}}
    for rule in (*written, closed | {"spec": {"hard": {"pods": "0"}}}):
        stored = kube.create(rule)
        if rule["kind"] == "ResourceQuota":  # the controller's part; admission keeps the status from then on
            hard = rule["spec"]["hard"]
            kube.patch(stored, {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}}, subresource="status")
    wait_for(lambda: "exceeded quota" in attempt(kube, pod("probe", "last", runtimeClassName="vm"))[1])

    sandbox, seen = Sandbox(Config(), [view(with_uid(rule)) for rule in written]), Counter()
    for namespace in names:
        for number in range(TRIES):
            manifest = (random_claim if number % 4 == 0 else random_pod)(dice, f"o{number}", namespace)
            stored, real = attempt(kube, manifest)
            if manifest["kind"] == "Pod":
                ours, refusal, doubts, _ = admit(sandbox.state, with_uid(manifest))
                assert not doubts
            else:
                refusal = object_refusal(sandbox.state, ours := view(with_uid(manifest)))
            assert bool(refusal) == bool(real), (manifest, refusal, real)
            seen[manifest["kind"], next((cause for cause in CAUSES if cause in real), real)] += 1
            if stored:
                sandbox.tell(Upsert(ours))
            if stored and manifest["kind"] == "Pod":
                assert (ours.spec, ours.priority_class) == (view(stored).spec, view(stored).priority_class), manifest
    assert all(seen["Pod", cause] >= 3 for cause in ("", *CAUSES)), seen
    assert all(seen["PersistentVolumeClaim", cause] >= 3 for cause in ("", "exceeded quota", "usage per")), seen
    quotas = [one for one in kube.list("/api/v1/resourcequotas") if one["metadata"]["namespace"] in names]
    for quota in quotas:
        used = quota_amounts(quota["status"]["used"], "")
        sandbox.tell(Upsert(replace(view(quota), used={name: amount + 1 for name, amount in used.items()})))
    assert [set(quota.unseen.values()) for quota in with_unseen(sandbox.state)] == [{1}] * len(quotas)
