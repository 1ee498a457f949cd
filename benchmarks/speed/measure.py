"""One drain, as the API server and the operating system saw it."""

import http.client
import re
import ssl
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_STALL_S = 180
_VERSION = re.compile(rb'"resourceVersion":"(\d+)"')


class Drain(NamedTuple):
    pods_per_s: float
    cpu_ms: float  # per pod, the scheduler's own processes
    store_cpu_ms: float
    server_cpu_ms: float  # kube-apiserver and etcd
    peak_mib: float
    startup_s: float
    events: int


def _family(pids):
    return [member for pid in pids for member in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))]


def cpu_seconds(pids):
    total = 0.0
    for process in _family(pids):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def peak_mib(pids):
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


class BoundCounter(threading.Thread):
    """Counts pods as they become bound, from one watch that is the same for every contender."""

    def __init__(self, apiserver, total):
        super().__init__(daemon=True)
        self.count, self.total, self.first_at, self.last_at = 0, total, 0.0, time.monotonic()
        self.began = threading.Event()
        self._apiserver = apiserver
        self.start()

    def run(self):
        url, authority, token = self._apiserver.access
        tls, version = ssl.create_default_context(cadata=authority), "0"
        while self.count < self.total:  # the server drops a watch that falls behind
            with closing(http.client.HTTPSConnection(url.removeprefix("https://"), context=tls)) as connection:
                path = f"/api/v1/pods?watch=true&resourceVersion={version}&fieldSelector=spec.nodeName!%3D"
                connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
                for line in connection.getresponse():
                    if not line.startswith(b'{"type":"ADDED"'):
                        raise RuntimeError(f"unexpected watch event: {line[:300]}")
                    version = _VERSION.search(line)[1].decode()
                    self.count, self.last_at = self.count + 1, time.monotonic()
                    self.first_at = self.first_at or self.last_at
                    self.began.set()
                    if self.count == self.total:
                        break

    def wait_for_all(self):
        while self.is_alive() and time.monotonic() - self.last_at < _STALL_S:
            self.join(1)
        if self.count < self.total:
            raise SystemExit(f"Only {self.count} of {self.total} pods were bound.")


def _wait_until_quiet(pids):
    """Events trail the Bindings, and their cost belongs to the drain."""
    before = cpu_seconds(pids)
    for _ in range(120):
        time.sleep(0.5)
        before, spent = cpu_seconds(pids), cpu_seconds(pids) - before
        if spent < 0.04:
            return


def drain(apiserver, contender, pods):
    counter, started = BoundCounter(apiserver, pods), []
    with contender(apiserver, lambda: started.append(time.monotonic())) as (own, stores):
        groups = own, stores, [apiserver.pid, apiserver.etcd.pid]
        counter.began.wait(_STALL_S)
        before, counted = [cpu_seconds(group) for group in groups], counter.count
        counter.wait_for_all()
        _wait_until_quiet(own)
        spent = [
            1000 * (cpu_seconds(group) - was) / (pods - counted) for group, was in zip(groups, before, strict=True)
        ]
        memory = peak_mib(own)
    with apiserver.client() as kube:
        page = kube.get("/api/v1/namespaces/default/events?limit=1")
    events = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
    rate = (pods - 1) / (counter.last_at - counter.first_at)
    return Drain(rate, *spent, memory, counter.first_at - started[0], events)
