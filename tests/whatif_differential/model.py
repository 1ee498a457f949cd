"""Where a pod may run, for the constraints that the cases use. It reads manifests, and shares no code with placelog."""

import re
from collections import Counter
from typing import NamedTuple

_UNITS = {"m": 1, "": 1000, "Mi": 1, "Gi": 1024}  # to millicores and MiB
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def amount(quantity):
    number, unit = re.fullmatch(r"(\d+)(\D*)", quantity).groups()
    return int(number) * _UNITS[unit]


class Node(NamedTuple):
    name: str
    labels: dict
    taints: set  # the keys of those that keep pods off
    cpu: int
    memory: int
    pods: int


class Pod(NamedTuple):
    app: str
    cpu: int
    memory: int
    tolerates: frozenset  # keys; "" stands for all
    selector: frozenset
    avoids: tuple  # each a topology key and an app
    joins: tuple
    spread: tuple  # each a topology key, the greatest skew, and whether taints are honoured
    port: int


def read_node(manifest):
    spec, room = manifest["spec"], manifest["status"]["allocatable"]
    taints = {taint["key"] for taint in spec.get("taints", ()) if taint["effect"] != "PreferNoSchedule"}
    taints |= {"node.kubernetes.io/unschedulable"} if spec.get("unschedulable") else set()
    name, labels = manifest["metadata"]["name"], manifest["metadata"]["labels"]
    return Node(name, labels, taints, amount(room["cpu"]), amount(room["memory"]), int(room["pods"]))


def read_pod(manifest, defaults=None):
    """Of a pod or a template. `defaults` are a LimitRange's requests."""
    spec = manifest["spec"]
    (container,) = spec["containers"]
    resources = container.get("resources", {})
    requests = {"cpu": "0", "memory": "0"} | (defaults or {})
    requests |= resources.get("limits", {}) | resources.get("requests", {})

    def terms(kind):
        required = spec.get("affinity", {}).get(kind, {}).get(_REQUIRED, ())
        return tuple((term["topologyKey"], term["labelSelector"]["matchLabels"]["app"]) for term in required)

    return Pod(
        manifest["metadata"]["labels"]["app"],
        amount(requests["cpu"]),
        amount(requests["memory"]),
        frozenset(toleration.get("key", "") for toleration in spec.get("tolerations", ())),
        frozenset(spec["nodeSelector"].items()),
        terms("podAntiAffinity"),
        terms("podAffinity"),
        tuple(
            (rule["topologyKey"], rule["maxSkew"], rule.get("nodeTaintsPolicy") == "Honor")
            for rule in spec.get("topologySpreadConstraints", ())
            if rule["whenUnsatisfiable"] == "DoNotSchedule"
        ),
        container.get("ports", [{}])[0].get("hostPort", 0),
    )


class Layout:
    """Nodes, and the pods on each."""

    def __init__(self, nodes):
        self.nodes = {node.name: node for node in nodes}
        self.on = {name: [] for name in self.nodes}

    def free(self, name):
        node, here = self.nodes[name], self.on[name]
        return node.cpu - sum(pod.cpu for pod in here), node.memory - sum(pod.memory for pod in here)

    def open_to(self, pod):
        """The nodes whose labels and taints allow the pod."""
        return [name for name, node in self.nodes.items() if _selects(pod, node) and _tolerates(pod, node)]

    def places(self, pod):
        return [name for name in self.open_to(pod) if self._has_room(pod, name) and self._suits_neighbours(pod, name)]

    def _has_room(self, pod, name):
        cpu, memory = self.free(name)
        taken = pod.port and any(other.port == pod.port for other in self.on[name])
        return pod.cpu <= cpu and pod.memory <= memory and len(self.on[name]) < self.nodes[name].pods and not taken

    def _suits_neighbours(self, pod, name):
        labels = self.nodes[name].labels
        others = [(other, self.nodes[where].labels) for where, here in self.on.items() for other in here]

        def near(key, app):
            return any(other.app == app and theirs[key] == labels[key] for other, theirs in others)

        shunned = (
            theirs[key] == labels[key] for other, theirs in others for key, app in other.avoids if app == pod.app
        )
        return (
            not any(near(*term) for term in pod.avoids)
            and all(near(*term) for term in pod.joins)
            and not any(shunned)
            and all(self._skew(pod, labels[key], key, honours) <= most for key, most, honours in pod.spread)
        )

    def _skew(self, pod, domain, key, honours_taints):
        counts = Counter()
        for name, node in self.nodes.items():
            if _selects(pod, node) and (_tolerates(pod, node) or not honours_taints):
                counts[node.labels[key]] += sum(other.app == pod.app for other in self.on[name])
        return counts[domain] + 1 - min(counts.values())


def _selects(pod, node):
    return all(node.labels.get(key) == value for key, value in pod.selector)


def _tolerates(pod, node):
    return "" in pod.tolerates or node.taints <= pod.tolerates


class Movable(NamedTuple):
    name: str
    node: str
    pod: Pod
    replacement: Pod


def fewest_moves(layout, wanted, movable, allowance, most, rivals=()):
    """Try every sequence of up to `most` moves, each to any node that takes the replacement at that point.

    Returns the first after which `wanted` fits, wherever its `rivals` go before it, as pairs of a Movable and its new
    node; or None. `allowance` is how many pods of each app may move.
    """

    def starts(ahead):
        if not ahead or not (places := layout.places(ahead[0])):
            return starts(ahead[1:]) if ahead else layout.places(wanted)
        for name in places:
            layout.on[name].append(ahead[0])
            still = starts(ahead[1:])
            layout.on[name].remove(ahead[0])
            if not still:
                return False
        return True

    def search(done, left, seen):
        tried = set()
        for one in movable:
            moved = [earlier for earlier, _ in done]
            spent = sum(earlier.pod.app == one.pod.app for earlier in moved)
            if one in moved or one[1:] in tried or spent >= allowance[one.pod.app]:
                continue
            tried.add(one[1:])
            layout.on[one.node].remove(one.pod)
            # Only the arrival of a pod that `wanted` must join can help more than its departure did.
            hopeless = left == 1 and not wanted.joins and not wanted.spread and not layout.places(wanted)
            for to in () if hopeless else layout.places(one.replacement):
                moves = [*done, (one, to)]
                state = frozenset(Counter((each.node, each.pod, where) for each, where in moves).items())
                if to == one.node or state in seen:
                    continue
                seen.add(state)
                layout.on[to].append(one.replacement)
                found = search(moves, left - 1, seen) if left > 1 else starts(()) and starts(rivals) and moves
                layout.on[to].remove(one.replacement)
                if found:
                    layout.on[one.node].append(one.pod)
                    return found
            layout.on[one.node].append(one.pod)
        return None

    return next(filter(None, (search([], length, set()) for length in range(1, most + 1))), None)
