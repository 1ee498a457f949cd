"""Decisions as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

from fastapi import Request
from msgspec import json
from msgspec.structs import replace
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from placelog.api.access import Access
from placelog.api.backend import Backend
from placelog.api.errors import Refusal, problem_of
from placelog.api.limits import MAX_STREAMS, MAX_STREAMS_OF_A_USER
from placelog.query.port import MAX_PAGE, HistoryQuery, Questions
from placelog.runtime.errors import PlacelogError

_POLL_S = 0.5
_MOST_REVISITED = 5000  # decisions back from the newest, in which a Binding is still watched
_POLLS_TO_A_COMMENT = 20  # proxies close a silent connection


async def newest_seq(questions: Questions) -> int:
    rows = (await questions.history(HistoryQuery(limit=1))).rows
    return rows[0].seq if rows else 0


class DecisionStream(StreamingResponse):
    def __init__(self, backend: Backend, request: Request, access: Access, query: HistoryQuery, after: int) -> None:
        self._backend, self._request, self._access = backend, request, access
        self._query, self._after = replace(query, limit=MAX_PAGE), after
        self._unsettled: set[int] = set()
        super().__init__(self._events(), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        streams, user = self._backend.streams, self._access.user
        if streams.total() >= MAX_STREAMS or (user and streams[user] >= MAX_STREAMS_OF_A_USER):
            raise Refusal(429, "too many streams are open; close one, or poll /api/v1/history")
        streams[user] += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            streams[user] -= 1
            if not streams[user]:
                del streams[user]

    async def _events(self) -> AsyncIterator[bytes]:
        polls = 0
        try:
            while not self._backend.closing:
                if polls % _POLLS_TO_A_COMMENT == 0:
                    yield b":\n\n"
                polls += 1
                # A hang-up cancels this task, and a query cut short costs its connection.
                events, more = await asyncio.shield(self._poll())
                if events:
                    yield events
                await asyncio.sleep(0 if more else _POLL_S)
        except PlacelogError as error:
            problem = problem_of(error, self._access.namespaces is None)
            yield b"event: problem\ndata: %b\n\n" % json.encode(problem)

    async def _poll(self) -> tuple[bytes, bool]:
        self._access = await self._backend.access(self._request)  # a right that is taken away ends the stream
        questions = await self._backend.source.questions()
        settled, newest = await self._settled(questions), await newest_seq(questions)
        if newest <= self._after:
            return settled, False
        page = await questions.history(replace(self._query, after=self._after), self._access.namespaces)
        # Moving past rows that did not match keeps a rare filter from reading them again.
        self._after = page.next or max(newest, page.rows[-1].seq if page.rows else 0)
        events = (b"id: %d\nevent: decision\ndata: %b\n\n" % (row.seq, json.encode(row)) for row in page.rows)
        self._unsettled.update(row.seq for row in page.rows if row.outcome == "binding")
        return settled + b"".join(events), page.next is not None

    async def _settled(self, questions: Questions) -> bytes:
        self._unsettled = {seq for seq in self._unsettled if seq > self._after - _MOST_REVISITED}
        if not self._unsettled:
            return b""
        query, visible = replace(self._query, after=min(self._unsettled) - 1), self._access.namespaces
        waiting = await questions.history(replace(query, outcomes=("binding",)), visible)
        ended = self._unsettled - {row.seq for row in waiting.rows}
        if not ended:
            return b""
        page = await questions.history(replace(query, after=min(ended) - 1), visible)
        rows = [row for row in page.rows if row.seq in ended and row.outcome != "binding"]
        self._unsettled -= {row.seq for row in rows}
        return b"".join(b"event: settled\ndata: %b\n\n" % json.encode(row) for row in rows)
