"""The decider's transaction."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import BigInteger, ColumnElement, Executable, bindparam, case, func, literal, select, update

from placelog.ledger.databases.bulk import Given, bulk, insert_into, matching
from placelog.ledger.databases.database import Session
from placelog.ledger.format import codec
from placelog.ledger.format.tables import clusters, decisions, pods, rounds, signatures
from placelog.ledger.port import Commit
from placelog.ledger.signing import Signer
from placelog.ledger.writing import dispatch, outbox
from placelog.ledger.writing.notes import Notes
from placelog.model.decisions import Repeat
from placelog.model.facts import Outcome
from placelog.model.rounds import Round
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import Fenced


def greater(one: ColumnElement[int], other: ColumnElement[int]) -> ColumnElement[int]:
    return case((one > other, one), else_=other)


def _number(name: str) -> ColumnElement[int]:
    return bindparam(name, type_=BigInteger)


_c = clusters.c
_HOLD = (
    update(clusters)
    .where(_c.id == bindparam("key"), _c.decider_epoch == bindparam("epoch"))
    .values(commands_issued=_c.commands_issued + _number("issued"))
    .returning(_c.commands_issued)
)
_ADVANCE = _HOLD.where(_c.last_round == bindparam("expected")).values(
    last_round=bindparam("number"),
    last_hash=bindparam("hash"),
    derived_from_round=func.coalesce(_c.derived_from_round, _c.last_round + 1),
    latest_ms=greater(_c.latest_ms, _number("latest")),
    clock_slip_ms=greater(greater(_c.clock_slip_ms, _number("slip")), _c.latest_ms - _number("earliest")),
)


@bulk(rounds)
def _add_rounds(given: Given, on_postgres: bool) -> Executable:
    return insert_into(rounds, given, on_postgres)


@bulk(signatures)
def _sign(given: Given, on_postgres: bool) -> Executable:
    insert = insert_into(signatures, given, on_postgres)
    longer = {name: insert.excluded[name] for name in ("last_round", "statement", "signature")}
    return insert.on_conflict_do_update(index_elements=["cluster", "first_round"], set_=longer)


@bulk(decisions)
def add_decisions(given: Given, on_postgres: bool) -> Executable:
    workload = select(pods.c.workload).where(*matching(pods, given, "uid")).correlate_except(pods).scalar_subquery()
    derived = {
        "workload": func.coalesce(workload, ""),
        "last_tried_ms": given["time_ms"].label("last_tried_ms"),
        "repeats": literal(0),
        "outcome_message": literal(""),
    }
    return insert_into(decisions, {**given, **derived}, on_postgres)


@bulk(decisions)
def _count_repeats(given: Given, _: bool) -> Executable:
    return (
        update(decisions)
        .where(*matching(decisions, given, "seq", "uid"))
        .values(repeats=decisions.c.repeats + given["repeats"], last_tried_ms=given["last_tried_ms"])
    )


class PreparedCommit:
    """Rows are encoded first, so that the transaction is short and never idle."""

    def __init__(self, commit: Commit, signer: Signer | None = None) -> None:
        dispatch.check_consecutive(commit.rounds)
        self._commit = commit
        self._rounds = [codec.round_row(round_) for round_ in commit.rounds]
        self._decisions = [
            codec.decision_row(one, round_.start.number, round_.start.time_ms)
            for round_ in commit.rounds
            for one in round_.decisions
        ]
        self._signed = [asdict(signer.sign(commit.rounds))] if signer and commit.rounds else []
        self._repeats = _repeats(commit.rounds)
        self._notes = Notes(commit.notes)
        self._commands = outbox.Changes(commit, commit.rounds[-1].start.time_ms if commit.rounds else wall_ms())

    def apply(self, session: Session, cluster: int) -> list[Outcome]:
        first_ordinal = self._compare_and_set(session, cluster)
        _add_rounds.run(session, cluster, self._rounds)
        _sign.run(session, cluster, self._signed)
        self._notes.apply_to_pods_and_nodes(session, cluster)  # first, as a decision copies its pod's workload
        add_decisions.run(session, cluster, self._decisions)
        _count_repeats.run(session, cluster, self._repeats)
        self._notes.apply_to_decisions(session, cluster)
        if self._rounds:
            session.announced.add("rounds")
        return self._commands.apply(session, cluster, first_ordinal)

    def _compare_and_set(self, session: Session, cluster: int) -> int:
        epoch, added = self._commit.epoch, len(self._commands.added)
        parameters: dict[str, Any] = {"key": cluster, "epoch": epoch, "issued": added}
        if self._rounds:
            times = [row["time_ms"] for row in self._rounds]
            parameters |= {
                "expected": self._rounds[0]["number"] - 1,
                "number": self._rounds[-1]["number"],
                "hash": self._rounds[-1]["hash"],
                "earliest": min(times),
                "latest": max(times),
                "slip": max(latest - time for latest, time in zip(accumulate(times, max), times, strict=True)),
            }
        issued: int | None = session.execute(_ADVANCE if self._rounds else _HOLD, parameters).scalar()
        if issued is None or not epoch:
            now = session.execute(select(_c.decider_epoch, _c.last_round).where(_c.id == cluster)).first()
            where = f"epoch {now[0]} and round {now[1]}" if now else "no such cluster"
            raise Fenced(f"a commit of the decider's epoch {epoch} does not follow on: the ledger has {where}")
        return issued - added


def _repeats(committed: Sequence[Round]) -> list[dict[str, Any]]:
    rows: dict[Repeat, dict[str, Any]] = {}
    for round_ in committed:
        for attempt in round_.attempts:
            if isinstance(attempt, Repeat):
                row = rows.setdefault(attempt, {"seq": attempt.seq, "uid": attempt.uid, "repeats": 0})
                row.update(repeats=row["repeats"] + 1, last_tried_ms=round_.start.time_ms)
    return list(rows.values())
