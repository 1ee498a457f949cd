"""`placelog stats`: waits, use and preemptions."""

from typing import Annotated, get_args

import typer

from placelog.cli.ask import asking
from placelog.cli.ask.asking import RowFormat
from placelog.cli.options import Storage
from placelog.cli.output import print_json, print_line, print_note
from placelog.cli.rows import Columns, RowPrinter, to_the_second
from placelog.query.port import MAX_PAGE
from placelog.query.stats.answers import Stats, StatsQuery, StatsRow, rows_of
from placelog.query.words import count
from placelog.runtime.text import duration

_HEADERS = ("PODS", "WAITING", "WAIT P50", "WAIT P99", "CPU-HOURS", "GPU-HOURS", "PREEMPTED")


def _groupings() -> list[str]:
    from placelog.ledger.reading.stats import By

    return list(get_args(By))


def _sorts() -> list[str]:
    from placelog.query.stats.report import SORTS

    return list(SORTS)


def stats(
    by: Annotated[
        str, typer.Option("--by", envvar="PLACELOG_BY", help="namespace, workload or queue.", autocompletion=_groupings)
    ] = "namespace",
    namespace: asking.Namespace = "",
    since: asking.Since = "",
    until: asking.Until = "",
    step: Annotated[
        str, typer.Option("--step", envvar="PLACELOG_STEP", help="A row for each span of this length, such as 1h.")
    ] = "",
    sort: Annotated[
        str,
        typer.Option(
            "--sort",
            envvar="PLACELOG_SORT",
            help="cpu, gpu, wait, waiting or preempted; most first.",
            autocompletion=_sorts,
        ),
    ] = "cpu",
    limit: Annotated[
        int, typer.Option("--limit", envvar="PLACELOG_LIMIT", min=0, help=f"Most groups; 0 is {MAX_PAGE}.")
    ] = 50,
    output: Annotated[
        RowFormat, typer.Option("--output", "-o", envvar="PLACELOG_OUTPUT", help="Output format.")
    ] = RowFormat.table,
    *,
    storage: Storage,
) -> None:
    """Sum up waits, use and preemptions, by default over the record's last day."""
    query = StatsQuery(
        by=by, namespace=namespace, since=since, until=until, step=step, sort=sort, limit=limit or MAX_PAGE
    )
    answer = asking.ask(storage, lambda questions: questions.stats(query))
    if output is RowFormat.json:
        print_json(answer)
        return
    if output is RowFormat.table:
        _print_table(answer, bool(step))
    else:
        RowPrinter(output, StatsRow, (), _cells).print(rows_of(answer.groups, bool(step)))
    for note in answer.notes:
        print_note(note)
    if answer.more_groups:
        print_note(f"{count(answer.more_groups, f'more {by}')} not listed: raise --limit, or choose with --sort or -n.")


def _print_table(answer: Stats, over_time: bool) -> None:
    if not answer.groups:
        print_note("No pod is on record in this range.")
        return
    print_line(f"By {answer.by}, from {to_the_second(answer.since)} to {to_the_second(answer.until)}", "bold")
    rows = [(_name(answer.by, row.name), row) for row in rows_of(answer.groups, over_time)]
    if len(answer.groups) + answer.more_groups > 1:
        rows += [("(all)", row) for row in rows_of([answer.total], over_time)]
    if over_time:
        lines = [[name, to_the_second(row.since), *_cells(row)] for name, row in rows]
        Columns([answer.by.upper(), "FROM", *_HEADERS]).print(lines)
    else:
        lines = [[name, *_cells(row), _main_cause(row)] for name, row in rows]
        Columns([answer.by.upper(), *_HEADERS, "MAIN CAUSE"]).print(lines)
    if answer.total.causes:
        print_line()
        Columns(["PODS", "WAITED BECAUSE"], cut=False).print(
            [[f"{one.pods:,}", one.cause] for one in answer.total.causes]
        )


def _name(by: str, name: str) -> str:
    return f"{name}(none)" if not name or (by == "workload" and name.endswith("/")) else name


def _cells(row: StatsRow) -> list[str]:
    waits = ["-" if wait_ms is None else duration(wait_ms) for wait_ms in (row.wait_p50_ms, row.wait_p99_ms)]
    hours = [
        f"{one:,.1f}" if one >= 1 else f"{one:.4f}".rstrip("0").rstrip(".") for one in (row.cpu_hours, row.gpu_hours)
    ]
    return [f"{row.pods:,}", f"{row.waiting:,}", *waits, *hours, f"{row.preempted:,}"]


def _main_cause(row: StatsRow) -> str:
    return next((f"{count(pods, 'pod')}: {cause}" for cause, pods in (row.causes or {}).items()), "")
