"""Whether manifests fit: they are applied to the fork, and all of their pods must be placed."""

from msgspec.structs import replace

from placelog.inputs.documents import Cursor
from placelog.model.pod import Pod
from placelog.model.selectors import NodeAffinity, NodeTerm, Requirement
from placelog.query.words import count
from placelog.sim.whatif import manifests, rows
from placelog.sim.whatif.answers import Answer
from placelog.sim.whatif.world import World


def fit(world: World, at: Cursor) -> Answer:
    applied = manifests.prepare(world, at)
    if not applied.pods and not applied.refused and not world.unread:
        raise at.error("the manifests create no pod")
    applied.pods = [_unbound(pod) for pod in applied.pods]
    manifests.add_pods(world, applied)
    settled, uids = world.sandbox.settle(world.check), {pod.uid for pod in applied.pods}
    placed, victims = rows.placements(world, settled, uids), rows.preempted(settled, uids)
    pending = rows.waiting(world, [pod for pod in applied.pods if pod.uid in world.state.queue.waiting])
    pending += rows.refused((pod, "it would be preempted") for pod in applied.pods if not world.state.pods.get(pod.uid))
    pending += rows.refused(applied.refused)
    total = len(placed) + len(pending)
    summary = f"It {'does not fit' if pending else 'fits'}: {len(placed):,} of {count(total, 'pod')} placed"
    summary += f", by preempting {count(len(victims), 'pod')}." if victims else "."
    return Answer(kind="fit", ok=not pending, summary=summary, placements=placed, pending=pending, preempted=victims)


def _unbound(pod: Pod) -> Pod:
    """A pod with a nodeName passes no scheduler, but whether it fits there is still the question."""
    pod = replace(pod, terminating=False, nominated_node="", gpus=())
    if not pod.node:
        return pod
    own, here = pod.spec.node_affinity, Requirement("metadata.name", "In", (pod.node,))
    terms = own.required if own and own.required else (NodeTerm(),)  # the kubelet checks these
    pin = NodeAffinity(tuple(replace(term, fields=(*term.fields, here)) for term in terms))
    return replace(pod, node="", spec=replace(pod.spec, node_affinity=pin))
