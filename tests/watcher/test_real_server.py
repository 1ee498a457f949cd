"""The watcher against a real kube-apiserver."""

import asyncio
import contextlib
import os
import signal

import msgspec

from placelog.kube import collection, reflector
from placelog.kube.client import connect
from placelog.model.facts import Delete, Heartbeat, SyncBegin, SyncEnd, Unreadable, Upsert
from placelog.model.kinds import ALL, BY_KIND
from placelog.model.read import constraints, pod_wire
from placelog.runtime.clock import wall_ms
from placelog.watcher import follower, service
from tests.devices.objects import GPU, claim, resource_slice, template
from tests.groups.objects import KINDS, NATIVE, PLUGINS, VOLCANO, definition, group
from tests.support.objects import node, pod
from tests.watcher.fakes import FakeLedger, FakeLog, running

WEB = {"matchLabels": {"app": "web"}}
TELLING = {"name": "main", "image": "x", "env": [{"name": "K", "value": "hunter2"}], "command": ["hunter2"]}
TEMPLATE = {"metadata": {"labels": {"app": "web"}, "annotations": {"a": "hunter2"}}, "spec": {"containers": [TELLING]}}
DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast"}
OPAQUE = [{"opaque": {"driver": GPU, "parameters": {"password": "hunter2"}}}]
FIELDS = {
    "Namespace": {},
    "Service": {"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}},
    "ReplicationController": {"spec": {"template": TEMPLATE}},
    "ReplicaSet": {"spec": {"selector": WEB, "template": TEMPLATE}},
    "StatefulSet": {"spec": {"selector": WEB, "template": TEMPLATE}},
    "Deployment": {"spec": {"selector": WEB, "template": TEMPLATE}},
    "DaemonSet": {"spec": {"selector": WEB, "template": TEMPLATE}},
    "Job": {"spec": {"template": TEMPLATE | {"spec": TEMPLATE["spec"] | {"restartPolicy": "Never"}}}},
    "PodDisruptionBudget": {"spec": {"selector": WEB, "minAvailable": 1}},
    "PersistentVolume": {"spec": DISK | {"capacity": {"storage": "1Gi"}, "csi": {"driver": "d", "volumeHandle": "h"}}},
    "PersistentVolumeClaim": {"spec": DISK | {"resources": {"requests": {"storage": "1Gi"}}}},
    "StorageClass": {"provisioner": "d"},
    "CSINode": {"spec": {}},
    "CSIDriver": {"spec": {"storageCapacity": True}},
    "CSIStorageCapacity": {"storageClassName": "fast", "capacity": "1Gi"},
    "VolumeAttachment": {"spec": {"attacher": "d", "nodeName": "it", "source": {"persistentVolumeName": "it"}}},
    "ResourceClaim": {"spec": claim("it", config=OPAQUE)["spec"]},
    "ResourceClaimTemplate": {"spec": template("it", config=OPAQUE)["spec"]},
    "ResourceSlice": {"spec": resource_slice("it", GPU, 2)["spec"]},
    "PriorityClass": {"value": 7},
    "RuntimeClass": {"handler": "vm"},
    "LimitRange": {"spec": {"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Ti"}}]}},
    "ResourceQuota": {"spec": {"hard": {"count/cronjobs.batch": "1"}}},
    "DeviceClass": {"spec": {"config": OPAQUE}},
}


def manifest(kind, **fields):
    return {"apiVersion": BY_KIND[kind].api_version, "kind": kind, "metadata": {"name": "it"}, **fields}


@contextlib.asynccontextmanager
async def watching(kubeconfig, kinds=ALL):
    log, client = FakeLog(), await connect(kubeconfig=kubeconfig)
    try:
        async with running(service.Watcher(client, log, FakeLedger(), wall_ms, "test", kinds)):
            await until(lambda: len(log.bodies(SyncEnd)) >= len(kinds))
            yield log
    finally:
        await client.close()


async def until(predicate):
    async with asyncio.timeout(40):
        while not predicate():
            await asyncio.sleep(0.1)


def views(log):
    return {body.object.kind: body.object for body in log.bodies(Upsert) if body.object.name == "it"}


async def test_every_kind_is_watched_and_no_secret_reaches_the_log(apiserver, kube, monkeypatch):
    monkeypatch.setattr(follower, "_RECHECK_S", 0.5)
    secret = pod("it", cpu="0.5")
    secret["spec"]["containers"][0] |= {"env": [{"name": "K", "value": "hunter2"}], "args": ["hunter2"]}
    secret["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    async with watching(apiserver.kubeconfig) as log:
        lacking = {end.kind: end.status for end in log.bodies(SyncEnd) if end.status != "ok"}
        assert lacking == dict.fromkeys((*KINDS, "DeviceTaintRule"), "absent")
        assert log.bodies(Heartbeat)[0].server_minor == 34
        others = [manifest(kind, **fields) for kind, fields in FIELDS.items()]
        groups = [one for kind in (PLUGINS, VOLCANO) for one in (definition(kind), group(kind, "it", 2))]
        for each in (secret, node("it"), *others, *groups):
            await asyncio.to_thread(kube.create, each)
        await until(lambda: views(log).keys() == BY_KIND.keys() - {NATIVE, "DeviceTaintRule"})
        assert (views(log)["Pod"].spec.requests, views(log)["Pod"].spec.unknown_keys) == ({"cpu": 500}, ())
        assert all(view.namespace == "default" * BY_KIND[kind].namespaced for kind, view in views(log).items())

        kube.patch(secret, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, subresource="status")
        await until(lambda: views(log)["Pod"].finish_reason == "OutOfcpu")
        kube.delete(secret)
        await until(lambda: Delete("Pod", views(log)["Pod"].uid, "it", "default") in log.bodies(Delete))
    assert log.bodies(Unreadable) == []
    assert b"hunter2" not in b"".join(log.records)


async def test_a_list_is_read_in_pages(apiserver, kube, monkeypatch):
    monkeypatch.setattr(collection, "PAGE_SIZE", 4)
    created = kube.create_all(pod(f"p{number}") for number in range(10))
    async with watching(apiserver.kubeconfig, [BY_KIND["Pod"]]) as log:
        assert sorted(body.object.uid for body in log.bodies(Upsert)) == sorted(p["metadata"]["uid"] for p in created)


async def test_progress_comes_from_bookmarks_and_then_from_probes(apiserver, kube, monkeypatch):
    monkeypatch.setattr(reflector, "WATCH_SECONDS", 4)
    monkeypatch.setattr(service, "HEARTBEAT_S", 0.5)
    seen, decode = [], collection.Collection.event
    monkeypatch.setattr(collection.Collection, "event", lambda self, line: seen.append(line) or decode(self, line))
    async with watching(apiserver.kubeconfig, [BY_KIND["Pod"], BY_KIND["CSIDriver"]]) as log:
        kube.create(pod("it"))
        kube.create(node("moves-the-version-past-both-kinds"))
        await until(lambda: any(b'"BOOKMARK"' in line for line in seen))
        bookmarked_ms = wall_ms()
        await until(lambda: min(log.bodies(Heartbeat)[-1].progress_ms.values()) > bookmarked_ms)
    assert len(log.bodies(SyncBegin)) == 2


async def test_watches_resume_after_the_server_stalls(apiserver, kube, monkeypatch):
    """A stall of 16 s, scaled down: it outlasts a watch's deadline."""
    monkeypatch.setattr(reflector, "WATCH_SECONDS", 2)
    monkeypatch.setattr(collection, "_OVERDUE_S", 2)
    async with watching(apiserver.kubeconfig) as log:
        kube.create(node("moves-the-version-past-every-other-kind"))
        os.kill(apiserver.pid, signal.SIGSTOP)
        try:
            await asyncio.sleep(4.5)
        finally:
            os.kill(apiserver.pid, signal.SIGCONT)
        for each in (pod("it"), node("it"), manifest("StorageClass", **FIELDS["StorageClass"])):
            await asyncio.to_thread(kube.create, each)
        await until(lambda: views(log).keys() >= {"Pod", "Node", "StorageClass"})
    assert len(log.bodies(SyncBegin)) == len(ALL)


async def test_a_watch_at_a_future_version_is_listed_again(apiserver, kube, monkeypatch):
    monkeypatch.setattr(reflector, "WATCH_SECONDS", 2)
    read_page = collection.Collection.page

    async def page_from_before_a_restore(self, token):
        page = await read_page(self, token)
        page.metadata.resource_version += "000"
        return page

    monkeypatch.setattr(collection.Collection, "page", page_from_before_a_restore)
    async with watching(apiserver.kubeconfig, [BY_KIND["Pod"]]) as log:
        kube.create(pod("it"))
        await until(lambda: "Pod" in views(log))
        assert len(log.bodies(SyncBegin)) == 2


async def test_a_kind_without_rights_is_forbidden(apiserver, kube):
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "nobody"}})
    async with watching(apiserver.kubeconfig_for(kube.token_for("nobody")), [BY_KIND["Service"]]) as log:
        assert log.bodies(SyncEnd) == [SyncEnd("Service", "forbidden")]


def test_the_known_pod_keys_are_those_of_the_server(kube):
    schemas = kube.get("/openapi/v3/api/v1")["components"]["schemas"]

    def compare(shape, schema):
        schema = schema.get("items", schema)
        schema = schemas[schema.get("allOf", [schema])[0]["$ref"].rpartition("/")[2]]
        newer = {"evictionResponders", "schedulingGroup"} if shape.cls is pod_wire.WirePodSpec else set()
        assert {field.encode_name for field in shape.fields} == set(schema["properties"]) | newer, shape.cls
        compared = {shape.cls}
        for field in shape.fields:
            inner = getattr(field.type, "types", [getattr(field.type, "item_type", field.type)])[0]
            if getattr(inner, "forbid_unknown_fields", False) and field.encode_name not in newer:
                compared |= compare(inner, schema["properties"][field.encode_name])
        return compared

    compared = compare(msgspec.inspect.type_info(pod_wire.WirePodSpec), {"$ref": "io.k8s.api.core.v1.PodSpec"})
    assert compared >= {constraints.WireAffinity, constraints.WireSpread, constraints.WireToleration}
