"""`placelog shadow report`: whether placelog could take over from the scheduler that it has watched."""

from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli import options, replay_source
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, Format, Storage
from placelog.cli.output import print_json, print_line, print_table
from placelog.cli.replay_source import counted, describe_range

if TYPE_CHECKING:
    from placelog.replay.shadow_results import ShadowReport, WorkloadReport

app = typer.Typer(help="Read what run --shadow has recorded.", no_args_is_help=True)

_MOST_ROWS = 50
_FINDINGS = {
    "infeasible": "was bound to {node}, which placelog rules out: {message}",
    "missed_room": "stayed pending, though placelog finds room on {node} ({message})",
    "unsupported": "would stay pending: {message}",
    "unjudged": "could not be judged: {message}",
}


@app.command()
def report(
    archive: replay_source.ArchiveFile = None,
    grace: Annotated[
        str,
        typer.Option(
            "--grace", envvar="PLACELOG_GRACE", help="How long the real scheduler may take to use room that appears."
        ),
    ] = "30s",
    output: options.Output = Format.table,
    since: replay_source.Since = "",
    until: replay_source.Until = "",
    first_round: replay_source.FirstRound = None,
    last_round: replay_source.LastRound = None,
    log: options.LogUrl = None,
    db: options.DbUrl = None,
    cluster: options.ClusterName = DEFAULT_CLUSTER,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Say by workload whether placelog could take over. Exits 1 unless it is a go."""
    from placelog.replay.shadow import shadow_report

    wanted = replay_source.wanted_range(since, until, first_round, last_round)
    grace_ms = replay_source.parse_span("--grace", grace)
    result = replay_source.read_record(
        archive, Storage(log, db, cluster, data_dir), lambda record, _: shadow_report(record, wanted, grace_ms)
    )
    print_json(result) if output is Format.json else _print_report(result)
    raise typer.Exit(0 if result.verdict == "go" else 1)


def _print_report(result: "ShadowReport") -> None:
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
    for count, noun, remark in (
        (result.raced, "binding", "looked infeasible only for a moment, as events arrived out of order"),
        (result.pending, "pod", "waited with no room in placelog's view either"),
        (result.too_recent, "pending pod", "had room for less than --grace when the record ends"),
        (result.unjudged, "pod", "could not be judged"),
    ):
        if count:
            print_line(f"{counted(count, noun)} {remark}.")
    total = counted(len(result.workloads), "workload")
    affected = sum(workload.verdict == result.verdict for workload in result.workloads)
    if result.verdict == "go":
        print_line(f"GO: {total}; {result.agreed:,} of {counted(result.bound, 'binding')} agreed.", "bold green")
    elif result.verdict == "no-go":
        print_line(f"NO-GO for {affected:,} of {total}.", "bold red")
    else:
        print_line(f"UNKNOWN for {affected:,} of {total}.", "bold yellow")


def _row(one: "WorkloadReport") -> list[object]:
    gap = f"{one.mean_gap:.0f} / {one.max_gap}" if one.outscored else "-"
    counts = [one.bound, one.agreed, gap, one.infeasible, one.missed_room, one.unsupported]
    return [one.namespace, one.workload or "(no owner)", one.verdict, *counts]
