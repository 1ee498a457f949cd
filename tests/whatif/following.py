"""Following a plan's printed commands on a sandbox, with nothing of the planner: the scheduler chooses unaided."""

import shlex

from msgspec.structs import replace

from placelog.model.facts import Delete, Upsert
from placelog.model.selectors import matches
from placelog.query.parsing import parse_selector


def _named(state, namespace, name):
    pods = (pod for pod in state.pods.values() if pod.namespace == namespace)
    if not name.startswith("$("):
        return next(pod for pod in pods if f"pod/{pod.name}" == name)
    words = shlex.split(name[2:-1])
    selector, fields = parse_selector(words[words.index("-l") + 1]), parse_selector(words[7].partition("=")[2])
    return next(
        pod
        for pod in pods
        if matches(selector, pod.labels) and matches(fields, {"spec.nodeName": pod.node, "metadata.name": pod.name})
    )


def follow(sandbox, plan):
    """The cluster afterwards, and the node that each replacement went to."""
    fork, landed, labelled = sandbox.fork(), [], None

    def cordon(names, closed):
        for name in names:
            node = fork.state.cluster.nodes.get(name.removeprefix("node/"))
            fork.tell(Upsert(replace(node, unschedulable=closed)))

    for command in plan.commands:
        match shlex.split(command):
            case ["kubectl", ("cordon" | "uncordon") as verb, *names]:
                cordon(names, verb == "cordon")
            case ["kubectl", "-n", namespace, "label", _, name, _]:
                labelled = _named(fork.state, namespace, name)
            case ["kubectl", "drain", name, *_]:
                assert name == f"node/{labelled.node}"
                cordon([name], True)
                new = labelled.name if labelled.owner.kind == "StatefulSet" else f"{labelled.name}-{len(landed)}x"
                fork.tell(Delete("Pod", labelled.uid))
                fork.tell(
                    Upsert(replace(labelled, uid=f"{labelled.uid}/{len(landed)}", name=new, node="", decision_id=""))
                )
            case ["until", *_]:
                landed.append(fork.settle().placements.get(f"{labelled.namespace}/{new}"))
    fork.settle()
    return fork, landed
