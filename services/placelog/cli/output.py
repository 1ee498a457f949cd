"""Printing. Users' text stays text: no markup is read in it, and control characters are shown escaped."""

import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from placelog.runtime.text import printable

_UNWRAPPED = 10_000  # columns; a pipe gets whole rows


def print_json(value: object) -> None:
    sys.stdout.write(msgspec.json.format(msgspec.json.encode(value)).decode() + "\n")


def print_line(text: str = "", style: str = "") -> None:
    Console(highlight=False).print(Text(printable(text), style), soft_wrap=True)


def print_note(text: str) -> None:
    """For remarks and errors, which must stay out of a script's stdout."""
    print(printable(text), file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    if sys.stdout.isatty():
        Console(highlight=False).print(table)
        return
    console = Console(highlight=False, width=_UNWRAPPED)
    with console.capture() as captured:
        console.print(table)
    sys.stdout.writelines(line.rstrip() + "\n" for line in captured.get().splitlines())
