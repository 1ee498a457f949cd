"""Judging one pod against a cluster: where it goes, or why it cannot."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from placelog.engine import preemption
from placelog.engine.filtering import Filtering, PluginError
from placelog.engine.fold_decisions import BUDGETS_UNKNOWN, EVICTION_CAP_REACHED
from placelog.engine.plugins.base import Ask
from placelog.engine.scoring import Scoring
from placelog.engine.state import State
from placelog.model.decisions import Actual, Explanation, Rejection, Result, Step, Victim, VolumeChoice
from placelog.model.pod import Pod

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


class Judgement(NamedTuple):
    result: Result
    node: str = ""
    message: str = ""
    explanation: Explanation = Explanation()
    victims: tuple[Victim, ...] = ()
    volumes: tuple[VolumeChoice, ...] = ()
    actual: Actual | None = None


def held_back(result: Result, plugin: str, reason: str, nodes: int) -> Judgement:
    """The pod is turned down before any node is looked at."""
    message = f"0/{nodes} nodes are available: {reason}." if result == "pending" and nodes else reason
    return Judgement(result, "", message, Explanation(nodes, rejections=(Rejection(plugin, reason, 0),)))


def judge(state: State, ask: Ask, now_ms: int, *, preempt: bool = True, actual_node: str = "") -> Judgement:
    """`ask.cluster` may be a fork of the state's. With `actual_node`, also says how that node ranks."""
    try:
        return obstacle(state, ask, now_ms) or _search(state, ask, now_ms, preempt, actual_node)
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


def _search(state: State, ask: Ask, now_ms: int, preempt: bool, actual_node: str) -> Judgement:
    nodes = ask.cluster.nodes
    trouble = state.trouble_with("Namespace", now_ms) if ask.cluster.residents.repelling else ""
    if trouble and _repelled_by_namespace(ask):
        return held_back("error", "Watcher", trouble, nodes.count)
    filtering = Filtering(ask)
    rows, nominated = filtering.feasible, state.nominations.get(ask.pod.uid, "")
    if not len(rows):
        judgement = _no_node(state, filtering, nominated, now_ms, preempt)
        return judgement._replace(actual=_rank(filtering, None, actual_node)) if actual_node else judgement
    if nominated in nodes.rows and nodes.rows[nominated] in rows:
        scoring = Scoring(ask, np.array([nodes.rows[nominated]]), "the nominated node fits")
    else:
        scoring = Scoring(ask, rows, "only one node is feasible" if len(rows) == 1 else "")
    leaders, tied = scoring.leaders(LEADERS_KEPT)
    candidates = tuple([scoring.candidate(position) for position in leaders])
    steps = tuple(filtering.steps + scoring.steps)
    explanation = Explanation(
        nodes.count, len(rows), filtering.rejections(), tuple(scoring.weights), candidates, tied, steps
    )
    actual = _rank(filtering, scoring, actual_node) if actual_node else None
    volumes = filtering.volumes(scoring.rows.item(leaders[0]))
    return Judgement("placed", candidates[0].node, "", explanation, (), volumes, actual)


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


def _no_node(state: State, filtering: Filtering, nominated: str, now_ms: int, preempt: bool) -> Judgement:
    ask, rejections = filtering.ask, filtering.rejections()
    nodes = ask.cluster.nodes.count
    steps = filtering.steps + Scoring(ask, filtering.feasible, "no node is feasible").steps
    reasons: Counter[str] = Counter()
    for rejection in rejections:
        reasons[rejection.reason] += rejection.nodes
    message = preemption.unavailable(nodes, reasons)
    if filtering.refusal:
        message = f"0/{nodes} nodes are available: {filtering.refusal.reason}."
        outcome: preemption.Plan | preemption.NoPlan = preemption.NoPlan("", "no eviction could help")
    elif not preempt or not ask.profile.preemption:
        outcome = preemption.NoPlan("", "preemption is off for this pod")
    else:
        outcome = _preempt(state, filtering, nominated, now_ms)
    steps.append(
        Step("preempt", "DefaultPreemption", outcome.skipped if isinstance(outcome, preemption.NoPlan) else "")
    )
    explanation = Explanation(nodes, 0, rejections, steps=tuple(steps))
    if isinstance(outcome, preemption.Plan):
        return Judgement("nominated", outcome.node, message, explanation, outcome.victims)
    if outcome.message:
        # kube-scheduler's wording, down to the part about claims that it adds for every pod.
        message += f" no new claims to deallocate, preemption: {outcome.message}"
    return Judgement("pending", nominated if outcome.keeps_nomination else "", message, explanation)


def _preempt(state: State, filtering: Filtering, nominated: str, now_ms: int) -> preemption.Plan | preemption.NoPlan:
    outcome = preemption.plan(filtering, nominated)
    if isinstance(outcome, preemption.NoPlan):
        return outcome
    if state.trouble_with("PodDisruptionBudget", now_ms):
        return preemption.NoPlan(f"{BUDGETS_UNKNOWN}.", BUDGETS_UNKNOWN)
    cap = state.config.max_evictions_per_minute
    if state.mode == "live" and len(state.eviction_times) + len(outcome.victims) > cap:
        return preemption.NoPlan(f"{EVICTION_CAP_REACHED} ({cap}).", EVICTION_CAP_REACHED)
    return outcome


def ask_for(state: State, pod: Pod) -> Ask:
    return Ask(pod, state.profile_for(pod) or state.config.profiles[0], state.cluster)
