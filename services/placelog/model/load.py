"""Live load: the rules, the samples, and where they come from."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from placelog.model.base import Record, Settings

FULL = 10_000  # a node's load is a share of it, in hundredths of a percent
MAX_VALUE = 10**9  # of a sample
CEILING_FILTER = "LoadCeiling"
SPREAD_SCORE, TARGET_SCORE, RISK_SCORE = "LoadSpread", "TargetLoadPacking", "LoadVariationRiskBalancing"


class Metric(Settings, frozen=True, cache_hash=True):
    name: str
    resource: str = ""  # the requests that predict a pod's part in it
    per_pod: int = 0  # without a resource: what any pod adds, of FULL
    spread: bool = False
    target: int = 0  # percent; 0 for none
    ceiling: int = 0  # percent; 0 for none


class Prediction(Settings, frozen=True, cache_hash=True):
    """What a container is expected to use, until a sample shows it."""

    use_limits: bool = False
    request_multiplier_milli: int = 1000
    default_cpu: int = 250
    default_memory: int = 256 << 20


class LoadRules(Settings, frozen=True, cache_hash=True):
    metrics: tuple[Metric, ...] = ()
    stale_after_s: int = 180
    lag_s: int = 60  # a sample is trusted to show only the pods bound this long before it
    prediction: Prediction = Prediction()
    variance_margin_milli: int = 1000
    variance_sensitivity_milli: int = 1000


class Sample(Record, frozen=True):
    """One metric on every node that reports it. Names would be most of its size, so only their changes are sent."""

    metric: str
    taken_ms: int
    values: tuple[int, ...]  # in the order of the nodes' names
    joined: tuple[str, ...] = ()  # the nodes that the sample it follows lacks
    left: tuple[str, ...] = ()
    follows_ms: int = 0  # `taken_ms` of that sample; 0 if there is none
    unit: int = 0  # 0: values are shares of FULL. Otherwise they count this much of the metric's resource


def sample_of(metric: str, taken_ms: int, values: dict[str, int], unit: int = 0) -> Sample:
    """A sample that stands alone."""
    names = tuple(sorted(values))
    return Sample(metric, taken_ms, tuple(values[name] for name in names), names, unit=unit)


def deviation_of(metric: str) -> str:
    """The name under which a metric's standard deviation is sampled."""
    return f"{metric} deviation"


@dataclass(frozen=True)
class MetricsServer:
    url: str = field(repr=False)  # it may hold a password
    token: str = field(default="", repr=False)
    token_file: str = ""
    ca_file: str = ""
    verify: bool = True


@dataclass(frozen=True)
class LoadSource:
    """This never enters the log."""

    metric: str
    kind: Literal["metrics.k8s.io", "Prometheus", "load-watcher"] = "metrics.k8s.io"
    server: MetricsServer | None = None
    query: str = ""
    node_label: str = "node"
    full_at: float = 1.0  # the query's value on a node that is fully loaded
    interval_s: int = 30
    stale_after_s: int = 180

    @property
    def where(self) -> str:
        """Safe to print."""
        return f"{self.kind} at {urlsplit(self.server.url).netloc.rpartition('@')[2]}" if self.server else self.kind
