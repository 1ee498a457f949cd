"""Drives a live engine as the decider does, and plays the watcher and the binder."""

import json

from msgspec.structs import replace

from placelog.engine.fold.evolve import evolve
from placelog.engine.framework.rounds import decide
from placelog.engine.planners.registry import drain_invalid
from placelog.engine.state.cluster import ENGINE_VERSION
from placelog.engine.state.state import State
from placelog.model import facts
from placelog.model.config import Config
from placelog.model.decisions import Decision
from placelog.model.kinds import READABLE_KINDS, read_view
from placelog.model.rounds import Position, RoundStart, seal

START_MS = 1_700_000_000_000
KINDS = sorted(READABLE_KINDS)


def view_of(manifest):
    """Unless the manifest has a UID, it gets KIND/NAME."""
    meta = {"uid": f"{manifest['kind']}/{manifest['metadata']['name']}", **manifest["metadata"]}
    return read_view(manifest["kind"], json.dumps({**manifest, "metadata": meta}).encode())


def placements(decisions):
    return {one.name: one.node for one in decisions if one.result == "placed"}


def results(decisions):
    return {one.name: one.result for one in decisions}


class Live:
    def __init__(self, *manifests, synced=True, **config):
        self.state = State("live")
        self.now_ms, self.epoch, self.seq = START_MS, 1, 0
        self.objects = {view.uid: view for view in map(view_of, manifests)}  # the cluster, by UID
        self.rounds, self.notes, self.doubts = [], [], {}
        self.latest = {}  # decisions, by pod name
        self._unrecorded = []
        self.configure(Config(**config))
        if synced:
            self.sync(*KINDS)

    def fold(self, fact):
        self._unrecorded.append(facts.encode_fact(fact))
        evolve(self.state, fact)
        return fact

    def tell(self, body, source="binder"):
        return self.fold(facts.Fact(facts.FORMAT_VERSION, self.now_ms, source, body))

    def watch(self, body):
        self.seq += 1
        return self.fold(facts.Fact(facts.FORMAT_VERSION, self.now_ms, "watcher", body, self.epoch, self.seq))

    def configure(self, config):
        self.tell(facts.Configured(config), "decider")

    def put(self, view):
        self.objects[view.uid] = view
        return self.watch(facts.Upsert(view))

    def add(self, *manifests):
        for manifest in manifests:
            self.put(view_of(manifest))

    def change(self, uid, **fields):
        return self.put(replace(self.objects[uid], **fields))

    def delete(self, uid):
        return self.watch(facts.Delete(self.objects.pop(uid).kind, uid))

    def sync(self, *kinds):
        for kind in kinds:
            self.watch(facts.SyncBegin(kind, facts.VIEW_VERSION))
            for view in list(self.objects.values()):
                if view.kind == kind:
                    self.watch(facts.Upsert(view))
            self.watch(facts.SyncEnd(kind))

    def restart_watcher(self):
        self.epoch, self.seq = self.epoch + 1, 0

    def wait(self, seconds, silent=()):
        self.now_ms += int(seconds * 1000)
        self.watch(facts.Heartbeat({kind: self.now_ms for kind in KINDS if kind not in silent}))

    def answer(self, decision, result, message=""):
        self.tell(facts.Outcome(decision.id, decision.uid, result, message))

    def land(self, *decisions):
        for decision in decisions:
            self.answer(decision, "done")
            self.change(decision.uid, node=decision.node, decision_id=decision.id, started_ms=self.now_ms)

    def start_round(self):
        number = len(self.rounds) + 1
        position, config_hash = Position("test", number), self.state.config.digest()
        window = self.state.free_window()
        start = RoundStart(
            number, 1, self.now_ms, position, ENGINE_VERSION, config_hash, window, view=facts.VIEW_VERSION
        )
        evolve(self.state, start)

    def round(self, steps=None, before_folding=None):
        """Run one round, cut short after `steps`, and return its attempts."""
        self.start_round()
        attempts, exhausted = [], True
        for count, step in enumerate(decide(self.state, self.now_ms), 1):
            assert step and count < 2000, "the round does not end"
            if before_folding:
                before_folding(step)
            for attempt in step:
                evolve(self.state, attempt)
            attempts += step
            if count == steps:
                exhausted = False
                break
        self.rounds.append(seal(self.state.round, self._unrecorded, attempts, exhausted, ""))
        self._unrecorded = []
        self.notes += self.state.drain_notes()
        self.doubts = dict(drain_invalid(self.state))
        self.latest |= {one.name: one for one in attempts if isinstance(one, Decision)}
        return attempts

    def settle(self):
        """Run rounds while the engine asks for them, and return their decisions."""
        attempts = []
        for _ in range(20):
            if not self.state.has_work(self.now_ms):
                return [one for one in attempts if isinstance(one, Decision)]
            attempts += self.round()
        raise AssertionError("the engine never runs out of work")

    def used(self, node, resource="cpu"):
        nodes = self.state.cluster.nodes
        return nodes.used(resource).item(nodes.rows[node])
