"""The one reader of YAML and JSON files. Values are plain; their lines are looked up only when a message needs one."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from placelog.inputs import json_syntax, yaml_syntax
from placelog.inputs.syntax import KeyPath, Malformed
from placelog.inputs.text import MAX_BYTES, MIB, printable, read_text, source_name
from placelog.runtime.errors import BadInput

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[)')


@dataclass
class Source:
    name: str
    positions: Callable[[], Iterator[tuple[KeyPath, int]]]
    _indexes: dict[KeyPath, dict[KeyPath, int]] = field(default_factory=dict)

    def line(self, root: KeyPath, path: KeyPath) -> int:
        """The line of root + path, or of its nearest ancestor that the text spells out."""
        if root not in self._indexes:
            self._indexes[root] = self._index(root)
        index, whole = self._indexes[root], root + path
        return next((index[whole[:size]] for size in range(len(whole), 0, -1) if whole[:size] in index), 1)

    def _index(self, root: KeyPath) -> dict[KeyPath, int]:
        index = {}
        for path, line in self.positions():
            if path[: len(root)] == root[: len(path)]:
                index[path] = line
            elif root in index:
                break
        return index


@dataclass(frozen=True, slots=True)
class Cursor:
    """A value and the place it came from. A missing key gives a cursor whose value is None."""

    value: Any
    source: Source
    root: KeyPath  # where the enclosing object starts; messages show paths from there
    path: KeyPath = ()

    def __getitem__(self, key: str) -> "Cursor":
        value = self.value.get(key) if isinstance(self.value, dict) else None
        return Cursor(value, self.source, self.root, (*self.path, key))

    def __iter__(self) -> Iterator["Cursor"]:
        for index, item in enumerate(self.value if isinstance(self.value, list) else ()):
            yield Cursor(item, self.source, self.root, (*self.path, index))

    @property
    def present(self) -> bool:
        return self.value is not None

    def get(self, default: Any) -> Any:
        return default if self.value is None else self.value

    def holding(self, value: Any) -> "Cursor":
        return Cursor(value, self.source, self.root, self.path)

    def as_root(self) -> "Cursor":
        return Cursor(self.value, self.source, self.root + self.path)

    @property
    def line(self) -> int:
        return self.source.line(self.root, self.path)

    @property
    def place(self) -> str:
        return f"{self.source.name}:{self.line}"

    @property
    def dotted(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{printable(step)}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def error(self, cause: str) -> BadInput:
        return BadInput(": ".join(filter(None, (self.place, self.dotted, cause))))


def read_documents(path: str | Path, max_bytes: int = MAX_BYTES) -> list[Cursor]:
    return parse_documents(read_text(path, max_bytes), source_name(path))


def parse_documents(text: str, name: str) -> list[Cursor]:
    """Every document that is not empty."""
    try:
        values, positions = _parse(text)
    except Malformed as error:
        raise BadInput(f"{name}:{error.line}: {error.cause}") from None
    source = Source(name, lambda: positions(text))
    return [Cursor(value, source, (index,)) for index, value in enumerate(values) if value is not None]


def _parse(text: str) -> tuple[list[Any], Callable[[str], Iterator[tuple[KeyPath, int]]]]:
    if not _LOOKS_LIKE_JSON.match(text):
        return yaml_syntax.parse(text), yaml_syntax.positions
    try:
        return json_syntax.parse(text), json_syntax.positions
    except json_syntax.NotJson as json_error:
        # A broken dump is not worth a second, far slower reading.
        if len(text) > MIB and "\n---" not in text:
            raise
        try:
            return yaml_syntax.parse(text), yaml_syntax.positions
        except Malformed as yaml_error:
            is_yaml = "\n---" in text or yaml_syntax.UNRENDERED in yaml_error.cause
            raise (yaml_error if is_yaml else json_error) from None


def only_document(documents: Sequence[Cursor], if_empty: str, if_more: str) -> Cursor:
    if not documents:
        raise BadInput(if_empty)
    if len(documents) > 1:
        raise documents[1].error(f"a second document; {if_more}")
    return documents[0]
