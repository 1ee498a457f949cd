"""`placelog pending`: the pods that have no node, grouped by cause."""

from typing import Annotated

import typer

from placelog.cli.ask import asking
from placelog.cli.ask.why_text import print_freshness
from placelog.cli.options import Format, Output, Storage
from placelog.cli.output import print_json, print_line
from placelog.query.answers import Pending
from placelog.query.words import count
from placelog.runtime.text import duration

_MOST_NAMES = 5


def pending(
    namespace: asking.Namespace = "",
    offset: Annotated[
        int, typer.Option("--offset", envvar="PLACELOG_OFFSET", min=0, help="Pass over this many pods of each cause.")
    ] = 0,
    output: Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """List the pods that have no node, grouped by cause."""
    answer = asking.ask(storage, lambda questions: questions.pending(namespace, offset=offset))
    if output is Format.json:
        print_json(answer)
    else:
        print_pending(answer, offset)


def print_pending(answer: Pending, offset: int = 0) -> None:
    for group in answer.groups:
        print_line(f"{count(group.count, 'pod')}, {group.stage}: {group.cause}", "bold")
        for pod in group.pods[:_MOST_NAMES]:
            print_line(f"  {pod.pod}, for {duration(pod.for_ms)}" + (f" ({pod.workload})" if pod.workload else ""))
        if (more := group.count - offset - _MOST_NAMES) > 0:
            print_line(f"  and {more:,} more")
        print_line()
    hint = next((f" For remedies: placelog why {pod.pod}" for group in answer.groups for pod in group.pods), "")
    print_line(f"{count(answer.total, 'pod')} pending.{hint}" if answer.total else answer.note or "No pod is pending.")
    print_freshness(answer.freshness)
