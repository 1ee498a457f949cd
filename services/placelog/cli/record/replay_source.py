"""What the commands that read the whole record share: its source, its range, and spans of time."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from placelog.cli.flags import yields_to
from placelog.cli.options import Storage, chosen_archive
from placelog.query.parsing import parse_range, parse_time
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput
from placelog.runtime.text import duration, iso_time

if TYPE_CHECKING:
    from placelog.replay.span import TimedRecording, Wanted

T = TypeVar("T")

_FAR_MS = 2**62

ArchiveFile = Annotated[
    Path | None,
    typer.Argument(metavar="[ARCHIVE]", help="A file from placelog export. Default: the ledger.", show_default=False),
]


def _bound(flag: str, help: str, **limits: Any) -> Any:
    variable = "PLACELOG_" + flag.removeprefix("--").upper().replace("-", "_")
    callback = yields_to("cluster_at")
    return typer.Option(flag, envvar=variable, help=help, callback=callback, rich_help_panel="Range", **limits)


class Range(NamedTuple):
    since: Annotated[str, _bound("--since", "A span such as 2h, or an ISO time (UTC).")] = ""
    until: Annotated[str, _bound("--until", "Written as --since is.")] = ""
    first_round: Annotated[int | None, _bound("--first-round", "Begin with this round.", min=1)] = None
    last_round: Annotated[int | None, _bound("--last-round", "End with this round.", min=1)] = None

    def wanted(self) -> "Wanted":
        from placelog.replay.span import Wanted

        if self.first_round and self.last_round and self.first_round > self.last_round:
            raise BadInput(f"--first-round {self.first_round} is after --last-round {self.last_round}")
        return Wanted(self.first_round, self.last_round, *parse_range(self.since, self.until, wall_ms()))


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
        if (path := archive or chosen_archive.get()) is not None:
            with open_archive(path) as opened:
                return await work(opened, opened.cluster)
        async with storage.ledger() as ledger:
            return await work(ledger, storage.cluster)

    return asyncio.run(run())


def describe_range(first_round: int, last_round: int, since_ms: int, until_ms: int) -> str:
    return f"rounds {first_round} to {last_round} ({duration(until_ms - since_ms)} from {iso_time(since_ms)})"
