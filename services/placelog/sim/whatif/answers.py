"""What-if answers, as the commands, the HTTP API and Python all give them."""

from typing import Literal, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "placements", "fit", "replicas", "drain", "lose", "scale_up", "scale_down", "make_room", "defrag"
]
BlockerKind: TypeAlias = Literal[
    "no_room",
    "volume",
    "budget",
    "bare_pod",
    "preempts",
    "local_data",
    "opt_out",
    "control_plane",
    "pinned",
    "job_fails",
    "gang",
    "not_replaced",
    "stuck",
    "platform",
]


class Base(Struct, frozen=True, kw_only=True):
    """The moment that was forked. For files, there is no round, offset, incarnation or time."""

    round: int | None = None
    offset: int | None = None
    incarnation: str | None = None
    time: str | None = None
    nodes: int
    pods: int
    pending: int


class Placement(Struct, frozen=True, kw_only=True):
    pod: str
    uid: str
    node: str
    moved_from: str = ""
    reason: str = ""
    scores: dict[str, int] = {}  # the node's, by plugin and before weighting
    devices: list[str] = []  # of its claims, each as DRIVER/POOL/DEVICE


class Waiting(Struct, frozen=True, kw_only=True):
    pod: str
    uid: str
    message: str
    details: list[str] = []  # why its claims cannot be allocated
    groups: dict[str, str] = {}  # for scale_up: why a node of each group would not help


class Preempted(Struct, frozen=True, kw_only=True):
    pod: str
    node: str
    by: str
    violates_budget: bool


class Blocker(Struct, frozen=True, kw_only=True):
    kind: BlockerKind
    pod: str  # empty if it is about the node itself
    node: str
    message: str


class NewNode(Struct, frozen=True, kw_only=True):
    name: str
    group: str
    wave: int
    pods: int


class ScaleUp(Struct, frozen=True, kw_only=True):
    add: dict[str, int]  # by group
    cost: float
    nodes: list[NewNode]


class ScaleDown(Struct, frozen=True, kw_only=True):
    removable: list[str]
    needed: list[str]
    unexamined: list[str]


class Move(Struct, frozen=True, kw_only=True):
    pod: str
    uid: str
    from_node: str
    to_node: str
    steered_from: list[str]  # nodes that are cordoned meanwhile, as the scheduler would otherwise pick one of them
    exact: bool  # false if it may land elsewhere, as too many nodes tie to cordon them


class Plan(Struct, frozen=True, kw_only=True):
    moves: list[Move] = []  # in order
    commands: list[str] = []  # for sh, in order
    freed: list[str] = []  # for defrag: the nodes that it empties or opens


class Replicas(Struct, frozen=True, kw_only=True):
    more: int
    at_limit: bool  # counting stopped at the question's limit


class Answer(Struct, kw_only=True):
    name: str = ""
    kind: Kind
    ok: bool
    summary: str
    complete: bool = True  # false if time ran out, or if input that it would need is lacking
    placements: list[Placement] = []
    pending: list[Waiting] = []
    preempted: list[Preempted] = []
    blockers: list[Blocker] = []
    omitted: int = 0  # rows that these four lists lack, for their size
    replicas: Replicas | None = None
    scale_up: ScaleUp | None = None
    scale_down: ScaleDown | None = None
    plan: Plan | None = None
    notes: list[str] = []


class Answers(Struct, frozen=True, kw_only=True):
    base: Base
    notes: list[str]
    answers: list[Answer]
