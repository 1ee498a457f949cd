"""What `placelog status` answers, exactly as its public JSON."""

from typing import Literal

from msgspec import Struct

from placelog.model.facts import Role
from placelog.query.answers import ConfigInForce, Stall
from placelog.query.words import count

QUEUES = ("active", "backoff", "unschedulable", "gated")


class Refusal(Struct, frozen=True):
    by: str
    pods: int
    example: str  # a pod
    message: str  # the API server's answer to that pod's Binding

    def __str__(self) -> str:
        said = self.message.partition(f"{self.by} denied the request: ")[2] or self.message
        return f"{self.by} refuses to bind {count(self.pods, 'pod')}, such as {self.example}: {said}"


class Service(Struct, frozen=True):
    role: Role
    state: Literal["up", "waiting", "paused", "silent", "never started"]
    holder: str | None = None
    epoch: int = 0
    since: str | None = None
    last_seen_seconds: float | None = None
    holdup: str | None = None


class Lag(Struct, frozen=True):
    log_records: int | None  # not yet in the ledger; None if the log was not seen
    last_round_seconds: float | None
    oldest_command_seconds: float | None


class Status(Struct, frozen=True):
    cluster: str
    mode: str
    ok: bool
    problems: list[str]
    services: list[Service]
    paused: bool
    paused_at: str | None
    pause_reason: str | None
    round: int
    lag: Lag
    nodes: int
    pods: int
    pending: dict[str, int]  # by queue
    unsettled: int
    stall: Stall | None
    refusals: list[Refusal]
    config: ConfigInForce | None
    config_error: str | None
    store: str = ""  # what the command read: a ledger, or an API server
