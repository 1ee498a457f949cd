"""A mover's steps as a plan, with the shell commands that carry it out."""

import shlex
from collections.abc import Iterator, Sequence

from placelog.model.pod import Pod
from placelog.query import words
from placelog.sim.whatif.answers import Move, Plan
from placelog.sim.whatif.moves.cautions import caution, note
from placelog.sim.whatif.moves.mover import MOST_STEERED, Mover, Step
from placelog.sim.whatif.world import World

# kubectl has no command that evicts one pod, but drain takes a selector, and retries what a budget refuses.
MOVE_LABEL = "placelog.io/move"
_UNFINISHED = ("status.phase!=Succeeded", "status.phase!=Failed")
_TIMEOUT = "--timeout=10m"


def plan_of(world: World, mover: Mover, *, freed: Sequence[str] = (), awaited: Sequence[Pod] = ()) -> Plan:
    steps = mover.steps
    caution(world, [step.pod for step in steps])
    theirs = [step.pod for step in steps if world.origin.recorded and not _is_ours(world, step.pod)]
    note(world, "Another scheduler places these, and may choose otherwise", theirs)
    if steps and not world.origin.recorded:
        world.notes.append("The commands suit a dump: a pod that was made from a manifest has a made-up name")
    if loose := [number for number, step in enumerate(steps, 1) if not step.exact]:
        world.notes.append(
            f"From step {loose[0]} on, a replacement may land on another node, as too many score the same to cordon "
            f"them. Each has more than {MOST_STEERED} nodes to choose from"
        )
    moves = [
        Move(
            pod=one.pod.key,
            uid=one.pod.uid,
            from_node=one.pod.node,
            to_node=one.to,
            steered_from=list(one.steered_from),
            exact=one.exact,
        )
        for one in steps
    ]
    commands = list(_commands(steps, mover.cordoned, awaited)) if steps else []
    return Plan(moves=moves, commands=commands, freed=list(freed))


def _is_ours(world: World, pod: Pod) -> bool:
    names = {profile.scheduler_name for profile in world.state.config.profiles}
    return world.origin.state.mode == "live" and pod.spec.scheduler_name in names


def _commands(steps: Sequence[Step], left_cordoned: frozenset[str], awaited: Sequence[Pod]) -> Iterator[str]:
    cordoned: frozenset[str] = frozenset()
    for step in steps:
        pod = step.pod
        yield from _switch(cordoned, step.cordoned)
        cordoned = step.cordoned
        name = shlex.quote(f"pod/{pod.name}")
        if step.told_from is not None:
            fields = [f"spec.nodeName={pod.node}", *_UNFINISHED, *(f"metadata.name!={one}" for one in step.told_from)]
            name = f'"$({_listing(step, fields, "name")} | head -n 1)"'
        yield f"{_kubectl('-n', pod.namespace, 'label', '--overwrite')} {name} {MOVE_LABEL}=true"
        losing = ["--delete-emptydir-data"] * any(volume.source != "hostPath" for volume in pod.local_data)
        yield _kubectl("drain", f"node/{pod.node}", f"--pod-selector={MOVE_LABEL}", *losing, _TIMEOUT)
        yield _wait_for_replacement(step)
    yield from _switch(cordoned, left_cordoned)
    if awaited:
        names = (f"pod/{pod.name}" for pod in awaited)
        yield _kubectl("-n", awaited[0].namespace, "wait", "--for=condition=PodScheduled", *names, _TIMEOUT)


def _switch(before: frozenset[str], after: frozenset[str]) -> Iterator[str]:
    for verb, names in (("cordon", after - before), ("uncordon", before - after)):
        if names:
            yield _kubectl(verb, *(f"node/{name}" for name in sorted(names)))


def _wait_for_replacement(step: Step) -> str:
    """It counts pods, as a controller's status may not yet show the eviction, and the new pod's name is unknown."""
    fields, condition = (_UNFINISHED, "PodScheduled") if step.pod.unready else ((), "Ready")
    listing = _listing(step, fields, f'jsonpath={{..conditions[?(@.type=="{condition}")].status}}')
    return f"until [ $({listing} | grep -o True | wc -l) -ge {step.running} ]; do sleep 1; done"


def _listing(step: Step, fields: Sequence[str], output: str) -> str:
    """Of the pods of its workload."""
    by_labels = ["-l", words.selector(step.selector)] if step.selector else []
    by_fields = [f"--field-selector={','.join(fields)}"] if fields else []
    return _kubectl("-n", step.pod.namespace, "get", "pods", *by_labels, *by_fields, "-o", output)


def _kubectl(*arguments: str) -> str:
    return shlex.join(("kubectl", *arguments))
