"""The part of a config that stays in each process: decisions do not depend on it, and it may hold credentials."""

from dataclasses import dataclass

from placelog.model.endpoints import Endpoint
from placelog.model.load import LoadSource
from placelog.model.scale_up import ScaleUp
from placelog.model.workload_kinds import WorkloadKind


@dataclass
class Local:
    endpoints: tuple[Endpoint, ...] = ()
    load_sources: tuple[LoadSource, ...] = ()
    scale_up: ScaleUp | None = None
    workload_kinds: tuple[WorkloadKind, ...] = ()
    default_limits: bool = False  # some profile sets them, so the binder looks for recreations left unfinished
