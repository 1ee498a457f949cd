"""Statistics as they are asked for, and as their public JSON."""

from msgspec import Struct
from msgspec.structs import asdict, astuple

from placelog.query.answers import Answer


class StatsQuery(Struct, frozen=True, kw_only=True):
    by: str = "namespace"
    namespace: str = ""
    since: str = ""  # by default a day before the end
    until: str = ""  # not included; by default the end of the record
    step: str = ""  # a span such as 1h; by default one that gives a few dozen buckets
    sort: str = "cpu"
    limit: int = 50  # groups, 1..MAX_PAGE


class Figures(Answer, frozen=True):
    since: str
    until: str
    pods: int  # that were without a node at some time in the range
    waiting: int  # of those, the ones that still were at its end
    wait_p50_ms: int | None  # of those pods' whole waits, up to the end of the range
    wait_p99_ms: int | None
    cpu_hours: float  # requested by pods while they had a node
    gpu_hours: float
    preempted: int


class CauseCount(Answer, frozen=True):
    cause: str
    pods: int


class StatsGroup(Answer, frozen=True):
    name: str  # NAMESPACE, NAMESPACE/KIND/NAME or a queue; NAMESPACE/ for no workload, and empty for no queue
    figures: Figures
    causes: list[CauseCount]  # each pod counts once, for its last; the commonest first
    series: list[Figures]


class Stats(Answer, frozen=True):
    by: str
    since: str
    until: str
    step_ms: int
    total: StatsGroup  # of all groups, listed or not
    groups: list[StatsGroup]
    more_groups: int
    notes: list[str]


class StatsRow(Answer, frozen=True):
    """A line of CSV."""

    name: str
    since: str
    until: str
    pods: int
    waiting: int
    wait_p50_ms: int | None
    wait_p99_ms: int | None
    cpu_hours: float
    gpu_hours: float
    preempted: int
    causes: dict[str, int] | None  # not for a bucket


def rows_of(groups: list[StatsGroup], over_time: bool) -> list[StatsRow]:
    return [
        StatsRow(group.name, **asdict(figures), causes=None if over_time else dict(map(astuple, group.causes)))
        for group in groups
        for figures in (group.series if over_time else [group.figures])
    ]
