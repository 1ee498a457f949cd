"""`placelog prune`: drop old history."""

import asyncio
from typing import Annotated

import typer
from msgspec.structs import asdict

from placelog.cli import options
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_line
from placelog.ledger.entries import Pruned
from placelog.query.parsing import parse_time
from placelog.query.words import count
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time


def prune(
    invocation: typer.Context,
    before: Annotated[
        str,
        typer.Option(
            "--before",
            envvar="PLACELOG_BEFORE",
            metavar="TIME",
            help="A span such as 30d, or an ISO time (UTC).",
            show_default=False,
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", envvar="PLACELOG_DRY_RUN", help="Only count what would be deleted.")
    ] = False,
    output: options.Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Delete old history for good. What is kept still replays."""
    from placelog.replay import retention

    storage.refuse_doubt(invocation)
    now_ms = wall_ms()
    before_ms = parse_time("--before", before, now_ms)
    if before_ms is None:
        raise BadInput("--before is empty; give a span such as 30d, or an ISO time")
    if before_ms > now_ms:
        raise BadInput(f"--before {before!r} is in the future; to drop all history, say --before now")

    async def run(cutoff_ms: int) -> Pruned:
        async with storage.ledger() as ledger:
            return await (retention.preview if dry_run else retention.prune)(ledger, cutoff_ms)

    pruned = asyncio.run(run(before_ms))
    if output is Format.json:
        print_json(asdict(pruned) | {"dry_run": dry_run})
        return
    dropped, begins = ("Would drop", "would begin") if dry_run else ("Dropped", "begins")
    print_line(
        f"{dropped} {count(pruned.rounds, 'round')}, {count(pruned.decisions, 'decision')} and "
        f"{count(pruned.pods, 'departed pod')} from before {iso_time(before_ms)}. "
        f"The record {begins} at round {pruned.first_round}."
    )
