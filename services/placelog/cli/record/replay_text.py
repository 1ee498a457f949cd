"""Replay's results as text for people."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from placelog.cli.options import Format
from placelog.cli.output import print_json, print_line, print_note, print_table
from placelog.cli.record.replay_source import describe_range
from placelog.model.decisions import Asked, Attempt, Repeat
from placelog.query.words import count
from placelog.runtime.text import duration

if TYPE_CHECKING:
    from placelog.replay.compare import Comparison
    from placelog.replay.measures import QueueSide, Side
    from placelog.replay.signatures import Signatures
    from placelog.replay.verify import Difference, Verification

_CELL = 70


def print_verification(result: "Verification", of_ledger: bool = True) -> None:
    if result.first_difference is not None:
        _print_difference(result.first_difference)
    if result.order_from_record_rounds:
        rounds = count(result.order_from_record_rounds, "round")
        print_line(f"In {rounds} of an earlier release, the order in which pods were tried is taken from the record.")
    if result.signatures:
        _print_signatures(result.signatures)
    if result.timeouts:
        print_line(f"Taken from the record: {count(result.timeouts, 'attempt')} in which a plugin ran out of time.")
    if result.other_version_rounds:
        print_line(
            f"Not verified: {count(result.other_version_decisions, 'decision')} in "
            f"{count(result.other_version_rounds, 'round')} made by engine version "
            f"{', '.join(result.other_versions)}. Only a release with that engine can decide them again.",
            "yellow",
        )
    if not result.rounds and not result.mismatches:
        print_line("FAILED: nothing was verified.", "bold red")
        return
    summary = (
        f"{count(result.decisions, 'decision')} in rounds {result.first_round} to {result.last_round}, "
        f"{count(result.mismatches, 'mismatch', 'mismatches')}."
    )
    if result.passed:
        print_line(f"Verified {summary}", "bold green")
        print_line(f"The hash chain is whole, and ends in {result.last_hash}")
        if result.first_round > 1:
            print_line(f"The state before round {result.first_round} is taken on trust.", "yellow")
        if of_ledger:
            _print_tables(result)
        return
    print_line(f"FAILED: {summary}", "bold red")
    if not result.last_hash:
        print_line("The record is broken, so the rounds after the break were not checked.")
    elif result.first_difference and result.first_difference.cause.startswith(("a row", "the snapshot")):
        print_line(
            "The hash chain is whole. Keep a backup as evidence; placelog rebuild then mends what follows from it."
        )


def _print_signatures(found: "Signatures") -> None:
    for one in found.ranges:
        span = f"Rounds {one.first_round} to {one.last_round} of cluster {found.cluster}"
        print_line(f"{span} are signed by the key {one.key}, up to {one.until}.")
    if found.handovers:
        longest = max(found.handovers, key=lambda one: one.ms)
        print_line(
            f"The decider changed {count(len(found.handovers), 'time')}. The longest gap, of which the signatures say "
            f"nothing, is {duration(longest.ms)} from {longest.since}, after round {longest.after_round}."
        )


def _print_tables(result: "Verification") -> None:
    if (tables := result.tables) is None:
        print_line("Not checked: the derived tables, which takes every round up to the latest.", "yellow")
        return
    print_line(f"The tables that answers read agree with it in {count(tables.rows, 'row')}.")
    if tables.unchecked_rows or tables.inherited_pods:
        print_line(
            f"Not checked, as they precede round {result.first_round}: {count(tables.unchecked_rows, 'row')}, "
            f"and the past of {count(tables.inherited_pods, 'pod')}.",
            "yellow",
        )
    if tables.unfilled_rounds:
        rounds = count(tables.unfilled_rounds, "round")
        print_line(
            f"An earlier release stored {rounds} without requests, queues and changes; placelog rebuild adds them."
        )


def _print_difference(difference: "Difference") -> None:
    where = f", in round {difference.round}" if difference.round else ""
    print_line(f"First difference{where}: {difference.cause}.", "red")
    if difference.recorded or difference.recomputed:
        print_line(f"  recorded:    {_attempt(difference.recorded)}")
        print_line(f"  recomputed:  {_attempt(difference.recomputed)}")
    if difference.fields:
        print_line()
        rows = [(one.field, _value(one.recorded), _value(one.recomputed)) for one in difference.fields]
        print_table(["FIELD", "RECORDED", "RECOMPUTED"], rows)
    print_line()


def _attempt(attempt: Attempt | None) -> str:
    if attempt is None:
        return "nothing"
    if isinstance(attempt, Repeat):
        return f"the pod with UID {attempt.uid} stays pending as before"
    if isinstance(attempt, Asked):
        return f"{attempt.namespace}/{attempt.name} waits for {'default limits' if attempt.limits else 'extenders'}"
    where = f" on {attempt.node}" if attempt.node else ""
    return f"decision {attempt.id}, {attempt.pod} {attempt.result}{where}"


def _value(value: object) -> str:
    text = "-" if value is None else value if isinstance(value, str) and value else msgspec.json.encode(value).decode()
    return text if len(text) <= _CELL else text[: _CELL - 3] + "..."


def show_comparison(compared: "Comparison", output: Format) -> None:
    for warning in compared.warnings:
        print_note(f"placelog: {warning}")
    print_json(compared) if output is Format.json else print_comparison(compared)


def print_comparison(compared: "Comparison") -> None:
    span = describe_range(compared.first_round, compared.last_round, compared.since_ms, compared.until_ms)
    sides = (compared.recorded, compared.alternative)
    rows: list[list[str]] = []

    def row(label: str, cell: Callable[["Side"], str]) -> None:
        rows.append([label, *map(cell, sides)])

    def packing(resource: str) -> None:
        row(
            f"{resource} packing, average / end",
            lambda side: " / ".join(f"{use.packing.get(resource, 0):.0f}%" for use in (side.average, side.at_end)),
        )

    row("pods placed", lambda side: f"{side.placed:,}")
    row("pending at the end", lambda side: f"{side.pending:,}")
    row("deleted while pending", lambda side: f"{side.left_unplaced:,}")
    row("pods preempted", lambda side: f"{side.preemptions:,}")
    row("wait, median / p95 / longest", _waits)
    row("nodes in use, average / end", lambda side: f"{side.average.nodes_in_use:,} / {side.at_end.nodes_in_use:,.0f}")
    for resource in sorted({name for side in sides for use in (side.average, side.at_end) for name in use.packing}):
        packing(resource)
    print_line(f"Replayed {span}.")
    print_line(compared.conclusion, "bold")
    print_line()
    print_table(["", "REAL SCHEDULER" if compared.shadow else "RECORDED", "ALTERNATIVE"], rows)
    print_line()
    if any(side.waits.never_ran for side in sides):
        print_line(">= counts pods that never ran, as having waited until they were deleted or the range ended.")
        print_line()
    if compared.queues:
        _print_queues(compared)
    if compared.examples:
        print_table(
            ["POD", "WAS ON", "WOULD BE ON"],
            [
                (one.pod, one.recorded or "(pending)", one.alternative or f"(pending) {_cause(one.message)}")
                for one in compared.examples
            ],
        )
        if more := compared.moved + compared.only_recorded + compared.only_alternative - len(compared.examples):
            print_line(f"and {more:,} more; --examples N names more")
        print_line()
    print_line(
        f"{count(compared.moved, 'pod')} moved and {compared.same:,} stayed; {compared.only_recorded:,} placed only "
        f"in the record, {compared.only_alternative:,} only by the alternative.",
        "bold",
    )


def _print_queues(compared: "Comparison") -> None:
    rows = [
        [
            *(name, label, f"{side.placed:,}", f"{side.pending:,}", f"{side.left_unplaced:,}", f"{side.preemptions:,}"),
            *(_at_least(side, duration(side.mean_wait_ms)), _waits(side)),
        ]
        for one in compared.queues
        for name, label, side in (
            (one.queue or "(none)", "recorded", one.recorded),
            ("", "alternative", one.alternative),
        )
    ]
    print_table(["QUEUE", "", "PLACED", "PENDING", "DELETED", "PREEMPTED", "MEAN WAIT", "MEDIAN / P95 / LONGEST"], rows)
    print_line()


def _cause(message: str) -> str:
    """Without the part on preemption, which is long and seldom the point."""
    return message.partition(" no new claims to deallocate")[0]


def _waits(side: "Side | QueueSide") -> str:
    waits = side.waits
    return _at_least(side, " / ".join(map(duration, (waits.median_ms, waits.p95_ms, waits.longest_ms))))


def _at_least(side: "Side | QueueSide", waits: str) -> str:
    return f">= {waits}" if side.waits.never_ran else waits if side.placed else "-"
