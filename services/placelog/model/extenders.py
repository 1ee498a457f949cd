"""Extenders as the engine knows them: what it asks, and what they answer. Addresses and keys are in endpoints.py."""

from typing import Literal, TypeAlias

from placelog.model.base import Record, Settings
from placelog.model.pod import Pod

Verb: TypeAlias = Literal["filter", "prioritize", "preempt", "bind"]
VERBS: tuple[Verb, ...] = ("filter", "prioritize", "preempt", "bind")

# An extender scores from 0 to 10 and a plugin from 0 to 100.
SCORE_SCALE = 10


class Extender(Settings, frozen=True):
    name: str  # unique in a config, and free of credentials
    verbs: tuple[Verb, ...] = ()
    weight: int = 1
    managed_resources: tuple[str, ...] = ()
    ignorable: bool = False

    def is_for(self, pod: Pod) -> bool:
        return not self.managed_resources or any(name in pod.spec.requests for name in self.managed_resources)


class Evictions(Record, frozen=True):
    """The pods whose eviction would make room on one node."""

    node: str
    victims: tuple[tuple[str, str, str], ...]  # UID, namespace, name
    budget_violations: int = 0


class Question(Record, frozen=True):
    """With `nodes`: each filter in order, then each prioritize if several nodes are left. Otherwise each preempt."""

    extenders: tuple[str, ...]  # those that the pod concerns, in order
    nodes: tuple[str, ...] = ()
    evictions: tuple[Evictions, ...] = ()


class Call(Record, frozen=True):
    extender: str
    verb: Verb
    skipped: str = ""  # the cause; empty if it was called
    took_ms: int = 0
    answer: str = ""  # in a few words, or the error
    failed: bool = False


class Refused(Record, frozen=True):
    extender: str
    reason: str
    nodes: tuple[str, ...]
    unresolvable: bool = False


class Answer(Record, frozen=True):
    calls: tuple[Call, ...] = ()  # only those made; the engine works out why the others were not
    error: str = ""  # of an extender that is not ignorable; nothing below then counts
    approved: tuple[str, ...] = ()
    refused: tuple[Refused, ...] = ()  # with `approved`, every node of the question
    scores: dict[str, dict[str, int]] = {}  # by extender and node, as given
    victims: dict[str, tuple[str, ...]] | None = None  # preempt: the nodes still allowed, each with its victims' UIDs
