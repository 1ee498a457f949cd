"""The verdict on every node, recomputed."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from placelog.engine import (
    ANSWERS,
    ENGINE_VERSION,
    ENGINE_VERSIONS,
    CycleContext,
    PluginError,
    Scoring,
    State,
    concerned,
    gang_of,
    lottery,
    obstacle,
    plan_gang,
    release_devices,
    schedule,
    tree_of,
    untolerated,
)
from placelog.ledger.entries import DecisionEntry
from placelog.model.decisions import Decision
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.plugins.loading import load_plugins
from placelog.query.answers import NodeTable, NodeVerdict
from placelog.query.finding import Found
from placelog.query.parsing import check_text
from placelog.query.port import Visible
from placelog.query.privacy import told
from placelog.query.refusals import job_refusal
from placelog.query.rejection_details import Inspector
from placelog.query.states import States
from placelog.query.why import scores_of
from placelog.query.words import selector
from placelog.runtime.errors import NotFound, PlacelogError
from placelog.runtime.text import iso_time


async def node_table(states: States, found: Found, as_named: bool, only: str, visible: Visible) -> NodeTable:
    """A pod that still waits is judged on the latest state, unless its decision was named."""
    check_text(node=only)
    entry, asked = found.pod, found.asked
    if asked and not as_named and not entry.node and entry.gone_ms is None:
        asked = asked if asked.entry.outcome in ("binding", "bound") else None
    state = await (states.before(asked.entry) if asked else states.latest())
    name, when = f"{entry.namespace}/{entry.name}", iso_time(state.round.time_ms)
    if (pod := state.pods.get(entry.uid)) is None:
        raise NotFound(f"pod {name} is gone, and placelog never judged the nodes for it")
    if only and state.cluster.nodes.get(only) is None:
        raise NotFound(f"there was no node {only} at {when}")
    if resident := state.resident(pod.uid):
        state.cluster.residents.remove(resident)
    if resident or (asked and asked.decision.actual):
        release_devices(state.cluster, pod)
    load_plugins(state.config)
    ctx = state.context(replace(pod, node="", gpus=()))
    try:
        inspector = Inspector(ctx, visible)
        ranked = _ranked(inspector, ctx, asked.decision if asked else None)
    except PluginError as error:
        raise PlacelogError(told(str(error), visible)) from None
    fitting = {verdict.node for verdict in ranked}
    views = [view for view in state.cluster.nodes.views if view and only in ("", view.name)]
    refused = [
        NodeVerdict(view.name, False, objections=[finding.objection for finding in inspector.findings(view)])
        for view in views
        if view.name not in fitting
    ]
    refused.sort(key=lambda verdict: (len(verdict.objections), verdict.node))
    best = next((verdict for verdict in ranked if verdict.chosen), ranked[0] if ranked else None)
    verdicts = [verdict for verdict in ranked if only in ("", verdict.node)] + refused
    notes = [told(note, visible) for note in _notes(state, ctx, asked, resident is not None)]
    return NodeTable(name, pod.uid, asked.entry.id if asked else "", when, verdicts, best, notes)


def _ranked(inspector: Inspector, ctx: CycleContext, decision: Decision | None) -> list[NodeVerdict]:
    rows = inspector.filtering.feasible
    if not len(rows):
        return []
    chosen = decision.node if decision and decision.result in ("placed", "shadow") else ""
    scoring = Scoring(ctx, rows)
    order = np.lexsort((lottery(ctx.cluster.nodes, ctx.pod.uid, rows), scoring.totals))[::-1]
    verdicts: list[NodeVerdict] = []
    for place, position in enumerate(order.tolist(), 1):
        node, total, scores = (one := scoring.candidate(position)).node, one.total, one.scores
        rank = verdicts[-1].rank if verdicts and verdicts[-1].total == total else place
        view, plain = ctx.cluster.nodes.get(node), scores_of(scoring.weights, scores)
        ruled = [replace(one, rule="; ".join(_rules(ctx, one.plugin, view))) for one in plain]
        verdicts.append(NodeVerdict(node, True, node == chosen, rank, total, ruled))
    return verdicts


def _rules(ctx: CycleContext, plugin: str, node: Node | None) -> Iterator[str]:
    if node and plugin == "NodeAffinity":
        for affinity in filter(None, (ctx.pod.spec.node_affinity, ctx.profile.added_affinity)):
            for wish in affinity.preferred:
                met = "met" if wish.term.accepts(node.name, node.labels) else "not met"
                yield f"prefers {selector(wish.term.labels + wish.term.fields)} (weight {wish.weight}): {met}"
    elif node and plugin == "TaintToleration":
        for taint in untolerated(node.taints, ctx.pod.spec.tolerations, ("PreferNoSchedule",)):
            yield f"does not tolerate {taint}"


def _notes(state: State, ctx: CycleContext, asked: DecisionEntry | None, placed_by_others: bool) -> list[str]:
    pod, notes = ctx.pod, []
    if asked and state.round.engine not in ENGINE_VERSIONS:
        notes.append(
            f"Engine version {state.round.engine} made this decision and version {ENGINE_VERSION} recomputed it, "
            "so the two may differ."
        )
    if placed_by_others:
        notes.append("placelog did not place this pod; this is how it would judge the nodes with the pod taken off.")
    elif state.profile_for(pod) is None:
        notes.append(f"The pod is for {pod.spec.scheduler_name}; this is how placelog would judge the nodes.")
    if held := obstacle(state, ctx, state.round.time_ms):
        notes.append(f"Whatever the nodes, the pod is held back: {held.explanation.rejections[0].reason}.")
    elif pod.uid in state.queue.waiting and (reason := _turned_down(state, pod)):
        notes.append(f"Whatever each node says, the pod waits: {reason}.")
    if concerned(ctx, "filter", "prioritize") and pod.uid not in state.cluster[ANSWERS]:
        notes.append("Extenders are not called for this; name a decision to see the nodes with its recorded answers.")
    if nominated := state.nominations.get(pod.uid):
        notes.append(f"A preemption nominated {nominated}, which is taken as soon as it fits, whatever the scores.")
    if gang_of(state, pod) and pod.gang and not placed_by_others:
        gang = f"The pod is of gang {pod.gang.name}"
        if asked and asked.decision.result == "placed":
            notes.append(f"{gang}; the members decided before it already hold their room here.")
        else:
            notes.append(f"{gang}, which must fit whole; here it is judged alone.")
    return notes


def _turned_down(state: State, pod: Pod) -> str:
    """By its queue or as a gang, which no single node's verdict shows."""
    now_ms = state.round.time_ms
    if together := plan_gang(state, pod, now_ms, preempt=False):
        return job_refusal(together[0][1].explanation)
    return (
        job_refusal(schedule(state, state.context(pod), now_ms, preempt=False).explanation)
        if tree_of(state.cluster)
        else ""
    )
