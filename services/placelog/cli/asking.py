"""Where the commands that ask questions get their answers, and the flags that they share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, TypeVar

import typer

from placelog.cli.options import Storage
from placelog.query.port import Questions
from placelog.runtime.errors import BadInput

T = TypeVar("T")

POLL_S = 0.5

Namespace = Annotated[str, typer.Option("--namespace", "-n", envvar="PLACELOG_NAMESPACE", help="Only this namespace.")]
Uid = Annotated[
    str, typer.Option("--uid", envvar="PLACELOG_UID", help="Only this UID, which tells apart pods of one name.")
]
Since = Annotated[
    str, typer.Option("--since", envvar="PLACELOG_SINCE", help="A span such as 2h, or an ISO time (UTC by default).")
]
Until = Annotated[str, typer.Option("--until", envvar="PLACELOG_UNTIL", help="Written as --since is.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", envvar="PLACELOG_FOLLOW", help="Keep printing what is new.")]


@asynccontextmanager
async def open_questions(storage: Storage) -> AsyncIterator[Questions]:
    from placelog.query.ledger import LedgerQuestions

    ledger = await storage.read_ledger()
    try:
        yield LedgerQuestions(ledger)
    finally:
        await ledger.close()


def ask(storage: Storage, work: Callable[[Questions], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_questions(storage) as questions:
            return await work(questions)

    return asyncio.run(run())


def split_pod(text: str, namespace: str) -> tuple[str, str]:
    """NAMESPACE/NAME, or NAME beside -n, as a namespace (perhaps empty) and a name."""
    parts = text.split("/")
    if len(parts) == 1:
        return namespace, text
    if len(parts) != 2 or not all(parts):
        raise BadInput(f"pod {text[:80]!r}: write NAMESPACE/NAME, or NAME with -n NAMESPACE")
    if namespace in ("", parts[0]):
        return parts[0], parts[1]
    if parts[0] in ("pod", "pods", "po"):  # as kubectl prints names
        return namespace, parts[1]
    raise BadInput(f"pod {text[:80]!r} is not in namespace {namespace[:80]!r}, which -n names")
