"""A stand-in for all kubelets: it readies nodes, starts bound pods and finishes deletions. No container runs."""

import asyncio
import logging
import ssl
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiohttp
import msgspec

from placelog.stack.client import PATCH_TYPES, Access, Manifest
from placelog.stack.nodes import NOT_READY_TAINT, ready_condition, timestamp
from placelog.stack.server import Server

_WRITERS = 8
_RETRY_S = 0.5
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"
_WATCHING = "Watching nodes and pods"

logger = logging.getLogger(__name__)


class _Write(NamedTuple):
    method: str
    path: str
    body: Manifest


def _node_write(node: Manifest) -> _Write | None:
    """The next step that makes a node usable. A node that someone marked not ready stays so."""
    path = f"/api/v1/nodes/{node['metadata']['name']}"
    unchanged = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}}
    ready = [each["status"] for each in node["status"].get("conditions", ()) if each["type"] == "Ready"]
    if not ready:
        return _Write("PATCH", f"{path}/status", unchanged | {"status": {"conditions": [ready_condition()]}})
    taints = node["spec"].get("taints", [])
    kept = [taint for taint in taints if taint["key"] != NOT_READY_TAINT]
    if ready == ["True"] and kept != taints:
        return _Write("PATCH", path, unchanged | {"spec": {"taints": kept or None}})
    return None


def _pod_write(pod: Manifest) -> _Write | None:
    metadata = pod["metadata"]
    path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
    if "deletionTimestamp" in metadata:
        # A Job with a podFailurePolicy replaces a pod only once it has ended.
        if _JOB_FINALIZER in metadata.get("finalizers", ()) and pod["status"].get("phase") in ("Pending", "Running"):
            return _Write("PATCH", f"{path}/status", {"status": {"phase": "Failed"}})
        if not metadata.get("deletionGracePeriodSeconds"):
            return None  # only finalizers hold it now
        return _Write("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
    if pod["status"].get("phase") != "Pending":
        return None
    now = timestamp()
    conditions = [
        {"type": name, "status": "True", "lastTransitionTime": now}
        for name in ("Initialized", "ContainersReady", "Ready")
    ]
    containers = [
        {
            "name": container["name"],
            "image": container["image"],
            "ready": True,
            "started": True,
            "state": {"running": {"startedAt": now}},
        }
        for container in pod["spec"]["containers"]
    ]
    status = {"phase": "Running", "startTime": now, "conditions": conditions, "containerStatuses": containers}
    unchanged = {"resourceVersion": metadata["resourceVersion"]}
    return _Write("PATCH", f"{path}/status", {"metadata": unchanged, "status": status})


async def run_kubelet(access: Access) -> None:
    """Tend all nodes and bound pods until cancelled, through any outage of the API server."""
    writes: asyncio.Queue[_Write] = asyncio.Queue(maxsize=1000)
    async with (
        aiohttp.ClientSession(
            access.url,
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=access.authority)),
            headers={"Authorization": f"Bearer {access.token}"},
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        ) as session,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(_watch(session, "/api/v1/nodes", "", _node_write, writes))
        tasks.create_task(_watch(session, "/api/v1/pods", "spec.nodeName!=", _pod_write, writes))
        for _ in range(_WRITERS):
            tasks.create_task(_send_writes(session, writes))
        logger.info(_WATCHING)


async def _watch(
    session: aiohttp.ClientSession,
    path: str,
    selector: str,
    next_write: Callable[[Manifest], _Write | None],
    writes: asyncio.Queue[_Write],
) -> None:
    # A watch from version 0 begins with every object that exists, so a reconnect misses nothing.
    query = {"watch": "true", "resourceVersion": "0", "fieldSelector": selector}
    while True:
        try:
            async with session.get(path, params=query, raise_for_status=True) as response:
                unfinished = b""
                async for chunk in response.content.iter_any():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    for event in map(msgspec.json.decode, lines):
                        if event["type"] in ("ADDED", "MODIFIED") and (write := next_write(event["object"])):
                            await writes.put(write)
        except (aiohttp.ClientError, OSError) as error:
            logger.debug("Watch of %s broke: %s", path, error)
        await asyncio.sleep(_RETRY_S)


async def _send_writes(session: aiohttp.ClientSession, writes: asyncio.Queue[_Write]) -> None:
    while True:
        write = await writes.get()
        while not await _settled(session, write):
            await asyncio.sleep(_RETRY_S)


async def _settled(session: aiohttp.ClientSession, write: _Write) -> bool:
    headers = {"Content-Type": PATCH_TYPES["strategic"] if write.method == "PATCH" else "application/json"}
    try:
        async with session.request(
            write.method, write.path, data=msgspec.json.encode(write.body), headers=headers
        ) as response:
            reply = await response.text()
    except (aiohttp.ClientError, OSError):
        return False
    if response.status == 429 or response.status >= 500:
        return False
    # After 404 or 409 the object has changed, and the watch brings its new state.
    if response.status >= 400 and response.status not in (404, 409):
        logger.warning("%s %s was refused: %s", write.method, write.path, reply)
    return True


class Kubelet:
    """The stand-in on a thread of this process: `with Kubelet(apiserver.access): ...`."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._running: tuple[threading.Thread, asyncio.Task[Any]] | None = None

    def start(self) -> Self:
        if self._running is None:
            loop = asyncio.new_event_loop()
            task = loop.create_task(run_kubelet(self._access))
            thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])], daemon=True)
            thread.start()
            self._running = thread, task
        return self

    def stop(self) -> None:
        """Stop tending, so that bound pods stay Pending and deleted ones Terminating, until the next `start`."""
        if self._running is None:
            return
        (thread, task), self._running = self._running, None
        task.get_loop().call_soon_threadsafe(task.cancel)
        thread.join()
        task.get_loop().close()
        if not task.cancelled():
            task.result()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()


class KubeletProcess(Server):
    """The stand-in in a process of its own, which keeps its work out of a benchmark's interpreter."""

    name = "kubelet"

    def __init__(self, access: Access) -> None:
        super().__init__()
        self._access_path = self.write_file("access.json", msgspec.json.encode(access).decode())

    def _prepare(self) -> Sequence[str | Path]:
        return [sys.executable, "-c", f"from {__name__} import _main; _main()", self._access_path]

    def _is_ready(self) -> bool:
        return _WATCHING in self.read_log()


def _main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    asyncio.run(run_kubelet(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Access)))
