"""Whether this process is making progress. Written by the event loop, and read by the thread that serves probes."""

import time
from collections.abc import Callable

# Above the longest that one call to a dead server takes, with its backoff: an outage must not look like a hang.
STUCK_S = 120.0


class Health:
    def __init__(self, now_s: Callable[[], float] = time.monotonic) -> None:
        self._now_s = now_s
        self._loop_s = now_s()
        self._leaders: dict[str, float] = {}  # by role: when its loop last came round
        self.waiting_for = "waiting for the log and the ledger"  # empty once the process could lead

    def tick(self) -> None:
        """The event loop is running."""
        self._loop_s = self._now_s()

    def leads(self, role: str) -> bool:
        return role in self._leaders

    def lead(self, role: str) -> None:
        self._leaders[role] = self._now_s()

    def stand_by(self, role: str) -> None:
        self._leaders.pop(role, None)

    def pulse(self, role: str) -> None:
        """The role's loop came round. Finding a server down counts, as a restart would not mend that."""
        if self.leads(role):
            self._leaders[role] = self._now_s()

    def stuck(self) -> str:
        """Why the process should be restarted, or nothing."""
        leaders = {f"the {role}": at_s for role, at_s in self._leaders.copy().items()}
        for part, at_s in ({"the event loop": self._loop_s} | leaders).items():
            if (still_s := self._now_s() - at_s) > STUCK_S:
                return f"{part} has made no progress for {still_s:.0f} s"
        return ""

    def unready(self) -> str:
        return self.stuck() or self.waiting_for
