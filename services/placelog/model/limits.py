"""Default limits for containers that have none."""

from typing import Literal

from placelog.model.base import Settings
from placelog.model.pod import PodSpec


class DefaultLimit(Settings, frozen=True):
    resource: Literal["cpu", "memory"]
    limit: int  # CPU in millicores, memory in bytes
    request: int | None = None  # for a container with no request either; None lets Kubernetes copy the limit


def lacks_a_limit(spec: PodSpec, defaults: tuple[DefaultLimit, ...]) -> bool:
    return any(
        not (size.cpu_limit if default.resource == "cpu" else size.memory_limit)
        for default in defaults
        for size in spec.sizes
    )
