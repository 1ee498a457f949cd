"""The answers, exactly as their public JSON. Every key is always present, and times are ISO 8601 in UTC.

A pod is written NAMESPACE/NAME. Text that does not apply is empty; a time or an object that does not is null.
"""

from typing import Any, Literal, TypeAlias

from msgspec import Struct


class Answer(Struct, frozen=True):
    pass


class HistoryRow(Answer, frozen=True):
    id: str
    time: str
    pod: str
    uid: str
    node: str
    outcome: str
    seq: int
    workload: str
    message: str  # why the pod was not placed
    outcome_message: str  # why its Binding did not take effect
    settled: str | None
    repeats: int  # later tries that ended the same way
    last_tried: str


class HistoryPage(Answer, frozen=True):
    rows: list[HistoryRow]
    next: int | None  # the `before` (or `after`, if that was given) of the next page; null at the end


class FoundPod(Answer, frozen=True):
    pod: str
    uid: str
    workload: str
    node: str
    state: Literal["pending", "bound", "gone"]
    seen: str
    gone: str | None


class FoundWorkload(Answer, frozen=True):
    namespace: str
    workload: str


class Search(Answer, frozen=True):
    pods: list[FoundPod]  # the latest of each name: whole names first, then the pods that exist, then the last to go
    workloads: list[FoundWorkload]
    more: bool


class Service(Answer, frozen=True):
    role: str
    state: Literal["up", "waiting", "silent", "never started"]
    holder: str = ""
    last_beat: str | None = None
    silent_ms: int = 0  # since the last beat
    status: str = ""  # what holds it up


class Stall(Answer, frozen=True):
    """The longest wait of a pod that is ready for its turn or for its Binding, once it is too long."""

    waited_ms: int
    cause: str  # paused, stale_watch, behind_log, binder, backlog or no_rounds
    pod: str
    message: str


class ConfigInForce(Answer, frozen=True):
    digest: str
    since: str
    or_earlier: bool = False  # `since` is only where the pruned record begins


class ConfigOnRecord(Answer, frozen=True):
    digest: str
    since: str
    previous: str  # the digest of the one before; empty if there is none on record
    config: dict[str, Any]  # every setting, in placelog's own format
    or_earlier: bool = False  # as in ConfigInForce


class Freshness(Answer, frozen=True):
    now: str
    as_of: str | None  # the cluster's changes up to then are on record
    age_ms: int | None
    services: list[Service]
    problems: list[str]  # a sentence for each service that is not up, a stall, and a config that is not in force
    stall: Stall | None = None
    archive: str = ""  # the file that is read in place of a ledger; `now` is then the time of its last round


StageName: TypeAlias = Literal[
    "other-scheduler", "gated", "queued", "paused", "unschedulable", "error", "preempting", "binding", "bound", "gone"
]


class Stage(Answer, frozen=True):
    """Where the pod stands now."""

    name: StageName
    since: str
    for_ms: int
    detail: str
    waits_on: str = ""  # the role of the service that holds it up, if one does


class Score(Answer, frozen=True):
    plugin: str
    score: int  # 0..100
    weight: int
    rule: str = ""  # in a node's verdict: the pod's preferences or the node's soft taints, if they give the score


class Candidate(Answer, frozen=True):
    node: str
    total: int
    scores: list[Score]


class Rejection(Answer, frozen=True):
    plugin: str
    reason: str
    nodes: int  # 0 when the pod was turned down before any node was looked at


class Step(Answer, frozen=True):
    phase: str
    plugin: str
    skipped: str  # the cause; empty if the step ran


class ExtenderCall(Answer, frozen=True):
    extender: str
    verb: str
    skipped: str  # the cause; empty if it was called
    took_ms: int
    answer: str
    failed: bool


class Notice(Answer, frozen=True):
    """Something else that placelog did about the pod."""

    id: str
    time: str
    kind: str  # limited, advised or scaling
    message: str


class Victim(Answer, frozen=True):
    pod: str
    uid: str
    priority: int
    violates_budget: bool
    node: str = ""  # where it ran
    cause: str = ""  # empty if it is only that its priority is lower


class Preemptor(Answer, frozen=True):
    """All but the time and the cause are empty if the caller may not see that pod."""

    time: str
    pod: str = ""
    uid: str = ""
    decision: str = ""
    gang: str = ""  # NAMESPACE/NAME of its PodGroup, if the room was for the whole of that
    cause: str = ""  # why this pod had to go; empty if it is only that its priority is lower


class Removal(Answer, frozen=True):
    time: str
    reason: str  # of the pod's DisruptionTarget condition
    text: str  # completes "It was …"


class Actual(Answer, frozen=True):
    """In shadow mode, the node that the real scheduler chose."""

    node: str
    rank: int  # 1 + the nodes that scored higher; 0 if placelog finds it infeasible
    total: int
    scores: list[Score]
    reasons: list[str]


class Namesake(Answer, frozen=True):
    """Another pod that has had the same name."""

    uid: str
    seen: str
    gone: str | None


class Why(Answer, frozen=True):
    pod: str
    node: str  # the decision's choice, or else where the pod is bound; empty if it was not placed
    message: str
    uid: str
    workload: str
    scheduler: str
    stage: Stage
    freshness: Freshness
    bound_to: str = ""
    namesakes: list[Namesake] = []
    preempted_by: Preemptor | None = None
    # The rest describe the decision, and are empty if there is none.
    id: str = ""
    time: str | None = None
    outcome: str = ""
    outcome_message: str = ""
    repeats: int = 0
    last_tried: str | None = None
    reconstructed: bool = False  # made in shadow mode: another scheduler did the real work
    nominated_node: str = ""
    nodes: int = 0
    feasible: int = 0
    tied: int = 0
    candidates: list[Candidate] = []  # the winner first
    rejections: list[Rejection] = []
    steps: list[Step] = []
    victims: list[Victim] = []
    hidden_victims: int = 0
    actual: Actual | None = None
    seen: str | None = None  # when placelog first saw the pod
    latest: bool = True  # false if the pod has a later decision
    extenders: list[ExtenderCall] = []  # every verb of every extender
    remarks: list[str] = []
    gpus: list[str] = []  # the ids of the shared devices that it was given
    devices: list[str] = []  # what its claims were given, as CLAIM/REQUEST: DRIVER/POOL/DEVICE
    notices: list[Notice] = []  # about the pod, whichever decision is shown; the newest few, oldest first
    config: ConfigInForce | None = None  # now, which may not be when the decision was made
    waiting_since: str | None = None  # of the whole wait, if it has no node; the stage's is of the latest cause
    waiting_ms: int = 0
    cause: str = ""  # the message without its part on preemption
    counts_as_of: str | None = None  # later tries that fail for the same reasons leave the counts of nodes as they are
    removed_by: Removal | None = None  # unless placelog preempted it


class Objection(Answer, frozen=True):
    plugin: str
    reason: str  # kube-scheduler's wording
    detail: str  # with the numbers and names


class NodeVerdict(Answer, frozen=True):
    node: str
    feasible: bool
    chosen: bool = False
    rank: int = 0  # 1 + the nodes that scored higher; 0 if infeasible
    total: int = 0
    scores: list[Score] = []
    objections: list[Objection] = []  # every filter that it fails, in the order they ran


class NodeTable(Answer, frozen=True):
    pod: str
    uid: str
    id: str  # the decision that it is recomputed as of; empty if it is of the latest state
    time: str
    nodes: list[NodeVerdict]  # the best first, then the infeasible ones
    best: NodeVerdict | None
    notes: list[str]


class Change(Answer, frozen=True):
    kind: str
    text: str  # completes "fits on 3 nodes …"


class Remedy(Answer, frozen=True):
    text: str
    changes: list[Change]
    fits: int
    examples: list[str]  # some of those nodes
    caution: str = ""  # the harm that it may do; such remedies come last
    moves: list[str] = []  # for making room, in order
    commands: list[str] = []  # that carry them out
    notes: list[str] = []  # what the moves cost or assume


class ChangeGroup(Answer, frozen=True):
    """The same difference in one or more objects."""

    time: str
    last_time: str
    kind: str  # node, budget, config or pause
    part: str  # taint, label, allocatable, GPU, feature or spec; empty if it is the whole object
    action: str  # added, removed, changed, replaced, cordoned, uncordoned, paused or resumed
    key: str
    old: str  # each is empty if the objects differ in it
    new: str
    manager: str  # the field manager, where Kubernetes gives one
    text: str
    count: int
    objects: list[str]  # the first 100
    details: list[str]  # the settings in which a config differs


class Changes(Answer, frozen=True):
    since: str
    until: str
    changes: list[ChangeGroup]  # oldest first
    capacity: dict[str, int]  # by resource: how the allocatable of all uncordoned nodes changed; CPU in millicores
    truncated: bool  # older changes were left out
    notes: list[str]


class SinceChange(Answer, frozen=True):
    text: str
    change: ChangeGroup


class Counts(Answer, frozen=True):
    nodes: int
    cause: str
    rejections: list[Rejection]


StartBasis: TypeAlias = Literal["deadlines", "past runs"]


class ExpectedStart(Answer, frozen=True):
    """An estimate, which assumes that no more pods arrive."""

    time: str
    in_ms: int  # from the time of asking; 0 if it is due
    basis: list[StartBasis]  # what says when the pods that end before then do


class Job(Answer, frozen=True):
    """A gang or a pod. The names are empty if the caller may not see it."""

    queue: str
    gang: bool
    name: str = ""  # of the PodGroup, or else the pod
    pod: str = ""  # one of its pods
    uid: str = ""


class HeldRoom(Answer, frozen=True):
    """Amounts are by resource, here and in queues. CPU is in millicores, and the rest in units."""

    job: Job
    node_count: int  # 0 while its queue's limit keeps it waiting
    nodes: list[str]  # empty if the caller may not see the job
    room: dict[str, int]  # on those nodes
    free: dict[str, int]  # how much of that is free already
    quota: dict[str, int]  # kept for it under its queue's limits
    against_equals: bool  # otherwise only against lower priorities
    equals_from: str | None
    until: str
    started: bool  # the gang runs, and this is for the rest of its minResources


class User(Answer, frozen=True):
    name: str  # empty for all the pods in no queue, or all that the caller may not see
    amount: int


class Shortage(Answer, frozen=True):
    resource: str
    limit_of: str  # the queue whose limit it is; empty if it is the nodes that could take the job that lack it
    needed: int
    free: int  # below 0 if the limit is passed already, or more than is left of it is held
    total: int
    queues: list[User]  # the few that use most of it
    workloads: list[User]
    most_on_a_node: int = 0  # free


class Standing(Answer, frozen=True):
    job: Job
    place: int  # in its queue's line, from 1
    waiting: int  # the jobs in that line
    queues_ahead: list[str]
    only_waits: bool  # it fits as it is once running pods have ended
    shortages: list[Shortage]
    held: HeldRoom | None  # for it
    kept_out_by: list[HeldRoom]
    sentences: list[str] = []  # the same, for people


class Remedies(Answer, frozen=True):
    pod: str
    uid: str
    time: str  # of the state that they were checked on
    remedies: list[Remedy]
    note: str = ""  # why there are none
    expected_start: ExpectedStart | None = None  # if nothing is changed
    standing: Standing | None = None  # if it is in a queue or a gang, or room is held against it
    now: Counts | None = None  # why it does not fit on that state
    since_change: SinceChange | None = None  # it fits once this is undone


class Event(Answer, frozen=True):
    time: str
    kind: str
    text: str
    pod: str = ""
    uid: str = ""
    node: str = ""
    decision: str = ""


class Timeline(Answer, frozen=True):
    pod: str  # empty for a node's
    uid: str
    node: str
    events: list[Event]  # oldest first
    truncated: bool = False  # older events were left out
    namesakes: list[Namesake] = []


class PendingPod(Answer, frozen=True):
    pod: str
    uid: str
    workload: str
    since: str
    for_ms: int


class PendingGroup(Answer, frozen=True):
    stage: StageName
    cause: str
    count: int
    pods: list[PendingPod]  # some of them, those that have waited longest first


class Pending(Answer, frozen=True):
    total: int
    groups: list[PendingGroup]  # the largest first
    freshness: Freshness
    note: str = ""  # that the namespace asked for is not on record


class PodsOnNode(Answer, frozen=True):
    node: str
    count: int


class RemovedPod(Answer, frozen=True):
    pod: str
    uid: str
    time: str
    node: str
    text: str


class Example(Answer, frozen=True):
    pod: str
    uid: str


class Workload(Answer, frozen=True):
    namespace: str
    workload: str
    message: str
    pods: int  # that exist
    running: int  # that have a node
    nodes: list[PodsOnNode]  # those with most first
    pending: list[PendingGroup]
    removed: list[RemovedPod]  # the latest few that were evicted or preempted, oldest first
    example: Example  # the pod to ask about: one that has waited longest, or else the newest
    freshness: Freshness


class WaitingJob(Answer, frozen=True):
    place: int  # from 1, counting the jobs that the caller may not see
    job: Job
    priority: int
    needs: dict[str, int]  # of all its waiting pods, with their number as "pods"
    since: str
    for_ms: int
    expected_start: ExpectedStart | None = None  # only if a queue was named


class Queue(Answer, frozen=True):
    """Use and waits include the queues below it."""

    name: str
    parent: str
    namespaces: list[str]
    weight: int
    guarantee: dict[str, int]
    limit: dict[str, int]
    used: dict[str, int]
    borrowed: dict[str, int]  # beyond its guarantee; all that it uses if it has none
    turn: int  # 1 + the queues with waiting jobs that go before it; 0 if its own line is empty
    waiting: int  # jobs
    oldest_wait_ms: int
    line: list[WaitingJob]  # the first that the caller may see


class Queues(Answer, frozen=True):
    time: str  # of the state
    queues: list[Queue]  # each followed by those below it; empty if the config has none
    holds: list[HeldRoom]  # in order: a job heeds those of its equals that are before it
    unqueued: int  # the jobs that wait in no queue
    freshness: Freshness


class Usage(Answer, frozen=True):
    """Columns: item i of every list is about nodes[i]. CPU is in millicores, and the rest in units."""

    time: str
    round: int
    nodes: list[str]
    zones: list[str]
    cordoned: list[int]  # positions in `nodes`
    allocatable: dict[str, list[int]]  # by resource, "pods" among them
    requested: dict[str, list[int]]
    partial: bool = False  # `requested` counts only the pods that the caller may see
    taints: list[list[str]] = []  # those that keep pods out, as KEY=VALUE:EFFECT


ResidentState: TypeAlias = Literal["bound", "binding", "terminating", "nominated"]


class Resident(Answer, frozen=True):
    pod: str
    uid: str
    workload: str
    priority: int
    state: ResidentState
    requests: dict[str, int]


class NodeState(Answer, frozen=True):
    """One node at some moment. CPU is in millicores, and the rest in units."""

    node: str
    time: str
    labels: dict[str, str]
    taints: list[str]
    cordoned: bool
    allocatable: dict[str, int]
    requested: dict[str, int]  # by its pods, but for the nominated ones
    pods: list[Resident]
    partial: bool  # `pods` and `requested` have only the pods that the caller may see


class Overview(Answer, frozen=True):
    cluster: str
    mode: str
    first_time: str | None
    last_time: str | None
    first_round: int
    last_round: int
    freshness: Freshness


class FactRow(Answer, frozen=True):
    time: str
    round: int
    index: int  # within the round
    source: str
    type: str
    kind: str
    object: str  # NAME or NAMESPACE/NAME
    uid: str
    summary: str
    body: dict[str, Any]  # as in the log


class FactPage(Answer, frozen=True):
    facts: list[FactRow]  # oldest first
    cursor: str  # the `after` that continues from here
    more: bool  # false once the end of the range, or of the record so far, is reached
