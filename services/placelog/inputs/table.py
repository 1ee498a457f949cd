"""CSV as programs and spreadsheets write it: any common delimiter, with title rows and blank rows around the data."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from placelog.inputs.text import printable
from placelog.runtime.errors import BadInput

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 20
_NUMBER = re.compile(r"\+?[0-9]{1,18}([.,]0{1,2}|\.0{4,}|\.?[0-9]{0,17}[eE]\+?[0-9]{1,2})?")
_GROUPED = re.compile(r"[0-9]{1,3}([ '\u2019\xa0\u202f_][0-9]{3}){1,5}")
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "\\n")


@dataclass(frozen=True)
class Row:
    source: str
    line: int
    cells: dict[str, str]

    def error(self, column: str, cause: str) -> BadInput:
        return BadInput(f"{self.source}:{self.line}: {column}: {cause}")

    def text(self, column: str) -> str:
        cell = self.cells.get(column, "")
        return "" if cell.lower() in _BLANKS else cell

    def whole(self, column: str, default: int | None = None) -> int:
        cell = self.text(column)
        if not cell:
            if default is None:
                raise self.error(column, "the cell holds no number")
            return default
        if _GROUPED.fullmatch(cell):
            return int(re.sub("[^0-9]", "", cell))
        if _NUMBER.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
            return int(number)
        # 1,024 and 1.024 mean different things in different countries.
        raise self.error(column, f'"{printable(cell, 40)}" is not a whole number in plain digits, 0 or more')


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    columns: tuple[str, ...]


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


def find_header(text: str, wanted: set[str]) -> Header | None:
    """The first line near the top that has one of the wanted columns among others."""
    for number, line in enumerate(text[:65536].split("\n")[:_HEADER_WITHIN_LINES], 1):
        for delimiter in _DELIMITERS:
            columns = tuple(_column(cell) for cell in line.split(delimiter))
            if len(columns) > 1 and wanted & set(columns):
                return Header(number, delimiter, columns)
    return None


def rows(text: str, source: str, header: Header) -> Iterator[Row]:
    named = [column for column in header.columns if column]
    if repeated := next((column for column in named if named.count(column) > 1), None):
        raise BadInput(f'{source}:{header.line}: the column "{printable(repeated)}" appears twice')
    body = "".join(text.split("\n", header.line)[header.line :])
    reader = csv.reader(io.StringIO(body), delimiter=header.delimiter, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            line, cells = header.line + reader.line_num, [cell.strip() for cell in raw]
            if not any(cells) or cells[0].startswith("#") or tuple(map(_column, cells)) == header.columns:
                continue
            if any(cells[len(header.columns) :]):
                raise BadInput(f"{source}:{line}: {len(cells)} cells, but the header has {len(header.columns)}")
            yield Row(source, line, dict(zip(header.columns, cells, strict=False)))
    except csv.Error as error:
        raise BadInput(f"{source}:{header.line + reader.line_num}: not valid CSV: {error}") from None
