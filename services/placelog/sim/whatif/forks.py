"""What every question does to its fork: finding pods, taking them off nodes, and saying why they wait."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias

from msgspec.structs import replace

from placelog.engine import CORDON, GANG_PREFIX, Sandbox, State, attempt, schedule
from placelog.model.config import Config
from placelog.model.decisions import Decision
from placelog.model.facts import Configured, Delete, Upsert
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.storage import PersistentVolumeClaim, StorageClass

# Called between steps of long work. It raises OutOfTime to end that work.
Check: TypeAlias = Callable[[], None]

_WARMED_SHAPES = 4
_INHERITED = [
    "uid",
    "name",
    "namespace",
    "spec",
    "labels",
    "owner",
    "group",
    "role",
    "local_data",
    "guards",
    "priority_class",
    "runs_once",
]
_FITS_BUT_WAITS = "the filters pass it, but an extender turned it down or it is in backoff"


class OutOfTime(Exception):
    pass


def no_limit() -> None:
    """The check that never ends anything."""


def warm(state: State, pods: Iterable[Pod]) -> None:
    """Fill the base's caches for these pods, so that each fork need not fill its own. No decision depends on it."""
    shapes = {(pod.namespace, pod.workload): pod for pod in pods}
    for pod in list(shapes.values())[:_WARMED_SHAPES]:
        schedule(state, state.context(pod), state.round.time_ms, preempt=False)


def waiting_pods(state: State) -> list[Pod]:
    """In the queue's order."""
    entries = sorted(state.queue.waiting.values(), key=lambda entry: (-entry.priority, entry.tick))
    return [state.pods[entry.uid] for entry in entries]


def keep_waiting(state: State, uids: Collection[str]) -> None:
    """Take every other pod out of the queue. Nominations stay."""
    for uid in [uid for uid in state.queue.waiting if uid not in uids]:
        state.queue.remove(uid)


def use_config(sandbox: Sandbox, config: Config) -> None:
    """The pods that waited still do, and other schedulers' pods join them only if the config names their scheduler."""
    state = sandbox.state
    before, names = set(state.queue.waiting), {profile.scheduler_name for profile in config.profiles}
    state.config_epoch = 0
    sandbox.tell(Configured(config))
    ours = {uid for uid in state.queue.waiting if uid in before or state.pods[uid].spec.scheduler_name in names}
    keep_waiting(state, ours)


def cordon(sandbox: Sandbox, node: Node, closed: bool = True) -> None:
    taints = tuple(taint for taint in node.taints if taint != CORDON) + (CORDON,) * closed
    sandbox.tell(Upsert(replace(node, unschedulable=closed, taints=taints)))


def pods_on(state: State, node: str) -> list[Pod]:
    return sorted(state.cluster.residents.on_node[node].values(), key=lambda pod: (pod.key, pod.uid))


def recreate(sandbox: Sandbox, pods: list[Pod]) -> None:
    """Delete the pods, and create them again as they are."""
    for pod in pods:
        sandbox.tell(Delete("Pod", pod.uid))
    for pod in pods:
        sandbox.tell(Upsert(successor(sandbox, pod)))


def successor(sandbox: Sandbox, pod: Pod) -> Pod:
    """A deleted pod as it would be created again, with the same name and UID, and new ephemeral volumes."""
    objects = sandbox.state.cluster.objects
    for use in pod.spec.claims:
        claim = objects.get(PersistentVolumeClaim, use.claim, pod.namespace) if use.ephemeral else None
        if claim and (made_by := objects.get(StorageClass, claim.storage_class)) and made_by.waits_for_consumer:
            sandbox.tell(Upsert(replace(claim, volume="", bind_completed=False, selected_node="")))
    return Pod(**{name: getattr(pod, name) for name in _INHERITED}, created_ms=sandbox.now_ms)


def why_waiting(sandbox: Sandbox, pods: Iterable[Pod], check: Check = no_limit) -> dict[str, Decision]:
    """By UID, how each of these waiting pods is judged now. Pods of one shape share one judgement."""
    state = sandbox.state.fork()
    by_group: dict[str, Decision] = {}
    found: dict[str, Decision] = {}
    for pod in [state.pods[pod.uid] for pod in pods]:
        entry = state.queue.waiting[pod.uid]
        if pod.uid not in found and entry.group not in by_group:
            check()
            # The engine makes no new decision for a pod that fails as it did before.
            for uid in list(state.queue.gangs.get(entry.group, (pod.uid,))):
                state.queue.put(replace(state.queue.waiting[uid], signature=""))
            step = {one.uid: one for one in attempt(state, pod, sandbox.now_ms) if isinstance(one, Decision)}
            found |= step
            if not entry.group.startswith(GANG_PREFIX) or pod.uid not in step:
                by_group[entry.group] = step.get(pod.uid) or next(iter(step.values()))
        if pod.uid not in found:
            found[pod.uid] = replace(by_group[entry.group], uid=pod.uid, name=pod.name)
    return {uid: one if one.message else replace(one, message=_FITS_BUT_WAITS) for uid, one in found.items()}
