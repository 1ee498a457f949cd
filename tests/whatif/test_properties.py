"""On random live states, with placements held, pods nominated and victims on their way out."""

import itertools
import json

import pytest
from msgspec.structs import replace

from placelog.decider.drafting import ROUND_BUDGET_MS, Draft
from placelog.engine.fold.snapshot import dump_state, load_state
from placelog.ledger.restore import Restored
from placelog.model import facts
from placelog.model.pod import Owner, Pod
from placelog.model.storage import PersistentVolume, PersistentVolumeClaim
from placelog.sim.whatif.answering import answer
from placelog.sim.whatif.groups import Mould, NodeGroup
from placelog.sim.whatif.request import parse_request
from placelog.sim.whatif.scale_up import plan_scale_up
from placelog.sim.whatif.world import Origin
from tests.engine.driver import view_of
from tests.engine.random_cluster import RandomCluster
from tests.support.objects import node, pod
from tests.support.storage import bound, user

SEEDS = range(40)


def played(seed):
    cluster = RandomCluster(seed)
    list(cluster.play(25))
    return cluster


def calm(seed):
    """Nothing that only a live scheduler heeds is in the way: its window, its cap on evictions, a backoff."""
    cluster = played(seed)
    cluster.configure(replace(cluster.state.config, window=512, max_evictions_per_minute=10_000))
    cluster.wait(11)
    cluster.settle()
    return cluster


def ask(state, *questions, changes=()):
    request = parse_request(json.dumps({"changes": changes, "questions": questions}).encode())
    return answer(Origin(state, recorded=True), request).answers


def newcomers(rng):
    made = []
    for n in range(6):
        avoid = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "new"}}}
        rules = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [avoid]}}}
        more = (rules if rng.random() < 0.3 else {}) | {"priority": rng.choice((0, 0, 7, 30))}
        made.append(pod(f"new-{n}", cpu=rng.choice(("100m", "900m", 2)), labels={"app": "new"}, **more))
        made[-1]["metadata"]["uid"] = f"new-{n}"
    return made


def groups_for(cluster):
    return [NodeGroup(f"g{n}", cluster.draw.node("", "template"), n + 1, n + 1) for n in range(3)]


class Scheduler:
    """The decider's own Draft, on a copy of the state that shares nothing with it, and a cluster that obeys."""

    def __init__(self, cluster, one_step_rounds=True):
        self.state, self.now_ms = load_state(dump_state(cluster.state)), cluster.now_ms
        self.numbers = ((cluster.epoch, seq) for seq in itertools.count(cluster.seq + 1))
        clock = itertools.count(0, (ROUND_BUDGET_MS + 1) * one_step_rounds).__next__
        position = self.state.round.position
        self.draft = Draft(Restored(self.state), (position, position), 1, clock, {})

    def watch(self, body):
        fact = facts.Fact(facts.FORMAT_VERSION, self.now_ms, "watcher", body, *next(self.numbers))
        self.draft.fold(0, facts.encode_fact(fact))

    def run(self):
        placed = {}
        while self.state.has_work(self.now_ms):
            self.draft.close_round(self.now_ms, self.state.free_window())
            for decision in self.draft.rounds[-1].decisions:
                for victim in decision.victims:
                    self.watch(facts.Delete("Pod", victim.uid))
                    placed.pop(victim.uid, None)
                if decision.result == "placed":
                    placed[decision.uid] = decision.node
                    self.bind(decision)
        return placed

    def bind(self, decision):
        objects = self.state.cluster.objects
        for choice in decision.volumes:
            claim = objects.get(PersistentVolumeClaim, choice.claim, decision.namespace)
            if volume := objects.get(PersistentVolume, choice.volume):
                self.watch(facts.Upsert(replace(volume, claim=claim.key, claim_uid=claim.uid, available=False)))
            change = {"volume": volume.name, "bind_completed": True} if volume else {"selected_node": decision.node}
            self.watch(facts.Upsert(replace(claim, **change)))
        times = {"started_ms": self.now_ms, "bound_ms": self.now_ms}
        self.watch(
            facts.Upsert(replace(self.state.pods[decision.uid], node=decision.node, decision_id=decision.id, **times))
        )


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_no_question_alters_its_base(seed):
    cluster, untouched = played(seed), played(seed)
    state, names = cluster.state, [one.name for one in cluster.state.cluster.nodes.views if one]
    first, size = {"nodes": names[:1]}, {"size": "4cpu,8Gi"}
    pods = newcomers(untouched.rng) and newcomers(cluster.rng)
    changes = [{"add_nodes": {"count": 12, **size}}, {"apply": pods}, {"move_pods": {"pod": "default/new-0"}}]
    changes.append({"apply": [*bound("disk"), user("db", "disk"), pod("abroad", "elsewhere")]})
    questions = [{}, {"fit": pods}, {"replicas": {"manifests": pods[:1], "limit": 20}}, {"scale_down": {}}]
    questions += [{"scale_up": {"groups": [{"name": "g", "max": 3, **size}]}}, {"changes": [{"config": {}}]}]
    questions += [{"drain": first}, {"lose": first}, {"changes": [{"remove_nodes": first}]}] if names else []
    before = dump_state(state)
    plain = ask(state, *questions)
    assert ask(state, *questions, changes=changes) != plain
    assert ask(state, *reversed(questions)) == plain[::-1]
    assert dump_state(state) == before
    # A snapshot leaves caches out, so the base must also go on to decide as one that was never asked.
    list(cluster.play(15)), list(untouched.play(15))
    assert cluster.rounds == untouched.rounds


def test_answers_are_what_the_scheduler_then_does():
    seen = dict.fromkeys(("placed", "pending", "preempted", "held", "whole rounds"), 0)
    for seed in SEEDS:
        cluster = calm(seed)
        pods, extra = newcomers(cluster.rng), node("extra", labels={"rank": "1"})
        (found,) = ask(cluster.state, {}, changes=[{"apply": [extra]}, {"apply": pods}])
        # Evictions take effect at once in an answer. Without any, how the decider cuts its rounds must not matter.
        for one_step_rounds in (True,) if found.preempted else (True, False):
            live = Scheduler(cluster, one_step_rounds)
            for manifest in (extra, *pods):
                live.watch(facts.Upsert(view_of(manifest)))
            assert list(live.run().items()) == [(one.uid, one.node) for one in found.placements], seed
            assert {one.uid for one in found.pending} == set(live.state.queue.waiting), seed
        counts = found.placements, found.pending, found.preempted, cluster.state.held, not found.preempted
        seen = {key: total + bool(count) for (key, total), count in zip(seen.items(), counts, strict=True)}
    assert min(seen.values()) >= 5, seen


def test_a_lost_nodes_pods_go_where_the_answer_says():
    moved = 0
    for seed in SEEDS:
        cluster = calm(seed)
        for one in [one for one in cluster.objects.values() if one.kind == "Pod" and one.node and not one.owner]:
            cluster.change(one.uid, owner=Owner("Job", "job"))
        cluster.settle()
        state = cluster.state
        lost = max(
            filter(None, state.cluster.nodes.views), key=lambda one: len(state.cluster.residents.on_node[one.name])
        )
        residents = sorted(state.cluster.residents.on_node[lost.name].values(), key=lambda one: one.key)
        again = [one for one in residents if one.owner and not (one.terminating or one.preempted)]
        if any(state.profile_for(one) is None or any(use.ephemeral for use in one.spec.claims) for one in again):
            continue
        (found,) = ask(state, {"lose": {"nodes": [lost.name]}})
        live = Scheduler(cluster)
        live.watch(facts.Delete("Node", lost.uid))
        for one in residents:
            live.watch(facts.Delete("Pod", one.uid))
        for one in again:
            same = {key: getattr(one, key) for key in ("uid", "name", "namespace", "spec", "labels", "owner")}
            live.watch(facts.Upsert(Pod(**same, created_ms=cluster.now_ms)))
        placed = live.run()
        expected = {one.uid: placed[one.uid] for one in again if one.uid in placed}
        homeless = [(one.owner, one.spec) for one in again if one.uid not in placed]
        for uid in state.queue.waiting.keys() & placed.keys():  # a replica that waited stands in for one of those
            if (like := (state.pods[uid].owner, state.pods[uid].spec)) in homeless:
                homeless.remove(like)
                expected[uid] = placed[uid]
        assert {one.uid: one.node for one in found.placements} == expected, seed
        moved += len(expected)
    assert moved >= 15


def test_a_plan_is_what_the_scheduler_does_once_its_nodes_come():
    added = 0
    for seed in SEEDS:
        cluster = calm(seed)
        groups = groups_for(cluster)
        plan = plan_scale_up(cluster.state, groups)
        live, moulds = Scheduler(cluster), {one.name: Mould(one, cluster.state) for one in groups}
        placed = {}
        for _, wave in itertools.groupby(plan.nodes, lambda new: new.wave):
            for new in wave:
                live.watch(facts.Upsert(moulds[new.group].node(new.name)))
            placed |= live.run()
        new_names = {new.name for new in plan.nodes}
        on_new = {uid: name for uid, name in placed.items() if name in new_names}
        assert on_new == {one.uid: new.name for new in plan.nodes for one in new.pods}, seed
        assert not {one.pod.uid for one in plan.unhelped} & placed.keys(), seed
        assert all(plan.counts.get(one.name, 0) <= one.max_new for one in groups)
        assert all(one.message and all(one.groups.values()) for one in plan.unhelped), seed
        added += len(plan.nodes)
    assert added >= 20
