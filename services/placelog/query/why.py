"""A decision's stored explanation, put for people. Nothing here loads the engine."""

from collections.abc import Sequence

from msgspec.structs import replace

from placelog.ledger.entries import DecisionEntry
from placelog.model.decisions import NOTICE_RESULTS, Decision, Explanation
from placelog.model.devices import Devices
from placelog.query import finding, removal
from placelog.query.answers import Actual, Candidate, ExtenderCall, Notice, Rejection, Score, Step, Victim, Why
from placelog.query.changes.reading import ChangeLog
from placelog.query.finding import Found
from placelog.query.port import Visible
from placelog.query.privacy import answer_told, sees, told
from placelog.query.refusals import job_refusal
from placelog.query.stages import Setting, stage_of
from placelog.query.words import count, parts
from placelog.runtime.text import iso_time

NOTICES_SHOWN = 5

# Filters and scores record one cause for a skip, though each looks only at its own rules, the hard or the soft.
_SKIPS = {
    ("filter", "the pod has no spread constraints"): "the pod has no hard spread constraints",
    ("score", "the pod has no spread constraints"): "the pod has no soft spread constraints",
    ("filter", "the pod has no node affinity"): "the pod has no nodeSelector or required node affinity",
    ("filter", "no pod affinity terms apply"): "no required pod affinity terms apply",
    ("score", "no pod affinity terms apply"): "no preferred pod affinity terms apply",
}


async def why(log: ChangeLog, found: Found, setting: Setting, visible: Visible) -> Why:
    ledger, (pod, asked, latest) = log.ledger, found
    waits = not pod.node and pod.gone_ms is None
    commands = await ledger.commands_of(pod.uid) if waits else []
    notices = [one.entry for one in reversed(await ledger.decisions_of(pod.uid, NOTICES_SHOWN, notices=True))]
    refusal = job_refusal(latest.decision.explanation) if latest else ""
    stage = stage_of(pod, latest.entry if latest else None, commands, setting, refusal)
    if (removed_by := await removal.traced(log, pod, visible)) and stage.name == "gone":
        stage = replace(stage, detail=stage.detail.replace(f"({pod.gone_reason})", f"({removal.in_brief(removed_by)})"))
    answer = Why(
        pod=f"{pod.namespace}/{pod.name}",
        node=pod.node,
        message=stage.detail,
        uid=pod.uid,
        workload=pod.workload,
        scheduler=pod.scheduler_name,
        stage=stage,
        freshness=setting.freshness,
        bound_to=pod.node,
        seen=iso_time(pod.seen_ms),
        latest=asked is None or latest is None or asked.entry.seq == latest.entry.seq,
        namesakes=await finding.namesakes(ledger, pod),
        preempted_by=await finding.preemptor(ledger, pod, visible),
        notices=[Notice(one.id, iso_time(one.time_ms), one.outcome, told(one.message, visible)) for one in notices],
        waiting_since=iso_time(pod.seen_ms) if waits else None,
        waiting_ms=max(0, setting.now_ms - pod.seen_ms) if waits else 0,
        cause=stage.detail,
        removed_by=removed_by,
    )
    return answer if asked is None else _with_decision(answer, asked, setting.shadow, visible)


def scores_of(weights: Sequence[tuple[str, int]], scores: Sequence[int]) -> list[Score]:
    return [Score(plugin, score, weight) for (plugin, weight), score in zip(weights, scores, strict=False)]


def _with_decision(answer: Why, asked: DecisionEntry, shadow: bool, visible: Visible) -> Why:
    entry, decision = asked.entry, asked.decision
    explanation, actual = decision.explanation, decision.actual
    weights, placed = explanation.weights, decision.result in ("placed", "shadow", "external")
    victims = [
        Victim(
            f"{one.namespace}/{one.name}",
            one.uid,
            one.priority,
            one.violates_budget,
            one.node or decision.node,
            one.cause,
        )
        for one in decision.victims
        if sees(visible, one.namespace)
    ]
    return replace(
        answer,
        node=decision.node if placed else answer.node if answer.latest else "",
        message=told(message_of(decision), visible),
        cause=parts(told(message_of(decision), visible))[0],
        counts_as_of=iso_time(entry.time_ms),
        id=entry.id,
        time=iso_time(entry.time_ms),
        outcome=entry.outcome,
        outcome_message=told(entry.outcome_message, visible),
        repeats=entry.repeats,
        last_tried=iso_time(entry.last_tried_ms),
        reconstructed=shadow,
        nominated_node="" if placed or decision.result in NOTICE_RESULTS else decision.node,
        nodes=explanation.nodes,
        feasible=explanation.feasible,
        tied=explanation.tied,
        candidates=[Candidate(one.node, one.total, scores_of(weights, one.scores)) for one in explanation.candidates],
        rejections=[Rejection(one.plugin, told(one.reason, visible), one.nodes) for one in explanation.rejections],
        steps=[
            Step(one.phase, one.plugin, _SKIPS.get((one.phase, one.skipped), one.skipped)) for one in explanation.steps
        ],
        extenders=[
            ExtenderCall(one.extender, one.verb, one.skipped, one.took_ms, answer_told(one, visible), one.failed)
            for one in explanation.calls
        ],
        remarks=[told(remark, visible) for remark in explanation.remarks],
        gpus=list(dict.fromkeys(share.id for share in decision.gpus)),
        devices=devices_of(decision),
        victims=victims,
        hidden_victims=len(decision.victims) - len(victims),
        actual=None
        if actual is None
        else Actual(
            actual.node,
            actual.rank,
            actual.total,
            scores_of(weights, actual.scores),
            [told(reason, visible) for reason in actual.reasons],
        ),
    )


def devices_of(decision: Decision) -> list[str]:
    claims = (choice for one in decision.other_allocations if isinstance(one, Devices) for choice in one.claims)
    return [
        f"{choice.claim}/{one.request}: {'/'.join(one.id)}" for choice in claims for one in choice.allocation.devices
    ]


def message_of(decision: Decision) -> str:
    """A placement is stored with no message, so one is made from its explanation."""
    return decision.message or _how_it_won(decision.node, decision.explanation)


def _how_it_won(node: str, explanation: Explanation) -> str:
    fitting = f"the {explanation.feasible:,} nodes that fit (of {explanation.nodes:,})"
    if explanation.feasible <= 1:
        return f"{node} was the only node that fit (of {explanation.nodes:,})"
    if len(explanation.candidates) < 2:
        return f"{node} was nominated for the pod by an earlier preemption, and it fit"
    winner, second = explanation.candidates[:2]
    if explanation.tied > 1:
        return (
            f"{node} tied with {count(explanation.tied - 1, 'other')} for the best score among {fitting}; "
            "a hash of the pod's UID and the node's name broke the tie"
        )
    leads = [
        ((ours - theirs) * weight, plugin)
        for (plugin, weight), ours, theirs in zip(explanation.weights, winner.scores, second.scores, strict=False)
    ]
    lead = f"{count(winner.total - second.total, 'point')} ahead of {second.node}"
    return f"{node} scored best of {fitting}: {lead}" + (f", above all on {max(leads)[1]}" if leads else "")
