"""Following the ledger, and publishing what each round decided and settled.

The topic's last event is the only cursor. Every publisher begins at or before it and skips nothing, so whatever
fails, and however many run, each event first appears in order.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, NoReturn

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge

from placelog.engine import State, enter_round, evolve
from placelog.ledger.entries import HistoryEntry
from placelog.ledger.restore import Restored, restore
from placelog.ledger.sql import SqlLedger
from placelog.ledger.writing.notes import parse_decision_id
from placelog.log.port import Log, PositionLost
from placelog.model.decisions import Decision
from placelog.model.facts import FactError
from placelog.model.notes import DecisionSettled, PodGone
from placelog.model.rounds import Position, Round
from placelog.runtime.errors import Damaged, NotFound, Unavailable
from placelog.runtime.retry import Backoff, until_available
from placelog.runtime.text import iso_time
from placelog.stream.events import DecisionEvent, Event, GapEvent, OutcomeEvent, Published, encode

logger = logging.getLogger("placelog.stream")

_POLL_S = 0.2
_BATCH_EVENTS = 1000
_GAPS = {
    "pruned": "Earlier rounds were pruned from the ledger, so their events may be missing.",
    "restored": "The ledger was restored or replaced, and lacks some earlier events. Those it has may come again.",
}


class _Settled(NamedTuple):
    note: DecisionSettled
    pod_exists: bool

    @property
    def id(self) -> str:
        return self.note.decision_id

    def stands(self, row: HistoryEntry) -> bool:
        """Whether the history took it. A Binding is noted twice, and anyone may annotate a pod with a decision's id."""
        note = self.note
        if (note.outcome, row.outcome) == ("bound", "rejected"):
            return row.uid == note.uid and self.pod_exists
        return (note.uid, note.outcome, note.time_ms) == (row.uid, row.outcome, row.settled_ms)


_Happened = list[tuple[Round, int, Decision | _Settled]]  # each with its place in its round


class StreamMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.level_at_s = time.monotonic()
        lag = Gauge("placelog_stream_lag_seconds", "Since the topic was last level with the ledger.", registry=registry)
        lag.set_function(lambda: time.monotonic() - self.level_at_s)
        self.events = Counter("placelog_stream_events", "Events published.", ["type"], registry=registry)
        for kind in ("decision", "outcome", "gap"):
            self.events.labels(kind)


class Stream:
    def __init__(self, ledger: SqlLedger, topic: Log, cluster: str, metrics: StreamMetrics) -> None:
        self._ledger, self._topic, self._cluster, self._metrics = ledger, topic, cluster, metrics
        self._restores = 0
        self._after = (0, 0)  # the round and place of the event that publishing resumed from
        self._gap: Literal["pruned", "restored"] | None = None  # to be told with the next round

    async def run(self) -> NoReturn:
        backoff = Backoff(logger, most_s=30)
        while True:
            try:
                restored = await self._resume()
                logger.info("Publishing from round %d", restored.state.round.number + 1)
                while True:
                    await self._catch_up(restored)
                    backoff.succeeded()
                    await asyncio.sleep(_POLL_S)
            except (Unavailable, Damaged, NotFound, FactError, PositionLost) as error:
                await backoff.failed(error)

    async def _resume(self) -> Restored:
        """From the latest event that is found in the ledger's chain, or else from the oldest round."""
        first = (await self._ledger.head()).first_round
        self._restores, self._after, self._gap = 0, (0, 0), None
        async for event in self._ever_earlier():
            restores, number, place = event.position
            if not self._gap:
                self._restores = restores
            if number < first:
                self._gap = self._gap or "pruned"
                break
            if [one.hash async for one in self._ledger.rounds(number, number)] == [event.round_hash]:
                self._after = number, place
                return await restore(self._ledger, number - 1)
            if not self._gap:
                self._restores, self._gap = restores + 1, "restored"
        return await restore(self._ledger, first - 1)

    async def _ever_earlier(self) -> AsyncIterator[Published]:
        """The topic's last event, then others at doubling distances."""
        first, end = await self._topic.bounds()
        back = 1
        while end.offset - back >= first.offset:
            batch = await self._topic.read(Position(end.incarnation, end.offset - back), 1, 0)
            with suppress(IndexError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # not one of ours
                yield msgspec.json.decode(batch.records[0][1], type=Published)
            back *= 2

    async def _catch_up(self, restored: Restored) -> None:
        asked_s, state = time.monotonic(), restored.state
        head = await until_available(self._ledger.head, logger)
        if head.last_round <= state.round.number and head.last_hash != restored.last_hash:
            raise Damaged(f"round {state.round.number} has left the ledger, as in a restore")
        happened: _Happened = []
        async for recorded in self._ledger.rounds(state.round.number + 1, head.last_round):
            restored.check_next(recorded)
            if self._gap:
                logger.warning(message := _GAPS[self._gap])
                # It goes before all of this round that is still to come.
                place = self._after[1] if self._after[0] == recorded.start.number else 0
                await self._publish([GapEvent(**self._stamp(recorded, place), cause=self._gap, message=message)])
                self._gap = None
            news = enumerate(_fold(state, recorded), 1)
            happened += [(recorded, at, one) for at, one in news if (recorded.start.number, at) > self._after]
            restored.passed(recorded)
            if len(happened) >= _BATCH_EVENTS:
                await self._publish(await self._events(happened))
                happened = []
        if happened:
            await self._publish(await self._events(happened))
        self._metrics.level_at_s = asked_s

    async def _events(self, happened: _Happened) -> list[Event]:
        ids = (parse_decision_id(one.id) for *_, one in happened)
        rows = {row.id: row for row in await self._ledger.entries({seq for _, seq in filter(None, ids)})}
        events: list[Event] = []
        for recorded, place, one in happened:
            stamp = self._stamp(recorded, place)
            if isinstance(one, Decision):
                if one.id not in rows:
                    raise Damaged(f"decision {one.id} has left the ledger")
                pod = _about(rows[one.id])
                events.append(DecisionEvent(**stamp, **pod, message=one.message, result=one.result, decision=one))
            elif (row := rows.get(one.id)) and one.stands(row):
                stamp["time"] = iso_time(one.note.time_ms)
                events.append(OutcomeEvent(**stamp, **_about(row), message=one.note.message, outcome=one.note.outcome))
        return events

    def _stamp(self, recorded: Round, place: int) -> dict[str, Any]:
        position, when = (self._restores, recorded.start.number, place), iso_time(recorded.start.time_ms)
        return {"cluster": self._cluster, "position": position, "round_hash": recorded.hash, "time": when}

    async def _publish(self, events: Sequence[Event]) -> None:
        await until_available(partial(self._topic.append, [encode(event) for event in events]), logger)
        for event in events:
            self._metrics.events.labels(event.__struct_config__.tag).inc()


def _fold(state: State, recorded: Round) -> list[Decision | _Settled]:
    """Outcomes are not in the record: folding in its facts gives them."""

    def settled() -> list[_Settled]:
        gone_at = {note.uid: at for at, note in enumerate(state.notes) if isinstance(note, PodGone)}
        found = [
            _Settled(note, state.pods.get(note.uid) is not None or at < gone_at.get(note.uid, 0))
            for at, note in enumerate(state.notes)
            if isinstance(note, DecisionSettled)
        ]
        state.notes.clear()
        return list(dict.fromkeys(found))

    enter_round(state, recorded)
    before = settled()
    for attempt in recorded.attempts:
        evolve(state, attempt)
    return [*before, *recorded.decisions, *settled()]


def _about(row: HistoryEntry) -> dict[str, Any]:
    return {key: getattr(row, key) for key in ("id", "namespace", "name", "uid", "workload", "node")}
