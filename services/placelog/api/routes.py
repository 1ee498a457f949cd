"""The routes under /api/v1. A docstring here is the route's description in the OpenAPI document."""

import asyncio
import csv
import io
from collections.abc import Iterable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from msgspec import Struct, json, structs

from placelog.api import jobs, params
from placelog.api.access import Access
from placelog.api.backend import Caller, Shared, caller
from placelog.api.errors import Refusal
from placelog.api.limits import BODY_TIMEOUT_S, MAX_CONFIG_BYTES, MAX_WHATIF_BYTES
from placelog.api.openapi import CONFIG_BODY, WHATIF_BODY, answers, text
from placelog.api.stream import DecisionStream, newest_seq
from placelog.query.answers import HistoryRow
from placelog.query.port import NeedsState
from placelog.query.stats.answers import StatsRow, rows_of
from placelog.runtime.errors import BadInput
from placelog.runtime.text import csv_row

router = APIRouter(prefix="/api/v1", dependencies=[Depends(caller)])

_JSON = "application/json"


def _json(answer: object) -> Response:
    return Response(json.encode(answer), media_type=_JSON)


def _csv(name: str, kind: type[Struct], rows: Iterable[Struct], headers: dict[str, str]) -> Response:
    table = io.StringIO()
    csv.writer(table).writerows([kind.__struct_fields__, *map(csv_row, rows)])
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"', **headers}
    return Response(table.getvalue(), headers=headers, media_type="text/csv")


async def _from_rows(backend: Shared, access: Access, job: jobs.Question) -> Response:
    """For what rows nearly always answer. A queued pod's place in the line, for one, needs a state."""
    try:
        return _json(await job.ask(await backend.source.questions(), access.namespaces))
    except NeedsState:
        return await _from_state(backend, access, job)


async def _from_state(backend: Shared, access: Access, job: jobs.Question) -> Response:
    return Response(await backend.states.run(job, access), media_type=_JSON)


async def _from_replay(backend: Shared, access: Access, request: Request, job: jobs.Job) -> Response:
    """A replay can take minutes, so it stops when its caller hangs up."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    work, gone = asyncio.create_task(backend.replays.run(job, access)), asyncio.create_task(hang_up())
    try:
        await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        return Response(work.result(), media_type=_JSON) if work.done() else Response(status_code=400)
    finally:
        work.cancel()
        gone.cancel()


@router.get("/access", responses=answers("Access"))
async def access(_: Annotated[params.Nothing, Query()], access: Caller) -> Response:
    """Who the caller is, and what it may see."""
    return Response(json.encode(access, order="deterministic"), media_type=_JSON)


@router.get("/overview", responses=answers("Overview"))
async def overview(_: Annotated[params.Nothing, Query()], backend: Shared, access: Caller) -> Response:
    """The span of the record, and how fresh it is."""
    return _json(await (await backend.source.questions()).overview(access.namespaces))


@router.get("/history", responses=answers("HistoryPage"))
async def history(wanted: Annotated[params.History, Query()], backend: Shared, access: Caller) -> Response:
    """A page of decisions, newest first."""
    return _json(await (await backend.source.questions()).history(wanted.query(), access.namespaces))


@router.get("/history.csv", responses=text("text/csv"), response_class=Response)
async def history_csv(wanted: Annotated[params.History, Query()], backend: Shared, access: Caller) -> Response:
    """The same page as CSV. The header Placelog-Next holds `next`, if there are more."""
    page = await (await backend.source.questions()).history(wanted.query(), access.namespaces)
    return _csv("history", HistoryRow, page.rows, {} if page.next is None else {"Placelog-Next": str(page.next)})


@router.get("/history/stream", responses=text("text/event-stream"), response_class=Response)
async def history_stream(
    wanted: Annotated[params.Decisions, Query()],
    backend: Shared,
    access: Caller,
    request: Request,
    last_event_id: Annotated[params.Seq | None, Header()] = None,
) -> Response:
    """Each new HistoryRow as a `decision` event, and as `settled` once its Binding is. A `problem` ends the stream."""
    questions, query = await backend.source.questions(), wanted.query()
    newest = await newest_seq(questions)
    await questions.history(structs.replace(query, after=newest), access.namespaces)  # refuses a bad filter
    after = next(seq for seq in (last_event_id, query.after, newest) if seq is not None)
    return DecisionStream(backend, request, access, query, after)


@router.get("/search", responses=answers("Search"))
async def search(wanted: Annotated[params.Search, Query()], backend: Shared, access: Caller) -> Response:
    """The pods and workloads with this text in their name."""
    questions = await backend.source.questions()
    return _json(await questions.search(wanted.text, wanted.namespace, wanted.limit, access.namespaces))


@router.get("/stats", responses=answers("Stats"))
async def stats(wanted: Annotated[params.Stats, Query()], backend: Shared, access: Caller) -> Response:
    """Waits, use, preemptions and pending causes over time. Even a queue's figures count only the caller's pods."""
    return _json(await (await backend.source.questions()).stats(wanted.query(), access.namespaces))


@router.get("/stats.csv", responses=text("text/csv"), response_class=Response)
async def stats_csv(wanted: Annotated[params.Stats, Query()], backend: Shared, access: Caller) -> Response:
    """A row for each group, or with `step` for each of its buckets. The header Placelog-More counts unlisted groups."""
    answer = await (await backend.source.questions()).stats(wanted.query(), access.namespaces)
    return _csv(
        "stats", StatsRow, rows_of(answer.groups, bool(wanted.step)), {"Placelog-More": str(answer.more_groups)}
    )


@router.get("/why", responses=answers("Why"))
async def why(pod: Annotated[params.Pod, Query()], backend: Shared, access: Caller) -> Response:
    """Where a pod went and why, or what holds it."""
    return await _from_rows(backend, access, jobs.WhyJob(pod.ref()))


@router.get("/why/workload", responses=answers("Workload"))
async def why_workload(wanted: Annotated[params.Workload, Query()], backend: Shared, access: Caller) -> Response:
    """Where a workload's pods run, why the others wait, and which were taken away."""
    return await _from_rows(backend, access, jobs.WorkloadJob(wanted.namespace, wanted.workload))


@router.get("/changes", responses=answers("Changes"))
async def changes(wanted: Annotated[params.Changes, Query()], backend: Shared, access: Caller) -> Response:
    """What changed in nodes, budgets and the config, by default in the last day. Nodes' changes need node rights."""
    if wanted.node:
        access.need_nodes()
    return await _from_rows(backend, access, jobs.ChangesJob(wanted.query(), access.nodes))


@router.get("/config", responses=answers("ConfigOnRecord"))
async def config(wanted: Annotated[params.Config, Query()], backend: Shared, access: Caller) -> Response:
    """A config on record. It may name any namespace, so this needs the right to list all pods."""
    access.need_everything()
    return await _from_rows(backend, access, jobs.ConfigJob(wanted.digest, wanted.at))


@router.get("/status", responses=answers("OpsStatus"))
async def status(_: Annotated[params.Nothing, Query()], backend: Shared, access: Caller) -> Response:
    """How the services stand, without the log's lag. Needs the right to list all pods."""
    access.need_everything()
    return await _from_state(backend, access, jobs.StatusJob())


@router.get("/why/nodes", responses=answers("NodeTable"))
async def why_nodes(pod: Annotated[params.PodAndNode, Query()], backend: Shared, access: Caller) -> Response:
    """Every node's verdict, or one's, recomputed as of the decision. Needs the right to list nodes."""
    access.need_nodes()
    return await _from_state(backend, access, jobs.NodeTableJob(pod.ref(), pod.node))


@router.get("/why/remedies", responses=answers("Remedies"))
async def why_remedies(pod: Annotated[params.Pod, Query()], backend: Shared, access: Caller) -> Response:
    """The smallest changes that would let a pending pod fit now, where it stands in line, and its estimated start."""
    return await _from_state(backend, access, jobs.RemediesJob(pod.ref(), access.nodes))


@router.get("/timeline/pod", responses=answers("Timeline"))
async def pod_timeline(pod: Annotated[params.Pod, Query()], backend: Shared, access: Caller) -> Response:
    """What happened to a pod."""
    return _json(await (await backend.source.questions()).pod_timeline(pod.ref(), access.namespaces))


@router.get("/timeline/node", responses=answers("Timeline"))
async def node_timeline(wanted: Annotated[params.Node, Query()], backend: Shared, access: Caller) -> Response:
    """What happened on a node. Needs the right to list nodes."""
    access.need_nodes()
    return await _from_rows(backend, access, jobs.NodeTimelineJob(wanted.node, wanted.since, wanted.limit))


@router.get("/pending", responses=answers("Pending"))
async def pending(wanted: Annotated[params.Pending, Query()], backend: Shared, access: Caller) -> Response:
    """Pending pods, grouped by cause."""
    return await _from_rows(backend, access, jobs.PendingJob(wanted.namespace, wanted.offset))


@router.get("/queues", responses=answers("Queues"))
async def queues(wanted: Annotated[params.Queue, Query()], backend: Shared, access: Caller) -> Response:
    """Each queue's quota, use and line, and the room that is held. Hidden jobs are counted, and not named."""
    return await _from_state(backend, access, jobs.QueuesJob(wanted.name, wanted.limit))


@router.get("/usage", responses=answers("Usage"))
async def usage(wanted: Annotated[params.Moment, Query()], backend: Shared, access: Caller) -> Response:
    """What each node held at a time, or holds now, counting the pods that the caller sees. Needs node rights."""
    access.need_nodes()
    return await _from_state(backend, access, jobs.UsageJob(wanted.at))


@router.get("/node", responses=answers("NodeState"))
async def node_state(wanted: Annotated[params.NodeAt, Query()], backend: Shared, access: Caller) -> Response:
    """A node's labels, taints and requests, with the pods that the caller sees. Needs the right to list nodes."""
    access.need_nodes()
    return await _from_state(backend, access, jobs.NodeStateJob(wanted.node, wanted.at))


@router.get("/facts", responses=answers("FactPage"))
async def facts(wanted: Annotated[params.Facts, Query()], backend: Shared, access: Caller) -> Response:
    """A page of the event log, oldest first. Kinds other than Pod need the rights to list nodes and all pods."""
    query = wanted.query()
    if any(kind.lower() not in ("pod", "pods") for kind in query.kinds):
        access.need_everything()
        access.need_nodes()
    elif access.namespaces is not None or not access.nodes:
        query = structs.replace(query, kinds=("Pod",))
    return await _from_state(backend, access, jobs.FactsJob(query))


@router.post("/replay/compare", responses=answers("ReplayComparison"), openapi_extra=CONFIG_BODY)
async def replay_compare(
    wanted: Annotated[params.Comparing, Query()], backend: Shared, access: Caller, request: Request
) -> Response:
    """What the config in the body would have done. Changes nothing. Needs the right to list all pods."""
    access.need_everything()
    job = jobs.CompareJob(await _body(request, "a config", MAX_CONFIG_BYTES), wanted.span(), wanted.examples)
    return await _from_replay(backend, access, request, job)


@router.get("/shadow/report", responses=answers("ReplayShadowReport"))
async def shadow_report(
    wanted: Annotated[params.Shadowing, Query()], backend: Shared, access: Caller, request: Request
) -> Response:
    """A shadow's go or no-go, by workload. Needs the right to list all pods."""
    access.need_everything()
    return await _from_replay(backend, access, request, jobs.ShadowJob(wanted.span(), wanted.grace_ms))


@router.post("/whatif", responses=answers("WhatIfAnswers"), openapi_extra=WHATIF_BODY)
async def whatif(_: Annotated[params.Nothing, Query()], backend: Shared, access: Caller, request: Request) -> Response:
    """Questions about an imagined cluster. Changes nothing. Needs the rights to list nodes and all pods."""
    access.need_everything()
    access.need_nodes()
    job = jobs.WhatIfJob(await _body(request, "a what-if request", MAX_WHATIF_BYTES))
    return Response(await backend.whatifs.run(job, access), media_type=_JSON)


async def _body(request: Request, what: str, max_bytes: int) -> bytes:
    too_large = Refusal(413, f"{what} may have at most {max_bytes >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise too_large
    except TimeoutError:
        raise BadInput(f"the body did not arrive within {BODY_TIMEOUT_S:.0f} s") from None
    return bytes(body)
