"""Turning log records into sealed rounds. Nothing here waits, so a draft is always at a whole record."""

import logging

from msgspec.structs import replace

from placelog.engine.decide import decide
from placelog.engine.doubts import drain_doubts
from placelog.engine.evolve import evolve
from placelog.engine.plugins.registry import ENGINE_VERSION
from placelog.ledger.port import Commit
from placelog.ledger.restore import Restored
from placelog.model import facts
from placelog.model.commands import commands_for
from placelog.model.decisions import Attempt
from placelog.model.facts import FORMAT_VERSION, AnyBody, Fact, FactError, decode_fact, encode_fact
from placelog.model.pod import Pod
from placelog.model.rounds import Position, Round, RoundStart, seal
from placelog.runtime.clock import Clock

logger = logging.getLogger("placelog.decider")

ROUND_BUDGET_MS = 50


class Poisoned(Exception):
    """Folding a record in raised, so the state may be half changed and must be rebuilt."""

    def __init__(self, position: Position, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {error}"[:300])
        self.position = position


class Draft:
    """The state ahead of the ledger, and what must be committed to bring the ledger level."""

    def __init__(
        self, restored: Restored, position: Position, epoch: int, clock: Clock, poisoned: dict[Position, str]
    ) -> None:
        self.restored, self.state, self.position = restored, restored.state, position
        self._epoch, self._clock, self._poisoned = epoch, clock, poisoned
        self.facts: list[bytes] = []
        self.rounds: list[Round] = []
        self.doubts: list[tuple[str, str]] = []
        self.has_news = False  # anything but heartbeats
        self._complaint = ""

    def fold(self, offset: int, raw: bytes) -> None:
        at = Position(self.position.incarnation, offset)
        try:
            fact = decode_fact(raw)
        except FactError as error:
            self.note(self._set_aside(offset, str(error)))
            return
        if at in self._poisoned:
            fact = replace(fact, body=self._stand_in(fact, offset, self._poisoned[at]))
            raw = encode_fact(fact)
        if self.state.mode == "shadow" and (witness := self._binding_in(fact)):
            self.position = at
            self.close_round(fact.time_ms, 0, witness)
        try:
            evolve(self.state, fact)
        except Exception as error:
            raise Poisoned(at, error) from error
        self.facts.append(raw)
        self.has_news = self.has_news or not isinstance(fact.body, facts.Heartbeat)

    def note(self, body: AnyBody) -> None:
        """Fold in a fact that only the ledger will hold."""
        fact = Fact(FORMAT_VERSION, self._clock(), "decider", body, self._epoch)
        evolve(self.state, fact)
        self.facts.append(encode_fact(fact))
        self.has_news = True

    def _set_aside(self, offset: int, error: str) -> facts.SetAside:
        if error != self._complaint:
            self._complaint = error
            logger.warning("Set aside the log record at offset %d: %s", offset, error)
        return facts.SetAside(offset, error)

    def _stand_in(self, fact: Fact, offset: int, error: str) -> AnyBody:
        aside = self._set_aside(offset, error)
        if not isinstance(fact.body, facts.Upsert):
            return aside
        view = fact.body.object
        node = view.node if isinstance(view, Pod) else ""
        return facts.Unreadable(view.kind, view.uid, error, view.name, view.namespace, node)

    def _binding_in(self, fact: Fact) -> tuple[str, str] | None:
        feed = self.state.feed
        if not isinstance(fact.body, facts.Upsert) or (fact.epoch, fact.seq) != (feed.epoch, feed.seq + 1):
            return None
        pod = fact.body.object
        if not isinstance(pod, Pod) or not pod.node or self.state.holdup(fact.time_ms):
            return None
        known = self.state.pods.get(pod.uid)
        return (pod.uid, pod.node) if known is not None and not known.node else None

    def gather_doubts(self) -> None:
        self.doubts += drain_doubts(self.state)

    def close_round(self, now_ms: int, window: int, witness: tuple[str, str] | None = None) -> None:
        state = self.state
        now_ms = max(now_ms, state.round.time_ms)
        start = RoundStart(
            number=state.round.number + 1,
            epoch=self._epoch,
            time_ms=now_ms,
            position=self.position,
            engine=ENGINE_VERSION,
            config_hash=state.config.digest(),
            window=window,
            shadow=state.mode == "shadow",
            witness=witness,
        )
        evolve(state, start)
        attempts: list[Attempt] = []
        deadline_ms, exhausted = self._clock() + ROUND_BUDGET_MS, True
        for step in decide(state, now_ms):
            for attempt in step:
                evolve(state, attempt)
            attempts += step
            if self._clock() > deadline_ms:
                exhausted = False
                break
        sealed = seal(start, self.facts, attempts, exhausted, self.restored.last_hash)
        self.restored.passed(sealed)
        self.rounds.append(sealed)
        self.facts, self.has_news = [], False

    def take_commit(self) -> Commit:
        rounds, doubts = self.rounds, self.doubts
        self.rounds, self.doubts = [], []
        decisions = [decision for sealed in rounds for decision in sealed.decisions]
        commands = commands_for(decisions) if self.state.mode == "live" else []
        return Commit(self._epoch, rounds, commands, self.state.drain_notes(), doubts)
