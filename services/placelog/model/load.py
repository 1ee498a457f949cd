"""Live load: the rules, the samples, and where they come from."""

from dataclasses import dataclass

from placelog.model.base import Record, Settings


class LoadRules(Settings, frozen=True):
    pass


class Sample(Record, frozen=True):
    metric: str


@dataclass(frozen=True)
class LoadSource:
    """This never enters the log."""

    metric: str
