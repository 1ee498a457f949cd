"""When each measured pod was settled, as seen by one watch that is the same for every contender."""

import http.client
import re
import socket
import ssl
import threading
import time
from contextlib import closing, suppress

from benchmarks.speed.workloads import MEASURED

STALL_S = 45
_NAME = re.compile(MEASURED.encode() + rb"\d+")


class RunFailed(Exception):
    pass


class Observer:
    """Sees pods bound or, unless `only_bound`, found unschedulable. Protobuf costs the API server the least."""

    def __init__(self, access, only_bound=True):
        self.seen_at = {}
        self._access, self._selector = access, "&fieldSelector=spec.nodeName!%3D" if only_bound else ""
        self._wanted, self._enough, self._watching = float("inf"), threading.Event(), threading.Event()
        self._socket, self._closed = None, False

    def __enter__(self):
        threading.Thread(target=self._follow, daemon=True).start()
        self._watching.wait(STALL_S)
        return self

    def __exit__(self, *_):
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def wait_for(self, count):
        self._wanted = count
        self._enough.clear()
        while (seen := len(self.seen_at)) < count:
            if not self._enough.wait(STALL_S) and len(self.seen_at) == seen:
                raise RunFailed(f"only {seen} of {count} pods were settled")
            self._enough.clear()

    def _follow(self):
        while not self._closed:  # the server drops a watch that falls behind
            with suppress(OSError, http.client.HTTPException):
                self._watch()

    def _watch(self):
        url, authority, token = self._access
        tls = ssl.create_default_context(cadata=authority)
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.kubernetes.protobuf"}
        with closing(http.client.HTTPSConnection(url.removeprefix("https://"), context=tls)) as connection:
            connection.request("GET", f"/api/v1/pods?watch=true&resourceVersion=0{self._selector}", headers=headers)
            self._socket, response = connection.sock, connection.getresponse()
            self._watching.set()
            while frame := response.read(int.from_bytes(response.read(4))):
                # A Binding sets this condition too.
                if b"PodScheduled" in frame and (name := _NAME.search(frame)):
                    self.seen_at.setdefault(name[0].decode(), time.monotonic())
                    if len(self.seen_at) >= self._wanted:
                        self._enough.set()
