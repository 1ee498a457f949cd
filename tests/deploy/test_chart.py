"""What the chart renders, and what it refuses."""

import re

import pytest
import yaml

from deploy.render import CHART, DEPLOY, SIZES, chart_files, manifests
from placelog.inputs.config import load_config
from placelog.model.queues import QueueRules
from placelog.ops.rights import grants
from tests.deploy.charts import EVERYTHING, NAMESPACE, PLAIN_STORES, SWITCHED_ON, helm, of_kind, render

API_RIGHTS = grants("api")
FULL = {"size": "full", **PLAIN_STORES}


def rights(objects, account, scope):
    subject = {"kind": "ServiceAccount", "name": account, "namespace": NAMESPACE}
    bindings = [one for one in of_kind(objects, f"{scope}Binding").values() if subject in one["subjects"]]
    return {
        (group, resource, verb)
        for binding in bindings
        for rule in of_kind(objects, scope)[binding["roleRef"]["name"]]["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def config_of(objects, name):
    return yaml.safe_load(of_kind(objects, "ConfigMap")[name]["data"]["config.yaml"])


def test_queues_reach_the_services(tmp_path):
    amounts = {"limit": {"nvidia.com/gpu": 0, "memory": 2**40}, "guarantee": {"cpu": 1.5}}
    config = {"queues": [{"name": "1", "namespaces": ["*"], **amounts}], "holds": {"maxSeconds": 10**7}, "sharing": {}}
    rendered = of_kind(render({"config": config}), "ConfigMap")["placelog"]["data"]["config.yaml"]
    (tmp_path / "config.yaml").write_text(rendered)
    read = load_config(tmp_path / "config.yaml").config
    assert read.queues == (QueueRules("1", ("*",), (("cpu", 1500),), (("memory", 2**40), ("nvidia.com/gpu", 0))),)
    assert read.holds.max_s == 10**7 and read.sharing is not None


@pytest.mark.parametrize("values", [*SIZES.values(), EVERYTHING], ids=[*SIZES, "everything"])
def test_helm_lint_passes(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", values=values).stdout


def test_generated_files_are_current():
    stale = [path.name for path, content in (*chart_files(), *manifests()) if path.read_text() != content]
    assert not stale, "run: python -m deploy.render"


def test_the_chart_has_the_package_s_version():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (DEPLOY.parent / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    "off", [(), ("preemption",), ("volumes",), ("preemption", "volumes", "devices", "groupStatus")], ids=str
)
def test_each_account_has_exactly_the_rights_that_it_needs(off):
    features = {"features": dict.fromkeys(off, False)}
    full, single = render(FULL | features), render(features)
    needed = {role: grants(role, [*off, "election"]) for role in ("watcher", "decider", "binder")}
    for role, wide in needed.items():
        assert rights(full, f"placelog-{role}", "ClusterRole") == wide
        assert rights(full, f"placelog-{role}", "Role") == grants(role, off) - wide
    assert rights(full, "placelog-api", "ClusterRole") == API_RIGHTS
    assert rights(full, "placelog-api", "Role") == set()
    assert rights(single, "placelog", "ClusterRole") == API_RIGHTS.union(*needed.values())
    assert rights(single, "placelog", "Role") == grants("decider")
    assert config_of(single, "placelog").get("preemption", True) == ("preemption" not in off)
    may_evict = ("", "pods", "delete") in rights(full, "placelog-handover", "ClusterRole")
    assert may_evict == ("plugins" not in config_of(full, "placelog-handover")["profiles"][0])
    assert may_evict == ("preemption" not in off)


def test_a_shadow_can_only_read_and_displaces_no_pod():
    objects = render({"size": "shadow"})
    assert list(of_kind(objects, "ServiceAccount")) == ["placelog"]
    assert rights(objects, "placelog", "ClusterRole") == grants("watcher", ["election"])
    assert not {"Role", "PriorityClass", "Service", "FlowSchema"} & {one["kind"] for one in objects}


@pytest.mark.parametrize("access", ["port-forward", "none"])
def test_an_api_without_tokens_has_no_rights_and_stays_off_the_network(access):
    objects = render({"api": {"access": access}})
    assert rights(objects, "placelog", "ClusterRole") & API_RIGHTS == {("", "namespaces", "list")}  # the watcher's
    (container,) = of_kind(objects, "Deployment")["placelog"]["spec"]["template"]["spec"]["containers"]
    settings = [one["name"] for one in container["env"] if one["name"].startswith("PLACELOG_API")]
    assert settings == ([] if access == "none" else ["PLACELOG_API_PORT"])
    assert not of_kind(objects, "Service")


@pytest.mark.parametrize("values", [*SIZES.values(), EVERYTHING], ids=[*SIZES, "everything"])
def test_every_pod_is_confined_and_needs_no_placelog_to_start(values):
    objects = render(values)
    assert not of_kind(objects, "Secret")
    for name, deployment in of_kind(objects, "Deployment").items():
        template = deployment["spec"]["template"]
        (container,) = template["spec"]["containers"]
        assert "schedulerName" not in template["spec"]
        assert template["spec"]["enableServiceLinks"] is False  # or Service placelog-api sets PLACELOG_API_PORT
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert set(container["resources"]["requests"]) == {"cpu", "memory"}
        policy = of_kind(objects, "NetworkPolicy")[name]["spec"]
        assert policy["podSelector"] == deployment["spec"]["selector"]
        assert all(rule["from"] for rule in policy.get("ingress", ()))
        if deployment["spec"]["replicas"] > 1:
            assert of_kind(objects, "PodDisruptionBudget")[name]["spec"]["selector"] == deployment["spec"]["selector"]


def test_the_handover_keeps_each_profile_to_its_nodes():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    team, gpu, east, west = ({"key": key, "operator": "In", "values": ["a"]} for key in ("team", "gpu", "east", "west"))
    either = {required: {"nodeSelectorTerms": [{"matchExpressions": [east]}, {"matchExpressions": [west]}]}}
    profiles = [
        {"schedulerName": "inherits"},
        {"schedulerName": "combines", "nodeSelectorExpressions": [gpu], "addedAffinity": either},
        {"schedulerName": "free", "nodeSelector": {}},
    ]
    objects = render({"config": {"nodeSelector": {"team": "a"}, "profiles": profiles}})
    inherits, combines, free = config_of(objects, "placelog-handover")["profiles"]

    def terms(profile):
        affinity = profile["pluginConfig"][0]["args"]["addedAffinity"]
        return [term["matchExpressions"] for term in affinity[required]["nodeSelectorTerms"]]

    assert terms(inherits) == [[team]]
    assert terms(combines) == [[east, gpu, team], [west, gpu, team]]
    assert free == {"schedulerName": "free"}


@pytest.mark.parametrize(
    ("version", "handover", "image"),
    [
        ("v1.33.5-eks-113cf36", {}, "registry.k8s.io/kube-scheduler:v1.33.5"),
        ("v1.35.0+k3s1", {"repository": "example.test:5000/scheduler"}, "example.test:5000/scheduler:v1.35.0"),
        ("v1.35.0", {"image": "ours:1"}, "ours:1"),
    ],
)
def test_the_handover_s_image_follows_the_cluster(version, handover, image):
    deployment = of_kind(render({"handover": handover}, f"--kube-version={version}"), "Deployment")["placelog-handover"]
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == image


def test_the_usual_values_reach_every_pod():
    objects = render(EVERYTHING)
    accounts = of_kind(objects, "ServiceAccount")
    for name, deployment in of_kind(objects, "Deployment").items():
        metadata, spec = (deployment["spec"]["template"][part] for part in ("metadata", "spec"))
        assert metadata["labels"] == deployment["spec"]["selector"]["matchLabels"] | EVERYTHING["podLabels"]
        assert metadata["annotations"]["owner"] == "platform"
        assert spec["affinity"]["nodeAffinity"] == EVERYTHING["affinity"]["nodeAffinity"]
        assert ("podAntiAffinity" in spec["affinity"]) == (name != "placelog-handover")
        assert spec["serviceAccountName"] == name.replace("placelog", "scheduler")
        assert accounts[spec["serviceAccountName"]]["metadata"]["annotations"] == {"example.test/role": "placelog"}
        levels = [one["value"] for one in spec["containers"][0].get("env", ()) if one["name"] == "PLACELOG_LOG_LEVEL"]
        assert levels == ([] if name == "placelog-handover" else ["debug"])
    (rule,) = of_kind(objects, "Ingress")["placelog-api"]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    assert backend["port"]["name"] == of_kind(objects, "Service")[backend["name"]]["spec"]["ports"][0]["name"]


def test_accounts_of_your_own_get_the_same_rights_and_policies():
    ours = render(FULL | SWITCHED_ON)
    theirs = render(FULL | SWITCHED_ON | {"serviceAccount": {"create": False, "name": "theirs"}})
    assert not of_kind(theirs, "ServiceAccount")

    def named(objects):
        """Each account that a binding, a FlowSchema or an admission policy names."""
        subjects = r"kind: ServiceAccount\s+(?:serviceAccount:\s+)?name: (\S+)|serviceaccount:placelog:([\w-]+)"
        text = yaml.safe_dump([one for one in objects if one["kind"] != "ServiceAccount"])
        return ["".join(found) for found in re.findall(subjects, text)]

    assert len(named(ours)) > 20
    assert named(theirs) == [name.replace("placelog", "theirs") for name in named(ours)]


def test_the_operator_s_objects_carry_the_alerts_and_find_the_pods():
    wanted = {"podMonitor": True, "rules": True, "dashboard": True, "labels": {"release": "metrics"}}
    objects = render({"monitoring": wanted})
    dashboard = of_kind(objects, "ConfigMap")["placelog-dashboard"]
    assert dashboard["data"] == {"placelog.json": (CHART / "files" / "dashboard.json").read_text()}
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    monitor, rules = (of_kind(objects, kind)["placelog"] for kind in ("PodMonitor", "PrometheusRule"))
    assert rules["spec"] == yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())
    assert monitor["metadata"]["labels"]["release"] == rules["metadata"]["labels"]["release"] == "metrics"
    pod = of_kind(objects, "Deployment")["placelog"]["spec"]["template"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    ports = [port["name"] for port in pod["spec"]["containers"][0]["ports"]]
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] in ports


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"size": "large"}, "/size"),
        ({"sheduler": "x"}, "sheduler"),
        ({"cluster": "Prod"}, "/cluster"),
        ({"retain": "30"}, "/retain"),
        ({"image": {"repository": "placelog:1"}}, "/image/repository"),
        ({"handover": {"active": "false"}}, "/handover/active"),
        ({"config": {"strategy": "Most"}}, "/config/strategy"),
        ({"resources": {"decider": {"limits": {"memory": "512m"}}}}, "/resources/decider/limits/memory"),
        ({"networkPolicy": {"egress": [{"too": []}]}}, "too"),
        ({"plugins": [{"name": "ours"}]}, "/plugins/0"),
        ({"podLabels": {"app.kubernetes.io/name": "x"}}, "podLabels cannot set app.kubernetes.io/name"),
        ({"affinity": {"nodeAfinity": {}}}, "nodeAfinity"),
        ({"ingress": {"enabled": True}}, "needs ingress.hosts"),
        ({"size": "shadow", "ingress": EVERYTHING["ingress"]}, "ingress.enabled needs api.access tokens"),
        ({"size": "full"}, "either kafka.url or kafka.urlSecret"),
        (PLAIN_STORES, "set size to full"),
        (FULL | {"postgres": {"urlSecret": {"name": "db"}}}, "/postgres/urlSecret"),
        (FULL | {"postgres": {"url": "postgres://me:hunter2@db/x"}}, "postgres.url holds a password"),
        (FULL | {"postgres": {"url": "postgres://db/x?password=hunter2"}}, "postgres.url holds a password"),
        (FULL | {"postgres": {"url": "postgre://me:hunter2@db/x"}}, "postgres.url"),
        (FULL | {"kafka": {"url": "kafka://me:hunter2@b1:9092"}}, "kafka.url holds a password"),
        (FULL | {"kafka": {"url": "b1:9092"}}, "kafka.url must start with kafka://"),
        (FULL | {"api": {"access": "port-forward"}}, "use tokens or none"),
        ({"size": "shadow", "handover": {"active": True}}, "handover.active needs"),
        ({"schedulerName": "default-scheduler"}, "only a shadow"),
        ({"schedulerName": "a", "config": {"profiles": [{"schedulerName": "b"}]}}, "none of config.profiles"),
        ({"features": {"preemption": False}, "config": {"preemption": True}}, "needs features.preemption"),
        ({"config": {"defaultLimits": {"cpu": "1"}}}, "needs features.resizePods"),
        ({"config": {"profiles": [{"gpus": {}}]}}, "needs features.gpus"),
        ({"config": {"scaleUp": SWITCHED_ON["config"]["scaleUp"]}}, "needs scaler.enabled"),
        (SWITCHED_ON | {"configFiles": {}}, "needs configFiles.load"),
        ({"config": {"gpus": {}}, "features": {"gpus": True}, "extender": {"enabled": True}}, "cannot serve"),
        ({"size": "shadow", "webhook": {"enabled": True}}, "a shadow changes nothing"),
        ({"webhook": {"enabled": True, "tls": {"secret": "ours"}}}, "webhook.tls.ca is needed"),
        ({"webhook": {"tls": {"secret": "ours", "ca": "hunter2"}}}, "holds PEM certificates"),
        ({"extender": {"tls": {"secret": "ours", "certManager": True}}}, "not both"),
        ({"operator": {"everyNamespace": True, "namespace": "a"}}, "operator.everyNamespace goes with neither"),
    ],
)
def test_a_mistake_is_refused_by_name(values, complaint):
    done = helm("template", "placelog", values=values, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr
    assert "hunter2" not in done.stderr
