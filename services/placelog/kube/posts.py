"""POSTs on kept connections, with aiohttp's protocol and parser but not its session.

Each pod takes a Binding and an Event, and the session's own work on those cost more than deciding the pod did.
"""

import asyncio
import re
from collections import deque

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from placelog.kube.credentials import Credentials
from placelog.kube.port import Reply

_PLAIN_PATH = re.compile(r"(/[A-Za-z0-9][A-Za-z0-9._~-]*)*/?")


def reply_of(status: int, body: bytes, retry_after: str) -> Reply:
    return Reply(status, body, float(retry_after) if retry_after.isdecimal() else None)


class Posts:
    """The connections of one set of credentials."""

    def __init__(self, credentials: Credentials, connect_timeout_s: float, keep_alive_s: float) -> None:
        self._credentials, self._connect_timeout_s, self._keep_alive_s = credentials, connect_timeout_s, keep_alive_s
        self._loop = asyncio.get_running_loop()
        self._url = url = URL(credentials.server)
        self._idle: deque[tuple[float, ResponseHandler]] = deque()  # each with the time at which it is too old
        self._no_connecting_until = 0.0
        self._prefix = url.raw_path.rstrip("/")
        self._headers = f"Host: {url.host_port_subcomponent}\r\nUser-Agent: placelog\r\nAccept: application/json\r\n"
        if authorization := credentials.authorization:
            self._headers += f"Authorization: {authorization}\r\n"
        self._usable = not credentials.proxy and not url.raw_user and authorization.isprintable()

    async def send(self, path: str, body: bytes, content_type: str) -> Reply | None:
        """None means that nothing was sent: the request is for the session, which also explains a failed connection."""
        if not (self._usable and path and _PLAIN_PATH.fullmatch(path)):
            return None
        if (connection := self._reuse()) is None:  # one with no reply waiting is falsy
            connection = await self._connect()
        if connection is None or connection.transport is None or not connection.is_connected():
            return None
        head = (
            f"POST {self._prefix}{path} HTTP/1.1\r\n{self._headers}"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        keep = False
        try:
            connection.transport.write(head.encode() + body)
            message, payload = await connection.read()
            while message.code < 200:
                message, payload = await connection.read()
            reply = reply_of(message.code, await payload.read(), message.headers.get("Retry-After", ""))
            keep = self._usable and not connection.should_close
        except HttpProcessingError:
            raise aiohttp.ClientPayloadError from None
        finally:
            if keep:
                self._idle.append((self._loop.time() + self._keep_alive_s, connection))
            else:
                connection.abort()
        return reply

    def close(self) -> None:
        """Requests under way finish first."""
        self._usable = False
        while self._idle:
            self._idle.pop()[1].abort()

    def _reuse(self) -> ResponseHandler | None:
        while self._idle and self._idle[0][0] < self._loop.time():
            self._idle.popleft()[1].abort()
        while self._idle:
            connection = self._idle.pop()[1]
            if connection.is_connected() and not connection.should_close:
                return connection
            connection.abort()
        return None

    async def _connect(self) -> ResponseHandler | None:
        if self._loop.time() < self._no_connecting_until:
            return None
        url, credentials = self._url, self._credentials
        tls = (credentials.tls or True) if url.scheme == "https" else None
        try:
            async with asyncio.timeout(self._connect_timeout_s):
                _, connection = await self._loop.create_connection(
                    lambda: ResponseHandler(self._loop),
                    url.raw_host or "",
                    url.port or 0,
                    ssl=tls,
                    server_hostname=(credentials.tls_server_name or url.raw_host) if tls else None,
                )
        except TimeoutError:
            # The session races a name's addresses, so it may get through where we did not.
            self._no_connecting_until = self._loop.time() + self._keep_alive_s
            raise aiohttp.ConnectionTimeoutError from None
        except OSError:
            return None
        connection.set_response_params(read_until_eof=True)
        return connection
