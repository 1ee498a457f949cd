"""Decoding into wire structs, which name only the fields that a view needs."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Generic, TypeAlias, TypeVar

import msgspec
from msgspec import inspect

from placelog.model.guards import ALL_GUARDS, Guards
from placelog.model.quantity import Quantity, QuantityError, milli_to_units, to_milli

Json: TypeAlias = bytes | msgspec.Raw
Amounts: TypeAlias = dict[str, Quantity]
Int32: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Name: TypeAlias = Annotated[str, msgspec.Meta(min_length=1)]

T = TypeVar("T")

UNREAD = msgspec.Raw(b"null")  # the default of a key that is known, and never decoded

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_INDEX = re.compile(r"\[\d+\]")
_MAX_QUOTED = 100
_LONGEST_GUARD = 500


class ViewError(ValueError):
    """An object cannot be read. The message gives the field's path and the cause."""


class Wire(msgspec.Struct, frozen=True, rename="camel", gc=False):
    pass


class Closed(Wire, frozen=True, forbid_unknown_fields=True):
    """Names every key that placelog knows here, so that a newer one is noticed."""


class OwnerReference(Wire, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Wire, frozen=True):
    name: Name
    uid: Name
    namespace: str = ""
    labels: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    def controller(self) -> OwnerReference | None:
        for reference in self.owner_references:
            if reference.controller:
                return reference
        return None


class Reader(Generic[T]):
    """Decodes in one pass; only an object with a null, an unknown key or a fault is walked in Python."""

    def __init__(self, shape: type[T]) -> None:
        self._decoder = msgspec.json.Decoder(shape)
        self._shape = inspect.type_info(shape)

    def read(self, raw: Json, unknown: set[str] | None = None) -> T:
        """Adds to `unknown` the paths of the keys that a Closed struct does not have."""
        try:
            try:
                return self._decoder.decode(raw)
            except msgspec.ValidationError:
                tidied = _tidy(msgspec.json.decode(raw), self._shape, "", set() if unknown is None else unknown)
                return self._decoder.decode(msgspec.json.encode(tidied))
        except msgspec.DecodeError as error:
            cause, _, place = str(error).partition(" - at `$")
            raise ViewError(f"{place.strip('.`') or 'object'}: {cause[:1].lower()}{cause[1:]}") from None
        except UnicodeDecodeError:
            raise ViewError("object: not valid UTF-8") from None
        except RecursionError:
            raise ViewError("object: nested too deeply") from None


def _tidy(value: Any, shape: inspect.Type, path: str, unknown: set[str]) -> Any:
    """Read nulls as Go does, and take out the keys that `shape` lacks."""
    options = shape.types if isinstance(shape, inspect.UnionType) else (shape,)
    shape = options[0]
    if isinstance(shape, inspect.StructType) and isinstance(value, dict | None):
        return _tidy_struct(value or {}, shape, path, unknown)
    if isinstance(shape, inspect.VarTupleType) and isinstance(value, list):
        return [_tidy(item, shape.item_type, f"{path}[{index}]", unknown) for index, item in enumerate(value)]
    if isinstance(shape, inspect.DictType) and isinstance(value, dict):
        return {key: _tidy(item, shape.value_type, member(path, key), unknown) for key, item in value.items()}
    if isinstance(shape, inspect.StrType):
        is_quantity = any(isinstance(option, inspect.FloatType) for option in options)
        if value is None:
            return "0" if is_quantity else ""
        # msgspec would refuse these too, but it does not name the key of a map.
        if not isinstance(value, str) and not (is_quantity and type(value) in (int, float)):
            found = type(value).__name__
            raise ViewError(f"{path}: expected a {'quantity' if is_quantity else 'string'}, got `{found}`")
    return value


def _tidy_struct(value: dict[str, Any], shape: inspect.StructType, path: str, unknown: set[str]) -> dict[str, Any]:
    fields = {field.encode_name: field.type for field in shape.fields}
    tidied = {}
    for key, item in value.items():
        if item is None:
            continue
        if key in fields:
            tidied[key] = _tidy(item, fields[key], member(path, key), unknown)
        elif shape.forbid_unknown_fields:
            unknown.add(member(_INDEX.sub("", path), key))
    return tidied


def member(path: str, key: str) -> str:
    return f"{path}.{printable(key)}" if path else printable(key)


def printable(text: str) -> str:
    """Text from an object, made safe for a one-line message."""
    text = text[:_MAX_QUOTED]
    return text if text.isprintable() else repr(text)[1:-1]


def guards_in(annotations: Wire) -> Guards:
    pairs = zip(annotations.__struct_encode_fields__, msgspec.structs.astuple(annotations), strict=True)
    return tuple([(key, value[:_LONGEST_GUARD]) for key, value in pairs if value is not None and key in ALL_GUARDS])


def by_key(mapping: Mapping[str, T]) -> dict[str, T]:
    return dict(sorted(mapping.items()))


def to_ms(moment: datetime | None) -> int:
    if moment is None:
        return 0
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _UNIX_EPOCH) // _MILLISECOND


def milli_amounts(amounts: Amounts, path: str) -> dict[str, int]:
    milli = {}
    for resource, value in amounts.items():
        try:
            milli[resource] = to_milli(value)
        except QuantityError as error:
            raise ViewError(f"{member(path, resource)}: {error}") from None
    return milli


def in_units(milli: Mapping[str, int]) -> dict[str, int]:
    return {resource: milli_to_units(resource, milli[resource]) for resource in sorted(milli)}


def unit_amounts(amounts: Amounts, path: str) -> dict[str, int]:
    return in_units(milli_amounts(amounts, path))
