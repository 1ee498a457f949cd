"""What each of the chart's switches renders."""

import base64
import shutil

import pytest
import typer
import yaml

from deploy.render import CHART, DEPLOY
from placelog.cli.run.operator import operator as operator_command
from placelog.inputs.config import load_config
from placelog.ops.rights import needs_of, rules_for
from tests.deploy.charts import NAMESPACE, PLAIN_STORES, SWITCHED_ON, helm, of_kind, render
from tests.operator.rig import CRD_RULES, HOST_RULES

FULL = {"size": "full", **PLAIN_STORES}
URL = {"urlPrefix": "http://127.0.0.1:1"}
BY_NAME = URL | {"nodeCacheCapable": True}


def flat(rules, namespace=""):
    return {
        (namespace, group, resource, verb, name)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }


def granted(objects, account):
    subject = {"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}
    return {
        right
        for binding in objects
        if subject in binding.get("subjects", ())
        for role in [of_kind(objects, binding["roleRef"]["kind"])[binding["roleRef"]["name"]]]
        for right in flat(role["rules"], binding["metadata"].get("namespace", ""))
    }


def needed(role, needs, without=()):
    places = {"cluster": "", "own": NAMESPACE, "placeholders": f"{NAMESPACE}-placeholders"}
    rules = rules_for(role, without, needs)
    return {(places[rule.scope], rule.group, rule.resource, verb, "") for rule in rules for verb in rule.verbs}


def needs_in(objects, directory, name="placelog-decider"):
    """What placelog itself makes of the rendered config."""
    secret = of_kind(objects, "Secret").get(name)
    text = (secret or of_kind(objects, "ConfigMap")[name])["data"]["config.yaml"]
    (directory / "config.yaml").write_bytes(base64.b64decode(text) if secret else text.encode())
    loaded = load_config(directory / "config.yaml")
    return needs_of(loaded.require_honoured(), loaded.local)


def mounts(objects):
    specs = {name: one["spec"]["template"]["spec"] for name, one in of_kind(objects, "Deployment").items()}
    return {name.removeprefix("placelog-"): {one["name"] for one in spec["volumes"]} for name, spec in specs.items()}


@pytest.mark.parametrize(
    ("config", "features", "expected", "readers"),
    [
        ({}, {}, set(), set()),
        ({"profiles": [{"load": {"metrics": {"cpu": {}}}}]}, {}, {"nodeMetrics"}, {"watcher"}),
        ({"load": {"prometheus": {"url": "http://p"}, "metrics": {"cpu": {"query": "up"}}}}, {}, set(), {"watcher"}),
        ({"extenders": [BY_NAME | {"filterVerb": "f"}, URL | {"bindVerb": "b"}]}, {}, set(), {"binder"}),
        ({"extenders": [URL | {"prioritizeVerb": "p", "weight": 1}]}, {}, {"wholeNodes"}, {"binder"}),
        ({"extenders": [URL | {"preemptVerb": "p"}, BY_NAME | {"preemptVerb": "p"}]}, {}, set(), {"binder"}),
        (
            {"extenders": [URL | {"preemptVerb": "p", "ignorable": True}, BY_NAME | {"preemptVerb": "p"}]},
            {},
            {"addedVictims"},
            {"binder"},
        ),
        ({"defaultLimits": {"cpu": "1"}}, {"resizePods": True}, {"resize"}, set()),
        (
            {"defaultLimits": {"cpu": "1"}},
            {"resizePods": True, "recreatePods": True},
            {"resize", "recreate"},
            {"binder"},
        ),
        ({"gpus": {}}, {"gpus": True}, {"gpus"}, set()),
    ],
)
def test_a_feature_brings_its_own_rights_and_no_others(tmp_path, config, features, expected, readers):
    off = {"preemption": False, "volumes": False}  # which would hide rights that a feature needs too
    objects = render(FULL | {"config": config, "features": off | features})
    assert needs_in(objects, tmp_path) - {"recreate"} == expected - {"recreate"}
    for role in ("watcher", "decider", "binder"):
        assert granted(objects, f"placelog-{role}") == needed(role, expected, off)
    assert {name for name, volumes in mounts(objects).items() if "config" in volumes} == readers | {
        "decider",
        "handover",
    }


def test_with_all_on_each_pod_gets_only_its_own_files_and_egress():
    api_server, extenders, prometheus = ({"ports": [{"port": port}]} for port in (6443, 8888, 9090))
    policy = {"egress": [api_server], "extendersEgress": [extenders], "loadEgress": [prometheus]}
    stores = {"kafka": PLAIN_STORES["kafka"] | {"files": [{"secret": {"name": "kafka"}}]}}
    plugins = {"plugins": [{"name": "ours", "configMap": {"name": "ours"}}], "pluginModules": ["older"]}
    objects = render(FULL | SWITCHED_ON | stores | plugins | {"networkPolicy": policy})
    assert {name: volumes - {"tmp"} for name, volumes in mounts(objects).items()} == {
        "watcher": {"config", "kafka", "load"},
        "decider": {"config", "kafka", "plugin-ours"},
        "binder": {"config", "kafka", "extenders"},
        "api": {"plugin-ours"},
        "scaler": {"config", "kafka", "plugin-ours"},
        "webhook": {"config", "tls"},
        "extender": {"config", "tls", "plugin-ours", "data", "load"},
        "operator": set(),
        "handover": {"config"},
    }
    (api,) = of_kind(objects, "Deployment")["placelog-api"]["spec"]["template"]["spec"]["containers"]
    assert {"name": "PLACELOG_PLUGIN", "value": "older team_rules"} in api["env"]
    policies = {name.removeprefix("placelog-"): one["spec"] for name, one in of_kind(objects, "NetworkPolicy").items()}
    assert all(spec["policyTypes"] == ["Ingress", "Egress"] for spec in policies.values())
    ports = {name: [rule["ports"][0]["port"] for rule in spec.get("egress", ())] for name, spec in policies.items()}
    assert {name: found for name, found in ports.items() if found != [53, 6443]} == {
        "watcher": [53, 6443, 9090],
        "binder": [53, 6443, 8888],
        "extender": [53, 6443, 9090],
        "operator": [53, 6443, 8470],
        "webhook": [],
        "sandboxes": [],
    }
    assert granted(objects, "placelog-handover") == granted(render(FULL), "placelog-handover")


@pytest.mark.parametrize(
    "config",
    [
        {"extenders": [URL | {"tlsConfig": {"certFile": "/tls.crt", "keyData": "hunter2"}}]},
        {"extenders": [{"urlPrefix": "http://me:hunter2@127.0.0.1:1"}]},
        {"extenders": [URL | {"filterVerb": "filter?token=hunter2"}]},
        {"load": {"prometheus": {"url": "http://me:hunter2@p"}, "metrics": {"cpu": {"query": "up"}}}},
    ],
)
def test_a_config_with_a_credential_is_kept_in_a_secret(config):
    objects = render({"config": config})
    assert "hunter2" not in str(objects)
    assert b"hunter2" in base64.b64decode(of_kind(objects, "Secret")["placelog"]["data"]["config.yaml"])


@pytest.mark.parametrize(
    ("operator", "rights"),
    [
        ({}, flat(CRD_RULES) | flat(HOST_RULES, "placelog-sandboxes")),
        ({"everyNamespace": True}, flat(CRD_RULES) | flat(HOST_RULES)),
        ({"namespace": "lab", "crdKubeconfigSecret": {"name": "crds", "key": "config"}}, flat(HOST_RULES, "lab")),
    ],
)
def test_the_operator_has_the_rights_that_its_own_tests_run_under(operator, rights):
    objects = render({"operator": {"enabled": True} | operator})
    assert granted(objects, "placelog-operator") == rights
    assert list(of_kind(objects, "Namespace")) == ([] if operator else ["placelog-sandboxes"])


def test_the_operator_s_command_reads_its_variables(monkeypatch):
    crds = {"name": "crds", "key": "config"}
    operator = {"enabled": True, "crdKubeconfigSecret": crds, "allowImages": ["a/*", "b:1"]}
    objects = render({"operator": operator, "image": {"tag": "7", "pullSecrets": ["one", "two"]}})
    (container,) = of_kind(objects, "Deployment")["placelog-operator"]["spec"]["template"]["spec"]["containers"]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    app = typer.Typer()
    app.command()(operator_command)
    read = typer.main.get_command(app).make_context("operator", []).params
    assert (read["image"], read["namespace"]) == ("placelog:7", "placelog-sandboxes")
    assert (list(read["allow_image"]), list(read["image_pull_secret"])) == (["a/*", "b:1"], ["one", "two"])
    assert str(read["crd_kubeconfig"]) == "/etc/placelog/crds/config"
    assert "/etc/placelog/crds" in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_the_webhook_is_registered_as_in_the_example():
    objects = render({"schedulerName": "my-scheduler", "webhook": {"enabled": True, "tls": {"certManager": True}}})
    (registered,) = of_kind(objects, "MutatingWebhookConfiguration").values()
    example = yaml.safe_load((DEPLOY.parent / "examples/default-limits/webhook.yaml").read_text())
    assert registered["webhooks"] == example["webhooks"]
    assert registered["metadata"]["annotations"] == {"cert-manager.io/inject-ca-from": "placelog/placelog-webhook"}


def test_cert_manager_is_asked_for_the_secrets_that_are_mounted():
    objects = render({name: {"enabled": True, "tls": {"certManager": True}} for name in ("webhook", "extender")})
    certificates, issuers = (
        {n: one["spec"] for n, one in of_kind(objects, k).items()} for k in ("Certificate", "Issuer")
    )
    assert not of_kind(objects, "Secret")
    for name in ("placelog-webhook", "placelog-extender"):
        volumes = of_kind(objects, "Deployment")[name]["spec"]["template"]["spec"]["volumes"]
        assert [one["secret"]["secretName"] for one in volumes if "secret" in one] == [certificates[name]["secretName"]]
        assert certificates[name]["dnsNames"] == [f"{name}.placelog.svc"]
        authority = certificates[f"{name}-ca"]
        assert issuers[certificates[name]["issuerRef"]["name"]] == {"ca": {"secretName": authority["secretName"]}}
        assert issuers[authority["issuerRef"]["name"]] == {"selfSigned": {}}
    assert certificates["placelog-extender-client"]["issuerRef"] == certificates["placelog-extender"]["issuerRef"]


def test_the_stream_is_one_pod_with_the_reader_s_database_and_no_rights():
    reader, other = ({"name": "urls", "key": key} for key in ("reader", "other"))
    values = FULL | {"postgres": PLAIN_STORES["postgres"] | {"readerUrlSecret": reader}}
    for stream, kafka in (
        ({}, {"name": "PLACELOG_LOG", "value": "kafka://b1:9092"}),
        ({"urlSecret": other}, {"name": "PLACELOG_STREAM_TO", "valueFrom": {"secretKeyRef": other}}),
    ):
        objects = render(values | {"stream": {"enabled": True} | stream})
        spec = of_kind(objects, "Deployment")["placelog-stream"]["spec"]
        (container,) = spec["template"]["spec"]["containers"]
        assert (spec["replicas"], container["args"], granted(objects, "placelog-stream")) == (1, ["stream"], set())
        assert not spec["template"]["spec"]["automountServiceAccountToken"]
        assert kafka in container["env"]
        assert {"name": "PLACELOG_DB", "valueFrom": {"secretKeyRef": reader}} in container["env"]
        assert {"name": "PLACELOG_METRICS_PORT", "value": "9090"} in container["env"]
    assert "needs size full" in helm("template", "placelog", values={"stream": {"enabled": True}}, check=False).stderr


def test_a_release_that_reuses_the_first_chart_s_defaults_can_switch_everything_on(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text())
    for key in ("configFiles", "pluginModules", "webhook", "extender", "scaler", "operator", "stream"):
        del values[key]
    values["features"] = {"preemption": True, "volumes": True}
    del values["networkPolicy"]["extendersEgress"], values["networkPolicy"]["loadEgress"]
    (chart / "values.yaml").write_text(yaml.safe_dump(values))
    assert helm("template", "placelog", chart=chart).stdout == helm("template", "placelog").stdout
    assert "MutatingWebhookConfiguration" in helm("template", "placelog", chart=chart, values=SWITCHED_ON).stdout


@pytest.mark.parametrize(("values", "signer"), [(FULL, "placelog-decider"), ({"size": "single"}, "placelog")])
def test_only_the_decider_gets_the_signing_key(values, signer):
    objects = render(values | {"signingKeySecret": {"name": "audit", "key": "ed.pem"}, "scaler": {"enabled": True}})
    holders = []
    for name, deployment in of_kind(objects, "Deployment").items():
        spec = deployment["spec"]["template"]["spec"]
        for container in spec["containers"]:
            for mount in (one for one in container["volumeMounts"] if one["name"] == "signing"):
                (secret,) = (one["secret"] for one in spec["volumes"] if one["name"] == "signing")
                assert (secret["secretName"], secret["items"][0]["key"]) == ("audit", "ed.pem")
                path = f"{mount['mountPath']}/{secret['items'][0]['path']}"
                assert {"name": "PLACELOG_SIGNING_KEY", "value": path} in container["env"]
                holders.append((name, container["name"]))
    assert holders == [(signer, "placelog")]
