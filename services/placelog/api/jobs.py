"""The questions that may restore a state or replay rounds, as they are sent to a worker process."""

from typing import TypeAlias

from msgspec import Struct

from placelog.query.port import ChangeQuery, FactQuery, PodRef, Questions, Visible


class WhyJob(Struct, tag=True):
    ref: PodRef

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.why(self.ref, visible)


class WorkloadJob(Struct, tag=True):
    namespace: str
    workload: str

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.workload(self.namespace, self.workload, visible)


class ChangesJob(Struct, tag=True):
    query: ChangeQuery
    with_nodes: bool

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.changes(self.query, visible, self.with_nodes)


class NodeTimelineJob(Struct, tag=True):
    node: str
    since: str
    limit: int

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.node_timeline(self.node, self.since, self.limit, visible)


class ConfigJob(Struct, tag=True):
    digest: str
    at: str

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.config(self.digest, self.at)


class StatusJob(Struct, tag=True):
    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.status()


class PendingJob(Struct, tag=True):
    namespace: str
    offset: int

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.pending(self.namespace, visible, self.offset)


class NodeTableJob(Struct, tag=True):
    ref: PodRef
    node: str

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.node_table(self.ref, self.node, visible)


class RemediesJob(Struct, tag=True):
    ref: PodRef
    with_nodes: bool

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.remedies(self.ref, visible, self.with_nodes)


class QueuesJob(Struct, tag=True):
    name: str
    limit: int

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.queues(self.name, self.limit, visible)


class UsageJob(Struct, tag=True):
    at: str

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.usage(self.at, visible)


class NodeStateJob(Struct, tag=True):
    node: str
    at: str

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.node_state(self.node, self.at, visible)


class FactsJob(Struct, tag=True):
    query: FactQuery

    async def ask(self, questions: Questions, visible: Visible) -> object:
        return await questions.facts(self.query, visible)


class Span(Struct):
    since: str
    until: str
    first_round: int | None
    last_round: int | None


class CompareJob(Struct, tag=True):
    config: bytes
    span: Span
    examples: int


class ShadowJob(Struct, tag=True):
    span: Span
    grace_ms: int


class WhatIfJob(Struct, tag=True):
    request: bytes


Question: TypeAlias = (
    WhyJob
    | WorkloadJob
    | ChangesJob
    | NodeTimelineJob
    | ConfigJob
    | StatusJob
    | PendingJob
    | NodeTableJob
    | RemediesJob
    | QueuesJob
    | UsageJob
    | NodeStateJob
    | FactsJob
)
Job: TypeAlias = Question | CompareJob | ShadowJob | WhatIfJob
