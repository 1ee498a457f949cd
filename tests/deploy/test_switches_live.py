"""The chart's switches on a real API server. The webhook's registration is only dry-run: nothing serves its Service."""

import base64
import http.client
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import yaml

from deploy.render import DEPLOY
from placelog.stack import ApiError
from tests.deploy.charts import NAMESPACE, SWITCHED_ON, helm, of_kind, render, restricted_namespace
from tests.deploy.pods import DEPLOYMENTS, Pods
from tests.deploy.test_admission import PODS, kubectl
from tests.deploy.test_running import create_secret
from tests.deploy.test_switches import FULL, flat, needed, needs_in
from tests.operator.rig import CRD_RULES, HOST_RULES
from tests.support.objects import node, pod
from tests.support.servers import wait_for

SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"
REGISTRATION = "MutatingWebhookConfiguration"


def allowed(kube, account, right):
    namespace, group, path, verb, name = right
    resource, _, subresource = path.partition("/")
    asked = {"namespace": namespace, "group": group, "resource": resource, "subresource": subresource}
    spec = {"user": f"system:serviceaccount:{NAMESPACE}:{account}"}
    spec["resourceAttributes"] = asked | {"verb": verb, "name": name}
    return kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"]["allowed"]


def test_the_server_accepts_every_object_and_grants_exactly_what_is_needed(apiserver, kube, tmp_path):
    objects = render(FULL | SWITCHED_ON | {"features": SWITCHED_ON["features"] | {"gpus": True}})
    (registration,) = of_kind(objects, REGISTRATION).values()
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations?dryRun=All&fieldValidation=Strict"
    assert len(kube.create(path, registration)["webhooks"]) == 2
    others = [restricted_namespace(), *(one for one in objects if one is not registration)]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(others))
    kubectl(apiserver, tmp_path, "--namespace=", "create", "--validate=strict", "-f", tmp_path / "all.yaml")
    templates = [one["spec"]["template"] for one in kube.list(DEPLOYMENTS)]
    assert len(templates) == 9
    for template in templates:
        kube.create(PODS, template | {"metadata": {"name": "one"}})

    needs = needs_in(objects, tmp_path) | {"gpus"}
    assert len(needs) == 7
    expected = {role: needed(role, needs) for role in ("watcher", "decider", "binder", "api", "scaler")}
    expected["extender"], expected["webhook"] = needed("watcher", needs, ["election"]), set()
    expected["operator"] = flat(CRD_RULES) | flat(HOST_RULES, "placelog-sandboxes")
    rights = set().union(*expected.values())
    rights |= {(namespace, *right[1:]) for right in rights if right[0] for namespace in ("", NAMESPACE)}
    rights |= {(NAMESPACE, "", "secrets", verb, "") for verb in ("get", "update")}
    with ThreadPoolExecutor(4) as pool:
        for role, own in expected.items():
            verdicts = pool.map(lambda right, role=role: allowed(kube, f"placelog-{role}", right), rights)
            found = {right for right, verdict in zip(rights, verdicts, strict=True) if verdict}
            assert found == {right for right in rights if right in own or ("", *right[1:]) in own}, role


def call_webhook(server, client_config, new_pod):
    """As the API server would: trusting only the caBundle, and expecting the Service's name."""
    service = client_config["service"]
    tls = ssl.create_default_context(cadata=base64.b64decode(client_config["caBundle"]).decode())
    request = {"uid": "1", "operation": "CREATE", "namespace": "default", "object": new_pod}
    request["kind"] = {"group": "", "version": "v1", "kind": "Pod"}
    request["resource"] = {"group": "", "version": "v1", "resource": "pods"}
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    with closing(http.client.HTTPConnection("127.0.0.1", server.port("https"))) as connection:
        plain = socket.create_connection(("127.0.0.1", server.port("https")), 60)
        connection.sock = tls.wrap_socket(plain, server_hostname="{name}.{namespace}.svc".format(**service))
        connection.request("POST", service["path"], json.dumps(review), {"Content-Type": "application/json"})
        return base64.b64decode(json.load(connection.getresponse())["response"]["patch"]).decode()


def test_a_release_with_everything_on_runs_and_keeps_its_certificates(apiserver, kube, tmp_path):
    kube.create(restricted_namespace())
    create_secret(kube, "plugins", {"team_rules.py": (DEPLOY.parent / "examples/plugin/team_rules.py").read_text()})
    config = {key: SWITCHED_ON["config"][key] for key in ("defaultLimits", "plugins", "scaleUp")}
    values = SWITCHED_ON | {
        "config": config | {"load": {"metrics": {"cpu": {"spread": True}}}},
        "configFiles": {"extenders": [{"secret": {"name": "placelog-extender-client"}}]},
        "plugins": [{"name": "ours", "secret": {"secretName": "plugins"}}],
    }
    upgrade = "upgrade", "--install", "placelog", f"--kubeconfig={apiserver.kubeconfig}"
    helm(*upgrade, values=values | {"webhook": {}})
    webhook = [one for one in render(values) if one["metadata"]["name"].startswith("placelog-webhook")]
    for one in webhook:
        if one["kind"] != REGISTRATION:
            kube.create(one)
    issued = kube.get(f"{SECRETS}/placelog-extender-tls")["data"]
    kube.create_all([node("theirs", cpu="64", labels={"team": "b"}), node("ours", labels={"team": "a"})])
    bare = pod("bare", labels={"team": "a"})
    bare["spec"]["containers"][0].pop("resources", None)

    with Pods(apiserver, kube, tmp_path) as pods:
        pods.reconcile()
        pods.wait_until_ready("placelog", "placelog.scaler", "placelog-webhook", "placelog-extender")
        wait_for(lambda: kube.find("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/scenarios.placelog.io"), 90)
        wait_for(
            lambda: kube.find(f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/placelog-default-scaler"), 90
        )

        # What an upgrade would register is served by the certificate that is already there.
        planned = json.loads(helm(*upgrade, "--dry-run=server", "--take-ownership", "-o=json", values=values).stdout)
        (registration,) = of_kind(filter(None, yaml.safe_load_all(planned["manifest"])), REGISTRATION).values()
        assert "limits" in call_webhook(pods["placelog-webhook"], registration["webhooks"][0]["clientConfig"], bare)

        # The binder stands in for kube-scheduler, with the client's Secret.
        single, extender = pods["placelog"], pods["placelog-extender"]
        files = {"caFile": "ca.crt", "certFile": "tls.crt", "keyFile": "tls.key"}
        tls = {key: f"/etc/placelog/extenders/{name}" for key, name in files.items()}
        entry = {"urlPrefix": f"https://127.0.0.1:{extender.port('https')}", "filterVerb": "filter"}
        values["config"]["extenders"] = [entry | {"tlsConfig": tls | {"serverName": "placelog-extender.placelog.svc"}}]
        helm(*upgrade, values=values | {"webhook": {}})
        assert kube.get(f"{SECRETS}/placelog-extender-tls")["data"] == issued
        pods.reconcile()
        wait_for(lambda: "again: config" in single.log(), 60)
        first = kube.create(bare)
        wait_for(lambda: (kube.find(first) or first)["spec"].get("nodeName"), 90, 0.2)
        placed = kube.get(first)
        assert placed["metadata"]["uid"] != first["metadata"]["uid"]
        assert (placed["spec"]["nodeName"], placed["spec"]["containers"][0]["resources"]["limits"]) == (
            "ours",
            {"cpu": "1"},
        )
        assert "advised" in extender.exec("history", "-o", "json")
        wait_for(lambda: not kube.list(SECRETS, labelSelector="placelog.io/recreating-for"), 60)
        assert pods["placelog-operator"].process.poll() is None
        assert pods.refusals() == []

    # The right to tidy its copies of pods does not reach the installation's own Secrets.
    with apiserver.client(kube.token_for("placelog", NAMESPACE)) as binder:
        with pytest.raises(ApiError, match="only its copies of pods"):
            binder.delete(f"{SECRETS}/plugins")
        with pytest.raises(ApiError, match="only its copies of pods"):
            create_secret(binder, "other", {})
