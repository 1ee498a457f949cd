"""The shapes of the GPU pods that hold room now: all that packing knows of the workload."""

import copy
from typing import Generic, NamedTuple, TypeVar


class Size(NamedTuple):
    devices: int
    milli: int  # of each device


class Shape(NamedTuple):
    size: Size
    cpu: int
    memory: int
    models: tuple[str, ...]
    not_models: tuple[str, ...]


K = TypeVar("K", Size, Shape)


def leading_bits(number: int, bits: int) -> int:
    dropped = max(0, number.bit_length() - bits)
    return number >> dropped << dropped


class Tally(Generic[K]):
    """Counts, read to two significant bits so that the tables made from them are seldom made again."""

    def __init__(self) -> None:
        self._counts: dict[K, int] = {}
        self._rounded: tuple[tuple[K, int], ...] | None = ()

    def copy(self) -> "Tally[K]":
        twin = copy.copy(self)
        twin._counts = dict(self._counts)
        return twin

    def add(self, key: K, sign: int) -> None:
        before = self._counts.pop(key, 0)
        if before + sign:
            self._counts[key] = before + sign
        if leading_bits(before, 2) != leading_bits(before + sign, 2):
            self._rounded = None

    def rounded(self) -> tuple[tuple[K, int], ...]:
        if self._rounded is None:
            self._rounded = tuple(sorted([(key, leading_bits(count, 2)) for key, count in self._counts.items()]))
        return self._rounded
