"""The `placelog` command. Subcommands import their heavy parts only when they run, so that it starts quickly."""

import io
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli.ask import changes, configs, facts, history, pending, queues, stats, timeline, whatif, why
from placelog.cli.ask.naming import in_any_namespace
from placelog.cli.flags import Command, ungrouped
from placelog.cli.help import ASK, OFFLINE, OPERATE, RECORD, RUN, Commands
from placelog.cli.offline import config, sandbox, scenario, simulate
from placelog.cli.operate import doctor, pause, status
from placelog.cli.output import print_note
from placelog.cli.record import export, prune, rebuild, remote_replays, replay, shadow
from placelog.cli.remote import remotely
from placelog.cli.run import api, demo, extender, operator, scaler, serve, stack, stream, webhook
from placelog.runtime.errors import PlacelogError

if TYPE_CHECKING:
    from placelog.model.facts import Role

app = typer.Typer(
    help="A Kubernetes scheduler that can prove why.",
    cls=Commands,
    no_args_is_help=True,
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


def _add(panel: str, *commands: Command) -> None:
    for command in commands:
        app.command(rich_help_panel=panel)(ungrouped(command))


def _add_question(*commands: Command) -> None:
    _add(ASK, *(in_any_namespace(remotely(command)) for command in commands))


def _add_service(name: str, help: str, *roles: "Role") -> None:
    app.command(name, help=help, rich_help_panel=RUN)(ungrouped(serve.service_command(*roles)))


_shadow = typer.Typer(help="Read what run --shadow has recorded.", no_args_is_help=True)
_shadow.command()(ungrouped(remotely(shadow.report, remote_replays.shadow_report)))

_add(RUN, demo.demo)
_add_service("run", "Run the watcher, decider and binder in one process.", "watcher", "decider", "binder")
_add_service("watcher", "Publish the cluster's changes to the log.", "watcher")
_add_service("decider", "Decide placements and record them in the ledger.", "decider")
_add_service("binder", "Carry out recorded decisions.", "binder")
_add(RUN, api.api, extender.extender, webhook.webhook, scaler.scaler, operator.operator, stream.stream, stack.stack)
_add_question(why.why, history.history, pending.pending)
_add(ASK, remotely(queues.queues))
_add_question(changes.changes, timeline.timeline, facts.facts, stats.stats)
app.add_typer(whatif.app, name="whatif", rich_help_panel=ASK)
_add(RECORD, remotely(replay.replay, remote_replays.replay), export.export, prune.prune, rebuild.rebuild)
app.add_typer(_shadow, name="shadow", rich_help_panel=RECORD)
_add(OFFLINE, simulate.simulate, sandbox.sandbox)
app.add_typer(scenario.app, name="scenario", rich_help_panel=OFFLINE)
for _command in (configs.show, configs.diff):
    config.app.command()(ungrouped(remotely(_command)))
app.add_typer(config.app, name="config", rich_help_panel=OFFLINE)
_add(OPERATE, remotely(status.status), doctor.doctor, pause.pause, pause.resume)


def main() -> None:
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):  # UTF-8 in any locale, as JSON requires and kubectl does
            output.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except PlacelogError as error:
        first, *rest = str(error).split("\n")
        for line in (f"placelog: {first}", *rest):
            print_note(line)
        sys.exit(error.exit_status)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
