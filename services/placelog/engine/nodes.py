"""Nodes as rows: their resources, and their labels and taints as interned columns."""

import copy
import hashlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from placelog.engine.columns import CACHE_LIMIT, Column, ColumnCache, Journal, Mask
from placelog.model.node import Node
from placelog.model.pod import PodSpec

T = TypeVar("T")
# Reads a column at one row (giving an int) or at all (giving the column), so one formula serves both.
Take: TypeAlias = Callable[[Column], Any]

# Amounts are capped so that a percentage of one fits in 64 bits, and so are a node's sums, so that they can be added.
MAX_AMOUNT = 2**55
_MAX_SUM = 2**60
_PATCH_LIMIT = 24  # rows; beyond this one pass over the whole column is quicker


def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def capped(amount: int) -> int:
    """A request past the cap stays above every allocatable amount."""
    return amount if 0 <= amount <= MAX_AMOUNT else (MAX_AMOUNT + 1) * (amount > 0)


class Interned(NamedTuple):
    ids: Column  # 0 where there is no node or no value
    values: dict[Any, int]  # value to id, in the order of ids; it may hold values that no node has any more

    def lookup(self, judge: Callable[[Any], int]) -> Column:
        """A column of `judge(value)`, calling it once for each distinct value (and for None)."""
        return np.fromiter(map(judge, self.values), np.int64, len(self.values))[self.ids]


class Nodes:
    """A row belongs to a node name while that node exists or any pod is bound to it."""

    def __init__(self) -> None:
        self.views: list[Node | None] = []
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.count = 0
        self.present: Mask = np.zeros(0, np.bool_)
        self.hashes = np.zeros(0, np.uint64)
        self.zeros: Column = np.zeros(0, np.int64)
        self.allocatable: dict[str, Column] = {}
        self.requested: dict[str, Column] = {}  # "pods" counts the pods
        self.score_extra: dict[str, Column] = {}  # what scoring adds to `requested` for pods that name no request
        self._excess: dict[tuple[bool, str, int], int] = {}  # what a sum has beyond the cap
        self._free_rows: list[int] = []
        self._edited: Journal[int] = Journal()
        self._touched: Journal[int] = Journal()
        self._cache = ColumnCache()
        self._values: dict[Hashable, dict[Any, int]] = {}  # only ever appended to, so forks may share them
        self._memo: dict[Hashable, Any] = {}

    def fork(self) -> "Nodes":
        twin = copy.copy(self)
        twin.views, twin.names, twin.rows = list(self.views), list(self.names), self.rows.copy()
        twin.present, twin.hashes, twin._free_rows = self.present.copy(), self.hashes.copy(), list(self._free_rows)
        twin.allocatable, twin.requested, twin.score_extra = (
            {name: column.copy() for name, column in table.items()}
            for table in (self.allocatable, self.requested, self.score_extra)
        )
        twin._edited, twin._touched, twin._cache = self._edited.fork(), self._touched.fork(), self._cache.fork()
        twin._values, twin._memo, twin._excess = dict(self._values), dict(self._memo), dict(self._excess)
        return twin

    @property
    def capacity(self) -> int:
        return len(self.views)

    def get(self, name: str) -> Node | None:
        row = self.rows.get(name)
        return None if row is None else self.views[row]

    def claim_row(self, name: str) -> int:
        row = self.rows.get(name)
        if row is None:
            if not self._free_rows:
                self._grow()
            row = self.rows[name] = self._free_rows.pop()
            self.names[row], self.hashes[row] = name, stable_hash(name)
        return row

    def put(self, name: str, node: Node | None) -> None:
        row = self.claim_row(name)
        self.count += (node is not None) - (self.views[row] is not None)
        self.views[row], self.present[row] = node, node is not None
        for column in self.allocatable.values():
            column[row] = 0
        for resource, amount in node.allocatable.items() if node else ():
            self._column(self.allocatable, resource)[row] = min(capped(amount), MAX_AMOUNT)
        self._edited.add(row)
        self._touched.add(row)
        self._memo = {}
        self._release_if_unused(row)

    def charge(self, row: int, spec: PodSpec, sign: int) -> None:
        """Add (1) or remove (-1) one pod's use of a node."""
        self._add(self.requested, "pods", row, sign)
        for resource, amount in spec.requests.items():
            if resource != "pods":
                self._add(self.requested, resource, row, sign * capped(amount))
        for resource, amount in spec.placed_score_requests.items():
            extra = capped(amount) - capped(spec.requests.get(resource, 0))
            self._add(self.score_extra, resource, row, sign * extra)
        self._touched.add(row)
        if sign < 0:
            self._release_if_unused(row)

    def has(self, resource: str) -> Column:
        return self.allocatable.get(resource, self.zeros)

    def used(self, resource: str) -> Column:
        return self.requested.get(resource, self.zeros)

    def label(self, key: str) -> Interned:
        return self.interned(("label", key), lambda node: node.labels.get(key))

    def interned(self, key: Hashable, value_of: Callable[[Node], Hashable]) -> Interned:
        entry, values = self._cache.get(key), self._values.get(key)
        if entry is not None and values is not None and entry.mark == self._edited.end:
            return Interned(entry.column, values)
        rows = None if entry is None else self._edited.since(entry.mark, self.capacity)
        if entry is None or rows is None or values is None or len(values) > 2 * self.capacity:
            if len(self._values) >= CACHE_LIMIT:
                self._values = {}
            values = self._values[key] = {None: 0}
            entry, rows = self._cache.store(key, self.zeros.copy(), 0), list(range(self.capacity))
        entry = self._cache.writable(key, entry)
        nodes = (self.views[row] for row in rows)
        entry.column[rows] = [values.setdefault(node and value_of(node), len(values)) for node in nodes]
        entry.mark = self._edited.end
        return Interned(entry.column, values)

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keep something that depends on the nodes alone, until one of them changes."""
        if key not in self._memo:
            value = compute()
            if len(self._memo) >= CACHE_LIMIT:
                self._memo = {}
            self._memo[key] = value
        result: T = self._memo[key]
        return result

    def by_usage(self, key: Hashable, formula: Callable[[Take], Any]) -> Column:
        """A column in which each row depends only on that row's resource columns."""
        entry = self._cache.get(key)
        rows = None if entry is None else self._touched.since(entry.mark, _PATCH_LIMIT)
        if entry is None or rows is None:
            column: Column = (self.zeros + formula(lambda whole: whole)).astype(np.int64, copy=False)
            return self._cache.store(key, column, self._touched.end).column
        if rows:
            entry = self._cache.writable(key, entry)
            for row in set(rows):
                entry.column[row] = formula(at_row(row))
            entry.mark = self._touched.end
        return entry.column

    def _column(self, table: dict[str, Column], resource: str) -> Column:
        column = table.get(resource)
        if column is None:
            column = table[resource] = self.zeros.copy()
        return column

    def _add(self, table: dict[str, Column], resource: str, row: int, amount: int) -> None:
        column, key = self._column(table, resource), (table is self.requested, resource, row)
        total = column.item(row) + amount + (self._excess.pop(key, 0) if self._excess else 0)
        if abs(total) > _MAX_SUM:
            kept = _MAX_SUM if total > 0 else -_MAX_SUM
            self._excess[key], total = total - kept, kept
        column[row] = total

    def _release_if_unused(self, row: int) -> None:
        if self.views[row] is None and not self.used("pods")[row]:
            del self.rows[self.names[row]]
            self._free_rows.append(row)

    def _grow(self) -> None:
        old, more = self.capacity, self.capacity // 8 + 8
        self.views += [None] * more
        self.names += [""] * more
        self._free_rows = list(range(old + more - 1, old - 1, -1))
        self.present, self.hashes = np.pad(self.present, (0, more)), np.pad(self.hashes, (0, more))
        self.zeros = np.zeros(old + more, np.int64)
        self.zeros.flags.writeable = False
        for table in (self.allocatable, self.requested, self.score_extra):
            for resource, column in table.items():
                table[resource] = np.pad(column, (0, more))
        self._cache.clear()
        self._memo = {}


def at_row(row: int) -> Take:
    return lambda column: column.item(row)
