"""`placelog prune`: drop old history."""

import asyncio
from typing import Annotated

import typer

from placelog.cli import options
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, Format, Storage
from placelog.cli.output import print_json, print_line
from placelog.cli.replay_source import counted
from placelog.ledger.entries import Pruned
from placelog.query.parsing import parse_time
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time


def prune(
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
    output: options.Output = Format.table,
    log: options.LogUrl = None,
    db: options.DbUrl = None,
    cluster: options.ClusterName = DEFAULT_CLUSTER,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Delete old history for good. What is kept still replays."""
    from placelog.replay import retention

    now_ms = wall_ms()
    before_ms = parse_time("--before", before, now_ms)
    if before_ms is None:
        raise BadInput("--before is empty; give a span such as 30d, or an ISO time")
    if before_ms > now_ms:
        raise BadInput(f"--before {before!r} is in the future; to drop all history, say --before now")

    async def run(cutoff_ms: int) -> Pruned:
        ledger = await Storage(log, db, cluster, data_dir).read_ledger()
        try:
            return await retention.prune(ledger, cutoff_ms)
        finally:
            await ledger.close()

    pruned = asyncio.run(run(before_ms))
    if output is Format.json:
        print_json(pruned)
        return
    print_line(
        f"Dropped {counted(pruned.rounds, 'round')}, {counted(pruned.decisions, 'decision')} and "
        f"{counted(pruned.pods, 'departed pod')} from before {iso_time(before_ms)}. "
        f"The record begins at round {pruned.first_round}."
    )
