"""`placelog export`: the record, or the cluster at one moment, as a file."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from placelog.cli import options
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_line
from placelog.cli.record import replay_source
from placelog.cli.record.replay_source import describe_range, read_record
from placelog.query.parsing import parse_time
from placelog.query.words import count
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.", show_default=False)],
    cluster_at: Annotated[
        str | None,
        typer.Option(
            "--cluster-at",
            envvar="PLACELOG_CLUSTER_AT",
            metavar="TIME",
            help="Write no archive, but the cluster as of then (now, 2h or an ISO time), as input for simulate.",
        ),
    ] = None,
    archive: Annotated[
        Path | None, typer.Option("--archive", envvar="PLACELOG_ARCHIVE", help="Read this archive, not the ledger.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", envvar="PLACELOG_FORCE", help="Replace FILE if it exists.")] = False,
    output: options.Output = Format.table,
    *,
    rounds: replay_source.Range,
    storage: Storage,
) -> None:
    """Save the record as one file that replays with no servers."""
    from placelog.replay.archive import write_archive
    from placelog.replay.saving import saved_whole

    if cluster_at is not None:
        if any(rounds):
            raise BadInput("--cluster-at names one moment, so it takes no range")
        _export_cluster(file, force, cluster_at, archive, storage, output)
        return
    wanted = rounds.wanted()
    with saved_whole(file, force) as target:
        done = read_record(archive, storage, lambda record, name: write_archive(record, wanted, name, target))
    if output is Format.json:
        print_json(done)
        return
    print_line(
        f"Wrote {file} ({done.bytes:,} bytes): {count(done.decisions, 'decision')} and "
        f"{count(done.facts, 'fact')} in "
        f"{describe_range(done.first_round, done.last_round, done.since_ms, done.until_ms)}."
    )
    if done.signatures:
        print_line(f"It holds {count(done.signatures, 'signature')}, and ends where the last one does.")


def _export_cluster(file: Path, force: bool, when: str, archive: Path | None, storage: Storage, output: Format) -> None:
    from placelog.replay.moment import cluster_at
    from placelog.replay.saving import saved_whole

    time_ms = parse_time("--cluster-at", when, wall_ms())
    if time_ms is None:
        raise BadInput("--cluster-at is empty; give now, a span such as 2h, or an ISO time")
    with saved_whole(file, force) as target:
        moment = read_record(archive, storage, lambda record, _: cluster_at(record, time_ms))
        # One view on each line, for grep, diff and an editor.
        lead = msgspec.json.encode(msgspec.structs.replace(moment, views=())).removesuffix(b"]}")
        target.write(lead + b"\n" + b",\n".join(map(msgspec.json.encode, moment.views)) + b"\n]}\n")
    nodes, pods = (sum(view.kind == kind for view in moment.views) for kind in ("Node", "Pod"))
    if output is Format.json:
        print_json({"round": moment.round, "time": moment.time, "nodes": nodes, "pods": pods})
        return
    held = f"{count(nodes, 'node')} and {count(pods, 'pod')}"
    print_line(f"Wrote {file}: {held} as of round {moment.round} ({moment.time}).")
