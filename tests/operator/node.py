"""A stand-in for the kubelet that runs each sandbox pod's own command, with its own variables, as a local process."""

import random
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

from placelog.stack import ApiError
from tests.support.objects import node

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
MISSING_IMAGE = "example.com/placelog:missing"


class Container:
    def __init__(self, pod, directory):
        self.spec = pod["spec"]["containers"][0]
        self.log = directory / f"{pod['metadata']['uid']}.log"
        # In place of a network namespace, each pod has a loopback address of its own.
        self.ip = "127.{}.{}.{}".format(*(random.SystemRandom().randint(1, 254) for _ in range(3)))
        self.env = {one["name"]: one["value"] for one in self.spec["env"]} | {"PLACELOG_SANDBOX_HOST": self.ip}
        self.url = f"http://{self.ip}:{self.spec['readinessProbe']['httpGet']['port']}"
        self.process, self.ready, self.last_exit = None, False, None

    def start(self):
        env = self.env | {"PATH": str(Path(sys.executable).parent), "TMPDIR": str(self.log.parent)}
        with open(self.log, "w") as output:
            self.process = subprocess.Popen(self.spec["command"], env=env, stdout=output, stderr=output)
        self.ready = False

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def state(self):
        if self.spec["image"] == MISSING_IMAGE:
            return {"waiting": {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{MISSING_IMAGE}"'}}
        if self.process is None:
            self.start()
        if (code := self.process.poll()) is not None:
            self.ready = False
            self.last_exit = {"exitCode": code if code >= 0 else 128 - code, "message": self.log.read_text()[-2048:]}
            if code >= 0:  # it would only fail again
                return {"waiting": {"reason": "CrashLoopBackOff"}}
            self.start()
        # The log shows that the address is this process's, before anything is sent to it.
        if not self.ready and self.url in self.log.read_text():
            with _DIRECT.open(self.url + self.spec["readinessProbe"]["httpGet"]["path"], timeout=60) as answer:
                self.ready = answer.status == 200
        return {"running": {}}

    def status(self):
        own = {
            "name": "simulator",
            "image": self.spec["image"],
            "imageID": "",
            "restartCount": 0,
            "state": self.state(),
        }
        own |= {"ready": self.ready, "lastState": {"terminated": self.last_exit} if self.last_exit else {}}
        ready = {"type": "Ready", "status": str(self.ready)}
        return {"phase": "Running", "podIP": self.ip, "conditions": [ready], "containerStatuses": [own]}


class Node:
    def __init__(self, kube, directory):
        self._kube, self._directory = kube, directory
        self._containers, self._reported = {}, {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._kube.create_node(node("worker"))
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        self._thread.join()
        for container in self._containers.values():
            container.stop()
            if failure and container.process:
                print(container.log.read_text()[-3000:])

    def container(self, pod):
        return self._containers[pod["metadata"]["uid"]]

    def _run(self):
        while not self._stop.wait(0.25):
            for pod in self._kube.list("/api/v1/pods", labelSelector="placelog.io/sandbox"):
                try:
                    self._tend(pod)
                except ApiError as error:
                    assert error.status in (404, 409), error

    def _tend(self, pod):
        meta = pod["metadata"]
        if not pod["spec"].get("nodeName"):
            binding = {"metadata": {"name": meta["name"]}, "target": {"name": "worker"}}
            self._kube.create(f"{self._kube.path(pod)}/binding", binding)
        container = self._containers.setdefault(meta["uid"], Container(pod, self._directory))
        if "deletionTimestamp" in meta:
            container.stop()
            self._kube.delete(pod, force=True)
        elif (status := container.status()) != self._reported.get(meta["uid"]):
            self._kube.patch(pod, {"status": status}, subresource="status")
            self._reported[meta["uid"]] = status
