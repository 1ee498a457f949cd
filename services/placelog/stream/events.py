"""The records of the decision stream. schemas/stream.schema.json is generated from these."""

from typing import Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from placelog.log.port import MAX_RECORD_BYTES
from placelog.model.decisions import Decision, Explanation
from placelog.model.notes import Settlement


class _Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    cluster: str
    position: tuple[int, int, int]  # ledger restores so far, round, place in the round
    round_hash: str
    time: str


class _OfPod(_Event, frozen=True, kw_only=True):
    id: str
    namespace: str
    name: str
    uid: str
    workload: str
    node: str
    message: str


class DecisionEvent(_OfPod, frozen=True, kw_only=True, tag="decision"):
    """A new row of the history. `truncated` means that `decision` lacks its explanation and victims, for their size."""

    result: str
    decision: Decision
    truncated: bool = False


class OutcomeEvent(_OfPod, frozen=True, kw_only=True, tag="outcome"):
    """What became of the placement with this `id`. A later outcome replaces an earlier one."""

    outcome: Settlement


class GapEvent(_Event, frozen=True, kw_only=True, tag="gap"):
    """Rounds were pruned before they were published, or published ones were lost in a restore of the ledger."""

    cause: Literal["pruned", "restored"]
    message: str


Event: TypeAlias = DecisionEvent | OutcomeEvent | GapEvent


def encode(event: Event) -> bytes:
    raw = msgspec.json.encode(event)
    if len(raw) > MAX_RECORD_BYTES and isinstance(event, DecisionEvent):
        brief = replace(event.decision, explanation=Explanation(), victims=())
        return msgspec.json.encode(replace(event, decision=brief, truncated=True))
    return raw


class Published(msgspec.Struct, frozen=True):
    """What resuming needs of an event, whichever release wrote it."""

    position: tuple[int, int, int]
    round_hash: str
