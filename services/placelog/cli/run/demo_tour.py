"""What `placelog demo` does and shows."""

import asyncio
import os
import shlex
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from placelog.cli.ask import why_text
from placelog.cli.ask.history import print_history
from placelog.cli.ask.queues import print_queues
from placelog.cli.options import DEFAULT_CLUSTER, Storage
from placelog.cli.output import print_line
from placelog.cli.record import replay_text
from placelog.cli.run.pipeline import ALL_ROLES, Pipeline, open_stores, until_signalled
from placelog.ledger.sql import SqlLedger
from placelog.query.ledger import LedgerQuestions
from placelog.query.port import FactQuery, HistoryQuery, PodRef, Questions
from placelog.replay.span import Wanted, rounds_within
from placelog.replay.verify import verify
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import PlacelogError
from placelog.runtime.tasks import first_to_end
from placelog.sim import showcase
from placelog.sim.apiserver import SimulatedCluster

_POLL_S = 0.02
_PATIENCE_S = 60
_INTERRUPTED = 130


async def run_demo(directory: Path, kept: bool, port: int | None) -> int:
    """Returns the exit status. With a port, it goes on serving after the tour, until a signal."""
    status = _INTERRUPTED
    cluster = SimulatedCluster(wall_ms, pod_groups=True)
    for manifest in (*showcase.namespaces(), *showcase.nodes(), *showcase.gpu_pool()):
        cluster.apply(manifest)

    async def present(ledger: SqlLedger) -> None:
        nonlocal status
        status = 0 if await _tour(cluster, ledger) else 1
        if status:
            return
        print_line()
        if kept:
            where = shlex.quote(str(directory)) + (' --db ""' if os.environ.get("PLACELOG_DB") else "")
            print_line(f"Ask more: placelog why {'/'.join(showcase.PLACED_POD)} --all-nodes --data-dir {where}")
        if port is None:
            print_line("For the web page: placelog demo --serve")
        else:
            await first_to_end(_serve(directory, port), showcase.run_jobs(cluster))

    async def run() -> None:
        async with AsyncExitStack() as stack:
            log, ledger = await open_stores(stack, Storage(None, None, DEFAULT_CLUSTER, directory), "live")
            pipeline = Pipeline(cluster, log, ledger, DEFAULT_CLUSTER, "demo", lambda: showcase.CONFIG, None)
            await first_to_end(present(ledger), pipeline.run(ALL_ROLES), cluster.run_kubelet())

    await first_to_end(run(), until_signalled())
    return status


async def _tour(cluster: SimulatedCluster, ledger: SqlLedger) -> bool:
    questions, nodes = LedgerQuestions(ledger), len(cluster.objects("Node"))
    print_line(f"Scheduling pods and gangs on a simulated cluster of {nodes} nodes, with SQLite.")
    for job in (*([pod] for pod in showcase.pods()), *showcase.gangs()):
        await _submit(cluster, questions, job)

    _heading("history")
    print_history((await questions.history(HistoryQuery())).rows)
    for namespace, name in (showcase.PLACED_POD, showcase.PENDING_POD, showcase.PLACED_MEMBER, showcase.WAITING_MEMBER):
        _heading(f"why {namespace}/{name}")
        ref = PodRef(namespace=namespace, name=name)
        answer = await questions.why(ref)
        why_text.print_why(answer, None if answer.bound_to else await questions.remedies(ref))
    _heading("queues")
    print_queues(await questions.queues(), named=False)
    _heading("replay --verify")
    result = await verify(ledger, *await rounds_within(ledger, Wanted()))
    replay_text.print_verification(result)
    return result.passed


async def _submit(cluster: SimulatedCluster, questions: Questions, job: list[showcase.Manifest]) -> None:
    """Each kind has a watch of its own, so the pods wait until the objects that they name are on record."""
    try:
        async with asyncio.timeout(_PATIENCE_S):
            for uid in [cluster.apply(one)["metadata"]["uid"] for one in job if one["kind"] != "Pod"]:
                while not (await questions.facts(FactQuery(uid=uid))).facts:
                    await asyncio.sleep(_POLL_S)
            for uid in [cluster.apply(one)["metadata"]["uid"] for one in job if one["kind"] == "Pod"]:
                while not (await questions.history(HistoryQuery(uid=uid, outcomes=("bound", "pending")))).rows:
                    await asyncio.sleep(_POLL_S)
    except TimeoutError:
        raise PlacelogError(f"a pod of the demo had no outcome after {_PATIENCE_S} s") from None


def _heading(command: str) -> None:
    print_line()
    print_line(f"$ placelog {command}", "bold cyan")


async def _serve(directory: Path, port: int) -> None:
    from placelog.api.server import serve_api

    def listening(url: str) -> None:
        print_line(f"Open {url} to watch new jobs being placed. Ctrl-C stops the demo.", "bold")
        sys.stdout.flush()

    await serve_api(None, DEFAULT_CLUSTER, directory, port=port, listening=listening)
