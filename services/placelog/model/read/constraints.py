"""Reads a pod's affinity, tolerations and topology spread. Values that 1.37 lacks are added to `unknown`."""

from msgspec import field

from placelog.model.pod import PodTerm, Spread, Toleration
from placelog.model.read.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    check_known,
    label_selector,
    node_term,
    node_terms,
)
from placelog.model.read.wire import Closed, Int32
from placelog.model.selectors import NodeAffinity, PreferredNodeTerm, selector_of

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")
_OPERATORS = {"": "Equal", "Equal": "Equal", "Exists": "Exists", "Gt": ">", "Lt": "<"}
_POLICIES = ("Honor", "Ignore")


class _Preference(Closed, frozen=True):
    weight: Int32 = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class _NodeAffinity(Closed, frozen=True):
    required: NodeSelector | None = field(name=_REQUIRED, default=None)
    preferred: tuple[_Preference, ...] = field(name=_PREFERRED, default=())


class _PodTerm(Closed, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    # The API server merges these two into the selector when it creates the pod.
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class _WeightedPodTerm(Closed, frozen=True):
    weight: Int32 = 0
    pod_affinity_term: _PodTerm = _PodTerm()


class _PodAffinity(Closed, frozen=True):
    required: tuple[_PodTerm, ...] = field(name=_REQUIRED, default=())
    preferred: tuple[_WeightedPodTerm, ...] = field(name=_PREFERRED, default=())


class WireAffinity(Closed, frozen=True):
    node_affinity: _NodeAffinity = _NodeAffinity()
    pod_affinity: _PodAffinity = _PodAffinity()
    pod_anti_affinity: _PodAffinity = _PodAffinity()

    def names_namespaces(self) -> bool:
        return any(
            term.namespaces or term.namespace_selector is not None
            for rules in (self.pod_affinity, self.pod_anti_affinity)
            for term in (*rules.required, *(one.pod_affinity_term for one in rules.preferred))
        )


class WireToleration(Closed, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int = 0


class WireSpread(Closed, frozen=True):
    topology_key: str = ""
    max_skew: Int32 = 0
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: Int32 = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


def node_affinity(wire: _NodeAffinity, unknown: set[str]) -> NodeAffinity | None:
    if wire.required is None and not wire.preferred:
        return None
    path = "spec.affinity.nodeAffinity"
    return NodeAffinity(
        node_terms(wire.required, f"{path}.{_REQUIRED}", unknown),
        tuple(
            PreferredNodeTerm(term.weight, node_term(term.preference, f"{path}.{_PREFERRED}.preference", unknown))
            for term in wire.preferred
        ),
    )


def pod_terms(
    wire: _PodAffinity, key: str, sign: int, namespace: str, unknown: set[str]
) -> tuple[tuple[PodTerm, ...], tuple[PodTerm, ...]]:
    """The required and the preferred terms under spec.affinity.KEY."""

    def read(term: _PodTerm, place: str, weight: int) -> PodTerm:
        path = f"spec.affinity.{key}.{place}"
        implied = (namespace,) if term.namespace_selector is None else ()
        return PodTerm(
            term.topology_key,
            label_selector(term.label_selector, f"{path}.labelSelector", unknown),
            tuple(sorted(set(term.namespaces))) or implied,
            label_selector(term.namespace_selector, f"{path}.namespaceSelector", unknown),
            weight,
        )

    return (
        tuple(read(term, _REQUIRED, 0) for term in wire.required),
        tuple(
            read(term.pod_affinity_term, f"{_PREFERRED}.podAffinityTerm", sign * term.weight) for term in wire.preferred
        ),
    )


def toleration(wire: WireToleration, unknown: set[str]) -> Toleration:
    check_known(wire.operator, _OPERATORS, "spec.tolerations", "operator", unknown)
    check_known(wire.effect, _EFFECTS, "spec.tolerations", "effect", unknown)
    return Toleration(wire.key, _OPERATORS.get(wire.operator, wire.operator), wire.value, wire.effect)


def spread(wire: WireSpread, labels: dict[str, str], unknown: set[str]) -> Spread:
    path = "spec.topologySpreadConstraints"
    check_known(wire.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway"), path, "whenUnsatisfiable", unknown)
    check_known(wire.node_affinity_policy, _POLICIES, path, "nodeAffinityPolicy", unknown)
    check_known(wire.node_taints_policy, _POLICIES, path, "nodeTaintsPolicy", unknown)
    selector = label_selector(wire.label_selector, f"{path}.labelSelector", unknown)
    if selector is not None and wire.match_label_keys:
        # API servers before 1.34 leave this merge to the scheduler.
        own = selector_of({key: labels[key] for key in wire.match_label_keys if key in labels})
        selector += tuple(need for need in own if need not in selector)
    return Spread(
        topology_key=wire.topology_key,
        max_skew=wire.max_skew,
        hard=wire.when_unsatisfiable != "ScheduleAnyway",
        selector=selector,
        min_domains=wire.min_domains,
        honor_affinity=wire.node_affinity_policy != "Ignore",
        honor_taints=wire.node_taints_policy == "Honor",
    )
