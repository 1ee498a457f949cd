"""An API server's objects as plain dicts: calls, and a mirror that follows one collection."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeAlias

from msgspec import DecodeError, json

from placelog.inputs.syntax import MAX_DEPTH
from placelog.kube.port import Kube, WatchRefused
from placelog.runtime.errors import Unavailable
from placelog.runtime.retry import Backoff
from placelog.sim.scenario.spec import API_VERSION

logger = logging.getLogger("placelog.operator")

Json: TypeAlias = dict[str, Any]

_WATCH_S = 300
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


class Refused(Unavailable):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def path_of(plural: str, namespace: str = "", name: str = "") -> str:
    root = "/api/v1" if plural in ("pods", "services") else f"/apis/{API_VERSION}"
    return root + (f"/namespaces/{namespace}" if namespace else "") + f"/{plural}" + (f"/{name}" if name else "")


def key_of(item: Json) -> tuple[str, str]:
    return item["metadata"]["namespace"], item["metadata"]["name"]


def decode(text: bytes) -> Json:
    """An API server stores objects nested far deeper than Python can read, and one must not hide the others."""
    try:
        return json.decode(text, type=Json)
    except RecursionError:
        return json.decode(_cut_below(text, 2 * MAX_DEPTH), type=Json)  # still deep enough to be refused


def _cut_below(text: bytes, levels: int) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == levels + 1:
                kept += [text[start : token.start()], b"null"]
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == levels:
                start = token.end()
    return b"".join((*kept, text[start:]))


async def call(
    kube: Kube,
    method: str,
    path: str,
    body: object = None,
    media: str = "application/json",
    query: Mapping[str, str] | None = None,
) -> Json:
    encoded = None if body is None else json.encode(body)
    reply = await kube.request(method, path, query=query, body=encoded, content_type=media)
    try:
        answer = decode(reply.body)
    except DecodeError:
        raise Refused(reply.status, f"{method} {path}: HTTP {reply.status} from {kube.address}") from None
    if reply.status >= 300:
        raise Refused(reply.status, str(answer.get("message") or f"{method} {path}: HTTP {reply.status}"))
    return answer


async def find(kube: Kube, path: str) -> Json | None:
    try:
        return await call(kube, "GET", path)
    except Refused as refusal:
        if refusal.status == 404:
            return None
        raise


async def delete(kube: Kube, plural: str, item: Json) -> None:
    if "deletionTimestamp" not in item["metadata"]:
        await call(kube, "DELETE", path_of(plural, *key_of(item)), {"preconditions": {"uid": item["metadata"]["uid"]}})


async def put_part(kube: Kube, plural: str, item: Json, part: str, value: object) -> Json:
    """Replace one part, if the object is still as it was seen; else Refused with 409."""
    patch = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": item["metadata"]["resourceVersion"]},
        {"op": "add", "path": part, "value": value},
    ]
    path = path_of(plural, *key_of(item)) + (part if part == "/status" else "")
    return await call(kube, "PATCH", path, patch, "application/json-patch+json")


async def set_status(kube: Kube, plural: str, item: Json, status: Json) -> Json:
    status = status | {"observedGeneration": item["metadata"]["generation"]}
    if item.get("status") == status:
        return item
    updated = await put_part(kube, plural, item, "/status", status)
    if (item.get("status") or {}).get("phase") != status["phase"]:
        logger.info("%s %s/%s: %s", plural.title().removesuffix("s"), *key_of(item), status["phase"])
    return updated


class Mirror:
    """It lags behind the server, so each write that rests on it carries a precondition."""

    def __init__(
        self,
        kube: Kube,
        path: str,
        selector: str,
        changed: Callable[[], None],
        trim: Callable[[Json], None] | None = None,
    ) -> None:
        """`trim` takes out of an object what need not be kept in memory."""
        self._kube, self._path, self._changed, self._trim = kube, path, changed, trim
        self._query = {"labelSelector": selector} if selector else {}
        self.items: dict[tuple[str, str], Json] = {}
        self.listed = asyncio.Event()

    async def follow(self) -> None:
        backoff = Backoff(logger)
        while True:
            try:
                version = await self._list()
                async with asyncio.timeout(_WATCH_S + 30):
                    await self._watch(version)
                backoff.succeeded()
                await asyncio.sleep(0.5)
            except (Unavailable, WatchRefused, DecodeError, TimeoutError) as error:
                await backoff.failed(Unavailable(f"Cannot follow {self._path}: {str(error) or 'no answer'}"))

    async def _list(self) -> str:
        items: dict[tuple[str, str], Json] = {}
        more: dict[str, str] = {}
        while True:
            page = await call(self._kube, "GET", self._path, query=self._query | more | {"limit": "50"})
            items |= {key_of(item): self._trimmed(item) for item in page["items"] or ()}
            if not (token := page["metadata"].get("continue")):
                break
            more = {"continue": token}
        self.items = items
        self.listed.set()
        self._changed()
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, version: str) -> None:
        query = self._query | {"resourceVersion": version, "timeoutSeconds": str(_WATCH_S)}
        async with aclosing(self._kube.watch(self._path, query)) as chunks:
            async for lines in chunks:
                for event in map(decode, lines):
                    if event["type"] == "ERROR":
                        return
                    if event["type"] == "DELETED":
                        self.items.pop(key_of(event["object"]), None)
                    else:
                        self.items[key_of(event["object"])] = self._trimmed(event["object"])
                    self._changed()

    def _trimmed(self, item: Json) -> Json:
        item["metadata"].pop("managedFields", None)
        item["metadata"].get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
        if self._trim:
            self._trim(item)
        return item
