"""What a ledger's tables should hold, from its own rounds, and where they hold something else."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from sqlalchemy import Table, func, select

from placelog.engine import ENGINE_VERSIONS, SnapshotError, contents, load_state
from placelog.ledger.databases.database import Session
from placelog.ledger.derived.earlier import Sightings, added_columns
from placelog.ledger.derived.rows import Row, Rows
from placelog.ledger.derived.scratch import Scratch
from placelog.ledger.format.tables import clusters, decisions, metadata, pods, rounds, snapshots
from placelog.ledger.reading import journal
from placelog.model.facts import VIEW_VERSION
from placelog.model.rounds import Round
from placelog.runtime.errors import BadInput, Damaged, NotFound

DERIVED = [table for table in metadata.sorted_tables if table.info.get("derived", True)]

_CLOCKS_MS = 10_000  # by which the services' clocks may differ before the decider notes it
# Of a pod that is older than the first round, the state then tells these. Other columns tell of its past.
_OF_THE_STATE = (
    *("uid", "namespace", "name", "labels", "scheduler_name", "created_ms", "node", "gone_ms", "gone_reason"),
    *("queue", "cpu_milli", "memory_bytes", "disruption"),
)


class Fault(NamedTuple):
    table: Table
    stored: Row | None
    expected: Row | None


class Expected:
    """Follows a ledger into a scratch one. With `in_full` it has what earlier releases left out, too."""

    def __init__(self, scratch: Scratch, session: Session, cluster: int, in_full: bool) -> None:
        self._scratch, self._cluster, self._in_full = scratch, cluster, in_full
        self._cut, self._seq = scratch.base.number, scratch.restored.state.seq
        self._slack_ms = _CLOCKS_MS + max(0, -scratch.restored.state.feed.skew_ms)
        head, r = self.head(session), rounds.c
        skipped = select(func.max(r.time_ms)).where(
            r.cluster == cluster, r.number.between(head["first_round"], self._cut)
        )
        self._cut_ms = max(scratch.base.time_ms, session.execute(skipped).scalar() or 0) + self._slack_ms
        self._added_to_pods = added_columns(pods) or {}
        self._inherited = {row["uid"]: row for row in self.derived(pods)}
        self.full_from: int | None = head["derived_from_round"]
        self._is_stripped = in_full or (self.full_from is not None and self.full_from <= self._cut + 1)
        if not self._is_stripped:
            scratch.wants = Sightings(scratch.restored.state).was_noted
        self.rows = self.unchecked_rows = 0
        self.wrong_snapshots: list[int] = []

    def head(self, session: Session) -> Row:
        return session.execute(select(clusters).where(clusters.c.id == self._cluster)).one()._asdict()

    def stored(self, session: Session, table: Table) -> Rows:
        return Rows(session, self._cluster, table)

    def derived(self, table: Table) -> Rows:
        return Rows(self._scratch.session, self._scratch.cluster, table)

    def follow(self, session: Session, pages: int | None = None) -> bool:
        """Take in the ledger's later rounds, or some pages of them. Returns whether more are waiting."""
        head, scratch = self.head(session), self._scratch
        if self.full_from is None and (head["derived_from_round"] or 0) > scratch.last_round:
            self.full_from = head["derived_from_round"]  # the decider has been upgraded meanwhile
        if head["derived_from_round"] != self.full_from and not self._in_full:
            raise NotFound("the ledger was rebuilt while it was being read; run again")
        while scratch.last_round < head["last_round"]:
            if pages == 0:
                return True
            pages, first = pages and pages - 1, scratch.last_round + 1
            page = journal.read_page(session, self._cluster, first, head["last_round"])
            if page is None or page.first_kept > first:
                if self.head(session)["first_round"] > first:
                    raise NotFound(f"round {first} was pruned while it was being read; run again")
                raise Damaged(f"round {first} is missing from the record")
            among = snapshots.c.cluster == self._cluster, snapshots.c.round.between(first, page.rows[-1].number)
            saved = set(session.execute(select(snapshots.c.round).where(*among)).scalars())
            for recorded in page.rounds():
                self._add(recorded, head["mode"])
                if scratch.last_round in saved:
                    self._pass_snapshot(session)
        if scratch.restored.last_hash != head["last_hash"]:
            raise Damaged(f"round {head['last_round']} is not the one that was committed")
        return False

    def _add(self, recorded: Round, mode: str) -> None:
        start = recorded.start
        if start.engine not in ENGINE_VERSIONS or start.view > VIEW_VERSION:
            raise BadInput(f"round {start.number} was made by a release that this one does not know; upgrade placelog")
        if start.shadow != (mode == "shadow"):
            raise Damaged(f"{clusters.name} says that the cluster is {mode}, but round {start.number} does not")
        if start.number == self.full_from:
            self._strip()
        if start.view and not self._is_stripped:
            raise Damaged(f"{clusters.name} says that a release before 0.4.0 made round {start.number}, but none did")
        self._scratch.add(recorded)

    def _pass_snapshot(self, session: Session) -> None:
        restored = self._scratch.restored
        in_part = restored.state.was_read_in_part()
        if (in_part or self._in_full) and (saved := journal.snapshot(session, self._cluster, self._scratch.last_round)):
            try:
                state = load_state(saved.data)
            except SnapshotError:
                state = None
            if state and in_part and state.round == restored.state.round:
                restored.state = state  # an upgraded decider began from here
            start = restored.state.round
            labels = saved.round_hash, saved.time_ms, saved.position
            is_right = state and contents(state) == contents(restored.state)
            if not is_right or labels != (restored.last_hash, start.time_ms, start.position):
                self.wrong_snapshots.append(saved.round)

    def _strip(self) -> None:
        """Leave what a release before 0.4.0 and then the migrations would have left."""
        if self._is_stripped:
            return
        self._is_stripped, self._scratch.wants, session = True, None, self._scratch.session
        with self._scratch.writing():
            for table in DERIVED:
                if (added := added_columns(table)) is None:
                    session.execute(table.delete())
                elif added:
                    session.execute(table.update().values(added))

    def faults(self, session: Session) -> Iterator[Fault]:
        """The session must see one moment throughout."""
        self.follow(session)
        self._strip()
        head = self.head(session)
        if head["first_round"] - 1 > self._cut:  # it has been pruned meanwhile
            base = journal.snapshot(session, self._cluster, head["first_round"] - 1)
            self._cut, self._cut_ms = head["first_round"] - 1, (base.time_ms if base else 0) + self._slack_ms
        if (expected := self.expected_head(head)) != head:
            yield Fault(clusters, head, expected)
        ahead = snapshots.c.cluster == self._cluster, snapshots.c.round > head["last_round"]
        for number in session.execute(select(snapshots.c.round).where(*ahead)).scalars().all():
            self.wrong_snapshots.append(number)
            yield Fault(snapshots, {"round": number}, None)
        for table in DERIVED:
            stored = self.stored(session, table)
            yield from (self._list_faults if stored.is_list else self._keyed_faults)(table, stored)

    def expected_head(self, head: Row) -> Row:
        ours = self._scratch.session.execute(select(clusters.c.latest_ms, clusters.c.clock_slip_ms)).one()._asdict()
        # Rounds before the first may have raised them.
        return head | {
            name: max(value, head[name]) if self._scratch.base.number else value for name, value in ours.items()
        }

    def _keyed_faults(self, table: Table, stored: Rows) -> Iterator[Fault]:
        derived, key, matched = self.derived(table), stored.key, 0
        for page in stored.pages():
            ours = derived.find([row[key] for row in page])
            matched += len(ours)
            self.rows += len(ours)
            for row in page:
                if (expected := self.expected_row(table, row, ours.get(row[key]))) != row:
                    yield Fault(table, row, expected)
                elif row[key] not in ours:
                    self.unchecked_rows += 1
        if matched < derived.count():
            for page in derived.pages():
                theirs = stored.find([row[key] for row in page])
                for row in page:
                    if row[key] not in theirs and self.expected_row(table, None, row):
                        yield Fault(table, None, row)

    def _list_faults(self, table: Table, stored: Rows) -> Iterator[Fault]:
        """Only the first, as a row that was added or deleted shifts all that follow."""
        total, compared = stored.count(), 0
        for theirs, ours in zip_longest(self.after_the_cut(stored), self.after_the_cut(self.derived(table))):
            expected = ours and ours | ({"id": theirs["id"]} if theirs else {})
            if theirs != expected:
                yield Fault(table, theirs, expected)
                return
            compared += 1
        self.rows += compared
        self.unchecked_rows += total - compared

    def after_the_cut(self, rows: Rows) -> Iterator[Row]:
        return (row for row in rows if not self._precedes_cut(row))

    def _precedes_cut(self, row: Row) -> bool:
        """Then no round may tell of it, and pruning may have dropped it."""
        number, time_ms = row.get("round", row.get("number")), row.get("gone_ms", row.get("time_ms"))
        is_early = number is None or (isinstance(number, int) and number <= self._cut)
        return bool(self._cut) and is_early and isinstance(time_ms, int) and time_ms <= self._cut_ms

    def expected_row(self, table: Table, stored: Row | None, derived: Row | None) -> Row | None:
        """What should be stored. Where the rounds cannot tell, that is what is stored."""
        if stored is None:
            return None if derived is None or self._precedes_cut(derived) else derived
        if derived is None:
            is_older = self._precedes_cut(stored) and not (table is decisions and stored["seq"] > self._seq)
            return stored if is_older else None
        if derived == stored:
            return stored
        expected = dict(derived)
        if table is pods and (opening := self._inherited.get(stored["uid"])):
            unchanged = (name for name in stored if derived[name] == opening[name])
            expected |= {name: stored[name] for name in unchanged if self._is_of_the_past(stored, name)}
        elif table is decisions and self._scratch.base.number:
            uid = derived["uid"]
            if uid in self._inherited or not self.derived(pods).find([uid]):
                expected["workload"] = stored["workload"]  # it was copied from a row of the past
        return expected

    def _is_of_the_past(self, pod: Row, name: str) -> bool:
        value: Any = pod[name]
        added = self._added_to_pods
        if name in added and value == added[name] and pod["cpu_milli"] is None:  # as an earlier release left it
            return not self._in_full and self.full_from != 1
        is_later = name.endswith("_ms") and value is not None and not (isinstance(value, int) and value <= self._cut_ms)
        return name not in _OF_THE_STATE and not is_later
