"""A small cluster with a past: pods bound, preempted, replaced and stuck for every kind of reason."""

from placelog.model.pod import GANG_LABEL
from tests.query.rig import running
from tests.support.objects import node, pod

ZONE = "topology.kubernetes.io/zone"
HOST = "kubernetes.io/hostname"
SPOT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}


def on(name):
    return {"nodeSelector": {HOST: name}}


def avoiding(app, **more):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST, **more}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def listening(port):
    return [{"name": "main", "image": "nginx", "ports": [{"containerPort": port, "hostPort": port}]}]


def of_deployment(manifest, name):
    manifest["metadata"].setdefault("labels", {})["pod-template-hash"] = "5d9c"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-5d9c", "uid": name, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def gang(name, size, cpu, **spec):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {"minMember": size}}
    members = [pod(f"{name}-{n}", "shop", cpu=cpu, labels={GANG_LABEL: name}, **spec) for n in range(size)]
    return [group | {"metadata": {"name": name, "namespace": "shop"}}, *members]


def priority_class(name, value):
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}


def nodes():
    cordoned = node("cordoned", cpu=6, labels={ZONE: "z2"})
    cordoned["spec"]["unschedulable"] = True
    return [
        node("a", labels={ZONE: "z1", "disk": "hdd"}),
        node("b", labels={ZONE: "z1"}),
        node("c", cpu=2, labels={ZONE: "z1"}),
        node("spot-1", cpu=8, labels={ZONE: "z2", "disk": "ssd"}, taints=[SPOT]),
        node("spot-2", cpu=8, labels={ZONE: "z2", "disk": "ssd"}, taints=[SPOT]),
        cordoned,
    ]


async def play(directory, db=None):
    """Every name in the namespace `vault`, and its labels, hold the word "secret"."""
    async with running(directory, *nodes(), priority_class("high", 100), db=db) as rig:
        await rig.put(pod("secret-keeper", "vault", cpu="1500m", labels={"app": "secret-app"}, **on("a")))
        await rig.put(of_deployment(pod("web-1", "shop", cpu=1, labels={"app": "web"}), "web"))
        await rig.put(pod("victim", "shop", cpu=2, **on("c")))
        await rig.put(pod("secret-boss", "vault", cpu=1, priorityClassName="high", priority=100, **on("c")))
        await rig.put(pod("secret-victim", "vault", cpu=1, **on("c")))
        await rig.put(pod("boss", "shop", cpu=1, priorityClassName="high", priority=100, **on("c")))
        await rig.put(pod("db-0", "shop", **on("a")))
        rig.cluster.delete("Pod", "shop", "db-0")
        await rig.reaches("shop/db-0", "gone")
        await rig.put(pod("db-0", "shop", **on("b")))
        repels = avoiding("shy", namespaces=["shop"])
        await rig.put(pod("secret-listener", "vault", containers=listening(80), affinity=repels, **on("a")))
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spread["labelSelector"] = {"matchLabels": {"app": "web"}}
        stuck = [
            pod("big", "shop", cpu=4),
            pod("huge", "shop", cpu=5, nodeSelector={"disk": "nvme"}),
            pod("port", "shop", containers=listening(80), labels={"app": "shy"}, **on("a")),
            pod("loner", "shop", affinity=avoiding("web"), **on("b")),
            pod("nosy", "shop", affinity=avoiding("x", namespaces=["vault"], labelSelector={}), **on("a")),
            of_deployment(pod("web-2", "shop", labels={"app": "web"}, topologySpreadConstraints=[spread]), "web"),
            pod("claimer", "shop", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
            pod("secret-big", "vault", cpu=4),
            *gang("train", 3, 2),
        ]
        await rig.add(*stuck, pod("stray", "shop", scheduler="default-scheduler"))
        await rig.put(pod("gated", "shop", schedulingGates=[{"name": "example.com/quota"}]), "gated")
        await rig.reaches("shop/train-2", "unschedulable")
        await rig.reaches("shop/stray", "other-scheduler")
