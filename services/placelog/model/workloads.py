"""Views of the objects that group pods."""

from placelog.model.base import View
from placelog.model.selectors import Selector


class Namespace(View, frozen=True, kw_only=True):
    labels: dict[str, str] = {}


class Selecting(View, frozen=True, kw_only=True):
    selector: Selector | None = None


class Service(Selecting, frozen=True, kw_only=True):
    charges: dict[str, int] = {}  # its load balancer and node ports, by their names in a quota; from view 4


class PodDisruptionBudget(Selecting, frozen=True, kw_only=True):
    disruptions_allowed: int = 0
    disrupted_pods: tuple[str, ...] = ()
    min_available: int | str | None = None  # a count or a percentage; before view 4, neither is known
    max_unavailable: int | str | None = None
    unhealthy_policy: str = ""  # spec.unhealthyPodEvictionPolicy
    manager: str = ""  # of the amount

    def desired_healthy(self, expected: int) -> int:
        """Percentages round up."""
        amount = self.min_available if self.max_unavailable is None else self.max_unavailable
        if isinstance(amount, str):
            digits = amount.removesuffix("%")
            amount = -(-int(digits if digits.isdecimal() and len(digits) < 4 else 100) * expected // 100)
        return (amount or 0) if self.max_unavailable is None else max(expected - (amount or 0), 0)


class PodGroup(View, frozen=True, kw_only=True):
    """That of scheduler-plugins, and what the other APIs' have in common with it."""

    min_member: int = 0
    min_resources: dict[str, int] = {}
    min_by_role: dict[str, int] = {}
    required_topology: str = ""  # node labels
    preferred_topology: str = ""
    evicted_whole: bool = False  # even the members beyond `min_member` cannot be evicted alone
    unsupported: str = ""  # a hard constraint that placelog does not implement


class VolcanoPodGroup(PodGroup, frozen=True, kw_only=True):
    pass


class NativePodGroup(PodGroup, frozen=True, kw_only=True):
    pass


GROUP_KINDS = {kind.__name__: kind for kind in (PodGroup, VolcanoPodGroup, NativePodGroup)}
