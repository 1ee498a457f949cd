"""Whether this process makes progress. Written by the event loop, and read by the probes' and Leases' threads."""

import asyncio
import time
from collections.abc import Callable

# Above the longest that one call to a dead server takes, with its backoff: an outage must not look like a hang.
STUCK_S = 120.0
BLOCKED_S = 60.0  # no single step takes this long


class Health:
    def __init__(self, now_s: Callable[[], float] = time.monotonic) -> None:
        self.now_s = now_s
        self._loop_s = now_s()
        self._leaders: dict[str, float] = {}  # by role: when its loop last came round
        self.waiting_for = "waiting for the log and the ledger"  # empty once the process could lead

    def tick(self) -> None:
        """The event loop is running."""
        self._loop_s = self.now_s()

    async def keep_ticking(self) -> None:
        while True:
            self.tick()
            await asyncio.sleep(1)

    def leads(self, role: str) -> bool:
        return role in self._leaders

    def lead(self, role: str) -> None:
        self._leaders[role] = self.now_s()

    def stand_by(self, role: str) -> None:
        self._leaders.pop(role, None)

    def pulse(self, role: str) -> None:
        """The role's loop came round. Finding a server down counts, as a restart would not mend that."""
        if self.leads(role):
            self._leaders[role] = self.now_s()

    def stuck(self) -> str:
        """Why the process should be restarted, or nothing."""
        return next(filter(None, map(self.unfit_to_lead, ("", *self._leaders.copy()))), "")

    def unfit_to_lead(self, role: str = "") -> str:
        """Why the role should be left to another process, or nothing."""
        now_s = self.now_s()
        if (still_s := now_s - self._loop_s) > BLOCKED_S:
            return f"the event loop has made no progress for {still_s:.0f} s"
        if (still_s := now_s - self._leaders.get(role, now_s)) > STUCK_S:
            return f"the {role} has made no progress for {still_s:.0f} s"
        return ""

    def unready(self) -> str:
        return self.stuck() or self.waiting_for
