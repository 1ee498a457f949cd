"""Reading rounds back, and keeping snapshots."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.dialects import postgresql, sqlite

from placelog.ledger.databases.bulk import batches
from placelog.ledger.databases.database import Session
from placelog.ledger.entries import Signed, TimedDecision
from placelog.ledger.format import codec
from placelog.ledger.format.codec import AnyRow
from placelog.ledger.format.tables import clusters, decisions, rounds, signatures, snapshots
from placelog.model.rounds import Position, Round, Snapshot
from placelog.runtime.errors import Damaged

_PAGE_ROUNDS = 500
_PAGE_RECORDS = 5000


class Page(NamedTuple):
    rows: list[AnyRow]
    headers: list[codec.Header | Damaged]
    decision_rows: dict[int, AnyRow]
    first_kept: int
    next_round: int | None

    def rounds(self) -> Iterator[Round]:
        """The rounds before a damaged one are still yielded."""
        for row, header in zip(self.rows, self.headers, strict=True):
            if row.number >= self.first_kept:
                if isinstance(header, Damaged):
                    raise header
                yield codec.round_of(row, header, self.decision_rows)


def read_page(session: Session, cluster: int, first: int, last: int | None) -> Page | None:
    r, d = rounds.c, decisions.c
    wanted = [r.cluster == cluster, r.number >= first, *([] if last is None else [r.number <= last])]
    sizes = select(r.number, r.fact_count + r.attempt_count).where(*wanted).order_by(r.number).limit(_PAGE_ROUNDS)
    through, records = None, 0
    for number, size in session.execute(sizes).all():
        through, records = number, records + size
        if records >= _PAGE_RECORDS:
            break
    if through is None:
        return None
    rows = list(session.execute(select(rounds).where(*wanted, r.number <= through).order_by(r.number)))
    headers = [_header(row) for row in rows]
    seqs = [seq for each in headers if isinstance(each, codec.Header) for seq in each.attempts if isinstance(seq, int)]
    decision_rows = {}
    if seqs:
        query = select(decisions).where(d.cluster == cluster, d.seq.between(min(seqs), max(seqs)))
        decision_rows = {row.seq: row for row in session.execute(query)}
    # Read last: pruning raises it before it deletes, so a half-pruned round is never taken for an altered one.
    first_kept = session.execute(select(clusters.c.first_round).where(clusters.c.id == cluster)).scalar() or 1
    return Page(rows, headers, decision_rows, first_kept, None if through == last else max(through + 1, first_kept))


def _header(row: AnyRow) -> codec.Header | Damaged:
    try:
        return codec.header_of(row)
    except Damaged as error:
        return error


def save_snapshot(session: Session, cluster: int, snapshot: Snapshot) -> None:
    session.expect_long_write()
    values = {
        "time_ms": snapshot.time_ms,
        "round_hash": snapshot.round_hash,
        "log_incarnation": snapshot.position.incarnation,
        "log_offset": snapshot.position.offset,
        "data": snapshot.data,
    }
    insert = postgresql.insert(snapshots) if session.on_postgres else sqlite.insert(snapshots)
    replace = {name: insert.excluded[name] for name in values}
    upsert = insert.on_conflict_do_update(index_elements=["cluster", "round"], set_=replace)
    session.execute(upsert, values | {"cluster": cluster, "round": snapshot.round})


def snapshot(session: Session, cluster: int, at_most_round: int | None) -> Snapshot | None:
    # Nothing precedes round 1. No verification could refute a snapshot there, so it counts for nothing.
    ours = snapshots.c.cluster == cluster, snapshots.c.round > 0
    query = select(snapshots).where(*ours).order_by(snapshots.c.round.desc()).limit(1)
    if at_most_round is not None:
        query = query.where(snapshots.c.round <= at_most_round)
    row = session.execute(query).first()
    if row is None:
        return None
    return Snapshot(row.round, row.round_hash, row.time_ms, Position(row.log_incarnation, row.log_offset), row.data)


def signatures_from(session: Session, cluster: int, first: int) -> list[Signed]:
    s = signatures.c
    query = select(*(s[name] for name in Signed.__struct_fields__)).where(s.cluster == cluster, s.last_round >= first)
    return [Signed(*row) for row in session.execute(query.order_by(s.first_round))]


def decisions_at(session: Session, cluster: int, seqs: Collection[int]) -> list[TimedDecision]:
    ours = select(decisions).where(decisions.c.cluster == cluster).order_by(decisions.c.seq)
    rows = (row for batch in batches(sorted(seqs)) for row in session.execute(ours.where(decisions.c.seq.in_(batch))))
    return [TimedDecision(row.round, row.time_ms, codec.decision_of(row)) for row in rows]
