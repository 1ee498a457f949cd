"""Views of the objects that group pods."""

from placelog.model.base import View
from placelog.model.selectors import Selector


class Namespace(View, frozen=True, kw_only=True):
    labels: dict[str, str] = {}


class Selecting(View, frozen=True, kw_only=True):
    selector: Selector | None = None


class Service(Selecting, frozen=True, kw_only=True):
    pass


class ReplicaSet(Selecting, frozen=True, kw_only=True):
    pass


class StatefulSet(Selecting, frozen=True, kw_only=True):
    pass


class ReplicationController(Selecting, frozen=True, kw_only=True):
    pass


class PodDisruptionBudget(Selecting, frozen=True, kw_only=True):
    disruptions_allowed: int = 0
    disrupted_pods: tuple[str, ...] = ()


class PodGroup(View, frozen=True, kw_only=True):
    min_member: int = 0
    min_resources: dict[str, int] = {}
