"""YAML as kubectl reads it, built from parser events so that limits apply before the work is done."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from placelog.inputs.syntax import MAX_DEPTH, KeyPath, Malformed, too_deep
from placelog.inputs.text import MIB, line_at, printable

MAX_ALIAS_BYTES = 16 * MIB

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TEMPLATE = re.compile(r"^[^#\n]*?(\{\{|\{%|<%)", re.MULTILINE)
UNRENDERED = "an unrendered template; render it first (helm template, kustomize build, envsubst)"
_PASTED = (
    (re.compile("[^#\"']*\xa0"), "a no-break space (U+00A0), as pasted from a web page; YAML needs plain spaces"),
    (re.compile("```"), "a Markdown code fence; remove the ``` lines"),
    (re.compile(r"\s*/[/*]"), "neither JSON nor YAML has // or /* comments"),
)
_NO_KEY: Any = object()
_MERGE: Any = object()


def _plain(text: str) -> Any:
    """An unquoted scalar. Unlike in PyYAML, dates and 1:30 stay text, y and n are booleans and 1e3 is a number."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _scalar(event: Any) -> Any:
    if event.tag is None:
        return event.value if event.style else _plain(event.value)
    if event.tag in ("!", f"{_TAG}str", f"{_TAG}binary", f"{_TAG}timestamp"):
        return event.value
    if event.tag in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool", f"{_TAG}null"):
        return _plain(event.value)
    # Neither a tag nor an alias is quoted back: an unquoted password may start with ! or *.
    raise Malformed(_line(event), "the YAML tag is not supported; quote text that starts with !")


def _key(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "null" if value is None else str(value).lower()


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not been seen."""

    value: Any
    anchor: str | None = None
    size_before: int = 0
    height: int = 0
    key: Any = _NO_KEY
    merged: dict[str, Any] | None = None

    def add(self, value: Any, event: Any) -> None:
        if type(self.value) is list:
            self.value.append(value)
        elif self.key is _NO_KEY:
            self.key = self._new_key(value, event)
        else:
            if self.key is _MERGE:
                self._merge(value, event)
            else:
                self.value[self.key] = value
            self.key = _NO_KEY

    def _new_key(self, value: Any, event: Any) -> Any:
        if isinstance(value, dict | list):
            raise Malformed(_line(event), "a key must be text, not a mapping or list")
        if value == "<<" and not getattr(event, "style", None):
            return _MERGE
        if (key := _key(value)) in self.value:
            raise _Duplicate(_line(event), f'the key "{printable(key)}" appears twice{_missing_separator(key)}')
        return key

    def _merge(self, value: Any, event: Any) -> None:
        self.merged = self.merged or {}
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise Malformed(_line(event), "<< must merge a mapping or a list of mappings")
            for key, item in source.items():
                self.merged.setdefault(key, item)


class _Duplicate(Malformed):
    pass


def _missing_separator(key: str) -> str:
    return "; is a --- line missing between two documents?" if key in ("apiVersion", "kind") else ""


def parse(text: str) -> list[Any]:
    """One value for each document. Aliased values are shared, so copy before changing anything."""
    try:
        return _build(yaml.parse(text, _LOADER))
    except _Duplicate as error:
        raise Malformed(error.line, error.cause) from None
    except Malformed as error:
        raise _template_between(text, error.line, error.line) or error from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        first = error.context_mark.line + 1 if error.context_mark else line
        raise _template_between(text, max(first, line - 2), line) or _syntax_error(text, first, line, error) from None
    except yaml.YAMLError:
        found = re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        cause = f"the control character {printable(found[0])} is not allowed" if found else "not valid YAML"
        raise Malformed(line_at(text, found.start()) if found else 1, cause) from None


def _build(events: Iterator[Any]) -> list[Any]:
    documents = _Open([])
    stack = [documents]
    anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
    size = aliased = 0
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _scalar(event)
            size += len(event.value) + 8
            if event.anchor:
                anchors[event.anchor] = (value, len(event.value) + 8, 0)
            stack[-1].add(value, event)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) > MAX_DEPTH:
                raise too_deep(_line(event))
            stack.append(_Open({} if kind is yaml.MappingStartEvent else [], event.anchor, size))
            size += 8
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            done = stack.pop()
            value = done.merged | done.value if done.merged else done.value
            if done.anchor:
                anchors[done.anchor] = (value, size - done.size_before, done.height + 1)
            stack[-1].height = max(stack[-1].height, done.height + 1)
            stack[-1].add(value, event)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise Malformed(_line(event), "the alias has no finished anchor before it; if it is text, quote it")
            value, added, height = anchors[event.anchor]
            size, aliased = size + added, aliased + added
            if aliased > MAX_ALIAS_BYTES:
                raise Malformed(_line(event), f"aliases expand past the limit of {MAX_ALIAS_BYTES // MIB} MiB")
            if len(stack) + height > MAX_DEPTH + 1:
                raise too_deep(_line(event))
            stack[-1].height = max(stack[-1].height, height)
            stack[-1].add(value, event)
    return list(documents.value)


def _template_between(text: str, first: int, last: int) -> Malformed | None:
    lines = "\n".join(text.split("\n", last)[first - 1 : last])
    found = _TEMPLATE.search(lines)
    return Malformed(first - 1 + line_at(lines, found.start()), f"{found[1]} starts {UNRENDERED}") if found else None


def _syntax_error(text: str, first: int, line: int, error: yaml.MarkedYAMLError) -> Malformed:
    if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and can meet its own limit before we meet ours
        return too_deep(line)
    lines = text.split("\n", line)
    content = lines[min(line, len(lines)) - 1]
    indent = content[: len(content) - len(content.lstrip())]
    if "\t" in indent:
        return Malformed(line, "a tab in the indentation; YAML needs spaces")
    # These pass for text, so the parser may stumble only on the next line.
    for number in range(max(line - 2, 1), min(line, len(lines)) + 1):
        for pattern, cause in _PASTED:
            if pattern.match(lines[number - 1]):
                return Malformed(number, cause)
    context = f" ({error.context} from line {first})" if error.context and first != line else ""
    return Malformed(line, f"not valid YAML: {printable(error.problem or 'syntax error', 200)}{context}")


def positions(text: str) -> Iterator[tuple[KeyPath, int]]:
    """The line of every key and list item of text that parses. A path starts with the document's index."""
    path: list[Any] = [-1]
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionEndEvent):
            path.pop()
        elif not isinstance(event, yaml.NodeEvent):
            continue
        elif path[-1] is _NO_KEY:
            path[-1] = _key(_scalar(event)) if isinstance(event, yaml.ScalarEvent) else ""
            yield tuple(path), _line(event)
            continue
        else:
            if isinstance(path[-1], int):
                path[-1] += 1
                yield tuple(path), _line(event)
            if isinstance(event, yaml.CollectionStartEvent):
                path.append(_NO_KEY if isinstance(event, yaml.MappingStartEvent) else -1)
                continue
        if isinstance(path[-1], str):
            path[-1] = _NO_KEY
