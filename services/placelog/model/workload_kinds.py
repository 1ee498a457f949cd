"""Where the objects of an operator keep their pods. A path is keys joined by dots."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PodsAt:
    template: str
    replicas: str = ""  # one pod, if there is no such path or nothing at it
    each: str = ""  # a list or a map of sets of pods; the other two paths then start at each item


@dataclass(frozen=True)
class WorkloadKind:
    group: str
    kind: str
    pods: tuple[PodsAt, ...] = ()  # none, for a kind that plays no part in scheduling
    suspend: str = ""
    gang: bool = False
    min_member: str = ""  # of the gang; by default all the pods
