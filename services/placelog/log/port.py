"""What the services need of a log. Methods raise Unavailable when it cannot be reached, and never hang."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from placelog.model.rounds import Position

MAX_RECORD_BYTES = 900_000  # under Kafka's default limit


class PositionLost(Exception):
    """The position is in another incarnation, was dropped by retention, or lies past the end."""


class Batch(NamedTuple):
    records: list[tuple[int, bytes]]  # offset, value; offsets may have gaps
    next: Position


class Log(Protocol):
    """One cluster's facts, in one order."""

    async def append(self, records: Sequence[bytes]) -> None:
        """Return once all are durable, in order. After Unavailable, any of them may have been stored."""

    async def read(self, position: Position, limit: int, wait_s: float) -> Batch:
        """Return the records from `position` on, as soon as there are any, or none after `wait_s`."""

    async def bounds(self) -> tuple[Position, Position]:
        """The position of the oldest record, and the position after the newest."""

    async def highest_epoch(self, source: str) -> int:
        """The highest epoch among that source's recent facts, or 0."""

    async def release(self, position: Position) -> None:
        """Records before this position are in the ledger; a log with no retention of its own may drop them."""

    async def close(self) -> None: ...
