"""The answers about one pod, for a terminal."""

from collections.abc import Sequence
from datetime import datetime

from placelog.cli.output import print_line, print_table
from placelog.cli.rows import Columns, to_the_second
from placelog.query.answers import (
    Actual,
    Candidate,
    ExpectedStart,
    ExtenderCall,
    Freshness,
    Namesake,
    NodeTable,
    NodeVerdict,
    Remedies,
    Why,
    Workload,
)
from placelog.query.words import count, parts, some
from placelog.runtime.text import duration

_HEADLINES = {
    "other-scheduler": "has been left to another scheduler",
    "gated": "has been gated",
    "queued": "has been queued",
    "paused": "has been held up",
    "unschedulable": "has been unschedulable",
    "error": "has been held by an error",
    "preempting": "has been preempting",
    "binding": "has been binding",
}
_SHORT_NAMES = {
    "TaintToleration": "TAINTS",
    "NodeAffinity": "NODE-AFFINITY",
    "NodeResourcesFit": "FIT",
    "PodTopologySpread": "SPREAD",
    "InterPodAffinity": "POD-AFFINITY",
    "NodeResourcesBalancedAllocation": "BALANCE",
    "ImageLocality": "IMAGES",
}


def print_why(answer: Why, remedies: Remedies | None = None) -> None:
    print_stage(answer)
    print_decision(answer)
    print_notices(answer)
    if remedies is not None:
        print_remedies(remedies, answer)
    print_footer(answer)


def _ago(time: str, now: str) -> str:
    return f"{duration(int((datetime.fromisoformat(now) - datetime.fromisoformat(time)).total_seconds() * 1000))} ago"


def print_stage(answer: Why) -> None:
    stage, now = answer.stage, answer.freshness.now
    if stage.name in _HEADLINES:
        span, whole = duration(stage.for_ms), duration(answer.waiting_ms or stage.for_ms)
        span = whole if stage.name == "unschedulable" or span == whole else f"{span} (pending for {whole})"
        print_line(f"{answer.pod} {_HEADLINES[stage.name]} for {span}: {stage.detail}", "bold yellow")
    elif stage.name == "bound":
        print_line(f"{answer.pod} was {stage.detail}, {_ago(stage.since, now)}", "bold green")
    else:
        detail = stage.detail.partition(" (")[0] if answer.removed_by else stage.detail  # the cause follows in full
        print_line(f"{answer.pod} is {detail}, since {_ago(stage.since, now)}", "bold")
    if by := answer.preempted_by:
        who = f"{by.pod} (decision {by.decision})" if by.pod else "a pod of another namespace"
        who = f"gang {by.gang}, through {who}" if by.gang else who
        print_line(f"It was preempted {_ago(by.time, now)} by {who}{f': {by.cause}' if by.cause else ''}.", "yellow")
    if removed := answer.removed_by:
        print_line(f"{_ago(removed.time, now).capitalize()} it was {removed.text}.", "yellow")
    about = [answer.workload, f"uid {answer.uid}", f"first seen {_ago(answer.seen, now)}" if answer.seen else ""]
    print_line(", ".join(filter(None, about)), "dim")
    print_namesakes(answer.namesakes)


def print_workload(answer: Workload) -> None:
    print_line(answer.message, "bold yellow" if answer.pending else "bold green")
    if answer.nodes:
        print_line(f"  On {some([f'{one.node} ({one.count:,})' for one in answer.nodes], 8)}")
    for group in answer.pending:
        print_line(f"  {group.count:,} {group.stage}, for up to {duration(group.pods[0].for_ms)}: {group.cause}")
    for one in answer.removed:
        print_line(f"  {_ago(one.time, answer.freshness.now).capitalize()}, {one.pod} was {one.text}")
    print_line()


def print_namesakes(namesakes: Sequence[Namesake]) -> None:
    if namesakes:
        others = [f"{one.uid} (seen {to_the_second(one.seen)})" for one in namesakes]
        print_line(f"Other pods of this name, for --uid: {some(others)}", "dim")


def print_decision(answer: Why, steps: bool = False) -> None:
    if answer.time is None:
        return
    now, outcome = answer.freshness.now, answer.outcome
    remarks = [_ago(answer.time, now), "" if answer.latest else "not the pod's latest"]
    if answer.repeats and answer.last_tried:
        remarks.append(f"tried {count(answer.repeats, 'more time')}, last {_ago(answer.last_tried, now)}")
    print_line()
    heading = f"Decision {answer.id} at {to_the_second(answer.time)} ({'; '.join(filter(None, remarks))})"
    print_line(f"{heading}: {outcome}" + (f" ({answer.outcome_message})" if answer.outcome_message else ""), "bold")
    if answer.reconstructed and outcome != "advised":
        print_line(f"Reconstructed in shadow mode: {answer.scheduler} decides, and this is what placelog would do.")
    cause, preemption = parts(answer.message)
    print_line(cause + (f" (Counted {_ago(answer.time, now)}.)" if answer.repeats and answer.nodes else ""))
    if preemption:
        print_line(f"Preemption: {preemption}", "dim")
    if answer.gpus:
        print_line(f"On GPU {', '.join(answer.gpus)}")
    for device in answer.devices:
        print_line(f"Device for {device}")
    for remark in answer.remarks:
        print_line(remark, "yellow")
    if answer.actual is not None:
        print_line(_how_it_ranked(answer.actual, answer), "" if answer.actual.rank else "yellow")
    _print_scores(_contestants(answer))
    if ruled_out := [one for one in answer.rejections if one.nodes]:
        print_line()
        ruled_out.sort(key=lambda one: -one.nodes)
        print_table(
            ("NODES", "RULED OUT BY", "REASON"), [(f"{one.nodes:,}", one.plugin, one.reason) for one in ruled_out]
        )
    _print_victims(answer)
    _print_extenders(answer)
    if steps:
        _print_skipped(answer)
    else:
        _print_skipped_briefly(answer)


def _how_it_ranked(actual: Actual, answer: Why) -> str:
    chose = f"{answer.scheduler} chose {actual.node}"
    if not actual.rank:
        return f"{chose}, which placelog finds infeasible: {', '.join(actual.reasons)}"
    if actual.node == answer.node:
        return f"{chose} too."
    if actual.rank == 1:
        return f"{chose}, which ties for the best score."
    return f"{chose}, which placelog ranks {actual.rank} of {answer.feasible}."


def _contestants(answer: Why) -> list[tuple[str, Candidate | Actual | NodeVerdict]]:
    actual = answer.actual
    scored: list[Candidate | Actual] = list(answer.candidates)
    if actual is not None and actual.scores and all(one.node != actual.node for one in scored):
        scored.append(actual)
    marks = {answer.node: " (chosen)"} | ({actual.node: " (actual)"} if actual else {})
    return [(one.node + marks.get(one.node, ""), one) for one in scored]


def _print_scores(contestants: Sequence[tuple[str, Candidate | Actual | NodeVerdict]]) -> None:
    if not contestants or not contestants[0][1].scores:
        return
    rows = [
        [score.plugin, score.weight, *(one.scores[position].score for _, one in contestants)]
        for position, score in enumerate(contestants[0][1].scores)
    ]
    print_line()
    totals = ["weighted total", "", *(one.total for _, one in contestants)]
    print_table(["SCORE (0-100)", "WEIGHT", *(label for label, _ in contestants)], [*rows, totals])


def _print_victims(answer: Why) -> None:
    if not answer.victims and not answer.hidden_victims:
        return
    print_line()
    elsewhere = any(victim.node not in ("", answer.nominated_node) for victim in answer.victims)
    print_line(
        "To make room for its job, it evicts:" if elsewhere else f"To make room on {answer.nominated_node}, it evicts:"
    )
    for victim in answer.victims:
        budget = ", against its disruption budget" if victim.violates_budget else ""
        where, cause = f" on {victim.node}" if elsewhere else "", f": {victim.cause}" if victim.cause else ""
        print_line(f"  {victim.pod}{where} (priority {victim.priority}{budget}){cause}")
    if answer.hidden_victims:
        print_line(f"  {count(answer.hidden_victims, 'pod')} of other namespaces")


def _print_extenders(answer: Why) -> None:
    if answer.extenders:
        print_line()
        rows = [[call.extender, call.verb, _what_came_of(call)] for call in answer.extenders]
        Columns(["EXTENDER", "VERB", "RESULT"], cut=False).print(rows)


def _what_came_of(call: ExtenderCall) -> str:
    if call.skipped:
        return f"skipped: {call.skipped}"
    if call.verb == "bind":  # it is called only after the decision
        return call.answer
    return f"{'failed' if call.failed else 'called'} ({call.took_ms} ms): {call.answer}"


def print_notices(answer: Why) -> None:
    notices = [notice for notice in answer.notices if notice.id != answer.id]
    if notices:
        print_line()
    for notice in notices:
        print_line(
            f"{notice.kind.capitalize()} {_ago(notice.time, answer.freshness.now)} ({notice.id}): {notice.message}"
        )


def _print_skipped_briefly(answer: Why) -> None:
    ran = {step.plugin for step in answer.steps if not step.skipped}
    if names := list(dict.fromkeys(step.plugin for step in answer.steps if step.plugin not in ran)):
        print_line()
        print_line(f"Skipped {some(names)}; --steps says why.", "dim")


def _print_skipped(answer: Why) -> None:
    if skipped := [[step.phase, step.plugin, step.skipped] for step in answer.steps if step.skipped]:
        print_line()
        Columns(["PHASE", "SKIPPED", "BECAUSE"], cut=False).print(skipped)


def print_node_table(table: NodeTable, one_node: bool = False) -> None:
    print_line()
    when = f"as of decision {table.id}, at" if table.id else "on the latest state, of"
    print_line(f"Recomputed {when} {to_the_second(table.time)}", "bold")
    for note in table.notes:
        print_line(note, "yellow")
    if one_node:
        _print_verdict(table.nodes[0], table.best)
        return
    fitting = [verdict for verdict in table.nodes if verdict.feasible]
    print_line(f"{len(fitting):,} of {count(len(table.nodes), 'node')} fit.")
    if fitting:
        print_line()
        plugins = [f"{_SHORT_NAMES.get(one.plugin, one.plugin)} x{one.weight}" for one in fitting[0].scores]
        rows = [
            [str(one.rank), one.node + " (chosen)" * one.chosen, str(one.total), *(str(s.score) for s in one.scores)]
            for one in fitting
        ]
        Columns(["RANK", "NODE", "TOTAL", *plugins]).print(rows)
    if refused := [[one.node, why.plugin, why.detail] for one in table.nodes for why in one.objections]:
        print_line()
        Columns(["NODE", "RULED OUT BY", "BECAUSE"], cut=False).print(refused)


def _print_verdict(verdict: NodeVerdict, best: NodeVerdict | None) -> None:
    if not verdict.feasible or best is None:
        print_line(f"{verdict.node} does not fit:")
        for objection in verdict.objections:
            print_line(f"  {objection.plugin}: {objection.detail}")
        return
    if verdict.node == best.node:
        print_line(f"{verdict.node} fits, and {'was chosen' if verdict.chosen else 'comes first'}.")
    elif verdict.total == best.total:
        print_line(f"{verdict.node} fits and ties with {best.node}; a hash of the pod's UID and the names decides.")
    else:
        gap = f"{count(abs(best.total - verdict.total), 'point')} {'behind' if verdict.total < best.total else 'above'}"
        print_line(f"{verdict.node} fits, and ranks {verdict.rank}: {gap} {best.node}.")
    shown = {one.node: one for one in (verdict, best)}.values()
    _print_scores([(one.node + " (chosen)" * one.chosen, one) for one in shown])
    if rules := [(one.node, score) for one in shown for score in one.scores if score.rule]:
        print_line()
    for node, score in rules:
        print_line(f"{score.plugin} on {node}: the pod {score.rule}")


def start_in(start: ExpectedStart) -> str:
    return f"in about {duration(max(start.in_ms, 1000))}" if start.in_ms else "due now"


def print_remedies(found: Remedies, answer: Why | None = None) -> None:
    print_line()
    if found.now and answer and answer.outcome == "pending" and found.now.cause != answer.cause:
        print_line(f"Now: {found.now.cause}")
        print_line()
    if found.since_change:
        print_line(found.since_change.text, "bold")
        print_line()
    if found.standing and found.standing.sentences:
        print_line("Where it stands:", "bold")
        for sentence in found.standing.sentences:
            print_line(f"  {sentence}")
        print_line()
    if start := found.expected_start:
        print_line(f"Estimated start: {start_in(start)} ({to_the_second(start.time)})", "bold")
        print_line(f"  It goes by other pods' {' and '.join(start.basis)}, and assumes that nothing more arrives.")
        print_line()
    if found.note:
        print_line(found.note)
    if found.remedies:
        helps = "let it start now" if found.standing and found.standing.only_waits else "help"
        print_line(f"What would {helps} (each checked on a copy of the cluster):", "bold")
    for remedy in found.remedies:
        unnamed = [node for node in remedy.examples if node not in remedy.text.replace(",", " ").split()]
        more = ", ..." if remedy.fits > len(remedy.examples) else ""
        examples = f" ({', '.join(remedy.examples)}{more})" if unnamed else ""
        print_line(f"  {remedy.text}{examples}", "yellow" if remedy.caution else "green")
        if remedy.caution:
            print_line(f"    But {remedy.caution}.", "yellow")
        for number, move in enumerate(remedy.moves, 1):
            print_line(f"    {number}. {move}")
        for note in remedy.notes:
            print_line(f"    {note}.", "yellow")
        if remedy.commands:
            print_line(f"    For the commands: placelog whatif make-room {found.pod}", "dim")


def print_footer(answer: Why) -> None:
    print_freshness(answer.freshness)
    if config := answer.config:
        since = to_the_second(config.since) + " or earlier" * config.or_earlier
        print_line(f"Config {config.digest} has been in force since {since}.", "dim")


def print_freshness(freshness: Freshness) -> None:
    print_line()
    if freshness.archive:
        print_line(f"This is the archive {freshness.archive}; times count back from its end, {freshness.now}.", "dim")
        return
    age = "Nothing is on record yet" if freshness.age_ms is None else f"This data is {duration(freshness.age_ms)} old"
    if not freshness.problems:
        print_line(f"{age}; {', '.join(one.role for one in freshness.services)} are up.", "dim")
        return
    print_line(f"{age}.", "yellow")
    for problem in freshness.problems:
        print_line(f"{problem[0].upper()}{problem[1:].removesuffix('.')}.", "yellow")
