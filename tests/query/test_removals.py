"""Who removed a pod, and who changed a node, as the real API server and controllers record it."""

import asyncio
import subprocess
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace

from placelog.cli.options import Storage
from placelog.cli.run.pipeline import ALL_ROLES, Pipeline, open_stores
from placelog.kube.client import connect
from placelog.model.config import Config
from placelog.model.node import Taint
from placelog.query.ledger import LedgerQuestions
from placelog.query.port import ChangeQuery
from placelog.runtime.errors import NotFound
from placelog.stack import ControllerManager, KubeScheduler, tool
from tests.query.rig import ref
from tests.query.scene import on, priority_class
from tests.replay import recorder as views
from tests.support.objects import node, pod

CONTROLLERS = ("taint-eviction-controller",)
REMOVED = {
    "drained": ("EvictionByEvictionAPI", "evicted by a drain: node drained cordoned (by kubectl)"),
    "evicted": ("EvictionByEvictionAPI", "evicted through the Eviction API, as by a drain, an autoscaler or a"),
    "tainted": (
        "DeletionByTaintManager",
        "evicted for a NoExecute taint on its node: taint out=yes:NoExecute added to node tainted (by kubectl-taint)",
    ),
    "pressed": ("TerminationByKubelet", "ended by the kubelet, as the node ran short of memory"),
    "preempted": ("PreemptionByScheduler", "preempted by another scheduler"),
}


async def test_each_way_of_removing_a_pod_is_told_apart(tmp_path, apiserver, kube, kubelet):
    def kubectl(*args):
        subprocess.run([tool("kubectl"), "--kubeconfig", apiserver.kubeconfig, *args], check=True, capture_output=True)

    async def reaches(name, stage):
        for _ in range(600):
            try:
                if (answer := await questions.why(ref(name))).stage.name == stage:
                    return answer
            except NotFound:
                pass
            await asyncio.sleep(0.1)
        raise AssertionError(f"{name} never reached {stage}")

    def remove():
        kubectl("drain", "drained", "--force", "--skip-wait-for-delete-timeout=1")
        kubectl("taint", "node", "tainted", "out=yes:NoExecute")
        kubectl("label", "node", "evicted", "disk=ssd")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "evicted"}}
        kube.create("/api/v1/namespaces/default/pods/evicted/eviction", eviction)
        # No kubelet runs here, so this is what one writes.
        condition = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
        ended = {"phase": "Failed", "reason": "Evicted", "conditions": [condition]}
        kube.patch(pod("pressed"), {"status": ended}, subresource="status")
        kube.create(pod("boss", cpu=3, scheduler="default-scheduler", priorityClassName="high", **on("preempted")))
        kube.delete(pod("deleted"))

    names = [*REMOVED, "deleted"]
    kube.create(priority_class("high", 100))
    for name in names:
        kube.create_node(node(name))
    async with AsyncExitStack() as stack:
        log, ledger = await open_stores(stack, Storage(None, None, "default", tmp_path), "live")
        client, questions = await connect(apiserver.kubeconfig, None, None), LedgerQuestions(ledger)
        stack.push_async_callback(client.close)
        services = asyncio.create_task(Pipeline(client, log, ledger, "default", "test", Config, None).run(ALL_ROLES))
        stack.push_async_callback(asyncio.wait, [services])
        stack.callback(services.cancel)
        kube.create_all([pod(name, cpu=3, **on(name)) for name in names])
        for name in names:
            await reaches(name, "bound")
        await asyncio.to_thread(remove)
        with ControllerManager(apiserver, CONTROLLERS), KubeScheduler(apiserver):
            answers = {name: await reaches(name, "gone") for name in names}
        assert [name for name in names if not answers[name].removed_by] == ["deleted"]
        for name, (reason, text) in REMOVED.items():
            assert (answers[name].removed_by.reason, answers[name].removed_by.text[: len(text)]) == (reason, text)
        assert (answers["deleted"].removed_by, answers["deleted"].stage.detail) == (None, "gone from deleted (Deleted)")
        assert answers["drained"].stage.detail == "gone from drained (evicted by a drain)"
        events = (await questions.pod_timeline(ref("drained"))).events
        assert [one.kind for one in events[-3:]] == ["bound", "disrupted", "gone"]
        changes = [(one.text, one.manager) for one in (await questions.changes(ChangeQuery(node="evicted"))).changes]
        assert changes[-1] == ("label disk=ssd added to node evicted", "kubectl-label")


async def test_the_garbage_collector_is_named_with_the_removal_of_the_node(recorder):
    """The real one waits 40 s, and then writes this."""
    await recorder.start(views.node("a"), views.pod("web"))
    recorder.delete("a", kind="Node")
    await recorder.step(seconds=40)
    recorder.change("web", disruption="DeletionByPodGC", finished="Failed")
    await recorder.step()
    answer = await recorder.questions.why(ref("web"))
    assert answer.stage.detail == "gone from a (deleted by the pod garbage collector)"
    assert answer.removed_by.text.endswith("as its node no longer exists: node a removed")


async def test_a_condition_that_is_taken_back_blames_nobody(recorder):
    await recorder.start(views.node("a"), views.pod("web"))
    for reason in ("EvictionByEvictionAPI", ""):
        recorder.change("web", disruption=reason)
        await recorder.step()
        assert bool((await recorder.questions.why(ref("web"))).removed_by) == bool(reason)


async def test_a_cordon_that_was_lifted_makes_no_drain_and_a_tenant_is_not_told_the_manager(recorder):
    await recorder.start(a := views.node("a"), views.pod("first"), views.pod("second"))
    await recorder.step(replace(a, unschedulable=True))
    await recorder.step(a)
    await recorder.step(replace(a, taints=(Taint("out", "NoExecute"),), managers={"taints": "alice"}))
    recorder.change("first", disruption="EvictionByEvictionAPI")
    recorder.change("second", disruption="DeletionByTaintManager")
    await recorder.step()
    first, second = [(await recorder.questions.why(ref(name), ["default"])).removed_by for name in ("first", "second")]
    assert first.text.startswith("evicted through the Eviction API")
    assert second.text.endswith("taint out:NoExecute added to node a")


@pytest.mark.parametrize(("ours", "text"), [(False, "preempted by another scheduler"), (True, None)])
async def test_an_earlier_release_recorded_enough_to_tell_a_preemption(recorder, monkeypatch, ours, text):
    monkeypatch.setattr("placelog.engine.framework.rounds.VIEW_VERSION", 0)
    await recorder.start(views.node("a"), views.pod("web", cpu=4))
    if ours:
        await recorder.step(views.pod("urgent", cpu=4, priority=9))
    else:
        recorder.change("web", preempted=True, terminating=True)
        await recorder.step()
        recorder.delete("web")
        await recorder.step()
    answer = await recorder.questions.why(ref("web"))
    assert (answer.removed_by and answer.removed_by.text, bool(answer.preempted_by)) == (text, ours)
