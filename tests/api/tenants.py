"""Two tenants whose pods get in each other's way. All that is the second's alone has SECRET in its name."""

from tests.support.live import wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.storage import claim, storage_class, volume

SECRET = "zq7"
MINE, THEIRS = "team", f"{SECRET}-vault"
HOST = "kubernetes.io/hostname"
NODES = [f"n{number}" for number in range(1, 6)]
QUEUES = [{"name": "shared", "namespaces": [MINE, THEIRS]}, {"name": "spare", "namespaces": [THEIRS]}]
_RBAC = "rbac.authorization.k8s.io"


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def grant(kube, account, resource, verb="list", within=None, group=""):
    """Returns the binding."""
    scope = "" if within else "Cluster"
    metadata = {"name": f"{account}-{resource}"} | ({"namespace": within} if within else {})
    base = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
    rule = {"apiGroups": [group], "resources": [resource], "verbs": [verb]}
    kube.create(base | {"kind": f"{scope}Role", "rules": [rule]})
    role = {"apiGroup": _RBAC, "kind": f"{scope}Role", "name": metadata["name"]}
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": account}
    return kube.create(base | {"kind": f"{scope}RoleBinding", "roleRef": role, "subjects": [subject]})


def account(kube, name):
    """Returns its token."""
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}})
    return kube.token_for(name)


def _mine(name, on, **more):
    return pod(name, MINE, nodeSelector={HOST: on}, **more)


def _theirs(name, on, labels=None, **more):
    labels = {f"{SECRET}-key": f"{SECRET}-value"} | (labels or {})
    manifest = pod(name, THEIRS, nodeSelector={HOST: on}, labels=labels, **more)
    manifest["spec"]["containers"][0]["image"] = f"{SECRET}-image"
    return _of_job(f"{SECRET}-job", manifest)


def _of_job(name, manifest):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def _avoiding(**labels):
    term = {"topologyKey": HOST, "namespaceSelector": {}, "labelSelector": {"matchLabels": labels}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def _with_port(manifest):
    manifest["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    return manifest


def play(kube):
    """Returns every pod as it was created."""
    kube.create_all([namespace(MINE), namespace(THEIRS), storage_class("local")])
    kube.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 9}
    )
    for name in NODES:
        kube.create_node(node(name))
    disk = kube.create(claim(f"{SECRET}-claim", "local", namespace=THEIRS, volumeName="disk"))
    holder = {"namespace": THEIRS, "name": f"{SECRET}-claim", "uid": disk["metadata"]["uid"]}
    kube.create(volume("disk", "local", claimRef=holder))
    kube.patch(disk, {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}})
    kube.create(claim("wanted", "local", namespace=MINE))

    def mount(name):
        return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]

    first = [
        _theirs(f"{SECRET}-victim", "n1", cpu=3),
        _of_job("own", _mine("meek", "n2", cpu=3)),
        _theirs(f"{SECRET}-loner", "n3", affinity=_avoiding(app="web")),
        _theirs(f"{SECRET}-db", "n4", labels={"tier": "db"}, volumes=mount(f"{SECRET}-claim")),
        _with_port(_theirs(f"{SECRET}-listener", "n5", cpu="1237m")),
        _theirs("twin", "n5"),
    ]
    preempting = [
        _mine("boss", "n1", cpu=3, priorityClassName="high"),
        _theirs(f"{SECRET}-boss", "n2", cpu=3, priorityClassName="high"),
    ]
    held = [
        _mine("shunned", "n3", labels={"app": "web"}),
        _mine("picky", "n4", affinity=_avoiding(tier="db")),
        _with_port(_mine("listener", "n5")),
        _mine("diskless", "n5", volumes=mount("wanted")),
        _mine("large", "n5", cpu=3),
        _theirs(f"{SECRET}-huge", "n5", cpu=99),
    ]
    created = []
    for wave, settled in ((first, wait_until_bound), (preempting, wait_until_bound), (held, wait_until_unschedulable)):
        created += kube.create_all(wave)
        for manifest in wave:
            settled(kube, manifest)
    for name, within in (("own", MINE), (f"{SECRET}-budget", THEIRS)):
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"guarded": name}}}
        metadata = {"name": name, "namespace": within}
        kube.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
    return created


def more_of_theirs(kube):
    """Pods in another queue and with another cause, none of them in the first tenant's way."""
    missing = [{"name": "data", "persistentVolumeClaim": {"claimName": f"{SECRET}-missing"}}]
    wait_until_bound(kube, kube.create(_theirs(f"{SECRET}-loop", "n3", labels={"placelog.io/queue": "spare"})))
    wait_until_unschedulable(kube, kube.create(_theirs(f"{SECRET}-hopeless", "n3", volumes=missing)))
