"""Retrying with backoff, with one log line for each distinct failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from placelog.runtime.errors import Unavailable

T = TypeVar("T")

_REMINDER_S = 60.0


class Backoff:
    def __init__(self, logger: logging.Logger, first_s: float = 0.1, most_s: float = 5.0) -> None:
        self._logger = logger
        self._first_s, self._most_s = first_s, most_s
        self._delay_s = first_s
        self._reported = ""
        self._quiet_s = 0.0

    async def failed(self, error: Exception) -> None:
        if str(error) != self._reported or self._quiet_s >= _REMINDER_S:
            self._reported, self._quiet_s = str(error), 0.0
            self._logger.warning("%s (retrying)", error)
        await asyncio.sleep(self._delay_s)
        self._quiet_s += self._delay_s
        self._delay_s = min(self._delay_s * 2, self._most_s)

    def succeeded(self) -> None:
        self._delay_s, self._reported = self._first_s, ""


async def until_available(call: Callable[[], Awaitable[T]], logger: logging.Logger) -> T:
    backoff = Backoff(logger)
    while True:
        try:
            return await call()
        except Unavailable as error:
            await backoff.failed(error)
