"""Where the commands that ask questions get their answers, and the flags that they share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from enum import StrEnum
from typing import Annotated, TypeVar

import typer

from placelog.cli import remote
from placelog.cli.flags import typed, yields_to
from placelog.cli.options import Storage, chosen_archive
from placelog.query.parsing import parse_range
from placelog.query.port import Questions
from placelog.replay.frames import is_archive
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time

T = TypeVar("T")

POLL_S = 0.5
POD_KINDS = ("pod", "pods", "po")  # as kubectl prints names


class RowFormat(StrEnum):
    table = "table"
    json = "json"
    jsonl = "jsonl"
    csv = "csv"


def _unless_named(invocation: typer.Context, namespace: str) -> str:
    """PLACELOG_NAMESPACE is a default, so it gives way to NAMESPACE/NAME, and to a node's timeline."""
    if typed(invocation, "namespace"):
        return namespace
    if typed(invocation, "of_node"):
        return ""
    names = (str(invocation.params.get(name) or "") for name in ("pod", "named", "subject"))
    return "" if any("/" in name and name.split("/")[0] not in POD_KINDS for name in names) else namespace


RowOutput = Annotated[
    RowFormat,
    typer.Option(
        "--output", "-o", envvar="PLACELOG_OUTPUT", help="With --follow, json is one object a line, as jsonl."
    ),
]
Namespace = Annotated[
    str,
    typer.Option("--namespace", "-n", envvar="PLACELOG_NAMESPACE", callback=_unless_named, help="Only this namespace."),
]
PodNamespace = Annotated[
    str,
    typer.Option(
        "--namespace", "-n", envvar="PLACELOG_NAMESPACE", callback=_unless_named, help="The pod's, if not default."
    ),
]
Uid = Annotated[
    str, typer.Option("--uid", envvar="PLACELOG_UID", help="Only this UID, which tells apart pods of one name.")
]
Since = Annotated[
    str, typer.Option("--since", envvar="PLACELOG_SINCE", help="A span such as 2h, or an ISO time (UTC by default).")
]
Until = Annotated[
    str, typer.Option("--until", envvar="PLACELOG_UNTIL", callback=yields_to("follow"), help="Written as --since is.")
]
Follow = Annotated[bool, typer.Option("--follow", "-f", envvar="PLACELOG_FOLLOW", help="Keep printing what is new.")]


@asynccontextmanager
async def open_questions(storage: Storage) -> AsyncIterator[Questions]:
    if (server := remote.chosen.get()) is not None:
        async with aclosing(server.connect()) as questions:
            yield questions
        return
    from placelog.query.ledger import LedgerQuestions

    async with storage.ledger() as ledger:
        yield LedgerQuestions(ledger)


def ask(storage: Storage, work: Callable[[Questions], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_questions(storage) as questions:
            return await work(questions)

    return asyncio.run(run())


def pinned(since: str, until: str) -> tuple[str, str]:
    """Both as ISO times, so that "2h" means the same moment on every page."""
    if chosen_archive.get():  # its present stands still
        return since, until
    since_ms, until_ms = parse_range(since, until, wall_ms())
    return "" if since_ms is None else iso_time(since_ms), "" if until_ms is None else iso_time(until_ms)


def listed(values: list[str] | None) -> tuple[str, ...]:
    """A flag that may be repeated, or hold several values with commas between."""
    return tuple(part.strip() for value in values or () for part in value.split(","))


def split_pod(text: str, namespace: str) -> tuple[str, str]:
    """NAMESPACE/NAME, or NAME beside -n, as a namespace (perhaps empty) and a name."""
    if is_archive(text):
        raise BadInput(f"{text[:200]} is an archive, not a pod; to read it, give --archive {text[:200]}")
    parts = text.split("/")
    if len(parts) == 1:
        return namespace, text
    if len(parts) != 2 or not all(parts):
        raise BadInput(f"pod {text[:80]!r}: write NAMESPACE/NAME, or NAME with -n NAMESPACE")
    if namespace in ("", parts[0]):
        return parts[0], parts[1]
    if parts[0] in POD_KINDS:
        return namespace, parts[1]
    raise BadInput(f"pod {text[:80]!r} is not in namespace {namespace[:80]!r}, which -n names")
