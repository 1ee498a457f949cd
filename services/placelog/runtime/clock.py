"""Wall-clock time. Services take a Clock and wait only through asyncio, so they also run on virtual time."""

import time
from collections.abc import Callable
from typing import TypeAlias

Clock: TypeAlias = Callable[[], int]


def wall_ms() -> int:
    return time.time_ns() // 1_000_000
