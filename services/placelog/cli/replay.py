"""`placelog replay`: decide the record again, under its own policy or another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli import options, replay_source, replay_text
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, Format, Storage
from placelog.cli.output import print_json, print_note
from placelog.runtime.errors import BadInput

if TYPE_CHECKING:
    from placelog.replay.span import TimedRecording
    from placelog.replay.verify import Verification


def replay(
    archive: replay_source.ArchiveFile = None,
    verify: Annotated[
        bool,
        typer.Option("--verify", envvar="PLACELOG_VERIFY", help="Decide every round again and compare. The default."),
    ] = False,
    # Not PLACELOG_CONFIG: an installation sets that to the policy that made the record.
    config: Annotated[
        Path | None,
        typer.Option("--config", envvar="PLACELOG_REPLAY_CONFIG", help="Show what this policy would have done."),
    ] = None,
    examples: Annotated[
        int,
        typer.Option("--examples", envvar="PLACELOG_EXAMPLES", min=0, help="Pods to name for each kind of difference."),
    ] = 10,
    output: options.Output = Format.table,
    since: replay_source.Since = "",
    until: replay_source.Until = "",
    first_round: replay_source.FirstRound = None,
    last_round: replay_source.LastRound = None,
    log: options.LogUrl = None,
    db: options.DbUrl = None,
    cluster: options.ClusterName = DEFAULT_CLUSTER,
    data_dir: options.DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Decide the record again, to check it or to try another policy."""
    from placelog.inputs.config import load_config
    from placelog.replay import verify as checking
    from placelog.replay.compare import compare
    from placelog.replay.span import nothing_in_range, rounds_within

    if verify and config is not None:
        raise BadInput("--verify checks the recorded policy and --config tries another; give one of them")
    wanted = replay_source.wanted_range(since, until, first_round, last_round)
    storage = Storage(log, db, cluster, data_dir)
    if config is not None:
        policy = load_config(config).require_honoured()
        compared = replay_source.read_record(
            archive, storage, lambda record, _: compare(record, policy, wanted, examples)
        )
        print_json(compared) if output is Format.json else replay_text.print_comparison(compared)
        return

    async def check(record: "TimedRecording", _: str) -> "Verification":
        first, last = await rounds_within(record, wanted)
        if first > last:
            print_note(f"placelog: {await nothing_in_range(record)}")
        return await checking.verify(record, first, last)

    result = replay_source.read_record(archive, storage, check)
    print_json(result) if output is Format.json else replay_text.print_verification(result)
    raise typer.Exit(0 if result.passed else 1)
