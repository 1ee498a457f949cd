"""`placelog replay`: decide the record again, under its own policy or another."""

from typing import Annotated

import typer

from placelog.cli import options
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, Format, Storage
from placelog.cli.output import print_json, print_line


def replay(
    verify: Annotated[bool, typer.Option("--verify", help="Decide every round again, and compare.")] = False,
    output: options.Output = Format.table,
    log: options.LogUrl = None,
    db: options.DbUrl = None,
    cluster: options.ClusterName = DEFAULT_CLUSTER,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Check the record by deciding it again."""
    import asyncio

    from placelog.replay import verify as checking

    async def run() -> checking.Verification:
        ledger = await Storage(log, db, cluster, data_dir).read_ledger()
        try:
            return await checking.verify(ledger)
        finally:
            await ledger.close()

    result = asyncio.run(run())
    if output is Format.json:
        print_json(result)
    else:
        print_line(f"{result.decisions:,} decisions, {result.mismatches:,} mismatches")
    raise typer.Exit(0 if result.passed else 1)
