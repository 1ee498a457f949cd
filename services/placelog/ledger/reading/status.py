"""Queries on how the pipeline stands."""

from sqlalchemy import case, func, select

from placelog.ledger.databases.database import Session
from placelog.ledger.entries import ClusterEntry, CommandCount, CommandEntry, RoundEntry, ServiceEntry
from placelog.ledger.format import codec
from placelog.ledger.format.tables import clusters, commands, rounds, services, snapshots
from placelog.ledger.reading.history import clamp
from placelog.ledger.writing import outbox
from placelog.model.rounds import Position, RoundStart

_c = commands.c
_STATE = case((_c.result != "", "finished"), (_c.claimed_epoch != 0, "claimed"), else_="queued").label("state")


def commands_of(session: Session, cluster: int, uid: str) -> list[CommandEntry]:
    query = select(_c.body, _STATE, _c.created_ms, _c.result, _c.message)
    rows = session.execute(query.where(_c.cluster == cluster, _c.uid_key == uid).order_by(_c.ordinal))
    return [CommandEntry(outbox.command_of(body), *rest) for body, *rest in rows]


def command_counts(session: Session, cluster: int) -> list[CommandCount]:
    each = select(_c.kind, _STATE, _c.created_ms).where(_c.cluster == cluster).subquery().c
    query = select(each.kind, each.state, func.count(), func.min(each.created_ms)).group_by(each.kind, each.state)
    return [CommandCount(*row) for row in session.execute(query.order_by(each.kind, each.state))]


def service_beats(session: Session, cluster: int) -> list[ServiceEntry]:
    s = services.c
    query = select(*(s[field] for field in ServiceEntry.__struct_fields__)).where(s.cluster == cluster, s.epoch > 0)
    return [ServiceEntry(*row) for row in session.execute(query.order_by(s.role.desc()))]


def round_at(session: Session, cluster: int, time_ms: int | None) -> RoundEntry | None:
    r, s = rounds.c, snapshots.c
    first_round = select(clusters.c.first_round).where(clusters.c.id == cluster).scalar_subquery()
    kept = select(r.number, r.time_ms, r.header).where(r.cluster == cluster, r.number + 0 >= first_round)
    # The last round that was pruned lives on as a snapshot.
    base = select(s.round, s.time_ms, s.log_incarnation, s.log_offset)
    base = base.where(s.cluster == cluster, s.round == first_round - 1)
    if time_ms is not None:
        kept = kept.where(r.time_ms <= clamp(time_ms)).order_by(r.time_ms.desc())
        base = base.where(s.time_ms <= clamp(time_ms))
    if row := session.execute(kept.order_by(r.number.desc()).limit(1)).first():
        return RoundEntry(row.number, row.time_ms, codec.header_of(row).start.position)
    if saved := session.execute(base).first():
        return RoundEntry(saved.round, saved.time_ms, Position(saved.log_incarnation, saved.log_offset))
    return None


def round_start(session: Session, cluster: int, number: int) -> RoundStart | None:
    r = rounds.c
    query = select(r.number, r.time_ms, r.header).where(r.cluster == cluster, r.number == clamp(number))
    row = session.execute(query).first()
    return None if row is None else codec.header_of(row).start


def one_cluster(session: Session, cluster: int) -> ClusterEntry:
    query = select(*(clusters.c[field] for field in ClusterEntry.__struct_fields__)).where(clusters.c.id == cluster)
    return ClusterEntry(*session.execute(query).one())


def all_clusters(session: Session) -> list[ClusterEntry]:
    query = select(*(clusters.c[field] for field in ClusterEntry.__struct_fields__)).order_by(clusters.c.name)
    return [ClusterEntry(*row) for row in session.execute(query)]
