"""Bytes to text, for files as editors, shells and spreadsheets really save them."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from placelog.runtime.errors import BadInput
from placelog.runtime.text import printable as escaped

MIB = 1024 * 1024
MAX_BYTES = 512 * MIB
STDIN = "-"

_PACKED = {b"\x1f\x8b": "a gzip file", b"PK\x03\x04": "a zip file or spreadsheet", b"\x28\xb5\x2f\xfd": "a zstd file"}


def source_name(path: str | Path) -> str:
    return "<stdin>" if str(path) == STDIN else printable(str(path), limit=1000)


def printable(text: str, limit: int = 80) -> str:
    """Text from a file, made short and free of control characters so that a message can quote it."""
    shown = escaped(text[:limit])
    return shown + "..." if len(text) > limit else shown


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def read_text(path: str | Path, max_bytes: int = MAX_BYTES, trim: Callable[[str], str] = str) -> str:
    source = source_name(path)
    too_big = BadInput(f"{source}: larger than the limit of {max_bytes // MIB} MiB")
    try:
        if str(path) == STDIN:
            data = sys.stdin.buffer.read(max_bytes + 1)
        else:
            with open(path, "rb") as file:
                if os.fstat(file.fileno()).st_size > max_bytes:
                    raise too_big
                data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"{source}: cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise too_big
    return decode(data, source, trim)


def decode(data: bytes, source: str, trim: Callable[[str], str] = str) -> str:
    """Text with "\\n" line ends and no byte order marks. `trim` takes out the parts that need not be text."""
    for magic, what in _PACKED.items():
        if data.startswith(magic):
            raise BadInput(f"{source}: this is {what}, not text; unpack or export it first")
    # Names, labels and quantities are ASCII, so a Windows code page can only affect comments and free text.
    text = data.decode(json.detect_encoding(data), "replace")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joining files leaves marks in the middle, and DOS tools leave Ctrl-Z at the end.
    text = trim(text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a"))
    if (offset := text.find("\0")) >= 0:
        raise BadInput(f"{source}:{line_at(text, offset)}: a NUL byte; the file is binary or mixes encodings")
    return text
