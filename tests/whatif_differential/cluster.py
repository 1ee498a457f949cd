"""One real control plane with placelog as its scheduler, and the cases that are built on it side by side."""

import asyncio
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import aiohttp
import msgspec

from placelog import whatif
from placelog.runtime.tasks import first_to_end
from placelog.stack import ControllerManager, KubeletProcess, free_port, tool
from tests.support.live import Installation, clean_environment
from tests.support.objects import pod
from tests.support.servers import wait_for
from tests.whatif_differential.cases import POOL, URGENT

# Owners come before what they own, which is the order of deletion.
KINDS = {
    "Deployment": ("/apis/apps/v1", "deployments"),
    "ReplicaSet": ("/apis/apps/v1", "replicasets"),
    "StatefulSet": ("/apis/apps/v1", "statefulsets"),
    "DaemonSet": ("/apis/apps/v1", "daemonsets"),
    "Job": ("/apis/batch/v1", "jobs"),
    "PodDisruptionBudget": ("/apis/policy/v1", "poddisruptionbudgets"),
    "ResourceQuota": ("/api/v1", "resourcequotas"),
    "LimitRange": ("/api/v1", "limitranges"),
    "Pod": ("/api/v1", "pods"),
    "Node": ("/api/v1", "nodes"),
}
_CONTROLLERS = ("deployment", "replicaset", "statefulset", "daemonset", "job", "disruption", "resourcequota")
# This one taints cordoned nodes. It must not miss the heartbeats that nobody sends.
_NODE_LIFECYCLE, _NO_HEARTBEATS = "nodelifecycle", "--node-monitor-grace-period=24h"
_AT_REST_S = 1.0
_LIMIT_S = 180  # for anything that must happen


def app_of(manifest):
    return manifest["metadata"]["labels"]["app"]


def node_of(manifest):
    return manifest["spec"].get("nodeName", "")


def condition(manifest, kind):
    return next((one for one in manifest["status"].get("conditions", ()) if one["type"] == kind), {})


def is_running(manifest):
    return manifest["status"]["phase"] == "Running" and "deletionTimestamp" not in manifest["metadata"]


class Watched:
    """A case's objects as the API server shows them."""

    def __init__(self):
        self.changed = threading.Condition()
        self.changed_at = time.monotonic()
        self.objects = {}
        self.all_pods = {}  # by UID, with the last state of those that are gone

    def see(self, event):
        item = event["object"]
        uid = item["metadata"]["uid"]
        with self.changed:
            self.objects[uid] = item
            if event["type"] == "DELETED":
                del self.objects[uid]
            if item["kind"] == "Pod":
                self.all_pods[uid] = item
            self.changed_at = time.monotonic()
            self.changed.notify_all()

    def of(self, *kinds):
        with self.changed:
            found = [item for item in self.objects.values() if item["kind"] in kinds]
        return sorted(found, key=lambda item: (item["kind"], item["metadata"]["name"]))

    def pods(self, app):
        return [each for each in self.of("Pod") if app_of(each) == app]

    def still_for(self):
        return time.monotonic() - self.changed_at

    def until(self, predicate, what):
        with self.changed:
            found = self.changed.wait_for(predicate, _LIMIT_S)
        assert found, f"waited {_LIMIT_S} s for {what}"
        return found


class ControlPlane:
    def __init__(self, apiserver, kube, directory):
        self.kube, self.watched = kube, defaultdict(Watched)
        self._apiserver, self._directory = apiserver, directory
        self._port, self._asking, self._stack = free_port(), threading.Lock(), ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self.kube.create(URGENT)
            placelog = stack.enter_context(Installation(self._directory, self._apiserver.kubeconfig))
            placelog.start("run", "--no-leader-elect", "--api-port", self._port)
            controllers = (*_CONTROLLERS, _NODE_LIFECYCLE)
            stack.enter_context(ControllerManager(self._apiserver, controllers, [_NO_HEARTBEATS]))
            stack.enter_context(KubeletProcess(self._apiserver.access))
            stack.enter_context(self._watching())
            self.catch_up()
            wait_for(self._api_listens, _LIMIT_S)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure):
        self._stack.__exit__(*failure)

    def ask(self, question):
        with self._asking:
            return whatif.from_api(f"http://127.0.0.1:{self._port}").ask(question)

    def write(self, name, text):
        (path := self._directory / name).write_text(text)
        return path

    def catch_up(self):
        """Return once placelog has recorded every earlier pod: it has then turned down a new one."""
        name, marks = f"mark-{uuid.uuid4().hex[:8]}", self.watched["default"]
        mark = self.kube.create(pod(name, labels={"app": name}, nodeSelector={POOL: "none"}))
        marks.until(lambda: any(condition(each, "PodScheduled") for each in marks.pods(name)), "placelog")
        self.kube.delete(mark)

    def stays_still(self, watched, seconds=_AT_REST_S):
        """Whether nothing changes until it has been so for that long, and placelog has caught up."""
        since = watched.changed_at
        with watched.changed:
            if watched.changed.wait_for(lambda: watched.changed_at != since, seconds - watched.still_for()):
                return False
        self.catch_up()
        return watched.changed_at == since

    @contextmanager
    def shell(self, lines):
        """Run the lines with `sh -e`. Gives the process, and a function that reads its output so far."""
        env = clean_environment() | {
            "PATH": f"{tool('kubectl').parent}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": str(self._apiserver.kubeconfig),
            "KUBECACHEDIR": str(self._directory / "kubectl"),
        }
        with tempfile.TemporaryFile() as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(["sh", "-ec", "\n".join(lines)], env=env, process_group=0, **streams)
            try:
                yield process, lambda: os.pread(output.fileno(), 1 << 20, 0).decode()
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()

    @contextmanager
    def built(self, case):
        try:
            yield self._build(case)
        finally:
            self._remove(case)

    def _build(self, case):
        kube, watched = self.kube, self.watched[case.namespace]
        kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": case.namespace}})
        for manifest in case.first + case.workloads:
            kube.create(manifest)
        # The nodes come afterwards, so placelog has nowhere to put these pods meanwhile.
        for workload in case.workloads:
            self._seat(watched, workload["metadata"]["name"], case.seats[workload["metadata"]["name"]])
        for manifest in case.nodes:
            kube.create_node(manifest)
        for manifest in case.daemons:
            kube.create(manifest)
        seated = sum(map(len, case.seats.values()))
        watched.until(lambda: sum(map(is_running, watched.of("Pod"))) == seated, "the pods to run")
        for manifest in case.waiting:
            kube.patch(manifest, manifest) if kube.find(manifest) else kube.create(manifest)
        tried = seated + len(case.waiting)
        watched.until(
            lambda: sum(bool(each["status"].get("conditions")) for each in watched.of("Pod")) == tried, "tries"
        )
        unready = {"conditions": [{"type": kind, "status": "False"} for kind in ("Ready", "ContainersReady")]}
        for pods, status in ((case.unready, unready), (case.finished, unready | {"phase": "Succeeded"})):
            for app, node in pods:
                chosen = next(each for each in watched.pods(app) if node_of(each) == node)
                kube.patch(chosen, {"status": status}, subresource="status", kind="strategic")
        for manifest in case.last:
            kube.create(manifest)
        counted = sum(manifest["kind"] != "LimitRange" for manifest in case.last)
        watched.until(lambda: sum(map(_is_counted, watched.of(*KINDS))) == counted, "budgets and quotas")
        return watched

    def _seat(self, watched, app, nodes):
        seated = set()
        for node in nodes:
            one, *_ = watched.until(
                lambda: [each for each in watched.pods(app) if each["metadata"]["name"] not in seated], f"{app}'s pods"
            )
            seated.add(name := one["metadata"]["name"])
            if not node_of(one):
                self.kube.create(
                    f"{self.kube.path(one)}/binding", {"metadata": {"name": name}, "target": {"name": node}}
                )

    def _remove(self, case):
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        for kind, (root, plural) in KINDS.items():
            if self.watched[case.namespace].of(kind):
                nodes = f"{root}/{plural}?labelSelector={POOL}={case.namespace}"
                path = nodes if kind == "Node" else f"{root}/namespaces/{case.namespace}/{plural}"
                self.kube.request("DELETE", path, options)

    def _api_listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    @contextmanager
    def _watching(self):
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._follow_all())
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()
            loop.close()
            if not task.cancelled():
                task.result()

    async def _follow_all(self):
        access = self._apiserver.access
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=access.authority))
        options = {"headers": {"Authorization": f"Bearer {access.token}"}, "timeout": aiohttp.ClientTimeout()}
        async with aiohttp.ClientSession(access.url, connector=connector, **options) as session:
            await first_to_end(*(self._follow(session, f"{root}/{plural}") for root, plural in KINDS.values()))

    async def _follow(self, session, path):
        query = {"watch": "true", "resourceVersion": "0"}
        while True:  # the server ends the watch of a client that falls behind
            async with session.get(path, params=query, raise_for_status=True) as response:
                async for line in response.content:
                    event = msgspec.json.decode(line)
                    assert event["type"] != "ERROR", event
                    metadata = event["object"]["metadata"]
                    query["resourceVersion"] = metadata["resourceVersion"]
                    self.watched[metadata.get("namespace") or metadata["labels"][POOL]].see(event)


def _is_counted(item):
    status = item.get("status", {})
    return bool(status.get("conditions")) if item["kind"] == "PodDisruptionBudget" else "used" in status
