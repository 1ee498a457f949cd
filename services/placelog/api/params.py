"""Query strings. An unknown parameter is refused, since a mistyped filter would otherwise match everything."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from placelog.api.jobs import Span
from placelog.query.port import MAX_PAGE, ChangeQuery, FactQuery, HistoryQuery, PodRef
from placelog.query.stats.answers import StatsQuery

Text = Annotated[str, Field(max_length=2000)]
Time = Annotated[Text, Field(description="A span before now, such as 2h, or an ISO 8601 time (UTC by default).")]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Seq = Annotated[int, Field(ge=0, le=2**53)]


class Nothing(BaseModel):
    model_config = ConfigDict(extra="forbid")


class InNamespace(Nothing):
    namespace: Text = ""


class Range(Nothing):
    since: Time = ""
    until: Time = ""


class Rounds(Range):
    first_round: Seq | None = None
    last_round: Seq | None = None

    def span(self) -> Span:
        return Span(self.since, self.until, self.first_round, self.last_round)


class Comparing(Rounds):
    examples: int = Field(10, ge=0, le=MAX_PAGE, description="Pods to name for each kind of difference.")


class Shadowing(Rounds):
    grace_ms: Seq = Field(30_000, description="How long the real scheduler may take to use room that appears.")


class Moment(Nothing):
    at: Time = ""


class NodeAt(Moment):
    node: Text


class Pending(InNamespace):
    offset: Seq = Field(0, description="Each group lists 100 of its pods, after passing over this many.")


class Config(Moment):
    digest: Text = Field("", description="Or its start. By default, the config in force.")


class Named(InNamespace):
    name: Text = ""
    uid: Text = ""


class Pod(Named):
    decision: Text = Field("", description="A decision's id. By default, the pod's latest.")

    def ref(self) -> PodRef:
        return PodRef(namespace=self.namespace, name=self.name, uid=self.uid, decision=self.decision)


class PodAndNode(Pod):
    node: Text = Field("", description="Only this node. By default, all.")


class Node(Nothing):
    node: Text
    since: Time = ""
    limit: Limit = 100


class Workload(InNamespace):
    workload: Text = Field(description="KIND/NAME, such as deploy/web.")


class Changes(InNamespace, Range):
    kind: list[Text] = Field([], max_length=20, description="node, budget, config or pause. By default, all.")
    node: Text = Field("", description="Only this node's.")
    limit: Limit = 100

    def query(self) -> ChangeQuery:
        return ChangeQuery(kinds=tuple(self.kind), **self.model_dump(exclude={"kind"}))


class Queue(Nothing):
    name: Text = Field("", description="Only this queue and those below it, with expected starts. By default, all.")
    limit: Limit = Field(100, description="The most jobs to list of a line. Without `name`, at most 5 are.")


class Decisions(Named):
    workload: Text = Field("", description="KIND/NAME")
    selector: Text = Field("", description="As in kubectl -l.")
    node: Text = ""
    search: Text = Field("", description="A part of the pod's name or its workload's, in any letter case.")
    after: Seq | None = Field(None, description="Only rows after this seq. They then come oldest first.")

    def query(self) -> HistoryQuery:
        fields = self.model_dump()
        return HistoryQuery(outcomes=tuple(fields.pop("outcome", ())), **fields)


class History(Decisions, Range):
    outcome: list[Text] = Field([], max_length=20, description="Any of these.")
    limit: Limit = 100
    before: Seq | None = Field(None, description="Only rows before this seq: the last page's `next`.")


class Search(InNamespace):
    text: Text = Field(description="A part of a name, in any letter case. NAMESPACE/TEXT looks in one namespace.")
    limit: Limit = 20


class Stats(InNamespace, Range):
    by: Text = Field("namespace", description="namespace, workload or queue.")
    step: Text = Field("", description="The buckets' length, such as 1h. By default there are at most about 40.")
    sort: Text = Field("cpu", description="cpu, gpu, wait, waiting or preempted: the groups with most come first.")
    limit: Limit = Field(50, description="The most groups to list.")

    def query(self) -> StatsQuery:
        return StatsQuery(**self.model_dump())


class Facts(Named, Range):
    kind: list[Text] = Field([], max_length=40, description="Of object, as Pod, or of fact, as Outcome.")
    limit: Limit = 100
    after: Text = Field("", description="The last page's `cursor`.")

    def query(self) -> FactQuery:
        return FactQuery(kinds=tuple(self.kind), **self.model_dump(exclude={"kind"}))
