"""Giving a pod default limits."""

from placelog.binder.api import Api
from placelog.binder.events import Events
from placelog.binder.job import Job
from placelog.model.facts import Outcome


class Limits:
    def __init__(self, api: Api, events: Events, namespace: str, cluster: str) -> None:
        self._api, self._events, self._namespace, self._cluster = api, events, namespace, cluster

    async def apply(self, job: Job) -> Outcome:
        raise NotImplementedError

    async def recover(self) -> None:
        """Runs beside the binder's other loops."""
