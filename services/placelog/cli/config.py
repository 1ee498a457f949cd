"""`placelog config`: what a config file will do."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli.options import Format, Output
from placelog.cli.output import print_json, print_line

if TYPE_CHECKING:
    from placelog.inputs.config import LoadedConfig

app = typer.Typer(help="Work with config files.", no_args_is_help=True)


@app.callback()
def _group() -> None:
    # Without a callback, typer would turn a group of one command into that command.
    pass


@app.command()
def check(
    file: Annotated[
        str,
        typer.Argument(
            envvar="PLACELOG_CONFIG",
            help="placelog's config, a KubeSchedulerConfiguration or a Policy; - is stdin.",
            show_default=False,
        ),
    ],
    output: Output = Format.table,
) -> None:
    """Say what a config will do and what placelog cannot honour. Connects to nothing.

    Exits 1 if something cannot be honoured, and 2 if the file is wrong.
    """
    from placelog.inputs.config import load_config
    from placelog.inputs.config.summary import as_own_format

    loaded = load_config(file)
    if output is Format.json:
        print_json(
            {
                "file": loaded.source,
                "format": loaded.format,
                "digest": loaded.config.digest(),
                "config": as_own_format(loaded.config),
                "notes": loaded.notes,
                "unhonoured": loaded.unhonoured,
            }
        )
    else:
        for line, style in _report(loaded):
            print_line(line, style)
    if loaded.unhonoured:
        raise typer.Exit(1)


def _report(loaded: "LoadedConfig") -> Iterator[tuple[str, str]]:
    from placelog.inputs.config.summary import describe

    yield f"{loaded.source}: {loaded.format} format, digest {loaded.config.digest()}", ""
    for heading, rows in describe(loaded.config):
        yield from (("", ""), (heading, "bold"))
        width = max(len(label) for label, _ in rows)
        yield from ((f"  {label:<{width}}  {text}", "") for label, text in rows)
    for heading, style, remarks in (
        ("No effect here", "bold", loaded.notes),
        ("Cannot be honoured", "bold red", loaded.unhonoured),
    ):
        if remarks:
            yield from (("", ""), (heading, style))
            yield from ((f"  line {remark}", "") for remark in remarks)
    yield "", ""
    yield "placelog will not start with this config." if loaded.unhonoured else "placelog can run with this config.", ""
