"""`placelog history`: the decisions on record."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Annotated

import typer
from msgspec.structs import replace

from placelog.cli.ask import asking, naming
from placelog.cli.ask.asking import RowFormat
from placelog.cli.flags import yields_to
from placelog.cli.options import Storage
from placelog.cli.output import print_note
from placelog.cli.rows import RowPrinter, to_the_second
from placelog.query.answers import HistoryRow
from placelog.query.port import MAX_PAGE, HistoryQuery, Questions
from placelog.query.words import gist
from placelog.runtime.errors import BadInput

_POLLS_OF_PATIENCE = 4  # most Bindings settle by then, and so take one line rather than two
_MOST_REVISITED = 5000  # decisions back from the newest, in which a follower still looks for Bindings to settle


def history(
    pod: Annotated[
        str, typer.Argument(metavar="[NAMESPACE/POD]", help="Only this pod or workload.", show_default=False)
    ] = "",
    namespace: asking.Namespace = "",
    named: Annotated[
        str, typer.Option("--pod", envvar="PLACELOG_POD", callback=yields_to("pod"), help="The same as the argument.")
    ] = "",
    search: Annotated[
        str,
        typer.Option("--search", envvar="PLACELOG_SEARCH", help="A part of a pod's or workload's name, in any case."),
    ] = "",
    uid: asking.Uid = "",
    workload: Annotated[
        str, typer.Option("--workload", envvar="PLACELOG_WORKLOAD", help="Only pods of KIND/NAME, as deploy/web.")
    ] = "",
    selector: Annotated[
        str, typer.Option("--selector", "-l", envvar="PLACELOG_SELECTOR", help="A label selector, as in kubectl.")
    ] = "",
    node: Annotated[str, typer.Option("--node", envvar="PLACELOG_NODE", help="Only this node.")] = "",
    outcomes: Annotated[
        list[str] | None,
        typer.Option("--outcome", envvar="PLACELOG_OUTCOME", help="Such as bound, pending or preempting; repeatable."),
    ] = None,
    since: asking.Since = "",
    until: asking.Until = "",
    limit: Annotated[int, typer.Option("--limit", envvar="PLACELOG_LIMIT", min=0, help="Most rows; 0 is all.")] = 100,
    before: Annotated[
        int | None, typer.Option("--before-seq", envvar="PLACELOG_BEFORE_SEQ", help="Continue below this seq.")
    ] = None,
    follow: asking.Follow = False,
    output: asking.RowOutput = RowFormat.table,
    *,
    storage: Storage,
) -> None:
    """List decisions, newest first."""
    if follow and (until or before is not None):
        raise BadInput("--follow has no end, so it cannot go with --until or --before-seq")
    if pod and named and pod != named:
        raise BadInput("the argument and --pod name different pods; give one of them")
    (namespace, name, whole), *others = naming.readings(pod or named, namespace)
    if whole and workload:
        raise BadInput("the argument and --workload both name a workload; give one of them")
    since, until = asking.pinned(since, until)
    query = HistoryQuery(
        namespace=namespace,
        name=name,
        search=search,
        uid=uid,
        workload=whole or workload,
        selector=selector,
        node=node,
        outcomes=asking.listed(outcomes),
        since=since,
        until=until,
        before=before,
    )
    printer = _printer(RowFormat.jsonl if follow and output is RowFormat.json else output)
    work = _follow if follow else _list
    asking.ask(storage, lambda questions: work(questions, query, limit, printer))
    if not printer.count and output is RowFormat.table:
        hint = "".join(f" For the workload, give --workload {one.workload[:80]}." for one in others if one.workload)
        print_note(f"No decision on record matches.{hint}")


def print_history(rows: Sequence[HistoryRow]) -> None:
    _printer(RowFormat.table).print(rows)


def _printer(output: RowFormat) -> RowPrinter[HistoryRow]:
    return RowPrinter(output, HistoryRow, ("TIME", "ID", "POD", "OUTCOME", "NODE", "NOTE"), _cells)


def _cells(row: HistoryRow) -> list[str]:
    note = (f"({row.repeats + 1} tries) " if row.repeats else "") + (row.outcome_message or gist(row.message))
    return [to_the_second(row.time), row.id, row.pod, row.outcome, row.node or "-", note]


async def _list(questions: Questions, query: HistoryQuery, limit: int, printer: RowPrinter[HistoryRow]) -> None:
    while True:
        page = await questions.history(
            replace(query, limit=min(MAX_PAGE, limit - printer.count if limit else MAX_PAGE))
        )
        printer.print(page.rows)
        if page.next is None or printer.count == limit:
            break
        query = replace(query, before=page.next)
    printer.finish()
    if page.next is not None:
        print_note(f"There is more: continue with --before-seq {page.next}, or list all with --limit 0.")


async def _follow(questions: Questions, query: HistoryQuery, limit: int, printer: RowPrinter[HistoryRow]) -> None:
    async for rows in followed(questions, query, limit):
        printer.print(rows)


async def followed(questions: Questions, query: HistoryQuery, limit: int) -> AsyncIterator[list[HistoryRow]]:
    """The latest `limit` rows and all that follow, oldest first. A row comes again when its Binding settles."""
    after = await _seq_before_latest(questions, query, limit)
    shown: dict[int, str] = {}  # seq: outcome
    unsettled_polls: dict[int, int] = {}
    while True:
        # Asked first, so that whatever settles meanwhile is read again on the next poll.
        resume = await _settled_through(questions, query, after)
        cursor: int | None = after
        while cursor is not None:
            page = await questions.history(replace(query, after=cursor, limit=MAX_PAGE))
            fresh = []
            for row in page.rows:
                if row.outcome == "binding":
                    unsettled_polls[row.seq] = unsettled_polls.get(row.seq, 0) + 1
                    if row.seq > resume and unsettled_polls[row.seq] <= _POLLS_OF_PATIENCE:
                        continue
                if shown.get(row.seq) != row.outcome:
                    fresh.append(row)
                if row.seq > resume:
                    shown[row.seq] = row.outcome
            yield fresh
            cursor = page.next
        after = resume
        shown = {seq: outcome for seq, outcome in shown.items() if seq > after}
        unsettled_polls = {seq: polls for seq, polls in unsettled_polls.items() if seq > after}
        await asyncio.sleep(asking.POLL_S)


async def _seq_before_latest(questions: Questions, query: HistoryQuery, limit: int) -> int:
    while limit:
        page = await questions.history(replace(query, limit=min(limit, MAX_PAGE)))
        if page.next is None:
            break
        limit, query = limit - len(page.rows), replace(query, before=page.next)
        if not limit:
            return page.next - 1
    return 0


async def _settled_through(questions: Questions, query: HistoryQuery, after: int) -> int:
    newest = next((row.seq for row in (await questions.history(HistoryQuery(limit=1))).rows), 0)
    start = max(after, newest - _MOST_REVISITED)
    unsettled = await questions.history(replace(query, outcomes=("binding",), after=start, limit=1))
    return max(start, min([newest, *(row.seq - 1 for row in unsettled.rows)]))
