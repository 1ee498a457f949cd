"""Kubernetes quantities, such as 500m, 4Gi and 1e3, read exactly."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

Quantity: TypeAlias = str | int | float

MAX_UNITS = 2**63 - 1
_MAX_LENGTH = 128
# Beyond this every amount is above the cap or below one milli-unit, so a larger power is never computed.
_MAX_EXPONENT = 2 * _MAX_LENGTH

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))")


class QuantityError(ValueError):
    """A value is not a quantity."""


def parse_quantity(value: Quantity) -> Fraction:
    """The exact amount. A float stands for its shortest decimal spelling, so 0.1 is one tenth."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise QuantityError(f"expected a quantity such as 500m or 4Gi, got {type(value).__name__}")
    if isinstance(value, int):
        return Fraction(value)
    text = str(value).strip()
    if len(text) > _MAX_LENGTH:
        raise QuantityError(f"a quantity may have at most {_MAX_LENGTH} characters")
    match = _SYNTAX.fullmatch(text) if text else None
    if match is None:
        raise QuantityError(f"{text[:40]!r} is not a quantity such as 500m, 2 or 4Gi")
    sign, whole, decimals, exponent, suffix = match.groups("")
    amount = Fraction(int(f"{sign}0{whole}{decimals}"), 10 ** len(decimals))
    if suffix in _BINARY:
        return amount * _BINARY[suffix]
    power = max(-_MAX_EXPONENT, min(_MAX_EXPONENT, int(exponent))) if exponent else _DECIMAL[suffix]
    return amount * Fraction(10) ** power


def to_milli(value: Quantity) -> int:
    """Thousandths, rounded up: the precision at which the API server stores a resource amount."""
    if isinstance(value, str) and len(value) <= _MAX_LENGTH:
        return _remembered_milli(value)
    return _milli(value)


def _milli(value: Quantity) -> int:
    amount = parse_quantity(value)
    if amount < 0:
        raise QuantityError("an amount must not be negative")
    return min(math.ceil(amount * 1000), MAX_UNITS * 1000)


_remembered_milli = lru_cache(maxsize=8192)(_milli)


def milli_to_units(resource: str, milli: int) -> int:
    return min(milli if resource == "cpu" else -(-milli // 1000), MAX_UNITS)


def to_units(resource: str, value: Quantity) -> int:
    """Millicores for CPU and whole units for the rest, rounded up and capped at 2^63-1."""
    return milli_to_units(resource, to_milli(value))


def format_amount(resource: str, amount: int) -> str:
    """The shortest exact spelling of an amount in the units of `to_units`."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    spellings = [str(amount)]
    if amount and resource.startswith(("memory", "storage", "ephemeral-storage", "hugepages-")):
        sizes = _BINARY | {suffix: 10**power for suffix, power in _DECIMAL.items() if power > 0}
        spellings = [f"{amount // size}{suffix}" for suffix, size in sizes.items() if amount % size == 0] + spellings
    return min(spellings, key=len)
