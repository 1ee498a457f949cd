"""`placelog changes`: what changed in nodes, budgets and the config."""

from typing import Annotated

import typer

from placelog.cli.ask import asking
from placelog.cli.options import Format, Output, Storage
from placelog.cli.output import print_json, print_line, print_note
from placelog.cli.rows import Columns, to_the_second
from placelog.query.answers import ChangeGroup, Changes
from placelog.query.port import MAX_PAGE, ChangeQuery
from placelog.query.words import amount_of

_MOST_NAMES = 3


def changes(
    since: Annotated[
        str,
        typer.Option("--since", envvar="PLACELOG_SINCE", help="A span such as 2h, or an ISO time. Default: a day."),
    ] = "",
    until: asking.Until = "",
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", envvar="PLACELOG_CHANGE_KIND", help="node, budget, config or pause; repeatable."),
    ] = None,
    node: Annotated[str, typer.Option("--node", envvar="PLACELOG_NODE", help="Only this node's.")] = "",
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", envvar="PLACELOG_NAMESPACE", help="Of budgets, only this namespace's.")
    ] = "",
    limit: Annotated[
        int,
        typer.Option("--limit", envvar="PLACELOG_LIMIT", min=0, help=f"Most rows, up to {MAX_PAGE:,}; 0 is that many."),
    ] = 100,
    output: Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Show what changed in nodes, capacity, budgets and the config, oldest first."""
    limit = min(limit or MAX_PAGE, MAX_PAGE)
    query = ChangeQuery(
        since=since, until=until, kinds=asking.listed(kinds), node=node, namespace=namespace, limit=limit
    )
    answer = asking.ask(storage, lambda questions: questions.changes(query))
    if output is Format.json:
        print_json(answer)
    else:
        print_changes(answer)


def print_changes(answer: Changes) -> None:
    rows = [[to_the_second(one.time), one.manager or "-", one.text + _whom(one)] for one in answer.changes]
    Columns(("TIME", "BY", "CHANGE"), cut=False).print(rows)
    if not rows:
        print_line(f"No change is on record from {to_the_second(answer.since)} to {to_the_second(answer.until)}.")
    if answer.capacity:
        amounts = (f"{'+' if by > 0 else '-'}{amount_of(name, abs(by))}" for name, by in answer.capacity.items())
        print_line()
        print_line(f"Capacity of uncordoned nodes: {', '.join(amounts)}", "bold")
    if answer.truncated:
        print_note("Older changes are left out; narrow the range, or raise --limit.")
    for note in answer.notes:
        print_note(note)


def _whom(group: ChangeGroup) -> str:
    if group.count == 1:
        return ""
    until = f"; until {to_the_second(group.last_time)}" if group.last_time[:16] != group.time[:16] else ""
    return f" ({', '.join(group.objects[:_MOST_NAMES])}{', ...' if group.count > _MOST_NAMES else ''}{until})"
