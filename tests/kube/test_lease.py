"""Leases against the real API server. Timing is tested on virtual time, in test_lease_timing.py."""

import asyncio
import logging

import pytest

from placelog.kube.lease import Lease
from placelog.runtime.clock import wall_ms
from tests.kube.waiting import until

PATH = "/apis/coordination.k8s.io/v1/namespaces/default/leases/scheduler"


@pytest.fixture
def leaders():
    return []


@pytest.fixture
async def contend(apiserver, kube, connected, leaders):
    tasks = []

    async def contend(holder, namespace="default", kubeconfig=apiserver.kubeconfig):
        async def work():
            leaders.append(holder)
            try:
                await asyncio.Event().wait()
            finally:
                leaders.remove(holder)

        lease = Lease(await connected(kubeconfig), namespace, "scheduler", holder, wall_ms, duration_s=5)
        tasks.append(asyncio.create_task(lease.lead(work)))
        return tasks[-1]

    yield contend
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_one_of_several_leads_and_hands_over_when_stopped(contend, leaders, kube):
    tasks = {name: await contend(name) for name in "abc"}
    await until(lambda: leaders)
    await until(lambda: (spec := kube.get(PATH)["spec"])["renewTime"] > spec["acquireTime"])
    [first] = leaders
    tasks[first].cancel()
    await until(lambda: leaders and leaders != [first])
    spec = kube.get(PATH)["spec"]
    assert ([spec["holderIdentity"]], spec["leaseTransitions"]) == (leaders, 1)


async def test_a_stopped_leader_leaves_the_lease_free_and_its_labels_alone(contend, leaders, kube, caplog):
    task = await contend("a")
    await until(lambda: leaders)
    labelled = kube.patch(PATH, {"metadata": {"labels": {"team": "x"}}})
    await until(lambda: kube.get(PATH)["spec"] != labelled["spec"])
    task.cancel()
    await asyncio.wait([task])
    lease = kube.get(PATH)
    assert not lease["spec"].get("holderIdentity")
    assert lease["metadata"]["labels"] == {"team": "x"}
    assert "Lost" not in caplog.text


async def test_work_stops_when_the_lease_is_taken_and_resumes_when_it_is_deleted(contend, leaders, kube):
    await contend("a")
    await until(lambda: leaders)
    kube.patch(PATH, {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}})
    await until(lambda: not leaders)
    kube.delete(PATH)
    await until(lambda: leaders)
    uid = kube.get(PATH)["metadata"]["uid"]
    kube.delete(PATH)
    await until(lambda: (lease := kube.find(PATH)) and lease["metadata"]["uid"] != uid and leaders)


async def test_a_missing_namespace_is_one_line_until_it_is_created(contend, leaders, kube, caplog):
    await contend("a", namespace="later")
    await until(lambda: caplog.messages)
    await asyncio.sleep(0.6)
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}})
    await until(lambda: leaders)
    [line] = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "the namespace later does not exist" in line


async def test_the_rights_that_a_refusal_names_are_enough(contend, leaders, apiserver, kube, caplog):
    metadata = {"name": "elector", "namespace": "default"}
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    task = await contend("a", kubeconfig=apiserver.kubeconfig_for(kube.token_for("elector")))
    await until(lambda: "Grant get, create and update on leases.coordination.k8s.io in default" in caplog.text)
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": metadata}
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update"]}
    kube.create(rbac | {"kind": "Role", "rules": [rule]})
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "elector"}
    kube.create(rbac | {"kind": "RoleBinding", "roleRef": role, "subjects": [{"kind": "ServiceAccount", **metadata}]})
    await until(lambda: leaders)
    task.cancel()
    await asyncio.wait([task])
    assert not kube.get(PATH)["spec"].get("holderIdentity")
