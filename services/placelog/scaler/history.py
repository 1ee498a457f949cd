"""Putting the scaler's steps on record."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

from placelog.log.port import Log
from placelog.model.facts import FORMAT_VERSION, Fact, Notice, encode_fact
from placelog.model.pod import Pod

logger = logging.getLogger("placelog.scaler")


class Subject(NamedTuple):
    """The real pod that a step is for. It is stored on what the step makes, as the pod may go first."""

    uid: str
    namespace: str
    name: str
    scheduler_name: str

    @classmethod
    def of(cls, pod: Pod) -> "Subject":
        return cls(pod.uid, pod.namespace, pod.name, pod.spec.scheduler_name)

    @classmethod
    def parse(cls, text: str) -> list["Subject"]:
        fields = [line.split("/") for line in text.split()]
        return [cls(*one) for one in fields if len(one) == len(cls._fields)]

    def __str__(self) -> str:
        return "/".join(self)


class History:
    def __init__(self, log: Log | None, now_ms: Callable[[], int]) -> None:
        self._log, self._now_ms = log, now_ms

    async def record(self, subjects: Sequence[Subject], message: str, node: str = "") -> None:
        """Returns once the step is durable in the log, which has to be before it is taken."""
        if not subjects:
            logger.info("%s", message)
            return
        if self._log is not None:
            notices = [Notice("scaling", *subject, message, node) for subject in subjects]
            await self._log.append([encode_fact(Fact(FORMAT_VERSION, self._now_ms(), "user", one)) for one in notices])
        others = f" and {len(subjects) - 1} more" if len(subjects) > 1 else ""
        logger.info("%s/%s%s: %s", subjects[0].namespace, subjects[0].name, others, message)
