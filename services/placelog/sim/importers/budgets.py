"""The status that the disruption controller would give a PodDisruptionBudget."""

import re
from typing import cast

from msgspec.structs import replace

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import describe
from placelog.model.pod import Pod
from placelog.model.selectors import matches
from placelog.model.workloads import PodDisruptionBudget
from placelog.sim.importers.manifest import Manifest


def budget_view(manifest: Manifest, pods: list[Pod]) -> PodDisruptionBudget:
    """`pods` are those of the budget's namespace."""
    for key in ("minAvailable", "maxUnavailable"):
        _check_amount(manifest.at["spec"][key])
    budget, status = cast(PodDisruptionBudget, manifest.view()), manifest.status
    # kubectl create --dry-run prints a status of zeros that no controller wrote.
    placeholder = status.get("expectedPods") == 0 and "observedGeneration" not in status
    if "disruptionsAllowed" in status and (budget.disruptions_allowed or not placeholder):
        return budget
    expected = [
        pod for pod in pods if not pod.finished and not pod.terminating and matches(budget.selector, pod.labels)
    ]
    if budget.min_available is None and budget.max_unavailable is None:
        return budget
    ready = sum(bool(pod.node) and not pod.unready for pod in expected)
    return replace(budget, disruptions_allowed=max(ready - budget.desired_healthy(len(expected)), 0))


def _check_amount(at: Cursor) -> None:
    is_count = type(at.value) is int and at.value >= 0
    if at.present and not is_count and not (isinstance(at.value, str) and re.fullmatch(r"([0-9]{1,2}|100)%", at.value)):
        raise at.error(f"must be a count or a percentage, not {describe(at.value)}")
