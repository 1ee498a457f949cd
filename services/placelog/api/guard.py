"""What every request passes through: the checks that protect an open server, safe headers, and failures as JSON."""

import logging
import re
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from placelog.api.errors import Refusal, problem_of, problem_response, status_of
from placelog.runtime.errors import PlacelogError

logger = logging.getLogger("placelog.api")

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+))(?::[0-9]{1,5})?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, is_open: bool) -> None:
        self._app, self._is_open = app, is_open
        self._reported = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False
        is_data = scope["path"].startswith("/api/")

        async def send_safely(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(
                    _HEADERS | {"Cache-Control": "no-store" if is_data else "no-cache"}
                )
            await send(message)

        try:
            if self._is_open:
                _check_local(scope["method"], Headers(scope=scope), is_data)
            await self._app(scope, receive, send_safely)
            return
        except ClientDisconnect:
            status, message = 400, "the request was cut short"
        except PlacelogError as error:
            status = status_of(error)
            message = problem_of(error, self._is_open or scope.get("state", {}).get("trusted", False)).message
            if status >= 500 and not isinstance(error, Refusal) and str(error) != self._reported:
                self._reported = str(error)
                logger.warning("%s", error)
        except Exception:
            logger.exception("Failed to answer %s", scope["path"])
            status, message = 500, "placelog failed; its log has the details"
        if not started:
            await problem_response(status, message)(scope, receive, send_safely)


def _check_local(method: str, headers: Headers, is_data: bool) -> None:
    """With no token to ask for, these keep out the other sites that the user's browser has open."""
    host = headers.get("host", "").lower()
    if not _is_loopback(host):
        raise Refusal(403, "this server asks for no token, so it answers only as localhost; start it with --auth")
    origin = headers.get("origin")
    foreign = method not in ("GET", "HEAD") and origin not in (None, f"http://{host}", f"https://{host}")
    if foreign or (is_data and headers.get("sec-fetch-site", "none") not in ("none", "same-origin")):
        raise Refusal(403, "this request comes from another site's page")


def _is_loopback(host: str) -> bool:
    match = _HOST.fullmatch(host)
    try:
        return match is not None and (match[2] == "localhost" or ip_address(match[1] or match[2]).is_loopback)
    except ValueError:
        return False
