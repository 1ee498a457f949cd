"""A base, and an imagined cluster that is forked from it."""

import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from placelog.engine import Sandbox, State
from placelog.model.decisions import Decision
from placelog.model.facts import Upsert
from placelog.model.pod import Pod
from placelog.sim.admission import with_unseen
from placelog.sim.importers.custom.autoscalers import Autoscaler
from placelog.sim.whatif.directory import Directory
from placelog.sim.whatif.forks import Check
from placelog.sim.whatif.request import MAX_NEW_PODS

if TYPE_CHECKING:
    from placelog.sim.whatif.release import Release


@dataclass
class Origin:
    """The base of any number of requests. Only its caches ever change."""

    state: State
    recorded: bool  # in a ledger, rather than read from files
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # what was passed over, and could change an answer
    autoscalers: list[Autoscaler] = field(default_factory=list)  # only files tell of them
    omits_budgets: bool = False  # the files are of a form that leaves them out

    def __post_init__(self) -> None:
        self.directory = Directory(self.state)


class World:
    def __init__(self, origin: Origin, check: Check) -> None:
        self.origin, self.check = origin, check
        self.sandbox = Sandbox.of(origin.state)
        for quota in with_unseen(origin.state):
            self.sandbox.tell(Upsert(quota))
        self.most_new_pods = MAX_NEW_PODS
        self.releases: list[Release] = []  # those of `apply`, until they are concluded
        self.decisions: list[Decision] = []  # made as they were rolled out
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
        twin.unread, twin.releases, twin.decisions = list(self.unread), list(self.releases), list(self.decisions)
        return twin

    def pods(self, names: set[str]) -> list[Pod]:
        return self.origin.directory.find(self.state, self.added, names) if names else []
