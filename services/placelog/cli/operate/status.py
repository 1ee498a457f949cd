"""`placelog status`: how the services stand."""

import asyncio
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from msgspec.structs import replace

from placelog.cli import options, remote
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_line, print_table
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput, NotFound, Unavailable
from placelog.runtime.text import duration

if TYPE_CHECKING:
    from placelog.log.probe import LogSeen
    from placelog.query.status_answers import Status


def status(
    output: options.Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Show the services, their lag and what holds them up. Exits 1 if something is wrong."""
    found = asyncio.run(_read(storage))
    if output is Format.json:
        print_json(found)
    else:
        _show(found)
    raise typer.Exit(0 if found.ok else 1)


async def _read(storage: Storage) -> "Status":
    from placelog.ledger.databases.urls import parse_url
    from placelog.ledger.restore import restore
    from placelog.log.probe import probe_log
    from placelog.query.beats import Beats
    from placelog.query.status import read_status

    if server := remote.chosen.get():
        async with aclosing(server.connect()) as questions:
            return replace(await questions.status(), store=f"placelog's API at {server.url}")
    if options.chosen_archive.get():
        raise BadInput("an archive has no services, and so no status")
    async with storage.ledger() as ledger:
        where = parse_url(storage.db, storage.data_dir)
        one_machine, store = (True, f"SQLite in {where}") if isinstance(where, Path) else (False, where.server)
        beats = await Beats(ledger, wall_ms).watch(one_machine=one_machine)
        state = (await restore(ledger)).state
        log: LogSeen | str | None
        try:
            log = await probe_log(storage.log, storage.cluster, storage.data_dir, (await ledger.head()).mode)
        except (NotFound, Unavailable) as error:
            log = str(error) if storage.log or not storage.db else None  # --db alone is enough to ask
        return replace(await read_status(ledger, storage.cluster, state, beats, log), store=store)


def _show(found: "Status") -> None:
    verdict = "all is well" if found.ok else "needs attention"
    print_line(f"Cluster {found.cluster} ({found.mode}): {verdict}", "bold green" if found.ok else "bold red")
    for problem in found.problems:
        print_line(f"  - {problem}")
    print_line()
    print_table(
        ["SERVICE", "STATE", "LEADER", "EPOCH", "SINCE", "LAST SEEN"],
        [
            [
                one.role,
                one.state,
                one.holder or "-",
                one.epoch or "-",
                _to_seconds(one.since),
                _ago(one.last_seen_seconds),
            ]
            for one in found.services
        ],
    )
    print_line()
    lag = found.lag
    queues = ", ".join(f"{size:,} {queue}" for queue, size in found.pending.items() if size)
    oldest = "" if lag.oldest_command_seconds is None else f", the oldest decided {_ago(lag.oldest_command_seconds)}"
    lines = {
        "Read from": found.store,
        "Nodes": f"{found.nodes:,}",
        "Pods": f"{found.pods:,}",
        "Pending": f"{sum(found.pending.values()):,}" + (f" ({queues})" if queues else ""),
        "Unsettled": f"{found.unsettled:,}{oldest}",
        "Last round": f"{found.round:,}, {_ago(lag.last_round_seconds)}" if found.round else "none",
        "Log lag": "unknown"
        if lag.log_records is None
        else f"{lag.log_records:,} record{'s' * (lag.log_records != 1)} not yet in the ledger",
    }
    if found.config:
        earlier = " or earlier" * found.config.or_earlier
        lines["Config"] = f"{found.config.digest}, in force since {_to_seconds(found.config.since)}{earlier}"
    if found.paused:
        since = f"since {_to_seconds(found.paused_at)}" if found.paused_at else "yes"
        lines["Paused"] = f"{since}; end it with `placelog resume`"
    for label, text in lines.items():
        print_line(f"{label:<12}{text}")


def _ago(seconds: float | None) -> str:
    return "-" if seconds is None else f"{duration(round(seconds * 1000))} ago"


def _to_seconds(time: str | None) -> str:
    return f"{time.partition('.')[0]}Z" if time else "-"
