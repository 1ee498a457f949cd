"""Asking metrics.k8s.io, Prometheus or a load-watcher for node usage."""

import asyncio
import os
import ssl
from pathlib import Path

import aiohttp

from placelog.kube.port import Kube
from placelog.model.load import LoadSource, MetricsServer
from placelog.runtime.errors import Unavailable
from placelog.watcher.usage_replies import complaint_in

MAX_REPLY_BYTES = 32 << 20
TIMEOUT_S = 20.0
_NODE_METRICS = "/apis/metrics.k8s.io/v1beta1/nodes"
_KUBE_ADVICE = {
    403: "Let placelog's account list nodes in the API group metrics.k8s.io.",
    404: "Install metrics-server, or give the metric a Prometheus query.",
    503: "Check that metrics-server is running.",
}


async def fetch(kube: Kube, source: LoadSource) -> bytes:
    """The body of a good reply, or Unavailable."""
    if source.server is None:
        status, body, _ = await kube.request("GET", _NODE_METRICS, timeout_s=TIMEOUT_S)
        advice = _KUBE_ADVICE.get(status, "")
    else:
        status, body = await _ask(source, source.server)
        advice = "Check its token." if status in (401, 403) else complaint_in(body) or "Check its address."
    if len(body) > MAX_REPLY_BYTES:
        raise Unavailable(f"{source.where} sent over {MAX_REPLY_BYTES >> 20} MiB. Ask for one series a node.")
    if status != 200:
        raise Unavailable(f"{source.where} answered HTTP {status}. {advice}".strip())
    return body


async def _ask(source: LoadSource, server: MetricsServer) -> tuple[int, bytes]:
    path, query = ("/api/v1/query", {"query": source.query}) if source.kind == "Prometheus" else ("/watcher", {})
    # Files are read each time, as tokens and certificates rotate.
    headers, tls = await asyncio.to_thread(_credentials, server)
    try:
        async with (
            asyncio.timeout(TIMEOUT_S),
            aiohttp.ClientSession(headers={"User-Agent": "placelog", **headers}) as session,
            session.get(server.url + path, params=query, ssl=tls, allow_redirects=False) as response,
        ):
            body = bytearray()
            while len(body) <= MAX_REPLY_BYTES and (chunk := await response.content.read(1 << 20)):
                body += chunk
            return response.status, bytes(body)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Unavailable(f"Cannot reach {source.where}: {_cause(error)}.") from None


def _credentials(server: MetricsServer) -> tuple[dict[str, str], ssl.SSLContext | bool]:
    path = server.token_file
    try:
        token = Path(path).read_text("utf-8-sig").strip() if path else server.token
        path = server.ca_file
        tls = ssl.create_default_context(cafile=path) if path and server.verify else server.verify
    except (OSError, ValueError) as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else getattr(error, "strerror", None)
        raise Unavailable(f"Cannot read {path}: {cause or 'it is not text'}.") from None
    return {"Authorization": f"Bearer {token}"} if token else {}, tls


def _cause(error: Exception) -> str:
    """aiohttp's own messages can quote the URL and the headers, so none is passed on."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted; check caFile"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; check whether it serves https or http"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its name does not resolve"
    if isinstance(error, aiohttp.ClientConnectorError):
        return os.strerror(error.errno).lower() if error.errno else "no connection"
    if isinstance(error, TimeoutError):
        return f"no answer in {TIMEOUT_S:.0f} s"
    return "its address or token is malformed" if isinstance(error, ValueError) else "it dropped the connection"
