"""How many more replicas fit: they are added one at a time, until one does not."""

import re

from msgspec.structs import replace

from placelog.inputs.documents import Cursor
from placelog.model.pod import GANG_LABEL, Pod
from placelog.model.storage import PersistentVolumeClaim, StorageClass
from placelog.query.words import count
from placelog.sim.admission import Creator, admit, unknown_rules
from placelog.sim.rollouts.templates import source_of
from placelog.sim.whatif import forks, manifests, rows, shared_disks
from placelog.sim.whatif.answers import Answer, Replicas
from placelog.sim.whatif.groups import stays_with_its_node
from placelog.sim.whatif.naming import pods_named
from placelog.sim.whatif.request import the_one
from placelog.sim.whatif.world import World

DEFAULT_LIMIT = 1000
_SIZES = ("requests", "placed_score_requests", "incoming_score_requests", "sizes", "limits", "scopes")
_ABOUT_PREEMPTION = re.compile(" no new claims to deallocate| still not schedulable")


def replicas(world: World, at: Cursor) -> Answer:
    (model, refusal, creator), limit = _model(world, at), at["limit"].get(DEFAULT_LIMIT)
    forks.warm(world.origin.state, [model])
    world.sandbox.settle(world.check)
    forks.keep_waiting(world.state, ())
    answer = Answer(kind="replicas", ok=False, summary="")
    for number in range(1, limit + 1):
        pod, claims = _replica(world, creator, model, number)
        refusals = (creator.put(world.sandbox, claim) for claim in claims)
        if refusal := refusal or next(filter(None, refusals), "") or creator.create(world.sandbox, pod):
            answer.pending = rows.refused([(pod, refusal)])
            break
        settled = world.sandbox.settle(world.check)
        blocked, doubts = shared_disks.judge(world.sandbox, settled.decisions)
        world.unread += doubts
        if pod.uid in blocked:
            answer.pending = rows.refused([(pod, blocked[pod.uid])])
            break
        placed = rows.placements(world, settled, {pod.uid})
        if not placed:
            stopped = rows.waiting(world, [pod])[0]
            answer.pending = [replace(stopped, message=_ABOUT_PREEMPTION.split(stopped.message)[0])]
            break
        answer.placements += placed
    more, nodes = len(answer.placements), len({one.node for one in answer.placements})
    answer.ok, answer.replicas = more > 0, Replicas(more=more, at_limit=more == limit)
    answer.summary = (
        f"Room for {'at least ' * (more == limit)}{count(more, 'more replica')}, on {count(nodes, 'node')}."
        if more
        else "No room for another replica."
    )
    return answer


def _model(world: World, at: Cursor) -> tuple[Pod, str, Creator]:
    """With the refusal that any pod like it would meet."""
    if the_one(at, ("pod", "workload", "manifests")) != "manifests":
        model, refusal = _as_admitted_now(world, pods_named(world, at)[-1])
        creator = Creator()
    else:
        release = manifests.prepare(world, manifests.inventory_of(at["manifests"]), one_replica=True)
        if len(pods := [pod for rollout in release.rollouts for pod in rollout.held]) != 1:
            raise at["manifests"].error("the manifests must hold exactly one Pod or workload, other than a DaemonSet")
        model, creator = pods[0], release.creator
        refusal = next(iter(release.refused_objects), release.refusals[model.uid])
    if stays_with_its_node(model):
        raise at.error("a DaemonSet or a static pod has no replicas: it runs once on each node")
    return model, refusal, creator


def _as_admitted_now(world: World, pod: Pod) -> tuple[Pod, str]:
    """A LimitRange, quota or class may have changed since the pod was created."""
    if (owner := source_of(world.state, pod)) is None:
        world.unread += unknown_rules(world.state)
        return pod, ""
    fresh, refusal, doubts, lacks_class = admit(world.state, owner.pod_manifest(pod.name, pod.uid))
    world.unread += doubts
    if lacks_class and not world.state.feed.epoch:  # a dump need not hold the classes of its pods
        return pod, ""
    if len(fresh.spec.images) == len(pod.spec.images) and not doubts:  # else a webhook or a class has added to the pod
        sized = {part: getattr(fresh.spec, part) for part in _SIZES}
        pod = replace(pod, spec=replace(pod.spec, **sized), priority_class=fresh.priority_class)
    return pod, refusal


def _replica(world: World, creator: Creator, model: Pod, number: int) -> tuple[Pod, list[PersistentVolumeClaim]]:
    """It preempts nobody, joins no gang, and gets claims of its own where its model has them."""
    stem = model.workload.partition("/")[2] or model.name
    uid, name, uses, claims = f"whatif/{model.uid}/{number}", f"{stem}-more-{number}", [], []
    objects, is_stateful = world.state.cluster.objects, model.workload.startswith("StatefulSet/")
    for use in model.spec.claims:
        planned = creator.uncreated.get(("PersistentVolumeClaim", f"{model.namespace}/{use.claim}"))
        claim = planned or objects.get(PersistentVolumeClaim, use.claim, model.namespace)
        is_own = use.ephemeral or (is_stateful and use.claim.endswith(f"-{model.name}"))
        if not is_own or not isinstance(claim, PersistentVolumeClaim):
            uses.append(use)
            continue
        fresh = replace(claim, uid=f"{uid}/{claim.name}", name=f"{claim.name}-more-{number}", owner_uid=uid)
        claims.append(replace(fresh, volume="", bind_completed=False, selected_node=""))
        if (made_by := objects.get(StorageClass, claim.storage_class)) and made_by.waits_for_consumer:
            uses.append(replace(use, claim=fresh.name))
    return Pod(
        uid=uid,
        name=name,
        namespace=model.namespace,
        spec=replace(model.spec, preempts=False, claims=tuple(uses)),
        labels={key: value for key, value in model.labels.items() if key != GANG_LABEL},
        group=None,
        owner=model.owner,
        created_ms=world.sandbox.now_ms,
        priority_class=model.priority_class,
    ), claims
