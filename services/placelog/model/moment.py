"""A recorded cluster at one moment, as `export --cluster-at` writes it and `simulate` reads it."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

from placelog.model.config import Config
from placelog.model.kinds import AnyView

API_VERSION = "placelog.io/v1"
KIND = "ClusterMoment"

# By kind, how the watcher's list of it ended, and the version of its views.
Listed: TypeAlias = dict[str, tuple[Literal["unsynced", "syncing", "ok", "absent", "forbidden"], int]]


class ClusterMoment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    api_version: Literal["placelog.io/v1"] = field(default="placelog.io/v1", name="apiVersion")
    kind: Literal["ClusterMoment"] = "ClusterMoment"
    time: str
    round: int
    config: Config
    listed: Listed = field(default_factory=lambda: {"Pod": ("ok", 3)})  # the default is for exports before 0.4.0
    views: tuple[AnyView, ...]
