"""A base, and an imagined cluster that is forked from it."""

import copy
from dataclasses import dataclass, field

from placelog.engine import Sandbox, State
from placelog.model.pod import Pod
from placelog.sim.importers.custom.autoscalers import Autoscaler
from placelog.sim.whatif.directory import Directory
from placelog.sim.whatif.forks import Check


@dataclass
class Origin:
    """The base of any number of requests. Only its caches ever change."""

    state: State
    recorded: bool  # in a ledger, rather than read from files
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # what was passed over, and could change an answer
    autoscalers: list[Autoscaler] = field(default_factory=list)  # only files tell of them

    def __post_init__(self) -> None:
        self.directory = Directory(self.state)


class World:
    def __init__(self, origin: Origin, check: Check) -> None:
        self.origin, self.check = origin, check
        self.sandbox = Sandbox.of(origin.state)
        self.notes: list[str] = []
        self.unread = list(origin.unread)
        self.added: list[str] = []  # UIDs of the pods that the base lacks
        self.moved_from: dict[str, str] = {}  # by UID
        self.refused: list[tuple[Pod, str]] = []

    @property
    def state(self) -> State:
        return self.sandbox.state

    def fork(self) -> "World":
        """Its notes start empty."""
        twin = copy.copy(self)
        twin.sandbox, twin.notes = self.sandbox.fork(), []
        twin.added, twin.moved_from, twin.refused = list(self.added), dict(self.moved_from), list(self.refused)
        twin.unread = list(self.unread)
        return twin

    def pods(self, names: set[str]) -> list[Pod]:
        return self.origin.directory.find(self.state, self.added, names) if names else []
