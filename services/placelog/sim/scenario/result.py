"""What a run gives: the JSON of `scenario run`, the sandbox's answer and a Scenario's status."""

from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

Phase: TypeAlias = Literal["Pending", "Running", "Paused", "Succeeded", "Failed"]
FINAL_PHASES = ("Paused", "Succeeded", "Failed")
MAX_STATUS_BYTES = 128 * 1024
_MAX_MESSAGE_CHARS = 1000


class Event(Struct, frozen=True, omit_defaults=True):
    step: int
    action: str  # create, patch, delete, done, placed, pending, preempted, refused or stuck
    kind: str = ""
    name: str = ""  # NAMESPACE/NAME
    node: str = ""
    message: str = ""
    id: str = ""  # of the operation, if it has one


class Verdict(Struct, frozen=True):
    id: str
    step: int
    met: bool
    expected: str
    found: str


class Counts(Struct, frozen=True):
    placed: int = 0
    pending: int = 0
    preempted: int = 0
    met: int = 0
    unmet: int = 0


class Result(Struct, frozen=True):
    phase: Phase
    message: str = ""
    step: int = 0  # the last that was begun
    counts: Counts = Counts()
    expectations: list[Verdict] = []
    placements: dict[str, str] = {}
    pending: dict[str, str] = {}
    preempted: list[str] = []
    timeline: list[Event] = []
    notes: list[str] = []
    truncated: bool = False  # the lists are cut short; `counts` never is


def bounded(result: Result, max_bytes: int = MAX_STATUS_BYTES) -> Result:
    """The longest lists are cut first, and unmet expectations are kept before met ones."""
    result = replace(result, message=result.message[:_MAX_MESSAGE_CHARS])
    keep = max_bytes // 32
    while len(msgspec.json.encode(result)) > max_bytes:
        result = replace(
            result,
            expectations=sorted(result.expectations, key=lambda verdict: verdict.met)[:keep],
            placements=dict(list(result.placements.items())[:keep]),
            pending=dict(list(result.pending.items())[:keep]),
            preempted=result.preempted[:keep],
            timeline=result.timeline[:keep],
            notes=result.notes[:keep],
            truncated=True,
        )
        keep = keep * 3 // 4
    return result
