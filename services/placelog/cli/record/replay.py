"""`placelog replay`: decide the record again, under its own policy or another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli import options
from placelog.cli.flags import yields_to
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_note
from placelog.cli.record import replay_source, replay_text
from placelog.runtime.errors import BadInput

if TYPE_CHECKING:
    from placelog.replay.span import TimedRecording
    from placelog.replay.verify import Verification


def replay(
    archive: replay_source.ArchiveFile = None,
    verify: Annotated[
        bool,
        typer.Option(
            "--verify",
            envvar="PLACELOG_VERIFY",
            callback=yields_to("config"),
            help="Decide every round again and compare. The default.",
        ),
    ] = False,
    # Not PLACELOG_CONFIG: an installation sets that to the policy that made the record.
    config: Annotated[
        Path | None,
        typer.Option(
            "--config",
            envvar="PLACELOG_REPLAY_CONFIG",
            callback=yields_to("verify"),
            help="Show what this policy would have done.",
        ),
    ] = None,
    examples: Annotated[
        int,
        typer.Option("--examples", envvar="PLACELOG_EXAMPLES", min=0, help="Pods to name for each kind of difference."),
    ] = 10,
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            "--plugin",
            envvar="PLACELOG_PLUGIN",
            metavar="MODULE",
            help="A module, or a .py file, whose plugins the record may use. May be repeated.",
        ),
    ] = None,
    public_key: Annotated[
        list[Path] | None,
        typer.Option(
            "--public-key",
            envvar="PLACELOG_PUBLIC_KEY",
            metavar="FILE",
            callback=yields_to("config"),
            help="Require every round to be signed by one of the Ed25519 keys in this PEM file. May be repeated.",
        ),
    ] = None,
    output: options.Output = Format.table,
    *,
    rounds: replay_source.Range,
    storage: Storage,
) -> None:
    """Decide the record again, to check it or to try another policy."""
    from placelog.inputs.config import load_config
    from placelog.inputs.keys import public_keys
    from placelog.plugins.loading import allow, load_plugins
    from placelog.replay import verify as checking
    from placelog.replay.compare import compare
    from placelog.replay.signatures import SignatureCheck
    from placelog.replay.span import nothing_in_range, rounds_within

    if (verify or public_key) and config is not None:
        raise BadInput("--verify checks the recorded policy and --config tries another; give one of them")
    wanted = rounds.wanted()
    allow(plugin or ())
    if config is not None:
        policy = load_plugins(load_config(config).require_honoured(), named_file=config)
        compared = replay_source.read_record(
            archive, storage, lambda record, _: compare(record, policy, wanted, examples)
        )
        replay_text.show_comparison(compared, output)
        return

    keys = public_keys(public_key or ())

    async def check(record: "TimedRecording", _: str) -> "Verification":
        signed = SignatureCheck(keys, storage.cluster)  # never an archive's own word for whose it is
        open_ended = wanted.last_round is None and wanted.until_ms is None  # a live ledger's end moves on
        first, last = await rounds_within(record, wanted)
        if first > last:
            print_note(f"placelog: {await nothing_in_range(record)}")
        elif not keys and await record.signatures(first):
            print_note("placelog: the record is signed; give --public-key to check that")
        return await checking.verify(
            record, first, None if open_ended and first <= last else last, signed if keys else None
        )

    result = replay_source.read_record(archive, storage, check)
    of_ledger = not (archive or options.chosen_archive.get())
    print_json(result) if output is Format.json else replay_text.print_verification(result, of_ledger)
    raise typer.Exit(0 if result.passed else 1)
