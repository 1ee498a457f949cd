"""Workloads before and after a change, and the ways to put such a change to placelog."""

import json
from copy import deepcopy

from placelog import whatif
from placelog.sim.simulate import simulate
from tests.scenario.steps import workload
from tests.support.objects import node

APART = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
ONE_A_NODE = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}}
NODES = [node(f"n{number}") for number in range(3)]


def web(replicas=3, kind="Deployment", cpu="1", pod_spec=None, **spec):
    return workload("web", replicas, kind, cpu, pod_spec, selector={"matchLabels": {"app": "web"}}, **spec)


def rolling(key="strategy", **amounts):
    return {key: {"rollingUpdate": amounts}}


def changed(before, cpu=None, replicas=None, **container):
    """With another image, unless other keys of the container are given."""
    after = deepcopy(before)
    own = after["spec"]["template"]["spec"]["containers"][0]
    own |= (container or {"image": "app:2"}) | ({"resources": {"requests": {"cpu": cpu}}} if cpu else {})
    after["spec"] |= {"replicas": replicas} if replicas else {}
    return after


def namespaced(kind, name="rule", **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def quota(hard, **spec):
    return namespaced("ResourceQuota", spec={"hard": hard, **spec})


def limit_range(kind="Container", **bounds):
    return namespaced("LimitRange", spec={"limits": [{"type": kind, **bounds}]})


class Files:
    def __init__(self, directory):
        self._directory = directory

    def write(self, name, manifests):
        (self._directory / name).write_text(json.dumps(manifests))
        return self._directory / name

    def ask(self, cluster, changes=(), **question):
        return whatif.from_files(self.write("cluster.json", cluster)).ask(question, changes=changes)["answers"][0]

    def simulate(self, cluster, release, **options):
        return simulate([self.write("cluster.json", cluster), self.write("release.json", release)], **options)
