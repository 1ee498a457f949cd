"""Judging one pod against a cluster: where it goes, or why it cannot."""

from collections import Counter
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from placelog.engine import extending, preemption, questions, streak
from placelog.engine.filtering import Filtering, PluginError
from placelog.engine.fold_decisions import BUDGETS_UNKNOWN, EVICTION_CAP_REACHED
from placelog.engine.judgement import Judgement, Wait, held_back
from placelog.engine.plugins.base import Ask
from placelog.engine.plugins.registry import remarks
from placelog.engine.scoring import Scoring
from placelog.engine.state import State
from placelog.model.decisions import Actual, Explanation, Step
from placelog.model.extenders import Question
from placelog.model.limits import lacks_a_limit
from placelog.model.pod import Pod

_Preemption: TypeAlias = preemption.Plan | preemption.NoPlan | preemption.Options

LEADERS_KEPT = 3
_STORAGE_KINDS = (
    "PersistentVolumeClaim",
    "PersistentVolume",
    "StorageClass",
    "CSINode",
    "CSIDriver",
    "CSIStorageCapacity",
    "VolumeAttachment",
)


def judge(
    state: State, ask: Ask, now_ms: int, *, preempt: bool = True, actual_node: str = "", may_ask: bool = False
) -> Judgement:
    """`ask.cluster` may be a fork of the state's. With `actual_node`, also says how that node ranks.

    Without `may_ask`, it goes by the answers that extenders have already given, if any.
    """
    try:
        found = obstacle(state, ask, now_ms) or (_limits_first(state, ask) if may_ask else None)
        return found or _search(state, ask, now_ms, preempt, actual_node, may_ask)
    except Exception as error:  # one bad pod or plugin must not stop the others
        failure = error if isinstance(error, PluginError) else PluginError("engine", error)
        return held_back("error", failure.plugin, str(failure), ask.cluster.nodes.count)


def obstacle(state: State, ask: Ask, now_ms: int) -> Judgement | None:
    pod, profile, cluster = ask
    spec, nodes = pod.spec, cluster.nodes.count
    if spec.gates:
        return held_back("gated", "SchedulingGates", f"waiting for scheduling gates: {', '.join(spec.gates)}", nodes)
    # These are errors rather than Unschedulable, since an autoscaler would add nodes for them in vain.
    for kind in _kinds_needed(ask):
        if trouble := state.trouble_with(kind, now_ms):
            return held_back("error", "Watcher", trouble, nodes)
    if profile.namespaces and pod.namespace not in profile.namespaces:
        reason = f"profile {profile.scheduler_name} does not serve namespace {pod.namespace}"
        return held_back("pending", "Profile", reason, nodes)
    if spec.resource_claims:
        reason = "placelog does not implement spec.resourceClaims (dynamic resource allocation)"
        return held_back("pending", "Unsupported", reason, nodes)
    if unknown := [key for key in spec.unknown_keys if key not in state.config.allowed_unknown_keys]:
        reason = f"placelog does not know {', '.join(unknown)}, which may be a hard constraint"
        return held_back("pending", "Unsupported", reason, nodes)
    if not nodes:
        return held_back("pending", "Cluster", "no nodes available to schedule pods", nodes)
    return None


def _limits_first(state: State, ask: Ask) -> Judgement | None:
    pod, defaults = ask.pod, ask.profile.default_limits
    # A pod that was defaulted once and still lacks a limit would be recreated for ever.
    if (
        defaults
        and not pod.defaulted
        and lacks_a_limit(pod.spec, defaults)
        and not state.queue.waiting[pod.uid].limits_tried
    ):
        return Judgement("pending", wait=Wait(limits=defaults))
    return None


def _kinds_needed(ask: Ask) -> tuple[str, ...]:
    spec = ask.pod.spec
    kinds: tuple[str, ...] = _STORAGE_KINDS if spec.claims or spec.disks else ()
    if any(term.namespace_selector for term in spec.affinity + spec.anti_affinity):
        kinds += ("Namespace",)
    if not spec.spread and any(rule.hard for rule in ask.profile.default_spread or ()):
        kinds += ("Service", "ReplicaSet", "StatefulSet", "ReplicationController")
    return kinds


def _repelled_by_namespace(ask: Ask) -> bool:
    indexes = ask.cluster.residents.repelling.values()
    return any(term.namespace_selector for index in indexes for term, _ in index.items())


def _search(state: State, ask: Ask, now_ms: int, preempt: bool, actual_node: str, may_ask: bool) -> Judgement:
    nodes = ask.cluster.nodes
    trouble = state.trouble_with("Namespace", now_ms) if ask.cluster.residents.repelling else ""
    if trouble and _repelled_by_namespace(ask):
        return held_back("error", "Watcher", trouble, nodes.count)
    if not actual_node and ask.pod.uid not in state.nominations and (explanation := streak.resume(ask, LEADERS_KEPT)):
        return Judgement("placed", explanation.candidates[0].node, "", explanation)
    filtering = Filtering(ask)
    nominated = state.nominations.get(ask.pod.uid, "")
    if not ask.cluster.extenders:
        return _choose(state, filtering, nominated, now_ms, preempt, actual_node, consult=False)
    answer = ask.cluster.answers.get(ask.pod.uid)
    if answer is not None and answer.error:
        judgement = held_back("error", extending.PLUGIN, answer.error, nodes.count)
    elif may_ask and (question := questions.about_nodes(filtering, nominated)):
        return Judgement("pending", wait=Wait(question))
    else:
        consult = may_ask and bool(extending.concerned(ask, "preempt"))
        judgement = _choose(state, filtering, nominated, now_ms, preempt, actual_node, consult=consult)
    placed, explanation = judgement.result == "placed", judgement.explanation
    unpreempted = "".join(step.skipped for step in explanation.steps if step.phase == "preempt")
    if not unpreempted and (answer is None or answer.victims is None):
        unpreempted = "no eviction would make room"
    calls = extending.calls(ask, live=may_ask, passed=filtering.passed, placed=placed, unpreempted=unpreempted)
    binders = extending.concerned(ask, "bind") if placed and may_ask else []
    return judgement._replace(explanation=replace(explanation, calls=calls), via=binders[0].name if binders else "")


def _choose(
    state: State, filtering: Filtering, nominated: str, now_ms: int, preempt: bool, actual_node: str, *, consult: bool
) -> Judgement:
    ask, rows = filtering.ask, filtering.feasible
    nodes = ask.cluster.nodes
    if not len(rows):
        judgement = _no_node(state, filtering, nominated, now_ms, preempt, consult)
        return judgement._replace(actual=_rank(filtering, None, actual_node)) if actual_node else judgement
    if nominated in nodes.rows and nodes.rows[nominated] in rows:
        scoring = Scoring(ask, np.array([nodes.rows[nominated]]), "the nominated node fits")
    else:
        scoring = Scoring(ask, rows, "only one node is feasible" if len(rows) == 1 else "")
    leaders, tied = scoring.leaders(LEADERS_KEPT)
    candidates = tuple([scoring.candidate(position) for position in leaders])
    steps, node = tuple(filtering.steps + scoring.steps), candidates[0].node
    explanation = Explanation(
        nodes.count,
        len(rows),
        filtering.rejections(),
        tuple(scoring.weights),
        candidates,
        tied,
        steps,
        (),
        remarks(ask, node),
    )
    actual = _rank(filtering, scoring, actual_node) if actual_node else None
    row = scoring.rows.item(leaders[0])
    streak.offer(filtering, scoring, explanation)
    return Judgement("placed", node, "", explanation, (), filtering.volumes(row), actual, "", filtering.gpus(row))


def _rank(filtering: Filtering, scoring: Scoring | None, node: str) -> Actual:
    nodes = filtering.ask.cluster.nodes
    if nodes.get(node) is None:
        return Actual(node, reasons=("the node does not exist",))
    row = nodes.rows[node]
    if (reasons := filtering.why_not(row)) or scoring is None:
        return Actual(node, reasons=tuple(reason for _, reason in reasons))
    if row not in scoring.rows:
        return Actual(node, rank=2)  # feasible, but the nominated node comes first
    candidate = scoring.candidate(int(np.searchsorted(scoring.rows, row)))
    return Actual(node, 1 + int(np.count_nonzero(scoring.totals > candidate.total)), candidate.total, candidate.scores)


def _no_node(
    state: State, filtering: Filtering, nominated: str, now_ms: int, preempt: bool, consult: bool
) -> Judgement:
    ask, rejections = filtering.ask, filtering.rejections()
    nodes = ask.cluster.nodes.count
    steps = filtering.steps + Scoring(ask, filtering.feasible, "no node is feasible").steps
    reasons: Counter[str] = Counter()
    for rejection in rejections:
        reasons[rejection.reason] += rejection.nodes
    message = preemption.unavailable(nodes, reasons)
    if filtering.refusal:
        message = f"0/{nodes} nodes are available: {filtering.refusal.reason}."
        outcome: _Preemption = preemption.NoPlan("", "no eviction could help")
    elif not preempt or not ask.profile.preemption:
        outcome = preemption.NoPlan("", "preemption is off for this pod")
    else:
        outcome = _preempt(state, filtering, nominated, now_ms, consult)
    if isinstance(outcome, preemption.Options):
        extenders = tuple(one.name for one in extending.concerned(ask, "preempt"))
        return Judgement("pending", wait=Wait(Question(extenders, evictions=outcome.evictions)))
    steps.append(
        Step("preempt", "DefaultPreemption", outcome.skipped if isinstance(outcome, preemption.NoPlan) else "")
    )
    explanation = Explanation(nodes, 0, rejections, steps=tuple(steps), remarks=remarks(ask, ""))
    if isinstance(outcome, preemption.Plan):
        return Judgement("nominated", outcome.node, message, explanation, outcome.victims)
    if outcome.message:
        # kube-scheduler's wording, down to the part about claims that it adds for every pod.
        message += f" no new claims to deallocate, preemption: {outcome.message}"
    return Judgement("pending", nominated if outcome.keeps_nomination else "", message, explanation)


def _preempt(state: State, filtering: Filtering, nominated: str, now_ms: int, consult: bool) -> _Preemption:
    outcome = preemption.plan(filtering, nominated, consult=consult)
    if not isinstance(outcome, preemption.Plan):
        return outcome
    if state.trouble_with("PodDisruptionBudget", now_ms):
        return preemption.NoPlan(f"{BUDGETS_UNKNOWN}.", BUDGETS_UNKNOWN)
    cap = state.config.max_evictions_per_minute
    if state.mode == "live" and len(state.eviction_times) + len(outcome.victims) > cap:
        return preemption.NoPlan(f"{EVICTION_CAP_REACHED} ({cap}).", EVICTION_CAP_REACHED)
    return outcome


def ask_for(state: State, pod: Pod) -> Ask:
    return Ask(pod, state.profile_for(pod) or state.config.profiles[0], state.cluster)
