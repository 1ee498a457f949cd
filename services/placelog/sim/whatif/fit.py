"""Whether manifests fit: they are applied to the fork, their rollouts end, and all of their pods are placed."""

from placelog.engine import Settled
from placelog.inputs.documents import Cursor
from placelog.query.words import count, some
from placelog.sim.whatif import manifests, rows, shared_disks
from placelog.sim.whatif.answers import Answer
from placelog.sim.whatif.world import World


def fit(world: World, at: Cursor) -> Answer:
    release, state = manifests.prepare(world, manifests.inventory_of(at), unbind=True), world.state
    if not (
        world.unread or release.refused_objects or any(one.held or one.old or one.current for one in release.rollouts)
    ):
        raise at.error(". ".join(("the manifests create no pod", *world.notes)))
    release.run(world)
    release.resume(world)
    settled, pods = Settled(decisions=release.decisions), release.pods()
    uids = {pod.uid for pod in pods}
    blocked = shared_disks.judge(world.sandbox, settled.decisions)[0]
    placed = rows.placements(world, settled, uids - blocked.keys())
    victims = rows.preempted(settled, uids | {pod.uid for pod in release.removed})
    gone = (world.origin.state.pods.get(victim.uid) for one in settled.decisions for victim in one.victims)
    if victims and (ranks := [pod.spec.priority for pod in gone if pod]):
        # Which of several equal pods is preempted hangs on their start times and on the order of arrival.
        exposed = [pod.key for pod in pods if state.resident(pod.uid) and pod.spec.priority <= max(ranks)]
        world.unread += [f"The release preempts, and its own {some(exposed)} may be the victim"] if exposed else []
    unplaced = [pod for pod in pods if not state.resident(pod.uid)]
    pending = rows.waiting(world, [pod for pod in unplaced if pod.uid in state.queue.waiting])
    pending += rows.refused(
        (pod, "it waits for another scheduler" if state.pods.get(pod.uid) else "it would be preempted")
        for pod in unplaced
        if pod.uid not in state.queue.waiting
    )
    unplaced += (unattached := [pod for pod in pods if pod.uid in blocked])
    pending += rows.refused([*((pod, blocked[pod.uid]) for pod in unattached), *release.uncreated()])
    causes = [*release.refused_objects, *release.stuck(world)]
    ok, staying = not pending and not causes, len(pods) - len(placed) - len(unplaced)
    verdict = "It fits" if ok else "Cannot tell" if release.lacks_class else "It does not fit"
    summary = f"{verdict}: {len(placed):,} of {count(len(placed) + len(pending), 'pod')} placed"
    summary += f", by preempting {count(len(victims), 'pod')}" * bool(victims)
    summary += f", and {staying:,} left running" * bool(staying)
    if ok and staying and not placed:
        summary = f"{verdict}: it changes none of its {count(staying, 'running pod')}"
    world.notes += [f"T{cause[1:]}" for cause in causes[1:]]
    return Answer(
        kind="fit",
        ok=ok,
        complete=not release.lacks_class,
        summary="; ".join((summary, *causes[:1])) + ".",
        placements=placed,
        pending=pending,
        preempted=victims,
    )
