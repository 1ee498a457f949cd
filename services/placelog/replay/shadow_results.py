"""What a shadow report holds."""

from typing import Literal, TypeAlias

from msgspec import Struct

Verdict: TypeAlias = Literal["go", "no-go", "unknown"]
Kind: TypeAlias = Literal["infeasible", "missed_room", "unsupported", "unjudged"]


class Finding(Struct, frozen=True):
    kind: Kind
    pod: str
    uid: str
    time_ms: int
    node: str  # infeasible: where it was bound. missed_room: where we find room
    message: str


class Counts(Struct, kw_only=True):
    verdict: Verdict = "unknown"
    bound: int = 0  # bindings witnessed
    agreed: int = 0  # on our best node, or one tied with it
    outscored: int = 0  # on a feasible node that we rank lower
    mean_gap: float = 0.0  # in points, over the outscored
    max_gap: int = 0
    raced: int = 0  # infeasible as first seen, but not within seconds of that
    pending: int = 0  # pods for which neither scheduler finds room
    infeasible: int = 0
    missed_room: int = 0
    unsupported: int = 0
    unjudged: int = 0  # the watcher could not read what the pod needs


class WorkloadReport(Counts, kw_only=True):
    namespace: str
    workload: str  # KIND/NAME; empty for the namespace's pods that have no owner
    findings: list[Finding] = []


class ShadowReport(Counts, kw_only=True):
    first_round: int
    last_round: int
    since_ms: int
    until_ms: int
    too_recent: int  # pending pods that have had room for less than the grace period
    workloads: list[WorkloadReport]  # the worst first
    newer: list[str] = []  # what the cluster holds that this release does not know


def add_up(whole: ShadowReport) -> None:
    """Fill in the verdicts and the totals from the workloads' counts."""
    order: list[Verdict] = ["no-go", "unknown", "go"]
    summed = set(Counts.__struct_fields__) - {"verdict", "mean_gap", "max_gap"}
    gaps = 0.0
    for one in whole.workloads:
        judged = one.agreed + one.outscored + one.raced  # that neither scheduler finds room shows nothing
        one.verdict = "no-go" if one.infeasible or one.missed_room or one.unsupported else "go" if judged else "unknown"
        for name in summed:
            setattr(whole, name, getattr(whole, name) + getattr(one, name))
        gaps += one.mean_gap * one.outscored
        one.mean_gap, whole.max_gap = round(one.mean_gap, 1), max(whole.max_gap, one.max_gap)
    whole.mean_gap = round(gaps / max(whole.outscored, 1), 1)
    whole.workloads.sort(key=lambda one: (order.index(one.verdict), -one.max_gap, one.namespace, one.workload))
    whole.verdict = whole.workloads[0].verdict if whole.workloads else "unknown"
