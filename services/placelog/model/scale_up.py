"""When and how to have an autoscaler add nodes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScaleUp:
    pass
