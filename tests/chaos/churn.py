"""Pods that come and go on nearly full nodes, with others always waiting for the room."""

import itertools
import random
import threading
from contextlib import suppress

from tests.chaos.witness import API_TROUBLE
from tests.support import audit
from tests.support.objects import node, pod
from tests.support.servers import wait_for

NODES, NODE_MILLICORES = 8, 4000
_STEP_S = 0.1
_LEAST_FULL = 0.85
_MOST_PENDING = 8
_POD = {"apiVersion": "v1", "kind": "Pod"}  # the items of a list lack these


def furnish(kube):
    kube.create_all(node(f"node-{index}", cpu=f"{NODE_MILLICORES}m") for index in range(NODES))
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}}
    kube.create(urgent | {"value": 100})


class Churn:
    def __init__(self, kube, witness, seed):
        self._kube, self._witness, self._random = kube, witness, random.Random(seed)
        self._names = (f"pod-{index}" for index in itertools.count())
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        """Returns once the nodes are nearly full."""
        for _ in range(NODES * 6):
            self._create()
        wait_for(self._is_nearly_full, 180)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(_STEP_S):
            # A deletion that nobody watches could hide an over-filled node.
            if self._witness.is_watching:
                with suppress(*API_TROUBLE):
                    self._step()

    def _step(self):
        record, dice = self._witness.record, self._random
        pods = record.current()
        pending = [
            one for one in pods if not one["spec"].get("nodeName") and one["metadata"]["name"].startswith("pod-")
        ]
        bound = [one for one in pods if one["spec"].get("nodeName")]
        if bound and self._is_nearly_full():
            self._kube.delete(dice.choice(bound) | _POD, force=True)
        if len(pending) >= _MOST_PENDING:
            self._kube.delete(dice.choice(pending) | _POD, force=True)
        self._create()

    def _is_nearly_full(self):
        record = self._witness.record
        free = sum(room["cpu"] for room in audit.free_room(record.nodes, record.current()).values())
        return free < (1 - _LEAST_FULL) * NODES * NODE_MILLICORES

    def _create(self):
        dice = self._random
        priority = {"priorityClassName": "urgent"} if dice.random() < 0.05 else {}
        cpu = dice.choice(("300m", "500m", "700m", "1", "1500m"))
        # With no grace period, a preempted pod goes without a kubelet.
        self._kube.create(pod(next(self._names), cpu=cpu, terminationGracePeriodSeconds=0, **priority))
