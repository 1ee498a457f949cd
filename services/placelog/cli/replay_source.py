"""What the commands that read the whole record share: its source, its range, and spans of time."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from placelog.cli.options import Storage
from placelog.query.parsing import parse_range, parse_time
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput
from placelog.runtime.text import duration, iso_time

if TYPE_CHECKING:
    from placelog.replay.span import TimedRecording, Wanted

T = TypeVar("T")

_RANGE = "Range"
_FAR_MS = 2**62

ArchiveFile = Annotated[
    Path | None,
    typer.Argument(metavar="[ARCHIVE]", help="A file from placelog export. Default: the ledger.", show_default=False),
]
Since = Annotated[
    str,
    typer.Option(
        "--since", envvar="PLACELOG_SINCE", help="A span such as 2h, or an ISO time (UTC).", rich_help_panel=_RANGE
    ),
]
Until = Annotated[
    str, typer.Option("--until", envvar="PLACELOG_UNTIL", help="Written as --since is.", rich_help_panel=_RANGE)
]
FirstRound = Annotated[
    int | None, typer.Option("--first-round", envvar="PLACELOG_FIRST_ROUND", min=1, rich_help_panel=_RANGE)
]
LastRound = Annotated[
    int | None, typer.Option("--last-round", envvar="PLACELOG_LAST_ROUND", min=1, rich_help_panel=_RANGE)
]


def wanted_range(since: str, until: str, first_round: int | None, last_round: int | None) -> "Wanted":
    from placelog.replay.span import Wanted

    if first_round and last_round and first_round > last_round:
        raise BadInput(f"--first-round {first_round} is after --last-round {last_round}")
    return Wanted(first_round, last_round, *parse_range(since, until, wall_ms()))


def parse_span(flag: str, text: str) -> int:
    """In milliseconds."""
    span = text.strip()
    try:
        if span[:1].isdigit() and span[-1] in "smhdw":
            return _FAR_MS - (parse_time(flag, span, _FAR_MS) or 0)
    except BadInput:
        pass
    raise BadInput(f"{flag} {text[:80]!r}: give a span with its unit, such as 90s, 12h or 30d")


def read_record(archive: Path | None, storage: Storage, work: Callable[["TimedRecording", str], Awaitable[T]]) -> T:
    """`work` gets the record and its cluster's name."""
    from placelog.replay.archive import open_archive

    async def run() -> T:
        if archive is not None:
            with open_archive(archive) as opened:
                return await work(opened, opened.cluster)
        ledger = await storage.read_ledger()
        try:
            return await work(ledger, storage.cluster)
        finally:
            await ledger.close()

    return asyncio.run(run())


def describe_range(first_round: int, last_round: int, since_ms: int, until_ms: int) -> str:
    return f"rounds {first_round} to {last_round} ({duration(until_ms - since_ms)} from {iso_time(since_ms)})"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
