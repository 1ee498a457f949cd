"""JSON, one value or several in a row. The fast decoder runs first; the slow scan only finds lines for messages."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from placelog.inputs.syntax import MAX_DEPTH, KeyPath, Malformed, too_deep
from placelog.inputs.text import line_at, printable

_SPACE = re.compile(r"\s*")
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s,:\[\]{}"]+')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]


class NotJson(Malformed):
    """The text may still be YAML in flow style."""


class _Duplicate(Exception):
    pass


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise _Duplicate
    return mapping


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= 20 else digits


def _float(digits: str) -> int | float | str:
    number = float(digits)
    if abs(number) >= 2**63:
        return digits
    return int(number) if number.is_integer() else number


_DECODER = json.JSONDecoder(object_pairs_hook=_mapping, parse_int=_integer, parse_float=_float, parse_constant=str)


def parse(text: str) -> list[Any]:
    if _depth(text) > MAX_DEPTH:
        raise too_deep(_first_too_deep(text))
    for escape in _ESCAPE.finditer(text) if _SURROGATE.search(text) else ():
        if escape[1]:
            raise Malformed(line_at(text, escape.start()), f"{escape[0]} is half of a UTF-16 surrogate pair")
    values = []
    offset = _skip_space(text, 0)
    try:
        while offset < len(text):
            value, offset = _DECODER.raw_decode(text, offset)
            values.append(value)
            offset = _skip_space(text, offset)
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "it ends too early; was the file cut short?" if cut_short else f"{error.msg} (column {error.colno})"
        raise NotJson(error.lineno, f"not valid JSON: {cause}") from None
    except _Duplicate:
        raise _first_duplicate(text) from None
    return values


def _skip_space(text: str, offset: int) -> int:
    found = _SPACE.match(text, offset)
    return found.end() if found else offset


def _depth(text: str) -> int:
    marks = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    outside_strings = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return max(accumulate(map(_STEP.__getitem__, outside_strings)), default=0)


def _first_too_deep(text: str) -> int:
    depth, line = 0, 1
    for found in _TOKEN.finditer(text):
        token = found[0]
        line += token == "\n"
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if depth > MAX_DEPTH:
            break
    return line


def _first_duplicate(text: str) -> Malformed:
    keys_at_depth: list[set[str | int]] = []
    for path, line in positions(text):
        del keys_at_depth[len(path) :]
        if len(keys_at_depth) < len(path):
            keys_at_depth.append(set())
        if path[-1] in keys_at_depth[-1]:
            return Malformed(line, f'the key "{printable(str(path[-1]))}" appears twice')
        keys_at_depth[-1].add(path[-1])
    return Malformed(1, "a key appears twice")


def positions(text: str) -> Iterator[tuple[KeyPath, int]]:
    """The line of every key and list item of text that parses. A path starts with the document's index."""
    path: list[Any] = [-1]  # None where a key comes next
    line = 1
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            line += 1
            continue
        if token in ("]", "}"):
            path.pop()
        elif path[-1] is None:
            path[-1] = json.loads(token) if "\\" in token else token[1:-1]
            yield tuple(path), line
            continue
        else:
            if isinstance(path[-1], int):
                path[-1] += 1
                yield tuple(path), line
            if token in ("[", "{"):
                path.append(None if token == "{" else -1)
                continue
        if isinstance(path[-1], str):
            path[-1] = None
