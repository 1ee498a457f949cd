"""`placelog pause` and `placelog resume`."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated

import typer

from placelog.cli import options
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_line
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput, NotFound, Unavailable

MAX_REASON = 500

Reason = Annotated[str, typer.Option("--reason", envvar="PLACELOG_REASON", help="Kept on record with the fact.")]
Timeout = Annotated[
    int,
    typer.Option("--timeout", envvar="PLACELOG_TIMEOUT", min=0, max=86_400, help="Seconds to wait for the decider."),
]


def pause(
    reason: Reason = "",
    timeout: Timeout = 30,
    output: options.Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Stop deciding. Bindings and evictions that are already decided are still carried out."""
    _change(storage, True, reason, timeout, output)


def resume(
    reason: Reason = "",
    timeout: Timeout = 30,
    output: options.Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Decide again after a pause."""
    _change(storage, False, reason, timeout, output)


def _change(storage: Storage, paused: bool, reason: str, timeout_s: int, output: Format) -> None:
    if len(reason) > MAX_REASON:
        raise BadInput(f"--reason has {len(reason):,} characters; the limit is {MAX_REASON}")
    reason = reason.encode(errors="replace").decode()  # a command line need not be UTF-8
    number, unsettled = asyncio.run(_record(storage, paused, reason, timeout_s))
    if output is Format.json:
        print_json({"cluster": storage.cluster, "paused": paused, "round": number, "unsettled_commands": unsettled})
    elif not paused:
        print_line(f"Resumed cluster {storage.cluster} in round {number:,}.")
    else:
        print_line(
            f"Paused cluster {storage.cluster} in round {number:,}. New pods stay pending until `placelog resume`."
        )
        if unsettled:
            print_line(
                f"Decided before the pause, and still to be carried out: {unsettled:,}. `placelog status` follows them."
            )
        else:
            print_line("No Binding or eviction is under way.")


async def _record(storage: Storage, paused: bool, reason: str, timeout_s: int) -> tuple[int, int]:
    from placelog.log.open import open_log
    from placelog.log.probe import probe_log
    from placelog.model.facts import Paused
    from placelog.ops.pausing import record

    async with AsyncExitStack() as stack:
        ledger = await stack.enter_async_context(storage.ledger())
        where = storage.log, storage.cluster, storage.data_dir, (await ledger.head()).mode
        # A fact in the wrong log would do nothing, or would pause another installation.
        try:
            seen = await probe_log(*where)
        except NotFound as error:
            raise NotFound(f"{error}; give the --log or --data-dir that the services use") from None
        if (last := await ledger.last_round()) and last.position.incarnation != seen.end.incarnation:
            raise NotFound(
                f"the ledger does not follow {seen.name}; check --log, or start a decider if the log was recreated"
            )
        log = await open_log(*where)
        stack.push_async_callback(log.close)
        number = await record(log, ledger, Paused(paused, reason), wall_ms(), timeout_s)
        if number is None:
            raise Unavailable(
                f"no decider confirmed the {'pause' if paused else 'resume'} within {timeout_s} s. It is in the log, "
                "and takes effect when one reads it; see `placelog status`"
            )
        counts = await ledger.command_counts()
        return number, sum(one.count for one in counts if one.kind != "report" and one.state != "finished")
