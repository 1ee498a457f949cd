"""Asking for nodes. A node has 4 cores and the ceiling is 80%, so a new one takes three pods of one core."""

import json

import pytest

from placelog.model.decisions import Asked
from placelog.model.facts import Paused
from placelog.model.gpu import ALLOCATED_ANNOTATION, COUNT
from placelog.runtime.errors import Unavailable
from placelog.sim.importers.gpus import register
from tests.engine.manifests import pod_group
from tests.engine.test_questions import keep, reply
from tests.scaler.rig import GENERAL, NAMESPACE, member
from tests.support.live import bound_pods
from tests.support.objects import pod
from tests.support.servers import wait_for

GROUP = "autoscaling.x-k8s.io"
REQUESTS = f"/apis/{GROUP}/v1/namespaces/{NAMESPACE}/provisioningrequests"
TEMPLATES = f"/api/v1/namespaces/{NAMESPACE}/podtemplates"
NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


def crowd(rig, count, **keys):
    """Pods that busy nodes have the free requests for."""
    rig.add_busy(*(member(f"old-{number}") for number in range(-(-count // 4))))
    return [rig.kube.create(pod(f"web-{number}", cpu="1", **keys)) for number in range(count)]


def gang(rig, size):
    rig.live.add(pod_group(size))
    return crowd(rig, size, labels={"scheduling.x-k8s.io/pod-group": "g"})


def excluded(placeholder):
    affinity = placeholder["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    needs = affinity["nodeSelectorTerms"][0]["matchExpressions"]
    return {value for need in needs if need["operator"] == "NotIn" for value in need["values"]}


async def test_a_placeholder_has_the_real_pods_demands_and_nothing_else_of_it(rig):
    taint, fpga = {"key": "team", "value": "a", "effect": "NoSchedule"}, {"example.com/fpga": 1}
    rig.configure(nodeGroups=[{"name": "plain", "labels": {"pool": "plain"}}, GENERAL])
    rig.add_busy(member("plain", "plain"), member("old", labels={"disk": "ssd", "gen": "5"}, taints=[taint], **fpga))
    newer = {"key": "gen", "operator": "Gt", "values": ["4"]}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    container = {
        "name": "main",
        "image": "private/hunter2",
        "args": ["hunter2"],
        "env": [{"name": "PASSWORD", "value": "hunter2"}],
        "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": fpga},
    }
    rig.kube.create(
        pod(
            "web",
            labels={"app": "hunter2"},
            containers=[container],
            nodeSelector={"disk": "ssd"},
            tolerations=[taint],
            affinity={"nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [newer]}]}}},
        )
    )
    await rig.step()
    (made,) = rig.placeholders()  # in a namespace that enforces the restricted level
    spec = made["spec"]
    assert spec["containers"][0]["resources"] == {
        "requests": {"cpu": "500m", "memory": "1Gi", "example.com/fpga": "1"},
        "limits": {"example.com/fpga": "1"},
    }
    assert spec["nodeSelector"] == {"disk": "ssd", "pool": "general"}
    assert taint | {"operator": "Equal"} in spec["tolerations"]
    fence = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["old"]}
    assert spec["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"] == [{"matchExpressions": [newer, fence]}]
    assert (spec["priority"], spec["preemptionPolicy"], spec["automountServiceAccountToken"]) == (-10, "Never", False)
    assert "hunter2" not in json.dumps(made)


async def test_nothing_is_repeated_while_nodes_are_on_their_way(rig):
    crowd(rig, 5)
    await rig.step()
    orders = rig.orders()
    assert sorted(orders.values()) == [2, 3]
    rig.kube.create(pod("late", cpu="1"))  # the nodes on their way have room for it
    rig.restart()
    await rig.step(60)
    assert rig.orders() == orders
    assert len(rig.notices) == 5

    first = rig.kube.create_node(member("new-1", taints=[NOT_READY]))
    await rig.step()
    rig.restart()
    await rig.step(60)
    (left,) = rig.orders()
    assert left in orders
    assert all(excluded(one) == {"old-0", "old-1", "new-1"} for one in rig.placeholders())

    rig.kube.patch(first, {"spec": {"taints": None}})
    rig.kube.create_node(member("new-2"))
    await rig.step()
    assert rig.placeholders() == []
    assert sorted(bound_pods(rig.kube).values()) == ["new-1"] * 3 + ["new-2"] * 3
    assert sum(notice.message.startswith("asking") for notice in rig.notices) == 5


@pytest.mark.parametrize(
    ("caps", "placeholders", "cause"),
    [
        ({"maxNodes": 2}, [3, 3], "that would go past scaleUp.maxNodes (2)"),
        ({"maxPlaceholders": 2}, [1, 1], "that would go past scaleUp.maxPlaceholders (2)"),
        ({"nodeGroups": [GENERAL | {"maxSize": 4}]}, [3], "general: it is at its maxSize of 4"),
    ],
)
async def test_caps_hold(rig, caps, placeholders, cause):
    rig.configure(**caps)
    crowd(rig, 12)
    await rig.step()
    await rig.step(30)
    assert list(rig.orders().values()) == placeholders
    assert cause in rig.said("web-9")[-1]


async def test_karpenters_nodes_are_not_asked_for(rig):
    rig.configure()
    rig.add_busy(member("old", labels={"karpenter.sh/nodepool": "default"}))
    rig.kube.create(pod("web", cpu="1"))
    await rig.step()
    assert rig.placeholders() == []
    assert "general: Karpenter is not supported" in rig.said("web")[-1]


async def test_only_pods_that_the_autoscaler_overlooks_and_a_group_helps_get_a_placeholder(rig):
    small = {"name": "small", "labels": {"pool": "small"}, "template": {"allocatable": {"cpu": 1, "memory": "4Gi"}}}
    rig.configure(nodeGroups=[small, {"name": "empty", "labels": {"pool": "empty"}}])
    rig.add_busy(member("old", cpu="1", memory="1Gi"))
    cheap = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "cheap"}, "value": -11}
    rig.kube.create(cheap)
    rig.kube.create(pod("heavy", cpu="900m"))
    rig.kube.create(pod("large", memory="2Gi"))  # the autoscaler sees that it fits nowhere
    rig.kube.create(pod("foreign", cpu="10m", scheduler="other"))
    rig.kube.create(pod("expendable", cpu="10m", priorityClassName="cheap"))
    await rig.step()
    await rig.step(30)
    assert rig.placeholders() == []
    assert [(notice.name, notice.message) for notice in rig.notices] == [
        (
            "heavy",
            "not asking for a node: no group would help (empty: it has no template and no member; "
            "small: node(s) would be above the cpu load ceiling of 80% by requests (no fresh sample))",
        )
    ]


async def test_a_timeout_is_followed_by_a_backoff_that_doubles(rig):
    rig.configure(delaySeconds=100, timeoutSeconds=100, backoffSeconds=50)
    crowd(rig, 1)
    await rig.step()
    assert rig.placeholders() == []
    await rig.step(100)
    for rest_s in (50, 100):
        await rig.step(99)
        assert len(rig.placeholders()) == 1
        await rig.step(1)
        assert any(
            f"not met within 100 s; the group is not asked again for {rest_s} s" in one for one in rig.said("web-0")
        )
        await rig.step(rest_s - 1)
        assert rig.placeholders() == []
        await rig.step(1)


async def test_a_node_that_did_not_help_is_not_followed_at_once_by_another(rig):
    crowd(rig, 1)
    await rig.step()
    rig.add_busy(member("new"))
    await rig.step()
    await rig.step(290)
    assert rig.placeholders() == []
    await rig.step(10)
    assert excluded(rig.placeholders()[0]) == {"old-0", "new"}


@pytest.mark.parametrize("ending", ["deleted", "placed", "switched off", "group removed"])
async def test_after_a_crash_the_next_scaler_removes_what_is_no_longer_wanted(rig, ending):
    (real,) = crowd(rig, 1)
    await rig.step()
    assert len(rig.placeholders()) == 1
    rig.restart()
    if ending == "deleted":
        rig.kube.delete(real)
    elif ending == "placed":
        rig.busy["old-0"] = 10
    elif ending == "switched off":
        rig.settings = None
    else:
        rig.configure(nodeGroups=[{"name": "other", "labels": {"pool": "other"}}])
    await rig.step()
    assert rig.placeholders() == []
    assert rig.said("web-0")[1].startswith("no longer asking group general")
    assert {notice.uid for notice in rig.notices} == {real["metadata"]["uid"]}


async def test_nothing_is_done_while_paused_or_stale_or_off_the_record(rig):
    crowd(rig, 1)
    rig.log_is_down = True
    with pytest.raises(Unavailable):
        await rig.step()
    rig.log_is_down = False
    rig.live.tell(Paused(True), "user")
    await rig.step()
    rig.live.tell(Paused(False), "user")
    rig.watcher_is_silent = True
    await rig.step(60)
    assert (rig.placeholders(), rig.notices) == ([], [])
    rig.watcher_is_silent = False
    await rig.step()
    assert len(rig.placeholders()) == 1


async def test_small_pods_that_spread_do_not_make_a_large_one_ask_again_and_again(rig):
    rig.add_busy(member("old", cpu="6"), member("older", "other", cpu="8"))
    rig.configure(
        nodeGroups=[
            {"name": "new", "labels": {"pool": "new"}, "template": {"allocatable": {"cpu": 4, "memory": "8Gi"}}}
        ]
    )
    for number in range(6):
        rig.kube.create(pod(f"small-{number}", cpu="500m"))
    rig.kube.create(pod("wide", cpu="3"))
    for _ in range(4):
        await rig.step()
    assert len(rig.orders()) == 2
    assert not any(notice.message.startswith("no longer") for notice in rig.notices)


async def test_placeholders_that_placelog_schedules_leave_the_new_node_to_the_real_pod(rig):
    rig.configure(schedulerName="placelog")
    rig.add_busy(member("old"))
    rig.kube.create(pod("web", cpu="3"))
    await rig.step()
    await rig.step()
    name = rig.placeholders()[0]["metadata"]["name"]
    assert list(rig.orders().values()) == [1]
    rig.kube.create_node(member("new"))
    await rig.step()
    assert (bound_pods(rig.kube), rig.placeholders()) == ({"default/web": "new"}, [])
    assert rig.live.latest[name].result == "pending"


@pytest.mark.parametrize("template", [{}, {"template": {"allocatable": {"cpu": 4, "memory": "8Gi", COUNT: 1}}}])
async def test_pods_that_share_gpus_get_a_node_by_placeholders_that_ask_for_none(rig, template):
    rig.configure({"gpus": {}}, nodeGroups=[GENERAL | template], backoffSeconds=10)
    full = member("old")
    register(full, 1, "T4")
    rig.kube.create_node(full)
    limits = {COUNT: 1, "nvidia.com/gpumem": 8000}  # half of a device
    container = {"name": "main", "image": "nginx", "resources": {"requests": {"cpu": "100m"}, "limits": limits}}
    holder = pod("holder", node="old", containers=[container])
    holder["metadata"]["annotations"] = {ALLOCATED_ANNOTATION: "GPU-0,NVIDIA,16000,0:;"}
    rig.kube.create_all([holder, pod("a", containers=[container]), pod("b", containers=[container])])
    await rig.step()
    assert list(rig.orders().values()) == [2]
    assert rig.placeholders()[0]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "100m"}}
    rig.kube.create_node(member("new"))  # its device plugin has yet to start
    await rig.step()
    await rig.step(60)
    assert rig.placeholders() == []


async def test_a_pod_that_only_an_extender_refuses_is_told_why_it_gets_no_node(rig):
    rig.configure({"extenders": [{"urlPrefix": "http://127.0.0.1/gate", "filterVerb": "filter"}]})  # never called
    rig.add_busy(member("old"), percent=10)
    rig.kube.create(pod("web", cpu="1"))
    await rig.step()
    assert rig.notices == []  # the extender has not answered yet
    (question,) = (one for recorded in rig.live.rounds for one in recorded.attempts if isinstance(one, Asked))
    reply(rig.live, question, keep(question, extender=rig.live.state.config.extenders[0].name))
    await rig.step()
    await rig.step()
    (told,) = rig.said("web")
    assert "only an extender keeps it off the present nodes" in told and rig.placeholders() == []


async def test_a_class_that_could_preempt_gets_no_placeholder(rig):
    rig.configure(priorityClassName="system-cluster-critical")
    crowd(rig, 1)
    await rig.step()
    await rig.step(30)
    assert rig.placeholders() == []
    asking, refused = rig.said("web-0")
    assert asking.startswith("asking") and refused.startswith("giving up") and "PreemptionPolicy" in refused


async def test_a_gang_gets_all_its_nodes_or_none(rig):
    rig.configure(maxPlaceholders=1)
    gang(rig, 4)
    await rig.step()
    assert rig.placeholders() == []
    rig.configure()
    await rig.step()
    assert len(rig.orders()) == 2


async def test_a_gang_can_ask_by_provisioning_request(rig):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"provisioningrequests.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "ProvisioningRequest", "plural": "provisioningrequests"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
    rig.kube.create(definition)
    wait_for(lambda: rig.kube.find(REQUESTS))
    rig.configure(provisioningRequests=True, backoffSeconds=30)
    gang(rig, 6)
    await rig.step()
    (request,), (template,) = rig.kube.list(REQUESTS), rig.kube.list(TEMPLATES)
    assert request["spec"] == {
        "provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
        "podSets": [{"podTemplateRef": {"name": template["metadata"]["name"]}, "count": 2}],
    }
    assert template["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "3"}}
    assert rig.placeholders() == []

    rig.kube.patch(request, {"status": {"conditions": [{"type": "Failed", "status": "True", "message": "no quota"}]}})
    await rig.step(10)
    assert rig.kube.list(REQUESTS) == rig.kube.list(TEMPLATES) == []
    assert "the autoscaler failed the request: no quota" in rig.said("web-0")[1]

    await rig.step(30)
    (request,) = rig.kube.list(REQUESTS)
    rig.kube.create_node(member("new-1"))
    await rig.step()
    assert rig.kube.list(REQUESTS) == [request]
    rig.kube.create_node(member("new-2"))
    await rig.step()
    assert rig.kube.list(REQUESTS) == rig.kube.list(TEMPLATES) == []
    assert len(bound_pods(rig.kube)) == 6


async def test_a_new_node_has_less_room_for_a_daemon_set_that_runs_nowhere_yet(rig):
    meta = {"name": "agent", "namespace": "default"}
    rig.live.add(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": meta, "spec": {"template": pod("d", cpu=2)}}
    )
    crowd(rig, 3)
    await rig.step()
    assert list(rig.orders().values()) == [1, 1, 1]


async def test_a_new_node_attaches_no_more_volumes_than_a_member(rig):
    storage, limit = {"apiVersion": "storage.k8s.io/v1"}, {"drivers": [{"name": "d", "allocatable": {"count": 1}}]}
    disk = {"metadata": {"name": "disk"}, "provisioner": "d", "volumeBindingMode": "WaitForFirstConsumer"}
    rig.live.add(storage | {"kind": "StorageClass"} | disk)
    for name in "ab":
        rig.add_busy(member(name))
        rig.live.add(storage | {"kind": "CSINode", "metadata": {"name": name}, "spec": limit})
        meta = {"name": name, "namespace": "default"}
        rig.live.add(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": meta,
                "spec": {"storageClassName": "disk"},
            }
        )
        rig.kube.create(pod(name, cpu="1", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}]))
    await rig.step()
    assert list(rig.orders().values()) == [1, 1]
