"""The state as bytes. Only what was folded in is stored; columns, indexes and caches are rebuilt.

It is JSON, like the facts, so it can hold whatever they can: MessagePack has no integers past 64 bits.
"""

import hashlib

import cramjam
import msgspec
from msgspec.structs import replace

from placelog.engine.fold import assume
from placelog.engine.fold.evolve import enter
from placelog.engine.framework.registry import HOOKS
from placelog.engine.queue.queue import Offer, Waiting
from placelog.engine.state.cluster import ENGINE_VERSION
from placelog.engine.state.feed import Feed
from placelog.engine.state.state import EngineMode, Eviction, Held, State, compact_node
from placelog.model.allocations import gathered
from placelog.model.config import Config
from placelog.model.facts import Notice
from placelog.model.gpu import GpuShare
from placelog.model.kinds import AnyView
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.rounds import RoundStart
from placelog.model.storage import VolumeChoice

_MAGIC = b"PLSN"
_VERSION = 4


class SnapshotError(ValueError):
    pass


class _Held(Held, frozen=True):
    """Formats 1 and 2 had a field for each kind of allocation."""

    volumes: tuple[VolumeChoice, ...] = ()
    gpus: tuple[GpuShare, ...] = ()

    def current(self) -> Held:
        allocations = gathered(self.volumes, self.gpus, self.allocations)
        return Held(self.decision_id, self.node, allocations, self.group, self.failures, self.stage, self.delegated)


class _Stored(msgspec.Struct, omit_defaults=True):
    """Earlier formats lack the fields that have defaults."""

    mode: EngineMode
    config: Config
    config_epoch: int
    paused: bool
    round: RoundStart
    seq: int
    feed: Feed
    nodes: list[Node]
    pods: list[msgspec.Raw]  # decoded one by one, so that replicas never all exist unshared
    objects: list[AnyView]
    closed: dict[str, tuple[str, str]]
    held: dict[str, _Held]
    nominations: dict[str, str]
    evicting: dict[str, tuple[Eviction, ...] | Eviction]  # before format 3, one for each victim
    eviction_times: tuple[int, ...]
    external: list[Pod]
    waiting: list[Waiting]
    tick: int
    woken: dict[str, int]
    notices: list[Notice] = []
    deferred: dict[str, tuple[int, Offer | None]] = {}
    debt: int = 0
    alarms: tuple[int, int] = (0, 0)
    stamped: dict[str, int] = {}
    server_minor: int = 0
    slots: dict[str, msgspec.Raw] = {}  # the plugins' own
    answers: msgspec.Raw = msgspec.Raw()  # format 2 had these two slots here
    load: msgspec.Raw = msgspec.Raw()


def dump_state(state: State) -> bytes:
    cluster, queue = state.cluster, state.queue
    stored = _Stored(
        mode=state.mode,
        config=state.config,
        config_epoch=state.config_epoch,
        paused=state.paused,
        round=state.round,
        seq=state.seq,
        feed=state.feed,
        nodes=[node for node in cluster.nodes.views if node is not None],
        # Sorted so that replicas, which are much alike, compress together.
        pods=[msgspec.Raw(msgspec.json.encode(pod)) for pod in sorted(state.pods.values(), key=lambda pod: pod.name)],
        objects=list(cluster.objects),
        closed=cluster.closed,
        held={uid: _Held(*msgspec.structs.astuple(held)) for uid, held in state.held.items()},
        nominations=state.nominations,
        evicting={**state.evicting},
        eviction_times=state.eviction_times,
        external=list(state.external.values()),
        waiting=list(queue.waiting.values()),
        tick=queue.tick,
        woken=queue.woken,
        notices=state.notices,
        deferred=queue.deferred,
        debt=queue.debt,
        alarms=queue.alarms,
        stamped=queue.stamped,
        server_minor=cluster.server_minor,
        slots={key: msgspec.Raw(msgspec.json.encode(cluster[slot])) for key, slot in HOOKS.stored.items()},
    )
    body = bytes(cramjam.zstd.compress(msgspec.json.encode(stored), level=3))
    return _MAGIC + bytes([_VERSION]) + hashlib.sha256(body).digest() + body


def load_state(data: bytes) -> State:
    magic, version, checksum, body = data[:4], data[4:5], data[5:37], data[37:]
    if magic == _MAGIC and version and version[0] > _VERSION:
        raise SnapshotError(f"the snapshot has format {version[0]}, newer than this release reads ({_VERSION})")
    if magic != _MAGIC or hashlib.sha256(body).digest() != checksum:
        raise SnapshotError("the snapshot is damaged: its checksum does not match")
    try:
        return _rebuild(msgspec.json.decode(bytes(cramjam.zstd.decompress(body)), type=_Stored))
    except (msgspec.DecodeError, cramjam.DecompressionError, KeyError) as error:
        raise SnapshotError(f"the snapshot cannot be decoded: {error}") from None


def _rebuild(stored: _Stored) -> State:
    state = State(stored.mode)
    cluster = state.cluster
    cluster.config, state.config_epoch, state.paused = stored.config, stored.config_epoch, stored.paused
    state.seq, state.feed, state.notices, cluster.closed = stored.seq, stored.feed, stored.notices, stored.closed
    cluster.server_minor = stored.server_minor
    enter(state, stored.round)
    state.nominations, state.eviction_times = stored.nominations, stored.eviction_times
    state.evicting = {uid: one if isinstance(one, tuple) else (one,) for uid, one in stored.evicting.items()}
    state.external = {pod.uid: pod for pod in stored.external}
    for key, raw in ({"answers": stored.answers, "load": stored.load} | stored.slots).items():
        if len(raw) and (slot := HOOKS.stored[key]).stored_as:
            cluster[slot] = msgspec.json.decode(raw, type=slot.stored_as[1])
    for node in stored.nodes:
        state.node_names[node.uid] = node.name
        cluster.nodes.put(node.name, compact_node(node))
    for view in stored.objects:
        cluster.objects.put(view)
    decoder = msgspec.json.Decoder(Pod)
    for raw in stored.pods:
        pod = state.compact(decoder.decode(raw))
        state.pods[pod.uid] = pod
    for uid, held in stored.held.items():
        assume.set_held(state, state.pods[uid], held.current())
    for uid, _ in state.pods.items():
        if (resident := state.resident(uid)) is not None:
            cluster.residents.add(resident)
    for uid, node_name in stored.nominations.items():
        cluster.nominate(node_name, uid, replace(state.pods[uid], node=node_name))
    for entry in stored.waiting:
        state.queue.put(entry)
    queue = state.queue
    queue.tick, queue.woken, queue.debt, queue.stamped = stored.tick, stored.woken, stored.debt, stored.stamped
    queue.alarms = stored.alarms
    for group, (until_ms, offer) in stored.deferred.items():
        queue.defer(group, until_ms, offer)
    return state


def contents(state: State) -> dict[str, object]:
    """What a snapshot holds, in a form that is equal for equal states however they were built."""
    cluster, queue = state.cluster, state.queue
    plain = "mode config config_epoch paused round seq feed held nominations evicting eviction_times external notices"
    order: dict[str, object] = {"waiting": queue.waiting, "woken": queue.woken, "deferred": queue.deferred}
    order |= {"debt": queue.debt, "alarms": queue.alarms}
    if state.round.engine != ENGINE_VERSION:  # who is retried when is that version's own
        kept = "priority group tick last_seq signature asked limits_tried"
        order = {
            "waiting": {uid: {key: getattr(one, key) for key in kept.split()} for uid, one in queue.waiting.items()}
        }
    return {name: getattr(state, name) for name in plain.split()} | {
        "nodes": {node.name: node for node in cluster.nodes.views if node is not None},
        "pods": dict(state.pods.items()),
        "objects": {f"{view.kind}/{view.key}": view for view in cluster.objects},
        "closed": cluster.closed,
        "server_minor": cluster.server_minor,
        "queue": order | {"tick": queue.tick},
        **{key: cluster[slot] for key, slot in HOOKS.stored.items()},
    }
