"""`placelog rebuild`: make the derived tables again from the chain."""

import asyncio
from typing import TYPE_CHECKING

import typer

from placelog.cli import options
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_line
from placelog.query.words import count
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput

if TYPE_CHECKING:
    from placelog.ledger.derived.checking import Rebuilt


def rebuild(invocation: typer.Context, output: options.Output = Format.table, *, storage: Storage) -> None:
    """Make the history's derived rows again from the hash chain, and fill in what earlier releases left out."""
    storage.refuse_doubt(invocation)
    done = asyncio.run(_rebuild(storage))
    if output is Format.json:
        print_json(done)
        return
    span = f"rounds {done.first_round} to {done.last_round}"
    for table, rows in done.rows.items():
        print_line(f"{table}: {count(rows, 'row')} written or deleted")
    print_line(f"The tables now agree with {span}." if done.rows else f"The tables already agree with {span}.")


async def _rebuild(storage: Storage) -> "Rebuilt":
    from placelog.ledger.derived import checking
    from placelog.ledger.open import open_ledger
    from placelog.query.beats import SILENT_AFTER_MS

    async with storage.ledger() as ledger:
        head = await ledger.head()
        last = await ledger.round_start(head.last_round)
        beat_ms = max((one.beat_ms for one in await ledger.services() if one.role == "decider"), default=0)
    if last and not last.view and wall_ms() - beat_ms < SILENT_AFTER_MS["decider"]:
        raise BadInput("a decider of an earlier release is still writing to this ledger; upgrade or stop it first")
    ledger = await open_ledger(storage.db, storage.cluster, storage.data_dir, head.mode)  # which migrates it
    try:
        return await checking.rebuild(ledger)
    finally:
        await ledger.close()
