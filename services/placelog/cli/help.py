"""The look of --help."""

from typing import Any

from typer.core import TyperGroup

PANELS = RUN, ASK, RECORD, OFFLINE, OPERATE = "Run", "Ask", "The record", "Offline", "Operate"


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """Left alone, typer puts every group after the plain commands."""
        return sorted(self.commands, key=lambda name: PANELS.index(vars(self.commands[name])["rich_help_panel"]))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _untype_switches(self, ctx)
        return super().parse_args(ctx, args)


def _untype_switches(command: Any, context: Any) -> None:
    """typer shows <bool> beside a switch, as though it took a value."""
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _untype_switches(subcommand, context)
