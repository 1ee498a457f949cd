"""Limits on requests: how many at once, who goes first, and how often."""

import asyncio
from collections import deque

_BACKGROUND_EVERY = 8


class Slots:
    """Urgent requests go first. The others get every eighth turn, and never more than half of the slots."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._free_for_background = max(1, count // 2)
        self._urgent: deque[asyncio.Future[None]] = deque()
        self._background: deque[asyncio.Future[None]] = deque()
        self._passed_over = 0

    async def acquire(self, urgent: bool) -> None:
        turn = asyncio.get_running_loop().create_future()
        (self._urgent if urgent else self._background).append(turn)
        self._grant()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(urgent)
            raise

    def release(self, urgent: bool) -> None:
        self._free += 1
        self._free_for_background += not urgent
        self._grant()

    def _grant(self) -> None:
        while self._free:
            background_ready = bool(self._background and self._free_for_background)
            if self._urgent and not (background_ready and self._passed_over >= _BACKGROUND_EVERY - 1):
                turn = self._urgent.popleft()
                if turn.cancelled():
                    continue
                self._passed_over += background_ready
            elif background_ready:
                turn = self._background.popleft()
                if turn.cancelled():
                    continue
                self._passed_over = 0
                self._free_for_background -= 1
            else:
                return
            self._free -= 1
            turn.set_result(None)


class Pacer:
    """Lets callers through in order, at no more than a given rate."""

    def __init__(self, per_second: float) -> None:
        self._gap_s = 1 / per_second
        self._line = asyncio.Lock()

    async def turn(self) -> None:
        async with self._line:
            await asyncio.sleep(self._gap_s)
