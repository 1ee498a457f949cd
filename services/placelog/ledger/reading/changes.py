"""Queries on the changes to nodes, budgets and the config."""

from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import select

from placelog.ledger.databases.database import Session
from placelog.ledger.format.tables import changes
from placelog.ledger.reading.history import clamp
from placelog.model.notes import ObjectChanged

_c = changes.c


class ChangeFilter(Struct, frozen=True, kw_only=True):
    since_ms: int  # both inclusive
    until_ms: int
    kinds: Collection[str]
    name: str = ""
    namespaces: Collection[str] | None = None  # for the kinds that have one

    def accepts(self, change: ObjectChanged) -> bool:
        return (
            self.since_ms <= change.time_ms <= self.until_ms
            and change.kind in self.kinds
            and self.name in ("", change.name)
            and (self.namespaces is None or not change.namespace or change.namespace in self.namespaces)
        )


def latest(session: Session, cluster: int, wanted: ChangeFilter, first_round: int, limit: int) -> list[ObjectChanged]:
    query = select(_c.id, *(_c[name] for name in ObjectChanged.__struct_fields__)).where(
        _c.cluster == cluster,
        _c.time_ms.between(clamp(wanted.since_ms), clamp(wanted.until_ms)),
        _c.round >= first_round,
        _c.kind.in_(sorted(wanted.kinds)),
    )
    if wanted.name:
        query = query.where(_c.name == wanted.name)
    if wanted.namespaces is not None:
        query = query.where(_c.namespace.in_(["", *sorted(wanted.namespaces)]))
    rows = session.execute(query.order_by(_c.time_ms.desc(), _c.id.desc()).limit(limit)).all()
    return [ObjectChanged(*row[1:]) for row in sorted(rows, key=lambda row: row[0])]
