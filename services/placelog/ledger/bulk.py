"""Statements that change many rows at once: over unnested arrays on Postgres, by executemany on SQLite.

Postgres times out neither statements nor transactions between the rows of an executemany, so a client that was
stopped there would keep its locks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from sqlalchemy import ColumnElement, Executable, Table, bindparam, column, func, select
from sqlalchemy.dialects import postgresql, sqlite

from placelog.ledger.database import Session

T = TypeVar("T")
Given: TypeAlias = Mapping[str, ColumnElement[Any]]
Insert: TypeAlias = postgresql.Insert | sqlite.Insert

_MOST_ROWS = 2000


def batches(items: Sequence[T], size: int = _MOST_ROWS) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def insert_into(table: Table, values: Given, on_postgres: bool) -> Insert:
    if on_postgres:
        return postgresql.insert(table).from_select(list(values), select(*values.values()))
    return sqlite.insert(table).values(dict(values)).inline()


class Bulk:
    """Decorates a function that builds the statement for one given row, whose fields are typed as the table's."""

    def __init__(self, table: Table, build: Callable[[Given, bool], Executable]) -> None:
        self._table, self._build = table, build
        self._statements: dict[bool, Executable] = {}

    def run(self, session: Session, cluster: int, rows: Sequence[Mapping[str, Any]]) -> None:
        if not rows:
            return
        names = list(rows[0])
        if session.on_postgres not in self._statements:
            given = self._given(["cluster", *names], session.on_postgres)
            self._statements[session.on_postgres] = self._build(given, session.on_postgres)
        statement = self._statements[session.on_postgres]
        keys = [(f"given_{name}", name) for name in names]
        for batch in batches(rows):
            if session.on_postgres:
                arrays = {key: [row[name] for row in batch] for key, name in keys}
                session.execute(statement, arrays | {"given_cluster": [cluster] * len(batch)})
            else:
                given_rows = [{key: row[name] for key, name in keys} | {"given_cluster": cluster} for row in batch]
                session.execute(statement, given_rows)

    def _given(self, names: list[str], on_postgres: bool) -> Given:
        types = {name: self._table.c[name].type for name in names}
        if not on_postgres:
            return {name: bindparam(f"given_{name}", type_=kind) for name, kind in types.items()}
        arrays = [bindparam(f"given_{name}", type_=postgresql.ARRAY(types[name], dimensions=1)) for name in names]
        source = func.unnest(*arrays).table_valued(*(column(name, types[name]) for name in names))
        return dict(source.render_derived("given").c.items())


def bulk(table: Table) -> Callable[[Callable[[Given, bool], Executable]], Bulk]:
    return lambda build: Bulk(table, build)


def matching(table: Table, given: Given, *names: str) -> list[ColumnElement[bool]]:
    return [table.c[name] == given[name] for name in ("cluster", *names)]
