"""Verification: decide every recorded round again, compare, then fold in what was recorded."""

from msgspec import Struct

from placelog.engine import (
    ENGINE_VERSION,
    ENGINE_VERSIONS,
    SnapshotError,
    State,
    apply_attempts,
    contents,
    enter_round,
    load_state,
    recompute,
)
from placelog.ledger.derived.checking import TablesChecked, check_tables
from placelog.ledger.derived.expected import Fault
from placelog.ledger.restore import Recording, Restored, folding
from placelog.ledger.sql import SqlLedger
from placelog.model.decisions import Attempt, Decision
from placelog.model.rounds import Round, Snapshot
from placelog.plugins.loading import load_plugins
from placelog.plugins.time_limit import patience
from placelog.replay.differences import FieldDifference, differing_fields
from placelog.replay.signatures import SignatureCheck, Signatures
from placelog.replay.span import TimedRecording, raise_if_pruned, state_after
from placelog.runtime.errors import Damaged

_NAMING = ("id", "seq", "number", "round", "kind", "namespace", "name", "uid", "node")


class Difference(Struct):
    round: int  # 0 for a row that belongs to none
    cause: str
    recorded: Attempt | None = None
    recomputed: Attempt | None = None
    fields: list[FieldDifference] = []


class Verification(Struct):
    decisions: int = 0  # decided again and compared
    mismatches: int = 0  # differing attempts and snapshots, and breaks in the record
    rounds: int = 0
    repeats: int = 0
    first_round: int = 0
    last_round: int = 0
    # A release that this one does not know made these, so they were folded in but not verified.
    other_version_rounds: int = 0
    other_version_decisions: int = 0
    other_versions: list[str] = []
    first_difference: Difference | None = None
    snapshots: int = 0  # compared with the replayed state
    last_hash: str = ""  # of the last round, if the chain holds that far
    passed: bool = False
    order_from_record_rounds: int = 0  # of `rounds`: an earlier engine's, where the record said which pod was next
    timeouts: int = 0  # attempts taken from the record, as a plugin ran out of time
    tables: TablesChecked | None = None  # if a ledger was verified up to its latest round
    signatures: Signatures | None = None  # if keys were given

    def differs(self, difference: Difference) -> None:
        self.mismatches += 1
        self.first_difference = self.first_difference or difference


async def verify(
    source: TimedRecording, first: int | None = None, last: int | None = None, signed: SignatureCheck | None = None
) -> Verification:
    """With `signed`, it goes on to the end of the signature that covers the last round."""
    head = await source.head()
    first = head.first_round if first is None else max(first, head.first_round)
    to_the_end = last is None or last >= head.last_round
    last = head.last_round if last is None else min(last, head.last_round)
    result = Verification(first_round=first, last_round=last)
    if first > last:
        return result
    at = first
    if signed:
        result.signatures = signed.result
        last, unsigned = signed.begin(await source.signatures(first), first, last, to_the_end)
        result.last_round = last
        for number, cause in unsigned:
            result.differs(Difference(number, cause))
    try:
        saved = await _snapshot_rounds(source, first, last)
        restored = await state_after(source, first - 1)
        if (base := await source.snapshot(first - 1)) and base.round == first - 1:
            _verify_labels(restored, base, result)
        async for recorded in source.rounds(first, last):
            with folding(at):
                _verify_round(restored, recorded, result)
            for cause in signed.faults_in(recorded) if signed else ():
                result.differs(Difference(at, cause))
            if at in saved and (snapshot := await source.snapshot(at)) and snapshot.round == at:
                with folding(at):
                    _verify_snapshot(restored, snapshot, result)
            at += 1
        if at <= last:
            raise Damaged(f"round {at} is missing from the record")
        at = last
        await _check_end(source, last, restored.last_hash, head.last_hash if last == head.last_round else None)
        result.last_hash = restored.last_hash
        if isinstance(source, SqlLedger) and to_the_end and not result.other_version_rounds:
            result.tables = await check_tables(source, first, lambda fault: result.differs(_row_difference(fault)))
    except Damaged as error:  # the state is unknown from here on, so nothing later can be judged
        await raise_if_pruned(source, at)
        if result.first_difference is None or str(error) not in result.first_difference.cause:
            result.differs(Difference(at, str(error)))
    result.passed = result.rounds > 0 and not result.mismatches
    return result


async def _snapshot_rounds(source: Recording, first: int, last: int) -> set[int]:
    numbers = set()
    while (snapshot := await source.snapshot(last)) is not None and snapshot.round >= first:
        numbers.add(snapshot.round)
        last = snapshot.round - 1
    return numbers


async def _check_end(source: Recording, last: int, last_hash: str, committed: str | None) -> None:
    """Only what follows a round shows whether it was sealed anew."""
    if committed is None:
        async for following in source.rounds(last + 1, last + 1):
            committed = following.previous_hash
    if committed not in (None, last_hash):
        raise Damaged(f"round {last} is not the one that was committed: the hash chain is broken after it")


def _verify_round(restored: Restored, recorded: Round, result: Verification) -> None:
    state, start = restored.state, recorded.start
    damage = None
    try:
        restored.check_next(recorded)
    except Damaged as error:
        if start.number != state.round.number + 1:
            raise
        damage = error  # raised after comparing, which can name the altered decision
    try:
        enter_round(state, recorded)
        if start.engine in ENGINE_VERSIONS:
            result.rounds += 1
            result.order_from_record_rounds += start.engine != ENGINE_VERSION
            _compare(state, recorded, result, f"{damage}; " if damage else "")
        else:
            result.other_version_rounds += 1
            result.other_version_decisions += len(recorded.decisions)
            result.other_versions = sorted({*result.other_versions, start.engine})
            apply_attempts(state, recorded.attempts)
    finally:
        if damage:  # it is also the cause of whatever else went wrong
            raise damage
    restored.passed(recorded)


def _compare(state: State, recorded: Round, result: Verification, context: str) -> None:
    if recorded.attempts:
        load_plugins(state.config)
    with patience():
        for theirs, ours, timed_out in recompute(state, recorded):
            if timed_out:
                result.timeouts += 1
                continue
            result.decisions += isinstance(theirs, Decision)
            result.repeats += theirs is not None and not isinstance(theirs, Decision)
            if ours != theirs:
                cause = "the engine decides otherwise" if ours else "the engine does not make this attempt"
                cause = cause if theirs else "the engine makes an attempt that is not on record"
                fields = differing_fields(theirs, ours) if type(ours) is type(theirs) else []
                result.differs(Difference(recorded.start.number, context + cause, theirs, ours, fields))


def _verify_snapshot(restored: Restored, snapshot: Snapshot, result: Verification) -> None:
    """Snapshots are outside the hash chain, yet a restarted decider and a pruned record rest on them."""
    number = snapshot.round
    _verify_labels(restored, snapshot, result)
    try:
        stored = load_state(snapshot.data)
    except SnapshotError as error:
        result.differs(Difference(number, f"after round {number}, {error}"))
        return
    folded = restored.state
    if (folded.round.engine not in ENGINE_VERSIONS or folded.was_read_in_part()) and stored.round == folded.round:
        restored.state = stored  # that version may have folded otherwise, and an upgraded decider began from here
        return
    result.snapshots += 1
    if fields := differing_fields(contents(stored), contents(restored.state)):
        cause = f"the snapshot after round {number} is not the state that the rounds lead to"
        result.differs(Difference(number, cause, fields=fields))


def _verify_labels(restored: Restored, snapshot: Snapshot, result: Verification) -> None:
    start = restored.state.round
    expected = Snapshot(start.number, restored.last_hash, start.time_ms, start.position, snapshot.data)
    if fields := differing_fields(snapshot, expected):
        cause = f"the snapshot after round {snapshot.round} is not labelled as that round is"
        result.differs(Difference(snapshot.round, cause, fields=fields))


def _row_difference(fault: Fault) -> Difference:
    row = fault.stored or fault.expected or {}
    names = ", ".join(f"{key} {row[key]}" for key in _NAMING if row.get(key))
    what = f"a row of {fault.table.name} ({names[:400]})"
    if fault.stored and fault.expected:
        cause, fields = f"{what} is not what the rounds lead to", differing_fields(fault.stored, fault.expected)
    else:
        cause, fields = f"{what} {'follows from no round' if fault.stored else 'is missing'}", []
    number = row.get("round", row.get("number"))
    return Difference(number if isinstance(number, int) else 0, cause, fields=fields)
