"""The `placelog` command. Subcommands import their heavy parts only when they run, so that it starts quickly."""

import os
import sys
from typing import Annotated

import typer

from placelog.cli import (
    api,
    config,
    demo,
    doctor,
    export,
    facts,
    history,
    pause,
    pending,
    prune,
    remote_replays,
    replay,
    serve,
    shadow,
    simulate,
    stack,
    status,
    timeline,
    why,
)
from placelog.cli.output import print_note
from placelog.cli.remote import remotely
from placelog.runtime.errors import PlacelogError

_RUN, _ASK, _OFFLINE = "Run", "Ask", "Offline"
_RECORD = "The record"
_OPERATE = "Operate"

app = typer.Typer(
    help="A Kubernetes scheduler that can prove why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may hold passwords
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"placelog {version('placelog')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


app.command(rich_help_panel=_RUN)(demo.demo)
app.command("run", help="Run the watcher, decider and binder in one process.", rich_help_panel=_RUN)(
    serve.service_command("watcher", "decider", "binder")
)
app.command("watcher", help="Publish the cluster's changes to the log.", rich_help_panel=_RUN)(
    serve.service_command("watcher")
)
app.command("decider", help="Decide placements and record them in the ledger.", rich_help_panel=_RUN)(
    serve.service_command("decider")
)
app.command("binder", help="Carry out recorded decisions.", rich_help_panel=_RUN)(serve.service_command("binder"))
app.command(rich_help_panel=_RUN)(api.api)
app.command(rich_help_panel=_RUN)(stack.stack)
app.command(rich_help_panel=_OPERATE)(status.status)
app.command(rich_help_panel=_OPERATE)(doctor.doctor)
app.command(rich_help_panel=_OPERATE)(pause.pause)
app.command(rich_help_panel=_OPERATE)(pause.resume)
app.command(rich_help_panel=_RECORD)(remotely(replay.replay, remote_replays.replay))
app.command(rich_help_panel=_RECORD)(export.export)
app.command(rich_help_panel=_RECORD)(prune.prune)
shadow.app.registered_commands[0].callback = remotely(shadow.report, remote_replays.shadow_report)
app.add_typer(shadow.app, name="shadow", rich_help_panel=_RECORD)
app.command(rich_help_panel=_ASK)(remotely(why.why))
app.command(rich_help_panel=_ASK)(remotely(history.history))
app.command(rich_help_panel=_ASK)(remotely(pending.pending))
app.command(rich_help_panel=_ASK)(remotely(timeline.timeline))
app.command(rich_help_panel=_ASK)(remotely(facts.facts))
app.command(rich_help_panel=_OFFLINE)(simulate.simulate)
app.add_typer(config.app, name="config", rich_help_panel=_OFFLINE)


def main() -> None:
    try:
        app()
    except PlacelogError as error:
        first, *rest = str(error).split("\n")
        for line in (f"placelog: {first}", *rest):
            print_note(line)
        sys.exit(error.exit_status)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
