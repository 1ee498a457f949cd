"""The engine's state. Only `evolve` changes what decisions depend on."""

import copy
from sys import intern
from typing import Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from placelog.engine.framework.plugin import CycleContext
from placelog.engine.queue.queue import Queue
from placelog.engine.sharing.holds import HOLDS
from placelog.engine.state.cluster import Cluster
from placelog.engine.state.cow import ShardedMap
from placelog.engine.state.feed import Feed, Freshness
from placelog.engine.state.quota_use import QuotaUse
from placelog.model.allocations import Allocations
from placelog.model.base import Record
from placelog.model.config import Config, Profile
from placelog.model.facts import Notice
from placelog.model.node import Node
from placelog.model.notes import Note
from placelog.model.pod import Owner, Pod, PodSpec
from placelog.model.rounds import Position, RoundStart

# live places the pods that name a profile; offline places all; shadow places none and judges all.
EngineMode: TypeAlias = Literal["live", "shadow", "offline"]

MAX_HELD = 20_000  # unsettled placements, counting those that wait and so take no slot in the window
_SHARED_LIMIT = 20_000


class Held(Record, frozen=True):
    """A placement that holds room until it is settled."""

    decision_id: str
    node: str
    allocations: Allocations = ()
    group: str = ""
    failures: int = 0
    # sending takes a slot in the window. answered: the binder is finished, and only the watcher's word is awaited.
    # listed: a list of pods has begun since then, so that list must show the pod bound or gone.
    stage: Literal["sending", "waiting", "answered", "listed"] = "sending"
    delegated: bool = False  # an extender creates the Binding, which then lacks the decision's id

    @property
    def waits(self) -> bool:
        return any(allocation.waits for allocation in self.allocations)


class Eviction(Record, frozen=True):
    command_id: str
    preemptor: str  # UID
    sent: bool = False
    listed: bool = False  # a list of pods has begun since, so that list must show the victim terminating or gone
    plan: str = ""  # the decisions' group, if their evictions stand or fall together


class State:
    def __init__(self, mode: EngineMode = "live") -> None:
        self.mode = mode
        self.config_epoch = 0
        self.paused = False
        self.round = RoundStart(0, 0, 0, Position("", 0), "", "", 0)
        self.seq = 0  # of the latest decision
        self.feed = Feed()
        self.cluster = Cluster(offline=mode == "offline")
        self.queue = Queue()
        self.pods: ShardedMap[str, Pod] = ShardedMap()  # as the watcher last showed them, finished ones left out
        self.quota_use = QuotaUse()
        self.node_names: ShardedMap[str, str] = ShardedMap()  # by UID
        self.held: dict[str, Held] = {}
        self.nominations: dict[str, str] = {}  # pod UID: node
        self.evicting: dict[str, tuple[Eviction, ...]] = {}  # by the victim's UID; several pods may choose one
        self.eviction_times: tuple[int, ...] = ()  # within the last minute
        self.external: dict[str, Pod] = {}  # ours by name, bound without a decision, and not yet on record
        self.notices: list[Notice] = []  # not yet on record, oldest first
        self.sending = 0
        # For the shell, which drains them; no decision depends on these.
        self.notes: list[Note] = []
        self.disturbed: set[str] = set()  # nodes where a placement may no longer be right; "" for anywhere
        self.reshuffled: set[str] = set()  # nodes where an eviction may no longer be needed
        self.orphaned_groups: set[str] = set()
        self._shared: dict[bytes, tuple[PodSpec, dict[str, str], Owner | None]] = {}

    def fork(self) -> "State":
        twin = copy.copy(self)
        twin.feed, twin.cluster, twin.queue = self.feed.fork(), self.cluster.fork(), self.queue.fork()
        twin.pods, twin.node_names = self.pods.fork(), self.node_names.fork()
        twin.held, twin.nominations = dict(self.held), dict(self.nominations)
        twin.evicting, twin.external = dict(self.evicting), dict(self.external)
        twin.notices, twin.quota_use = list(self.notices), self.quota_use.fork()
        twin.notes, twin.disturbed, twin.reshuffled, twin.orphaned_groups = [], set(), set(), set()
        return twin

    @property
    def config(self) -> Config:
        return self.cluster.config

    def drain_notes(self) -> list[Note]:
        notes, self.notes = self.notes, []
        return notes

    def profile_for(self, pod: Pod) -> Profile | None:
        for profile in self.cluster.config.profiles:
            if profile.scheduler_name == pod.spec.scheduler_name:
                return profile
        return None if self.mode == "live" else self.config.profiles[0]

    def context(self, pod: Pod) -> CycleContext:
        return CycleContext(pod, self.profile_for(pod) or self.config.profiles[0], self.cluster)

    def holdup(self, now_ms: int) -> str:
        """Why nothing is decided now; empty if the engine may decide."""
        if self.mode == "offline":
            return ""
        if self.paused:
            return "scheduling is paused"
        return self.feed.holdup(now_ms, self.freshness(), self.config.view_version)

    def trouble_with(self, kind: str, now_ms: int) -> str:
        return "" if self.mode == "offline" else self.feed.trouble(kind, now_ms, self.freshness())

    def freshness(self) -> Freshness:
        return self.config.stale_after_s, self.cluster.engine > 1

    def free_window(self) -> int:
        return max(0, min(self.config.window - self.sending, MAX_HELD - len(self.held)))

    def can_hold_more(self) -> bool:
        return len(self.held) < MAX_HELD

    def has_work(self, now_ms: int) -> bool:
        if self.holdup(now_ms) or not self.free_window():
            return False
        due_ms = self.next_due_ms()
        ready = self.queue.has_ready(retry=False) or self.queue.has_ready(retry=True)
        return bool(self.external or self.notices) or ready or (due_ms is not None and due_ms <= now_ms)

    def next_due_ms(self) -> int | None:
        """When time alone next calls for a round."""
        times = [hold.until_ms for hold in self.cluster[HOLDS]] if self.queue.has_parked() else []
        return min([*times, due_ms] if (due_ms := self.queue.next_due_ms()) is not None else times, default=None)

    def oldest_ready(self) -> tuple[Pod, int] | None:
        """The pod that has waited longest for its turn, and since when."""
        return next(((self.pods[uid], since_ms) for uid, since_ms in self.queue.ready_since.items()), None)

    def resident(self, uid: str) -> Pod | None:
        """The pod as it holds room, if it does: where we placed it, and `preempted` while it is on its way out.

        Only the watcher can say that it is terminating: that takes it out of spread counts, and our eviction may
        yet be withdrawn or refused.
        """
        pod = self.pods.get(uid)
        if pod is not None and not pod.node:
            held = self.held.get(uid)
            pod = None if held is None else pod.placed_on(held.node, held.allocations)
        if pod is None:
            return None
        leaving = uid in self.evicting or (pod.preempted and pod.terminating)
        return pod if pod.preempted == leaving else replace(pod, preempted=leaving)

    def was_read_in_part(self) -> bool:
        """Whether the last round's decider was older than the watcher, and so dropped the new fields and kinds."""
        return any(kind.view_version > self.round.newest_view for kind in self.feed.kinds.values())

    def compact(self, pod: Pod) -> Pod:
        """The same pod, sharing its spec and labels with its replicas to save memory."""
        key = msgspec.json.encode((pod.spec, pod.labels))
        shared = self._shared.get(key)
        if shared is not None:
            owner = shared[2] if shared[2] == pod.owner else pod.owner
            return replace(pod, spec=shared[0], labels=shared[1], owner=owner, node=intern(pod.node))
        if len(self._shared) >= _SHARED_LIMIT:
            self._shared = {}
        self._shared[key] = (pod.spec, pod.labels, pod.owner)
        return pod


def compact_node(node: Node) -> Node:
    """The same node, sharing the text of its labels and images with other nodes."""
    labels = {intern(key): intern(value) for key, value in node.labels.items()}
    images = {intern(name): size for name, size in node.images.items()}
    managers = {intern(part): intern(manager) for part, manager in node.managers.items()}
    return replace(node, labels=labels, images=images, managers=managers)
