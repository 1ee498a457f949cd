"""Warnings that all kinds share, so that one outage is one line rather than one for each kind."""

import asyncio
import logging

logger = logging.getLogger("placelog.watcher")

_REMINDER_S = 60.0


class Complaints:
    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def warn(self, topic: str, message: str) -> None:
        now = asyncio.get_running_loop().time()
        if now >= self._quiet_until.get(topic, now):
            self._quiet_until[topic] = now + _REMINDER_S
            logger.warning("%s", message)
