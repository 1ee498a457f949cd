"""Commands: the writes to the cluster that a round's decisions call for."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from placelog.model.base import Record
from placelog.model.decisions import Decision, VolumeChoice

# report: set the pod's PodScheduled condition and nominated node, and send FailedScheduling. It has no outcome.
CommandKind: TypeAlias = Literal["bind", "volumes", "evict", "report"]


class Command(Record, frozen=True):
    id: str  # a Binding's is its decision's id; the others add a suffix after a dot
    kind: CommandKind
    uid: str  # of the pod acted on: for an eviction, the victim
    namespace: str
    name: str
    scheduler_name: str
    node: str = ""  # for a report, the nominated node; empty clears it
    group: str = ""  # a group's Bindings are claimed together and withdrawn together
    after: tuple[str, ...] = ()  # commands that must be done first
    reason: str = ""  # report: Unschedulable or SchedulerError
    message: str = ""
    volumes: tuple[VolumeChoice, ...] = ()
    preemptor: tuple[str, str, str] | None = None  # evict: uid, namespace, name


def volumes_command_id(decision_id: str) -> str:
    return f"{decision_id}.v"


def evict_command_id(decision_id: str, index: int) -> str:
    return f"{decision_id}.e{index}"


def commands_for(decisions: Sequence[Decision]) -> list[Command]:
    # No member of a gang is bound before every member has its volumes.
    volume_writes: dict[str, list[str]] = {}
    for decision in decisions:
        if decision.volumes:
            volume_writes.setdefault(decision.group or decision.id, []).append(volumes_command_id(decision.id))
    return [
        command
        for decision in decisions
        for command in _commands(decision, tuple(volume_writes.get(decision.group or decision.id, ())))
    ]


def _commands(decision: Decision, after: tuple[str, ...]) -> Iterable[Command]:
    pod = (decision.uid, decision.namespace, decision.name)
    scheduler, node = decision.scheduler_name, decision.node
    if decision.result == "placed":
        if decision.volumes:
            yield Command(volumes_command_id(decision.id), "volumes", *pod, scheduler, node, volumes=decision.volumes)
        yield Command(decision.id, "bind", *pod, scheduler, node, group=decision.group, after=after)
    elif decision.result in ("pending", "nominated", "error"):
        for index, victim in enumerate(decision.victims):
            evicted = (victim.uid, victim.namespace, victim.name)
            yield Command(evict_command_id(decision.id, index), "evict", *evicted, scheduler, node, preemptor=pod)
        reason = "SchedulerError" if decision.result == "error" else "Unschedulable"
        yield Command(f"{decision.id}.r", "report", *pod, scheduler, node, reason=reason, message=decision.message)
