"""The questions, answered by a `placelog api` server."""

import ssl
from collections.abc import Awaitable, Callable, Mapping
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from msgspec.structs import asdict
from yarl import URL

from placelog.query.answers import (
    Changes,
    ConfigOnRecord,
    FactPage,
    HistoryPage,
    NodeState,
    NodeTable,
    Overview,
    Pending,
    Queues,
    Remedies,
    Search,
    Timeline,
    Usage,
    Why,
    Workload,
)
from placelog.query.port import ChangeQuery, FactQuery, HistoryQuery, PodRef, Visible
from placelog.query.stats.answers import Stats, StatsQuery
from placelog.query.status_answers import Status
from placelog.runtime.errors import BadInput, Damaged, NotFound, PlacelogError, Unavailable
from placelog.runtime.http import failure_cause
from placelog.runtime.tls import client_context

T = TypeVar("T")

_TIMEOUT = aiohttp.ClientTimeout(total=660, connect=10)  # the server gives a replay ten minutes
_ERRORS: dict[int, type[PlacelogError]] = {400: BadInput, 404: NotFound, 413: BadInput, 500: Damaged}
_REPEATED = {"outcomes": "outcome", "kinds": "kind"}


class _Problem(msgspec.Struct):
    error: str
    message: str


class RemoteQuestions:
    """Implements placelog.query.port.Questions. The server decides what is visible, so `visible` has no effect.

    `token` is called only once the server asks for one, and again when it stops accepting that one.
    """

    def __init__(self, url: str, token: Callable[[], Awaitable[str]], authority: Path | None = None) -> None:
        self._url, self._token, self._authorization = _checked(url), token, ""
        host, secure = self._url.host or "", self._url.scheme == "https"
        self._may_carry_tokens = secure or _is_loopback(host)
        self._proxy = getproxies().get("https") if secure and not (_is_loopback(host) or proxy_bypass(host)) else None
        connector = aiohttp.TCPConnector(ssl=_trusting(authority))
        self._session = aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT)

    async def history(self, query: HistoryQuery, visible: Visible = None) -> HistoryPage:
        return await self.call("history", asdict(query), HistoryPage)

    async def search(self, text: str, namespace: str = "", limit: int = 20, visible: Visible = None) -> Search:
        return await self.call("search", {"text": text, "namespace": namespace, "limit": limit}, Search)

    async def stats(self, query: StatsQuery, visible: Visible = None) -> Stats:
        return await self.call("stats", asdict(query), Stats)

    async def why(self, ref: PodRef, visible: Visible = None) -> Why:
        return await self.call("why", asdict(ref), Why)

    async def workload(self, namespace: str, workload: str, visible: Visible = None) -> Workload:
        return await self.call("why/workload", {"namespace": namespace, "workload": workload}, Workload)

    async def changes(self, query: ChangeQuery, visible: Visible = None, with_nodes: bool = True) -> Changes:
        return await self.call("changes", asdict(query), Changes)

    async def config(self, digest: str = "", at: str = "") -> ConfigOnRecord:
        return await self.call("config", {"digest": digest, "at": at}, ConfigOnRecord)

    async def status(self) -> Status:
        return await self.call("status", {}, Status)

    async def node_table(self, ref: PodRef, node: str = "", visible: Visible = None) -> NodeTable:
        return await self.call("why/nodes", asdict(ref) | {"node": node}, NodeTable)

    async def remedies(self, ref: PodRef, visible: Visible = None, with_nodes: bool = True) -> Remedies:
        return await self.call("why/remedies", asdict(ref), Remedies)

    async def pod_timeline(self, ref: PodRef, visible: Visible = None) -> Timeline:
        return await self.call("timeline/pod", asdict(ref), Timeline)

    async def node_timeline(self, node: str, since: str = "", limit: int = 100, visible: Visible = None) -> Timeline:
        return await self.call("timeline/node", {"node": node, "since": since, "limit": limit}, Timeline)

    async def pending(self, namespace: str = "", visible: Visible = None, offset: int = 0) -> Pending:
        return await self.call("pending", {"namespace": namespace, "offset": offset or None}, Pending)

    async def queues(self, name: str = "", limit: int = 100, visible: Visible = None) -> Queues:
        return await self.call("queues", {"name": name, "limit": limit}, Queues)

    async def usage(self, at: str = "", visible: Visible = None) -> Usage:
        return await self.call("usage", {"at": at}, Usage)

    async def node_state(self, node: str, at: str = "", visible: Visible = None) -> NodeState:
        return await self.call("node", {"node": node, "at": at}, NodeState)

    async def overview(self, visible: Visible = None) -> Overview:
        return await self.call("overview", {}, Overview)

    async def facts(self, query: FactQuery, visible: Visible = None) -> FactPage:
        return await self.call("facts", asdict(query), FactPage)

    async def call(self, route: str, params: Mapping[str, Any], shape: type[T], body: bytes | None = None) -> T:
        """A GET, or with a body a POST."""
        given = {_REPEATED.get(name, name): value for name, value in params.items() if value not in (None, "", ())}
        url = (self._url / "api/v1" / route).with_query(given)
        status, answer = await self._send(url, body)
        if status == 401 and await self._renew():
            status, answer = await self._send(url, body)
        try:
            if status == 200:
                return msgspec.json.decode(answer, type=shape)
            message = msgspec.json.decode(answer, type=_Problem).message
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unavailable(f"{self._url} does not answer as placelog does (HTTP {status}); check --api") from None
        if status in _ERRORS:
            raise _ERRORS[status](message)
        raise Unavailable(f"{self._url} answers {status}: {message}")

    async def aclose(self) -> None:
        await self._session.close()

    async def _renew(self) -> bool:
        if not self._may_carry_tokens:
            raise BadInput(
                f"{self._url} asks for a token, and none is sent over plain HTTP except to loopback; "
                "use https://, or kubectl port-forward"
            )
        rejected, self._authorization = self._authorization, f"Bearer {await self._token()}"
        return self._authorization != rejected

    async def _send(self, url: URL, body: bytes | None) -> tuple[int, bytes]:
        headers = {"Authorization": self._authorization} if self._authorization else {}
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url,
                data=body,
                headers=headers | ({} if body is None else {"Content-Type": "text/plain"}),
                allow_redirects=False,
                proxy=self._proxy,
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            cause = failure_cause(error, "--api-ca")
            raise Unavailable(f"cannot reach placelog's API at {self._url}: {cause}") from None


def _checked(text: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port and not set(text.strip()) & set("@?# "):
            return url
    except ValueError:
        pass
    # The text is not quoted, as it may hold a password.
    raise BadInput("--api: write http://HOST:PORT or https://HOST:PORT, with no user or options")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _trusting(authority: Path | None) -> ssl.SSLContext:
    try:
        return client_context(authority)
    except BadInput as error:
        raise BadInput(f"--api-ca: {error}") from None
