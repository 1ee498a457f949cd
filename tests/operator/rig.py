"""The operator as a process with only its documented rights, and a tenant who may use only the two custom kinds."""

import json
import subprocess
from pathlib import Path

from placelog.sim.scenario.result import FINAL_PHASES
from placelog.stack import tool
from tests.support.live import Installation, clean_environment
from tests.support.servers import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"
IMAGE = "example.com/placelog:test"
PATIENCE_S = 120

CRD_RULES = [
    {
        "apiGroups": ["apiextensions.k8s.io"],
        "resources": ["customresourcedefinitions"],
        "resourceNames": ["simulators.placelog.io", "scenarios.placelog.io"],
        "verbs": ["create", "patch"],
    },
    {"apiGroups": ["placelog.io"], "resources": ["simulators"], "verbs": ["get", "list", "watch", "patch"]},
    {"apiGroups": ["placelog.io"], "resources": ["scenarios"], "verbs": ["list", "watch"]},
    {"apiGroups": ["placelog.io"], "resources": ["simulators/status", "scenarios/status"], "verbs": ["patch"]},
]
HOST_RULES = [
    {"apiGroups": [""], "resources": ["pods", "services"], "verbs": ["get", "list", "watch", "create", "delete"]}
]
TENANT_RULES = [{"apiGroups": ["placelog.io"], "resources": ["simulators", "scenarios"], "verbs": ["*"]}]


def namespace(kube, name):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})


def account(server, kube, name, rules, within=None):
    """The kubeconfig of a new ServiceAccount with these rights, in one namespace or everywhere."""
    role = "Role" if within else "ClusterRole"
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name, "namespace": within}}
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    kube.create(head | {"kind": role, "rules": rules})
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    kube.create(head | {"kind": f"{role}Binding", "roleRef": {"kind": role, "name": name}, "subjects": subjects})
    return server.kubeconfig_for(kube.token_for(name))


class Rig(Installation):
    """`crds` and `host` are administrators' clients. The tenant works in the namespace team."""

    def __init__(self, directory, kubeconfig, flags, crd_server, crds, host, node):
        super().__init__(directory, kubeconfig)
        self.crds, self.host, self.node, self._flags = crds, host, node, flags
        namespace(crds, "team")
        self._tenant = account(crd_server, crds, "tenant", TENANT_RULES, "team")

    def start_operator(self):
        started = self.output("operator").count("Watching") if (self.directory / "operator.log").exists() else 0
        self.start("operator", "--image", IMAGE, "--allow-image", "example.com/placelog:*", *self._flags)
        self.wait_for_output("operator", "Watching", started + 1)

    def kubectl(self, *args, stdin=None):
        own = ["--kubeconfig", self._tenant, "--cache-dir", self.directory / "kubectl", "-n", "team"]
        done = subprocess.run(
            [tool("kubectl"), *own, *args], input=stdin, env=clean_environment(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))

    def status(self, plural, name, phase, saying="", within="team"):
        """Wait for that phase, of the spec as it now is."""
        last = {}

        def reached():
            item = self.crds.get(f"/apis/placelog.io/v1alpha1/namespaces/{within}/{plural}/{name}")
            last.clear()
            last.update(item.get("status", {}))
            current = last.get("observedGeneration") == item["metadata"]["generation"]
            if current and plural == "scenarios" and last["phase"] in FINAL_PHASES:
                assert last["phase"] == phase  # no use in waiting
            return current and last["phase"] == phase and saying in last.get("message", "")

        try:
            wait_for(reached, PATIENCE_S)
        except AssertionError:
            raise AssertionError(f"{name} is not {phase}: {str(last)[:1000]}") from None
        return last

    def pod(self, simulator):
        status = self.status("simulators", simulator, "Available")
        return self.host.get(f"/api/v1/namespaces/{status['namespace']}/pods/{status['pod']}")

    def made(self):
        """The kind, namespace and Simulator of each pod and Service."""
        items = [
            item
            for plural in ("pods", "services")
            for item in self.host.list(f"/api/v1/{plural}", labelSelector="placelog.io/sandbox")
        ]
        return {
            (one["kind"], one["metadata"]["namespace"], one["metadata"]["annotations"]["placelog.io/simulator"])
            for one in items
        }


def resource(kind, name, namespace="team", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "placelog.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
