"""A shadow's report, for people."""

from typing import TYPE_CHECKING

from placelog.cli.output import print_line, print_table
from placelog.cli.record.replay_source import describe_range
from placelog.query.words import count

if TYPE_CHECKING:
    from placelog.replay.shadow_results import ShadowReport, WorkloadReport

_MOST_ROWS = 50
_FINDINGS = {
    "infeasible": "was bound to {node}, which placelog rules out: {message}",
    "missed_room": "stayed pending, though placelog finds room on {node} ({message})",
    "unsupported": "would stay pending: {message}",
    "unjudged": "could not be judged: {message}",
}


def print_report(result: "ShadowReport") -> None:
    print_line(f"Shadowed {describe_range(result.first_round, result.last_round, result.since_ms, result.until_ms)}.")
    print_line()
    if not result.workloads:
        print_line("UNKNOWN: no pod was bound or left pending in that time.", "bold yellow")
        return
    shown = result.workloads[:_MOST_ROWS]
    headers = ["NAMESPACE", "WORKLOAD", "VERDICT", "BOUND", "AGREED", "GAP", "INFEASIBLE", "MISSED", "UNSUPPORTED"]
    print_table(headers, map(_row, shown))
    if len(result.workloads) > len(shown):
        print_line(f"and {len(result.workloads) - len(shown):,} more; -o json lists every workload")
    print_line()
    findings = [finding for workload in shown for finding in workload.findings]
    for one in findings:
        print_line(f"{one.pod} {_FINDINGS[one.kind].format(node=one.node, message=one.message)}")
    if findings:
        print_line()
    if result.outscored:
        print_line("GAP is the mean / largest lead of placelog's choice where it differs. It never makes a no-go.")
    for number, noun, remark in (
        (result.raced, "binding", "looked infeasible only for a moment, as events arrived out of order"),
        (result.pending, "pod", "waited with no room in placelog's view either"),
        (result.too_recent, "pending pod", "had room for less than --grace when the record ends"),
        (result.unjudged, "pod", "could not be judged"),
    ):
        if number:
            print_line(f"{count(number, noun)} {remark}.")
    for newer in result.newer:
        print_line(f"placelog does not know {newer}.")
    total = count(len(result.workloads), "workload")
    affected = sum(workload.verdict == result.verdict for workload in result.workloads)
    if result.verdict == "go":
        print_line(f"GO: {total}; {result.agreed:,} of {count(result.bound, 'binding')} agreed.", "bold green")
    elif result.verdict == "no-go":
        print_line(f"NO-GO for {affected:,} of {total}.", "bold red")
    else:
        print_line(f"UNKNOWN for {affected:,} of {total}: no binding of theirs could be judged.", "bold yellow")


def _row(one: "WorkloadReport") -> list[object]:
    gap = f"{one.mean_gap:.0f} / {one.max_gap}" if one.outscored else "-"
    counts = [one.bound, one.agreed, gap, one.infeasible, one.missed_room, one.unsupported]
    return [one.namespace, one.workload or "(no owner)", one.verdict, *counts]
