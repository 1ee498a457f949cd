"""Turning log records into sealed rounds. Nothing here waits, so a draft is always at a whole record."""

import re

from placelog.decider.aside import Reporter, as_unreadable
from placelog.decider.group_status import GroupStatuses
from placelog.engine import drain_invalid, evolve, next_round, run_round
from placelog.ledger.port import Commit
from placelog.ledger.restore import Restored
from placelog.model import facts
from placelog.model.commands import commands_for
from placelog.model.decisions import Attempt
from placelog.model.facts import FORMAT_VERSION, RESTORE_WAIT_MS, AnyBody, Fact, FactError, decode_fact, encode_fact
from placelog.model.pod import Pod
from placelog.model.rounds import Position, Round, seal
from placelog.runtime.clock import Clock

ROUND_BUDGET_MS = 50
RETRY_BUDGET_MS = 10  # once only retries are left, so that the next new pod does not wait behind them
_CLOCK_JITTER_MS = 2000
_COMMAND_ID = re.compile(r"[0-9]{1,18}-([0-9]{1,18})(\..*)?")


class Poisoned(Exception):
    """Folding a record in raised, so the state may be half changed and must be rebuilt."""

    def __init__(self, position: Position, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {error}"[:300])
        self.position = position


class Outranked(Exception):
    """The log shows that this epoch, or a later one, has been used by another decider."""

    def __init__(self, epoch: int) -> None:
        super().__init__(f"the log holds a fact of decider epoch {epoch}")
        self.epoch = epoch


class Draft:
    """The state ahead of the ledger, and what must be committed to bring the ledger level.

    `log` holds the log's bounds before the epoch was taken, and `poisoned` what each try at folding a record raised.
    """

    def __init__(
        self,
        restored: Restored,
        log: tuple[Position, Position],
        epoch: int,
        clock: Clock,
        poisoned: dict[Position, list[str]],
    ) -> None:
        self.restored, self.state = restored, restored.state
        self.position = self.state.round.position if self.state.round.number else log[0]
        self._log_end, self._epoch, self._clock, self._poisoned = log[1], epoch, clock, poisoned
        self.facts: list[bytes] = []
        self.rounds: list[Round] = []
        self.doubts: list[tuple[str, str]] = []
        self.has_news = False  # anything but heartbeats
        self.heartbeat_age_ms = self.state.feed.skew_ms  # of the latest, by our clock, when it was read
        self.after_retention = False  # records were deleted unread, and none of the watcher's has been read since
        self.breaks: list[str] = []  # logged once committed, as a deposed decider sees some that are not real
        self._doubted: set[str] = set()
        self._reporter = Reporter()
        self.group_statuses = GroupStatuses(self.state, epoch) if self.state.mode == "live" else None
        if self.state.was_read_in_part():
            self.note(facts.LogBreak("an older decider has read a newer watcher's facts only in part"))

    def fold(self, offset: int, raw: bytes) -> None:
        at = Position(self.position.incarnation, offset)
        errors = self._poisoned.get(at, [])
        if not errors:
            try:
                fact = decode_fact(raw)
            except FactError as error:
                errors = [str(error)]
        if errors:
            aside = self._reporter.set_aside(offset, errors[0])
            if len(errors) > 1 or (stand_in := as_unreadable(raw, aside.error)) is None:
                self.note(aside)  # if it was the watcher's, the hole forces a new sync
                return
            fact, raw = stand_in, encode_fact(stand_in)
        if fact.source != "watcher":
            self._look_for_a_restore(fact, at)
        elif self.after_retention:
            self._weigh_the_gap(fact)
        elif self.state.mode == "shadow" and (witness := self._binding_in(fact)):
            self.position = at
            self.close_round(max(fact.time_ms + self.state.feed.skew_ms, self.state.round.time_ms), 0, witness)
        try:
            self._evolve(fact, raw)
        except Exception as error:
            raise Poisoned(at, error) from error

    def note(self, body: AnyBody) -> None:
        """Fold in a fact that only the ledger will hold."""
        fact = Fact(FORMAT_VERSION, self._clock(), "decider", body, self._epoch)
        self._evolve(fact, encode_fact(fact))

    def note_restore(self, sign: str) -> None:
        # A shadow has sent no Binding to wait for.
        wait_ms = RESTORE_WAIT_MS if self.state.mode == "live" else 0
        if self._clock() >= self.state.feed.void_until_ms:
            self.note(facts.LogBreak(f"the ledger was restored: {sign}", self._clock() + wait_ms))

    def _evolve(self, fact: Fact, raw: bytes) -> None:
        last = self.state.feed.epoch, self.state.feed.seq
        evolve(self.state, fact)
        if self.group_statuses and (fact.source != "watcher" or (fact.epoch, fact.seq) > last):  # else a repeat
            self.group_statuses.observe(fact.body)
        self.facts.append(raw)
        if isinstance(fact.body, facts.Heartbeat):
            self.heartbeat_age_ms = self._clock() - fact.time_ms
        else:
            self.has_news = True
        if isinstance(fact.body, facts.LogBreak):
            self.breaks.append(fact.body.reason)
            self._doubt([(id_, "it was decided before records were lost") for id_ in self._unsettled()])

    def _look_for_a_restore(self, fact: Fact, at: Position) -> None:
        if fact.source == "decider":
            before_us = at.incarnation == self._log_end.incarnation and at.offset < self._log_end.offset
            if fact.epoch > self._epoch or (fact.epoch == self._epoch and before_us):
                raise Outranked(fact.epoch)
        if isinstance(fact.body, facts.Outcome):
            parts = _COMMAND_ID.fullmatch(fact.body.command_id)
            if parts and int(parts[1]) > self.state.seq:
                self.note_restore(f"it lacks command {fact.body.command_id[:50]}")

    def _weigh_the_gap(self, first: Fact) -> None:
        """A restored ledger has an outdated position too, and the other signs of that may have been deleted.

        That matters only if the gap ended so lately that a Binding may be on its way, and the services were restarted.
        """
        self.after_retention, feed = False, self.state.feed
        if first.epoch != feed.epoch and self._clock() - feed.skew_ms - first.time_ms < RESTORE_WAIT_MS:
            self.note_restore("so it may be, as the services were restarted and the log no longer shows what they did")

    def _binding_in(self, fact: Fact) -> tuple[str, str] | None:
        feed = self.state.feed
        if not isinstance(fact.body, facts.Upsert) or (fact.epoch, fact.seq) != (feed.epoch, feed.seq + 1):
            return None
        pod = fact.body.object
        if not isinstance(pod, Pod) or not pod.node or self.state.holdup(fact.time_ms + feed.skew_ms):
            return None
        known = self.state.pods.get(pod.uid)
        return (pod.uid, pod.node) if known is not None and not known.node else None

    def gather_doubts(self) -> None:
        self._doubt(drain_invalid(self.state))

    def _doubt(self, doubts: list[tuple[str, str]]) -> None:
        """Asking once is enough: the command is then withdrawn, or it is claimed and never can be."""
        if fresh := [doubt for doubt in doubts if doubt[0] not in self._doubted]:
            self.doubts += fresh
            self._doubted = self._doubted.intersection(self._unsettled()) | {id_ for id_, _ in fresh}

    def _unsettled(self) -> list[str]:
        placements = [held.decision_id for held in self.state.held.values()]
        return placements + [one.command_id for evictions in self.state.evicting.values() for one in evictions]

    def must_go_back(self, now_ms: int) -> bool:
        """Whether the last round is dated in the future. Our clock is not believed against the watcher's."""
        state = self.state
        is_earlier = now_ms < state.round.time_ms - _CLOCK_JITTER_MS
        return is_earlier and not state.feed.is_ahead_of(now_ms, state.config.stale_after_s)

    def close_round(self, now_ms: int, window: int, witness: tuple[str, str] | None = None) -> None:
        state = self.state
        if now_ms < state.round.time_ms and not self.must_go_back(now_ms):
            now_ms, window = state.round.time_ms, 0 if state.holdup(now_ms) else window
        start = next_round(state, self._epoch, now_ms, self.position, window, witness)
        attempts: list[Attempt] = []
        began_ms, exhausted = self._clock(), True
        for step in run_round(state, start):
            attempts += step
            spent_ms = abs(self._clock() - began_ms)
            if spent_ms > ROUND_BUDGET_MS or (spent_ms > RETRY_BUDGET_MS and not state.queue.has_ready(retry=False)):
                exhausted = False
                break
        sealed = seal(start, self.facts, attempts, exhausted, self.restored.last_hash)
        self.restored.passed(sealed)
        self.rounds.append(sealed)
        self.facts, self.has_news = [], False

    def take_commit(self) -> Commit:
        rounds, doubts = self.rounds, self.doubts
        self.rounds, self.doubts = [], []
        attempts = [attempt for sealed in rounds for attempt in sealed.attempts]
        commands = commands_for(attempts) if self.state.mode == "live" else []
        if self.group_statuses:
            commands += self.group_statuses.commands(commands, self._clock())
        return Commit(self._epoch, rounds, commands, self.state.drain_notes(), doubts)
