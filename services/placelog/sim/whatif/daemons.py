"""The pods that come with a new node: those of DaemonSets, and static ones."""

from collections.abc import Iterator

import numpy as np

from placelog.engine import Cluster, State
from placelog.model.controllers import DaemonSet
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.selectors import matches
from placelog.sim.admission import admit
from placelog.sim.importers.controllers import add_daemon_tolerations, runs_on, tolerates

_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_OF_CONTROL_PLANE = {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}


def most_like(cluster: Cluster, template: Node) -> list[Node]:
    """The nodes that share most labels with it, by name. The control plane counts only if there is nothing else."""
    nodes = cluster.nodes
    if not nodes.count:
        return []
    likeness = nodes.present.astype(np.int64)
    for key, value in template.labels.items():
        ids, values = nodes.label(key)
        likeness += ids == values.get(value, -1)
    workers = likeness.copy()
    for key in _CONTROL_PLANE - template.labels.keys():
        ids, values = nodes.label(key)
        workers[np.isin(ids, list(values.values()))] = 0
    likeness = workers if workers.any() else likeness
    found = (nodes.views[row] for row in np.flatnonzero(likeness == likeness.max()).tolist())
    return sorted(filter(None, found), key=lambda node: node.name)


def of_templates(state: State, *nodes: Node) -> Iterator[Pod]:
    """Those that would run on any of the nodes."""
    for view in sorted(state.cluster.objects.everywhere(DaemonSet), key=lambda view: view.key):
        if view.template:
            manifest = view.pod_manifest(view.name, f"whatif/{view.uid}")
            add_daemon_tolerations(manifest.setdefault("spec", {}))
            # The controller chooses nodes before admission adds a RuntimeClass's selector, but such a pod never runs.
            pod = admit(state, manifest).pod
            if any(runs_on(pod, node) for node in nodes):
                yield pod


def copied(cluster: Cluster, model: Node, node: Node) -> list[Pod]:
    """The model's daemons whose templates are not known. Their pods keep no trace of a DaemonSet's node affinity."""
    found = {
        (pod.namespace, pod.workload or pod.name): pod
        for pod in _running(cluster, model)
        if pod.is_daemon and not pod.is_static and not _has_template(cluster, pod)
        if matches(pod.spec.node_selector, node.labels) and tolerates(pod, node)
    }
    return list(found.values())


def static(cluster: Cluster, models: list[Node], node: Node, *, is_named: bool) -> list[Pod]:
    """Those that all the models run. A node that the user did not name lends none that are the control plane's."""
    each = [{(pod.namespace, stem(pod)): pod for pod in _running(cluster, one) if pod.is_static} for one in models]
    if not is_named and not _CONTROL_PLANE & node.labels.keys():
        pairs = zip(each, models, strict=True)
        each = [
            pods
            for pods, one in pairs
            if not _CONTROL_PLANE & one.labels.keys() and not _OF_CONTROL_PLANE & {name for _, name in pods}
        ]
    return [pod for key, pod in each[0].items() if all(key in pods for pods in each)] if each else []


def stem(pod: Pod) -> str:
    """What a daemon's pods are named after."""
    return pod.owner.name if pod.owner and not pod.is_static else pod.name.removesuffix(f"-{pod.node}")


def _running(cluster: Cluster, node: Node) -> list[Pod]:
    pods = (pod for pod in cluster.residents.on_node[node.name].values() if pod.is_daemon)
    return sorted(pods, key=lambda pod: (pod.created_ms, pod.uid))


def _has_template(cluster: Cluster, pod: Pod) -> bool:
    owner = pod.owner
    return bool(owner and owner.kind == "DaemonSet" and cluster.objects.get(DaemonSet, owner.name, pod.namespace))
