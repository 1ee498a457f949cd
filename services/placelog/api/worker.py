"""A process that answers heavy questions, one at a time. A thread would share the scheduler's interpreter lock.

It reads JSON lines: a Location, then jobs, each with the namespaces that its caller sees. For each job it writes
`STATUS LENGTH`, a newline, and the answer's JSON or the failure's message.
"""

import asyncio
import functools
import gc
import os
import sys
import threading
import traceback
from typing import BinaryIO

from msgspec import json

from placelog.api import jobs
from placelog.api.errors import status_of
from placelog.api.limits import WHATIF_WORK_S
from placelog.api.source import Location, Source
from placelog.inputs.config import read_config
from placelog.inputs.documents import parse_documents
from placelog.inputs.text import decode
from placelog.ledger.sql import SqlLedger
from placelog.model.config import Config
from placelog.plugins.loading import load_plugins
from placelog.query.parsing import parse_range
from placelog.query.port import Visible
from placelog.replay.compare import compare
from placelog.replay.shadow import shadow_report
from placelog.replay.span import Wanted
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import BadInput, PlacelogError, redact
from placelog.sim.whatif.answering import answer
from placelog.sim.whatif.bases import Bases
from placelog.sim.whatif.request import parse_request


@functools.cache
def _bases(ledger: SqlLedger) -> Bases:
    return Bases(ledger)


async def _answer(source: Source, job: jobs.Job, visible: Visible) -> object:
    if isinstance(job, jobs.WhatIfJob):
        request = parse_request(job.request)
        return answer(await _bases(await source.ledger()).origin(request["base"]), request, limit_s=WHATIF_WORK_S)
    if isinstance(job, jobs.CompareJob):
        config = _config(job.config)
        return await compare(await source.ledger(), config, await _wanted(source, job.span), job.examples)
    if isinstance(job, jobs.ShadowJob):
        return await shadow_report(await source.ledger(), await _wanted(source, job.span), job.grace_ms)
    return await job.ask(await source.questions(), visible)


def _config(text: bytes) -> Config:
    documents = parse_documents(decode(text, "<config>"), "<config>")
    if not documents:
        raise BadInput("<config>: the body is empty; send {} to ask for the defaults")
    if len(documents) > 1:
        raise documents[1].error("a second document; a config holds one")
    return load_plugins(read_config(documents[0]).require_honoured())


async def _wanted(source: Source, span: jobs.Span) -> Wanted:
    now_ms = archive.end_ms if (archive := (await source.ledger()).archive) else wall_ms()
    return Wanted(span.first_round, span.last_round, *parse_range(span.since, span.until, now_ms))


async def _serve(replies: BinaryIO) -> None:
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def listen() -> None:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(lines.put_nowait, line)
        os._exit(0)  # the server has gone, so a job under way is of no use

    threading.Thread(target=listen, daemon=True).start()
    source = Source(json.decode(await lines.get(), type=Location), rows_only=False)
    while True:
        job, visible = json.decode(await lines.get(), type=tuple[jobs.Job, frozenset[str] | None])
        try:
            status, body = 200, json.encode(await _answer(source, job, visible))
        except PlacelogError as error:
            status, body = status_of(error), str(error).encode(errors="replace")
        except Exception:
            status, body = 0, redact(traceback.format_exc()).encode(errors="replace")
        replies.write(b"%d %d\n%b" % (status, len(body), body))
        replies.flush()


if __name__ == "__main__":
    gc.set_threshold(50_000, 20, 50)
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # a stray print must not land among the replies
        asyncio.run(_serve(pipe))
