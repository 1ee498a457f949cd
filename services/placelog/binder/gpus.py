"""Binding a pod that was given GPU devices."""

from placelog.binder.api import Api
from placelog.binder.events import Events
from placelog.binder.job import Job
from placelog.model.facts import Outcome
from placelog.runtime.clock import Clock


class Gpus:
    def __init__(self, api: Api, events: Events, clock: Clock) -> None:
        self._api, self._events, self._clock = api, events, clock

    async def bind(self, job: Job) -> Outcome:
        raise NotImplementedError
