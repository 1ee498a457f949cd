"""Pieces that several config formats spell alike."""

from collections.abc import Iterable

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import NAME, TEXT, integer, list_of, name_fault, one_of, record
from placelog.inputs.text import printable
from placelog.model.config import Config
from placelog.model.pod import Spread
from placelog.model.selectors import NodeAffinity, NodeTerm, PreferredNodeTerm, Requirement, Selector

MAX_WEIGHT = 1_000_000
SECONDS = integer(1, 86_400)
STRATEGY = one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
CURVE = list_of(record(utilization=integer(0, 100), score=integer(0, 10)))
REQUIREMENTS = list_of(
    record(
        "key",
        "operator",
        key=NAME,
        operator=one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
        values=list_of(TEXT),
    )
)
_TERM = record(matchExpressions=REQUIREMENTS, matchFields=REQUIREMENTS)
NODE_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=record("nodeSelectorTerms", nodeSelectorTerms=list_of(_TERM)),
    preferredDuringSchedulingIgnoredDuringExecution=list_of(
        record("weight", "preference", weight=integer(1, 100), preference=_TERM)
    ),
)
SPREADS = list_of(
    record(
        "topologyKey",
        "maxSkew",
        "whenUnsatisfiable",
        topologyKey=NAME,
        maxSkew=integer(1),
        whenUnsatisfiable=one_of("DoNotSchedule", "ScheduleAnyway"),
        minDomains=integer(1),
        nodeAffinityPolicy=one_of("Honor", "Ignore"),
        nodeTaintsPolicy=one_of("Honor", "Ignore"),
    )
)


def distinct(names: Iterable[Cursor]) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    for name in names:
        if name.value in seen:
            raise name.error(f'"{printable(name.value)}" is listed twice')
        seen[name.value] = None
    return tuple(seen)


def scheduler_name(at: Cursor, default: str) -> str:
    if at.present and (fault := name_fault(at.value)):
        raise at.error(f"{fault}, so no pod could ask for it")
    return str(at.get(default))


def curve(at: Cursor) -> tuple[tuple[int, int], ...]:
    points: list[tuple[int, int]] = []
    for point in at:
        utilization = point["utilization"].get(0)
        if points and utilization <= points[-1][0]:
            raise point.error("utilization must rise from one point to the next")
        points.append((utilization, point["score"].get(0)))
    if not points:
        raise at.error("RequestedToCapacityRatio needs a shape of at least one {utilization, score} point")
    return tuple(points)


def requirements(at: Cursor) -> Selector:
    for need in at:
        operator, values = need["operator"].value, need["values"].get([])
        if operator in ("In", "NotIn") and not values:
            raise need.error(f"{operator} needs at least one value")
        if operator in ("Exists", "DoesNotExist") and values:
            raise need.error(f"{operator} takes no values")
        if operator in ("Gt", "Lt") and (len(values) != 1 or not values[0].removeprefix("-").isdecimal()):
            raise need.error(f"{operator} needs exactly one value, a whole number in quotes")
    return tuple(Requirement(need["key"].value, need["operator"].value, tuple(need["values"].get(()))) for need in at)


def _term(at: Cursor) -> NodeTerm:
    for need in at["matchFields"]:
        if need["key"].value != "metadata.name":
            raise need["key"].error("the only field that can be matched is metadata.name")
    return NodeTerm(requirements(at["matchExpressions"]), requirements(at["matchFields"]))


def node_affinity(at: Cursor) -> NodeAffinity | None:
    required = at["requiredDuringSchedulingIgnoredDuringExecution"]
    preferred = at["preferredDuringSchedulingIgnoredDuringExecution"]
    if not required.present and not preferred.value:
        return None
    return NodeAffinity(
        tuple(_term(term) for term in required["nodeSelectorTerms"]) if required.present else None,
        tuple(PreferredNodeTerm(item["weight"].value, _term(item["preference"])) for item in preferred),
    )


def spreads(at: Cursor) -> tuple[Spread, ...]:
    distinct(item.holding(f"{item['topologyKey'].value} with {item['whenUnsatisfiable'].value}") for item in at)
    return tuple(
        Spread(
            topology_key=item["topologyKey"].value,
            max_skew=item["maxSkew"].value,
            hard=item["whenUnsatisfiable"].value == "DoNotSchedule",
            min_domains=item["minDomains"].get(1),
            honor_affinity=item["nodeAffinityPolicy"].get("Honor") == "Honor",
            honor_taints=item["nodeTaintsPolicy"].get("Ignore") == "Honor",
        )
        for item in at
    )


def candidate_limits(at: Cursor) -> tuple[int, int]:
    percentage, absolute = at["minCandidateNodesPercentage"].get(10), at["minCandidateNodesAbsolute"].get(100)
    if not percentage and not absolute:
        raise at["minCandidateNodesAbsolute"].error("this and minCandidateNodesPercentage cannot both be 0")
    return percentage, absolute


def backoff(initial: Cursor, longest: Cursor) -> tuple[int, int]:
    initial_s, longest_s = initial.get(Config().initial_backoff_s), longest.get(Config().max_backoff_s)
    if longest_s < initial_s:
        at = longest if longest.present else initial
        raise at.error(f"the longest backoff ({longest_s} s) is shorter than the first ({initial_s} s)")
    return initial_s, longest_s
