"""Shapes of documents, written as JSON Schema, and a checker whose messages name the line and the nearest key."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

from placelog.inputs.documents import Cursor
from placelog.inputs.text import printable
from placelog.inputs.yaml_syntax import UNRENDERED

Shape: TypeAlias = dict[str, Any]

ANY: Shape = {}
TEXT: Shape = {"type": "string"}
NAME: Shape = {"type": "string", "minLength": 1}
BOOLEAN: Shape = {"type": "boolean"}

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_OBJECT_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_TYPES = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int}
_WORDS = {"object": "a mapping", "array": "a list", "string": "text", "boolean": "true or false"}


def integer(minimum: int = 0, maximum: int = 2**31 - 1) -> Shape:
    return {"type": "integer", "minimum": minimum, "maximum": maximum}


def one_of(*names: str) -> Shape:
    return {"type": "string", "enum": list(names)}


def list_of(item: Shape) -> Shape:
    return {"type": "array", "items": item}


def map_of(value: Shape) -> Shape:
    return {"type": "object", "additionalProperties": value}


def record(*required: str, **keys: Shape) -> Shape:
    shape: Shape = {"type": "object", "properties": keys, "additionalProperties": False}
    return shape | {"required": list(required)} if required else shape


def open_record(*required: str, **keys: Shape) -> Shape:
    """A mapping whose other keys are someone else's to judge."""
    return record(*required, **keys) | {"additionalProperties": ANY}


def nearest(name: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    by_lower = {candidate.lower(): candidate for candidate in known}
    found = difflib.get_close_matches(name[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    closest = nearest(name, known)
    return f'unknown {what} "{printable(name)}"' + (f'; the nearest known is "{closest}"' if closest else "")


def name_fault(text: str) -> str:
    """Why the API server would refuse this as the name of an object; empty if it would not."""
    if len(text) <= 253 and _OBJECT_NAME.fullmatch(text):
        return ""
    return f'"{printable(text, 40)}" is not a Kubernetes name (lower-case letters, digits, and - or . between them)'


def is_template(text: str) -> bool:
    return "{{" in text or "${" in text


def check(at: Cursor, shape: Shape) -> None:
    """Raise BadInput at the first misfit. As in Kubernetes, a key set to null counts as absent."""
    if "type" not in shape:
        return
    value = at.value
    if isinstance(value, str) and is_template(value):
        raise at.error(f"holds {UNRENDERED}")
    if type(value) is not _TYPES[shape["type"]]:
        hint = "; put it in quotes" if shape["type"] == "string" and isinstance(value, int | float) else ""
        raise at.error(f"must be {_WORDS.get(shape['type'], 'a whole number')}, not {describe(value)}{hint}")
    if "enum" in shape and value not in shape["enum"]:
        raise at.error(unknown("name", str(value), shape["enum"]))
    if "minimum" in shape and not shape["minimum"] <= value <= shape["maximum"]:
        raise at.error(f"must be from {shape['minimum']} to {shape['maximum']}, not {value}")
    if ("minLength" in shape or "minItems" in shape) and not value:
        raise at.error("must not be empty")
    if isinstance(value, list):
        for item in at:
            check(item, shape["items"])
    elif isinstance(value, dict):
        _check_keys(at, shape)


def _check_keys(at: Cursor, shape: Shape) -> None:
    known = shape.get("properties", {})
    for key, value in at.value.items():
        inner = known.get(key, shape["additionalProperties"])
        if inner is False:
            raise at[key].error(unknown("key", key, known))
        if inner and value is not None:
            check(at[key], inner)
    for key in shape.get("required", ()):
        if not at[key].present:
            raise at.error(f'the key "{key}" is missing')


def describe(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return f'the text "{printable(value, 40)}"'
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    return "empty" if value is None else f"the number {value}"
