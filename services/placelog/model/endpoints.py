"""How to reach an extender. This never enters the log."""

from dataclasses import dataclass

from placelog.model.extenders import Extender


@dataclass(frozen=True)
class Endpoint:
    extender: Extender
