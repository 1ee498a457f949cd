"""Rounds and decisions to rows, and back exactly."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec
from sqlalchemy import Row

from placelog.ledger.format import blobs
from placelog.ledger.format.text import shorten
from placelog.model.allocations import Allocations
from placelog.model.base import Record
from placelog.model.decisions import Actual, Asked, Attempt, Decision, Explanation, Repeat, Victim
from placelog.model.gpu import GpuShare
from placelog.model.rounds import Round, RoundStart
from placelog.model.storage import VolumeChoice
from placelog.runtime.errors import Damaged

AnyRow: TypeAlias = Row[*tuple[Any, ...]]

_KEYS = ("uid", "namespace", "name", "node")
_COLUMNS = ("seq", "epoch", "scheduler_name", "result", "message", *_KEYS)
_FIRST_OUTCOME = {"placed": "binding", "nominated": "preempting"}


class _Detail(Record, frozen=True):
    """The fields of a Decision that have no column."""

    explanation: Explanation = Explanation()
    victims: tuple[Victim, ...] = ()
    volumes: tuple[VolumeChoice, ...] = ()
    group: str = ""
    actual: Actual | None = None
    overlong: dict[str, str] | None = None  # in full, the values that their columns hold shortened
    via: str = ""
    gpus: tuple[GpuShare, ...] = ()
    other_allocations: Allocations = ()
    nominates: bool = False
    may_hold: bool = False


class Header(Record, frozen=True, array_like=True):
    start: RoundStart
    attempts: tuple[int | Repeat | Asked, ...]  # a number stands for the decision with that seq
    exhausted: bool
    previous_hash: str


_DETAIL_FIELDS = tuple(field for field in Decision.__struct_fields__ if field not in _COLUMNS)
_encode = msgspec.json.Encoder().encode
_detail_decoder = msgspec.json.Decoder(_Detail)
_header_decoder = msgspec.json.Decoder(Header)
_facts_decoder = msgspec.msgpack.Decoder(tuple[bytes, ...])


def decision_row(decision: Decision, round_number: int, time_ms: int) -> dict[str, Any]:
    row = {column: getattr(decision, column) for column in _COLUMNS}
    overlong = {key: row[key] for key in _KEYS if shorten(row[key]) != row[key]}
    detail = _Detail(**{field: getattr(decision, field) for field in _DETAIL_FIELDS}, overlong=overlong or None)
    return row | {
        "round": round_number,
        "time_ms": time_ms,
        "outcome": _FIRST_OUTCOME.get(decision.result, decision.result),
        "detail": blobs.pack(_encode(detail), blobs.DEFLATE_DETAIL),
    }


def decision_of(row: AnyRow) -> Decision:
    try:
        detail = _detail_decoder.decode(blobs.unpack(row.detail))
    except (ValueError, msgspec.DecodeError) as error:
        raise Damaged(f"decision {row.epoch}-{row.seq} of round {row.round} cannot be read: {error}") from None
    fields = {column: getattr(row, column) for column in _COLUMNS}
    for key, whole in (detail.overlong or {}).items():
        if fields.get(key) == shorten(whole):
            fields[key] = whole
    return Decision(**fields, **{field: getattr(detail, field) for field in _DETAIL_FIELDS})


def round_row(round_: Round) -> dict[str, Any]:
    attempts = tuple(attempt.seq if isinstance(attempt, Decision) else attempt for attempt in round_.attempts)
    header = Header(round_.start, attempts, round_.exhausted, round_.previous_hash)
    return {
        "number": round_.start.number,
        "time_ms": round_.start.time_ms,
        "fact_count": len(round_.facts),
        "attempt_count": len(attempts),
        "hash": round_.hash,
        "header": blobs.pack(_encode(header), blobs.DEFLATE_ROUND),
        "facts": blobs.pack(msgspec.msgpack.encode(round_.facts), blobs.DEFLATE_ROUND),
    }


def header_of(row: AnyRow) -> Header:
    try:
        header = _header_decoder.decode(blobs.unpack(row.header))
    except (ValueError, msgspec.DecodeError) as error:
        raise Damaged(f"round {row.number} cannot be read: {error}") from None
    start = msgspec.structs.replace(header.start, number=row.number, time_ms=row.time_ms)
    return msgspec.structs.replace(header, start=start)


def round_of(row: AnyRow, header: Header, decision_rows: Mapping[int, AnyRow]) -> Round:
    """Every hashed value that has a column is taken from it, so that an edit to the column breaks the hash."""
    try:
        facts = _facts_decoder.decode(blobs.unpack(row.facts))
    except (ValueError, msgspec.DecodeError) as error:
        raise Damaged(f"the facts of round {row.number} cannot be read: {error}") from None
    attempts: list[Attempt] = []
    for attempt in header.attempts:
        if not isinstance(attempt, int):
            attempts.append(attempt)
        elif (stored := decision_rows.get(attempt)) and (stored.round, stored.time_ms) == (row.number, row.time_ms):
            attempts.append(decision_of(stored))
    return Round(header.start, facts, tuple(attempts), header.exhausted, header.previous_hash, row.hash)
