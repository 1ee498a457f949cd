"""Text for people."""

from datetime import UTC, datetime

import msgspec


def printable(text: str) -> str:
    """Escape what could move a terminal's cursor or forge a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def csv_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_row(row: msgspec.Struct) -> list[object]:
    cells = (
        msgspec.json.encode(one).decode() if isinstance(one, dict) else one for one in msgspec.structs.astuple(row)
    )
    return [csv_text(cell) if isinstance(cell, str) else cell for cell in cells]


def iso_time(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def duration(span_ms: int) -> str:
    """Such as 40ms, 12s, 3m20s or 2d4h."""
    if span_ms < 1000:
        return f"{max(span_ms, 0)}ms"
    seconds = span_ms // 1000
    for size, unit, smaller, smaller_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if seconds >= size:
            rest = seconds % size // smaller
            return f"{seconds // size}{unit}" + (f"{rest}{smaller_unit}" if rest else "")
    return f"{seconds}s"
