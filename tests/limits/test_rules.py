"""The config keys, what a pod is given, and the webhook's answers."""

import base64
import json

import pytest

from placelog.inputs.config import load_config
from placelog.inputs.config.summary import as_own_format
from placelog.model.config import Config, Profile
from placelog.model.limits import DefaultLimit, changed_resources, changes_for
from placelog.runtime.errors import BadInput
from placelog.webhook.review import answer
from tests.support.objects import pod

CPU = DefaultLimit("cpu", 1000)
SMALL = DefaultLimit("cpu", 1000, 100)
CONFIG = Config((Profile("picky", namespaces=("lab",)), Profile(default_limits=(SMALL,))))


def loaded(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    return load_config(tmp_path / "config.yaml")


def test_the_keys_are_read_and_spelt_back(tmp_path):
    first = loaded(tmp_path, "defaultLimits: {cpu: 0.5, memory: 1Gi}\ndefaultRequests: {cpu: 0}")
    assert first.config.profiles[0].default_limits == (DefaultLimit("cpu", 500, 0), DefaultLimit("memory", 2**30))
    assert first.local.default_limits
    assert loaded(tmp_path, json.dumps(as_own_format(first.config))).config == first.config


def test_a_request_alone_is_noted_and_changes_nothing(tmp_path):
    alone = loaded(tmp_path, "defaultRequests: {cpu: 100m}")
    assert (alone.config, alone.local.default_limits) == (Config(), False)
    assert [note.message for note in alone.notes] == ["has no effect without defaultLimits.cpu"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("defaultLimits: {cpu: 1000}", "500m is half a CPU"),
        ("defaultLimits: {cpu: 0}", "not from 1m"),
        ("defaultLimits: {cpu: -1}", "negative"),
        ("defaultLimits: {cpu: [1]}", "expected a quantity"),
        ("defaultLimits: {memory: 512m}", "write a unit"),
        ("defaultLimits: {memory: 1GB}", "not a quantity"),
        ("defaultLimits: {gpu: 1}", 'unknown key "gpu"'),
        ("{defaultLimits: {cpu: 1}, defaultRequests: {cpu: 2}}", "not be above the default limit of 1"),
    ],
)
def test_slips_are_refused_with_their_place(tmp_path, text, cause):
    with pytest.raises(BadInput, match=rf"config.yaml:1.*default\w+\.\w+.*{cause}"):
        loaded(tmp_path, text)


def cpu(request=None, limit=None):
    return {key: {"cpu": value} for key, value in (("requests", request), ("limits", limit)) if value}


@pytest.mark.parametrize(
    ("own", "pod_level", "default", "given"),
    [
        (cpu(), cpu(), CPU, cpu("1", "1")),
        (cpu(), cpu(), SMALL, cpu("100m", "1")),
        (cpu("0.25"), cpu(), SMALL, cpu("0.25", "1")),
        (cpu("2500m"), cpu(), SMALL, cpu("2500m", "2500m")),
        (cpu("0", "0"), cpu(), CPU, cpu("0", "1")),
        (cpu("1", "3"), cpu(), CPU, None),
        (cpu(), cpu("1", "2"), CPU, None),
        (cpu(), cpu("3"), CPU, cpu("0", "3")),
    ],
)
def test_what_a_container_is_given(own, pod_level, default, given):
    spec = {"containers": [{"name": "main", "resources": own}], "resources": pod_level}
    assert changed_resources(spec, changes_for(spec, (default,))).get(("containers", 0)) == given


def patch_for(manifest, opted_in=False, **request):
    asked = {"uid": "u", "operation": "CREATE", "resource": {"resource": "pods"}, "namespace": "shop"}
    response = answer(asked | {"object": manifest} | request, CONFIG, "ours", opted_in=opted_in)["response"]
    assert (response["uid"], response["allowed"]) == ("u", True)
    return {step["path"]: step["value"] for step in json.loads(base64.b64decode(response.get("patch", "W10=")))}


def test_the_webhook_leaves_alone_what_is_not_ours():
    assert patch_for(pod("p"))["/spec/containers/0/resources"] == cpu("100m", "1")
    for request in ({"namespace": "kube-system"}, {"namespace": "ours"}, {"operation": "UPDATE"}, {"subResource": "x"}):
        assert patch_for(pod("p"), True, **request) == {}
    assert patch_for(pod("p", scheduler="default-scheduler")) == {}
    assert patch_for(pod("p", scheduler="other"), True) == {}
    assert patch_for(pod("p", node="n1"), True) == {}
    restored = pod("p")
    restored["metadata"]["annotations"] = {"placelog.io/defaulted": "Recreated from pod 1 as it was"}
    assert patch_for(restored) == {}


@pytest.mark.parametrize(("namespace", "scheduler"), [("lab", "picky"), ("shop", "placelog")])
def test_an_opted_in_pod_goes_to_the_first_profile_that_serves_its_namespace(namespace, scheduler):
    unassigned = pod("p", scheduler="default-scheduler")
    assert patch_for(unassigned, True, namespace=namespace)["/spec/schedulerName"] == scheduler


def test_a_second_call_adds_to_the_note():
    again = pod("p", containers=[{"name": "main", "resources": cpu("1", "1")}, {"name": "mesh"}])
    again["metadata"]["annotations"] = {"placelog.io/defaulted": "At admission: main got cpu limit 1"}
    assert patch_for(again) == {
        "/spec/containers/1/resources": cpu("100m", "1"),
        "/metadata/annotations/placelog.io~1defaulted": (
            "At admission: main got cpu limit 1; mesh got cpu limit 1 and request 100m"
        ),
    }


@pytest.mark.parametrize("broken", [None, [], {"spec": 1}, pod("p", cpu="hunter2"), pod("p", containers=[7])])
def test_a_malformed_pod_is_allowed_unchanged(broken, caplog):
    assert patch_for(broken) == {}
    assert "malformed" in caplog.text and "hunter2" not in caplog.text
