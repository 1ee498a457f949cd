"""Printing rows as they arrive, in memory that does not grow with their number."""

import csv
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from placelog.cli.ask.asking import RowFormat
from placelog.runtime.text import csv_row, printable

R = TypeVar("R", bound=msgspec.Struct)

_LEAST_LAST_COLUMN = 40


class Columns:
    """A plain table whose columns widen as needed. On a terminal the last one may be cut to fit."""

    def __init__(self, headers: Sequence[str], cut: bool = True) -> None:
        self._cut = cut and sys.stdout.isatty()
        self._headers: list[Sequence[str]] = [headers]
        self._widths = [0] * (len(headers) - 1)

    def print(self, rows: Sequence[Sequence[str]]) -> None:
        if not rows:
            return
        lines, self._headers = [[printable(cell) for cell in row] for row in (*self._headers, *rows)], []
        self._widths = [max(width, *(len(line[at]) for line in lines)) for at, width in enumerate(self._widths)]
        room = shutil.get_terminal_size().columns - sum(self._widths) - 2 * len(self._widths)
        room = max(room, _LEAST_LAST_COLUMN) if self._cut else sys.maxsize
        for *cells, last in lines:
            padded = (cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True))
            print("  ".join([*padded, last if len(last) <= room else last[: room - 3] + "..."]).rstrip())


class RowPrinter(Generic[R]):
    """Call `finish` only after the last row, so that a list cut short by an error is not valid JSON."""

    def __init__(
        self, output: RowFormat, kind: type[R], headers: Sequence[str], cells: Callable[[R], Sequence[str]]
    ) -> None:
        self.count = 0
        self._output, self._cells, self._columns = output, cells, Columns(headers)
        self._csv = csv.writer(sys.stdout, lineterminator="\n")
        self._csv_headers = [kind.__struct_fields__]

    def print(self, rows: Sequence[R]) -> None:
        if self._output is RowFormat.table:
            self._columns.print([self._cells(row) for row in rows])
        elif self._output is RowFormat.csv:
            self._csv.writerows(self._csv_headers)
            self._csv_headers = []
            self._csv.writerows(map(csv_row, rows))
        else:
            for number, row in enumerate(rows, self.count):
                text = msgspec.json.encode(row).decode()
                sys.stdout.write(
                    f"{text}\n" if self._output is RowFormat.jsonl else f"{',' if number else '['}\n{text}"
                )
        self.count += len(rows)
        sys.stdout.flush()

    def finish(self) -> None:
        if self._output is RowFormat.json:
            print("\n]" if self.count else "[]")


def to_the_second(time: str) -> str:
    return time[:19] + "Z"
