"""The order of remedies, those that would harm, and the change that a wait is due to."""

import random

import pytest
from msgspec.structs import replace

from placelog.model import facts
from placelog.model.config import Config, Profile
from placelog.model.kinds import ALL
from placelog.model.node import Taint
from placelog.model.selectors import NodeAffinity, NodeTerm, Requirement, selector_of
from tests.query.rig import ref
from tests.replay.recorder import node, pod

ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"
USUAL = {ARCH: "amd64", OS: "linux"}
FREE = "fits on 1 node if 1 CPU is freed on full"


def taint(text):
    key, _, value = text.partition("=")
    return Taint(key, "NoSchedule", value)


def required(*needs):
    return {"node_affinity": NodeAffinity((NodeTerm(needs),))}


async def remedies_beside(recorder, other, **spec):
    """For a pod whose own node is full."""
    full = node("full", labels=USUAL | {"pool": "a"})
    await recorder.start(full, other, pod("filler", cpu=4, on="full"), pod("web", **spec))
    return (await recorder.questions.remedies(ref("web"))).remedies


@pytest.mark.parametrize(
    ("labels", "spec"),
    [
        ({ARCH: "arm64"}, {"node_selector": selector_of(USUAL)}),
        ({OS: "windows"}, {"node_selector": selector_of(USUAL)}),
        ({ARCH: "arm64"}, required(Requirement(ARCH, "NotIn", ("arm64",)))),
        ({OS: "windows"}, required(Requirement(OS, "In", ("linux",)), Requirement("pool", "Exists"))),
        ({"beta.kubernetes.io/arch": "arm64"}, required(Requirement("beta.kubernetes.io/arch", "NotIn", ("arm64",)))),
        ({ARCH: "arm64"}, {"node_selector": selector_of({"pool": "a"})}),
    ],
)
async def test_a_pod_keeps_its_os_and_architecture(recorder, labels, spec):
    found = await remedies_beside(recorder, node("other", labels=USUAL | labels), **spec)
    assert [one.text for one in found] == [FREE]


@pytest.mark.parametrize(
    "text",
    [
        "ToBeDeletedByClusterAutoscaler=1700000000",
        "karpenter.sh/disrupted",
        "karpenter.sh/disruption=disrupting",
        "aws-node-termination-handler/spot-itn",
        "cloud.google.com/impending-node-termination",
        "node.cloudprovider.kubernetes.io/shutdown",
        "node.kubernetes.io/out-of-service=nodeshutdown",
    ],
)
async def test_no_remedy_leads_to_a_node_that_is_leaving(recorder, text):
    found = await remedies_beside(recorder, node("other", labels=USUAL, taints=(taint(text),), unschedulable=True))
    assert [one.text for one in found] == [FREE]


@pytest.mark.parametrize(
    "text",
    [
        "node.kubernetes.io/disk-pressure",
        "node.cilium.io/agent-not-ready",
        "node.cloudprovider.kubernetes.io/uninitialized=true",
        "example.com/health=unhealthy",
        "maintenance=true",
    ],
)
async def test_a_failing_node_must_recover_and_is_never_tolerated(recorder, text):
    found = await remedies_beside(recorder, node("other", labels=USUAL, taints=(taint(text),)))
    assert [[change.kind for change in one.changes] for one in found] == [["free"], ["recover"]]


def with_gpus(view):
    return replace(view, allocatable=view.allocatable | {"nvidia.com/gpu": 8})


IN_POOL = {"node_selector": selector_of({"pool": "a"})}


@pytest.mark.parametrize(
    ("other", "spec", "caution"),
    [
        (node("other", taints=(taint("node.kubernetes.io/os=windows"),)), {}, "images may not run"),
        (with_gpus(node("other", labels=USUAL, taints=(taint("dedicated=ml"),))), {}, "wants no GPU"),
        (with_gpus(node("other", labels=USUAL)), IN_POOL, "wants no GPU"),
        (node("other", labels=USUAL, taints=(taint("sku=gpu"),)), {}, "wants no GPU"),
        (node("other", labels=USUAL, taints=(taint("node-role.kubernetes.io/control-plane"),)), {}, "own components"),
        (node("other", labels=USUAL, taints=(taint("dedicated=failover"),)), {}, ""),
        (node("other", labels=USUAL), IN_POOL, ""),
    ],
)
async def test_a_remedy_that_may_harm_says_so(recorder, other, spec, caution):
    first, last = await remedies_beside(recorder, other, **spec)
    assert (first.text, first.caution, last.examples) == (FREE, "", ["other"])
    assert caution in last.caution and bool(caution) == bool(last.caution)


async def test_a_pool_of_mixed_architectures_is_offered_with_a_caution(recorder):
    spot = (taint("spot"),)
    mixed = [node(arch, labels=USUAL | {ARCH: arch}, taints=spot) for arch in ("amd64", "arm64")]
    windows = node("win", labels=USUAL | {OS: "windows"}, taints=(taint("os=windows"),))
    for_windows = pod("iis", node_selector=selector_of({OS: "windows"}))
    await recorder.start(*mixed, windows, pod("web"), for_windows)
    (web,), (iis,) = [(await recorder.questions.remedies(ref(name))).remedies for name in ("web", "iis")]
    assert (web.fits, web.caution) == (2, "it could land on arm64 nodes, where its images may not run")
    assert (iis.text, iis.caution) == ("fits on 1 node if it tolerates os=windows:NoSchedule", "")


async def test_a_gpu_pod_may_go_to_the_gpu_pool(recorder):
    trainer = pod("trainer")
    trainer = replace(trainer, spec=replace(trainer.spec, requests={"nvidia.com/gpu": 1}))
    await recorder.start(node("plain"), with_gpus(node("gpu", taints=(taint("nvidia.com/gpu"),))), trainer)
    (only,) = (await recorder.questions.remedies(ref("trainer"))).remedies
    assert (only.text, only.caution) == ("fits on 1 node if it tolerates nvidia.com/gpu:NoSchedule", "")


async def test_two_harmless_changes_come_before_one_that_harms(recorder):
    spot = node("spot", taints=(taint("spot"),), unschedulable=True)
    await recorder.start(spot, with_gpus(node("gpu", taints=(taint("nvidia.com/gpu"),))), pod("web"))
    found = (await recorder.questions.remedies(ref("web"))).remedies
    assert [(one.examples, bool(one.caution)) for one in found] == [(["spot"], False), (["gpu"], True)]


async def test_freeing_several_resources_is_one_change_and_comes_first(recorder):
    def sized(view, cpu, gib):
        return replace(view, spec=replace(view.spec, requests={"cpu": cpu * 1000, "memory": gib << 30}))

    views = node("full"), node("spot", taints=(taint("spot"),)), sized(pod("filler", on="full"), 4, 8)
    await recorder.start(*views, sized(pod("web"), 1, 1))
    found = (await recorder.questions.remedies(ref("web"))).remedies
    assert [{change.kind for change in one.changes} for one in found] == [{"free"}, {"toleration"}]


async def test_moves_that_make_room_come_first_but_only_for_who_sees_all(recorder):
    await recorder.start(node("a"), node("b"), *(pod(f"web-{on}", 1.5, "web", on) for on in "ab"))
    for kind in ALL:
        if kind.kind not in ("Pod", "Node"):
            recorder.tell(facts.SyncBegin(kind.kind, facts.VIEW_VERSION))
            recorder.tell(facts.SyncEnd(kind.kind))
    await recorder.step(pod("big", cpu=3))
    first, second, *_ = (await recorder.questions.remedies(ref("big"))).remedies
    assert (first.text, second.changes[0].kind) == ("fits on 1 node if 1 pod is moved", "free")
    opened, other = first.examples[0], {"a": "b", "b": "a"}[first.examples[0]]
    assert first.moves == [f"default/web-{opened} from {opened} to {other}"] and f"node/{opened}" in first.commands[0]
    for rights in ((["default"], True), (None, False)):
        assert (await recorder.questions.remedies(ref("big"), *rights)).remedies[0] == second


async def test_no_moves_are_offered_on_a_record_that_lacks_what_they_depend_on(recorder):
    await recorder.start(node("a"), node("b"), *(pod(f"web-{on}", 1.5, "web", on) for on in "ab"), pod("big", cpu=3))
    assert not any(one.moves for one in (await recorder.questions.remedies(ref("big"))).remedies)


def tainted(view, text):
    return replace(view, taints=(*view.taints, taint(text)), managers={"taints": "kubectl-taint"})


POOL = [node(name, labels={"pool": "a"}) for name in "abc"]
BREAKAGES = {
    "taint maintenance=true:NoSchedule added to 3 nodes": lambda view: tainted(view, "maintenance=true"),
    "3 nodes cordoned": lambda view: replace(view, unschedulable=True),
    "label pool changed from a to b on 3 nodes": lambda view: replace(view, labels=view.labels | {"pool": "b"}),
    "allocatable cpu changed from 4 to 0.5 on 3 nodes": lambda v: replace(v, allocatable=v.allocatable | {"cpu": 500}),
    "3 nodes removed": None,
}


async def churn(recorder, dice, steps):
    """Changes to other nodes, none of which would let the pod in if it were undone."""
    for _ in range(steps):
        name = f"other-{dice.randrange(6)}"
        labels = {"pool": dice.choice("xy"), "rack": str(dice.randrange(3))}
        taints = (taint(f"team={dice.randrange(2)}"),) * dice.randrange(2)
        if dice.random() < 0.2:
            recorder.delete(name, kind="Node")
        else:
            recorder.put(node(name, dice.randint(1, 4), labels, taints=taints, unschedulable=dice.random() < 0.3))
        await recorder.step(seconds=dice.choice((1, 30)))


@pytest.mark.parametrize("text", BREAKAGES)
async def test_the_change_since_which_pods_do_not_fit_is_found_among_others(recorder, text):
    dice = random.Random(text)
    await recorder.start(*(replace(view, labels={}) for view in POOL), pod("first", cpu=0.1))
    await recorder.step(*POOL, pod("web-0", owner="web", **IN_POOL))
    await churn(recorder, dice, 15)
    await recorder.step(seconds=700)
    for view in POOL:
        if BREAKAGES[text]:
            recorder.put(BREAKAGES[text](view))
        else:
            recorder.delete(view.name, kind="Node")
    await recorder.step(seconds=700)
    await churn(recorder, dice, 15)
    await recorder.step(pod("web-1", owner="web", **IN_POOL))
    await churn(recorder, dice, 5)
    found = await recorder.questions.remedies(ref("web-1"))
    assert found.since_change.text.startswith("The pods of ReplicaSet/web stopped fitting after a change")
    assert (found.since_change.change.action, found.remedies[0].fits) == (text.split()[2], 3)
    assert set("abc") <= set(found.since_change.change.objects)
    assert found.remedies[0].text == f"fits on 3 nodes if this change is undone: {text}"


async def test_changes_that_each_keep_it_out_are_named_from_the_first(recorder):
    await recorder.start(POOL[0], pod("web-0", owner="web"))
    await recorder.step(cordoned := replace(POOL[0], unschedulable=True))
    await recorder.step(tainted(cordoned, "team=b"), seconds=60)
    await recorder.step(pod("web-1", owner="web"), seconds=60)
    assert (await recorder.questions.remedies(ref("web-1"))).since_change.text == (
        "The pods of ReplicaSet/web stopped fitting after a change 2m ago: node a cordoned; "
        "then taint team=b:NoSchedule added to node a (by kubectl-taint). With these undone, it fits on 1 node."
    )


async def test_a_workload_that_was_placed_after_a_change_did_not_stop_fitting_then(recorder):
    await recorder.start(*POOL[:2])
    await recorder.step(replace(POOL[0], unschedulable=True))
    await recorder.step(pod("web-0", owner="web", cpu=4), seconds=60)
    await recorder.step(pod("web-1", owner="web", cpu=4), seconds=60)
    assert (await recorder.questions.remedies(ref("web-1"))).since_change.text == (
        "Pods of ReplicaSet/web were still placed afterwards, but this one would fit without a change 2m ago: "
        "node a cordoned. With that undone, it fits on 1 node."
    )


async def test_no_change_is_blamed_that_was_taken_back_came_later_or_would_not_do(recorder):
    await recorder.start(*POOL, node("small", cpu=1), pod("web-0", cpu=4), pod("web-1", cpu=4), pod("web-2", cpu=4))
    await recorder.step(tainted(POOL[0], "team=b"), tainted(node("small", cpu=1), "team=b"))
    await recorder.step(POOL[0])
    await recorder.step(pod("web-3", cpu=4))
    assert (await recorder.questions.remedies(ref("web-3"))).since_change is None
    await recorder.step(cordoned := replace(POOL[0], unschedulable=True), seconds=700)
    recorder.delete(*(one.name for one in recorder.state.pods.values() if one.node == cordoned.name))
    await recorder.step()
    found = await recorder.questions.remedies(ref("web-3"))
    assert found.since_change is None and "fits on 1 node if a is uncordoned" in [one.text for one in found.remedies]


async def test_a_taint_of_a_leaving_node_is_named_but_not_offered_to_be_undone(recorder):
    await recorder.start(POOL[0], pod("web-0"))
    await recorder.step(tainted(POOL[0], "karpenter.sh/disrupted"), pod("web-1"))
    found = await recorder.questions.remedies(ref("web-1"))
    assert (found.since_change.change.key, found.remedies) == ("karpenter.sh/disrupted:NoSchedule", [])


async def test_a_config_is_blamed_and_its_settings_kept_from_a_tenant(recorder):
    await recorder.start(*POOL, pod("web-0"))
    recorder.configure(Config((Profile(namespaces=("vault",)),)))
    await recorder.step(pod("web-1"))
    whole, tenants = [await recorder.questions.remedies(ref("web-1"), visible) for visible in (None, ["default"])]
    assert whole.since_change.change.details == ['profiles[placelog].namespaces from [] to ["vault"]']
    assert tenants.remedies[0].fits == 3 and "vault" not in repr(tenants)


async def test_the_wait_is_whole_and_the_counts_are_dated_and_given_afresh(recorder):
    await recorder.start(node("a"), pod("huge", cpu=9))
    await recorder.step(node("b", taints=(taint("spot"),)), seconds=301)
    await recorder.step(node("c"), seconds=301)
    answer, found = await recorder.questions.why(ref("huge")), await recorder.questions.remedies(ref("huge"))
    assert (answer.waiting_ms, answer.stage.for_ms, answer.counts_as_of) == (603_000, 301_000, answer.time)
    assert answer.cause == "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had untolerated taint(s)."
    assert found.now.cause == "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu."
