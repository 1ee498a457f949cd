"""One kind's lists and watches on the API server, with each failure sorted by what to do about it."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator
from typing import Literal

import msgspec

from placelog.kube.kinds import Kind
from placelog.kube.port import Kube, Reply, WatchRefused
from placelog.model.read.wire import printable
from placelog.runtime.errors import Unavailable

PAGE_SIZE = 500
# Short, because the server sends a bookmark just before it ends a watch, and otherwise only once a minute.
WATCH_SECONDS = 10
_OVERDUE_S = 5
_PROBE_TIMEOUT_S = 8.0
_REVISION = re.compile(r"[0-9]{1,20}")
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class MustList(Exception):
    """The watch or list cannot go on from where it is."""


class Hung(Exception):
    """A watch neither spoke nor ended in time."""


class Refused(Unavailable):
    """The server answered, but not with what was asked for."""

    def __init__(self, message: str, status: int, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after_s = retry_after_s

    @property
    def lack(self) -> Literal["absent", "forbidden"] | None:
        return "absent" if self.status == 404 else "forbidden" if self.status == 403 else None


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str
    next_token: str | None = msgspec.field(name="continue", default=None)


class Page(msgspec.Struct):
    metadata: ListMeta
    items: list[msgspec.Raw] | None


class Event(msgspec.Struct, gc=False):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _Details(msgspec.Struct, rename="camel"):
    retry_after_seconds: float = 0.0


class _Status(msgspec.Struct):
    code: int = 500
    message: str = ""
    details: _Details | None = None


_decode_page = msgspec.json.Decoder(Page).decode
_decode_event = msgspec.json.Decoder(Event).decode


class Source:
    def __init__(self, kube: Kube, kind: Kind) -> None:
        self._kube, self._kind = kube, kind

    async def page(self, token: str) -> Page:
        """With no resourceVersion, so the list is at least as new as the request."""
        query = {"limit": str(PAGE_SIZE)} | ({"continue": token} if token else {})
        return self._page(await self._kube.request("GET", self._kind.path(), query=query))

    async def newest_version(self) -> str:
        """A consistent read, so an answer also shows that the server can reach its store."""
        reply = await self._kube.request("GET", self._kind.path(), query={"limit": "1"}, timeout_s=_PROBE_TIMEOUT_S)
        return self._page(reply).metadata.resource_version

    async def check_access(self) -> None:
        """Raise Refused unless the kind can be both listed and watched."""
        async with contextlib.aclosing(self.watch(await self.newest_version())) as chunks:
            await anext(chunks, None)

    async def watch(self, version: str) -> AsyncGenerator[list[bytes], None]:
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with contextlib.aclosing(self._kube.watch(self._kind.path(), query)) as chunks:
            while True:
                try:
                    async with asyncio.timeout(WATCH_SECONDS + _OVERDUE_S):
                        lines = await anext(chunks, None)
                except TimeoutError:
                    raise Hung from None
                except WatchRefused as refusal:
                    raise self._failure(refusal.reply) from None
                if lines is None:
                    return
                yield lines

    def event(self, line: bytes) -> Event:
        try:
            event = _decode_event(line)
        except _MALFORMED:
            raise MustList("the watch sent a malformed line") from None
        if event.type == "ERROR":
            body = bytes(event.object)
            raise self._failure(Reply(_status(body).code, body))
        return event

    def _page(self, reply: Reply) -> Page:
        if reply.status != 200:
            raise self._failure(reply)
        try:
            return _decode_page(reply.body)
        except _MALFORMED:
            raise Refused(
                f"{self._kube.address} did not answer with a list of {self._kind.resource}; "
                "check that it is a Kubernetes API server",
                reply.status,
            ) from None

    def _failure(self, reply: Reply) -> MustList | Refused:
        kind, status = self._kind, _status(reply.body)
        if reply.status == 410:
            return MustList("the last version seen has expired")
        if "Too large resource version" in status.message:
            return MustList("the server is behind the last version seen")
        server = f"The API server at {self._kube.address}"
        if reply.status == 401:
            message = f"{server} refuses our credentials; check the kubeconfig or service account"
        elif reply.status == 403:
            message = (
                f"{server} forbids reading {kind.resource}; grant a ClusterRole with the rule "
                f'{{apiGroups: ["{kind.group}"], resources: ["{kind.plural}"], verbs: ["list", "watch"]}}'
            )
        elif reply.status == 404:
            message = f"{server} does not serve {kind.resource}" + ("; check its address" if kind.required else "")
        else:
            detail = f": {printable(status.message)}" if status.message else ""
            message = f"{server} answered HTTP {reply.status} for {kind.resource}{detail}"
        wait_s = reply.retry_after_s or (status.details.retry_after_seconds if status.details else 0.0)
        return Refused(message, reply.status, wait_s)


def has_reached(newest: str, version: str) -> bool:
    """False if `version` may lie in the server's future, where a watch is accepted and stays silent.

    A list with NotOlderThan cannot tell: the watch cache answers it, and for an idle kind that cache may rightly
    stay behind. So versions are compared as numbers, which they are in etcd; any other form counts only if equal.
    """
    if _REVISION.fullmatch(newest) and _REVISION.fullmatch(version):
        return int(newest) >= int(version)
    return newest == version


def _status(body: bytes) -> _Status:
    try:
        return msgspec.json.decode(body, type=_Status)
    except _MALFORMED:
        return _Status()
