"""One cluster's rows exactly as they are stored, in the same form from either database."""

import functools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

from sqlalchemy import JSON, Column, ColumnElement, MetaData, Table, Text, bindparam, cast, func, select

from placelog.ledger.databases.database import Session
from placelog.ledger.format.text import AnyText

Row: TypeAlias = dict[str, Any]

PAGE_ROWS = 2000
_HASHED = ("header", "facts", "detail")  # blobs that the chain covers, and whose compression may vary


@functools.cache
def _plain(table: Table) -> Table:
    """Without our types' escaping, under which two stored texts could read alike and yet be looked up apart."""
    columns = (Column(one.name, Text if isinstance(one.type, AnyText) else one.type) for one in table.c)
    return Table(table.name, MetaData(), *columns)


class Rows:
    def __init__(self, session: Session, cluster: int, table: Table) -> None:
        self._session, self._cluster = session, cluster
        self._table = _plain(table)
        (self.key,) = (one.name for one in table.primary_key if one.name != "cluster")
        self.is_list = table.autoincrement_column is not None  # its key gives only the order
        self.names = [one.name for one in table.c if one.name not in ("cluster", *_HASHED)]
        self._computed = [one.name for one in table.c if one.computed is not None]
        self._json = [name for name in self.names if isinstance(table.c[name].type, JSON)]
        self._key, self._ours = self._table.c[self.key], self._table.c.cluster == cluster

    def count(self) -> int:
        return int(self._session.execute(select(func.count()).select_from(self._table).where(self._ours)).scalar_one())

    def pages(self) -> Iterator[list[Row]]:
        page = self._read()
        while page:
            yield page
            page = self._read(self._key > page[-1][self.key])

    def __iter__(self) -> Iterator[Row]:
        return (row for page in self.pages() for row in page)

    def find(self, keys: Sequence[Any]) -> dict[Any, Row]:
        """At most a page."""
        return {row[self.key]: row for row in self._read(self._key.in_(keys))}

    def delete(self, keys: Sequence[Any]) -> None:
        if keys:
            self._session.execute(self._table.delete().where(self._ours, self._key.in_(keys)))

    def insert(self, rows: Sequence[Row]) -> None:
        if rows:
            values = [self._written(row, self.is_list) | {"cluster": self._cluster} for row in rows]
            self._session.execute(self._table.insert(), values)

    def update(self, rows: Sequence[Row]) -> None:
        if rows:
            values = [self._written(row, True) | {"key": row[self.key]} for row in rows]
            self._session.execute(self._table.update().where(self._ours, self._key == bindparam("key")), values)

    def _written(self, row: Row, keyless: bool) -> Row:
        return {name: row[name] for name in row if name not in self._computed and not (keyless and name == self.key)}

    def _read(self, *conditions: ColumnElement[bool]) -> list[Row]:
        c = self._table.c
        query = select(*(cast(c[name], Text) if name in self._json else c[name] for name in self.names))
        found = self._session.execute(query.where(self._ours, *conditions).order_by(self._key).limit(PAGE_ROWS))
        rows = [dict(zip(self.names, row, strict=True)) for row in found]
        for name in self._json:
            for row in rows:
                with suppress(ValueError, TypeError):  # it is then null, or differs as it stands
                    row[name] = json.loads(row[name])
        return rows


@contextmanager
def at_one_moment(session: Session) -> Iterator[None]:
    """Within Database.read, every statement then sees the same commits. It holds up no writer."""
    how = " ISOLATION LEVEL REPEATABLE READ READ ONLY" if session.on_postgres else ""
    session.connection.exec_driver_sql(f"BEGIN{how}")
    try:
        session.expect_long_write()
        yield
    except BaseException:
        session.connection.invalidate()
        raise
    session.connection.exec_driver_sql("ROLLBACK")
