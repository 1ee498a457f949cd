"""Serving the API, alone or beside other services in one event loop."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from placelog.api.access import Reviewer
from placelog.api.app import create_app
from placelog.api.backend import Backend
from placelog.api.limits import MAX_CONNECTIONS
from placelog.api.source import Location
from placelog.kube.port import Kube
from placelog.ledger.entries import Unpacked
from placelog.runtime.errors import BadInput, Unavailable
from placelog.runtime.listening import is_loopback, listen, url_of
from placelog.runtime.tls import ServingCertificate

logger = logging.getLogger("placelog.api")


class Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they belong to the command, which cancels us


def needs_tokens(host: str) -> bool:
    return not is_loopback(host)


def tls_files(certificate: Path | None, key: Path | None) -> tuple[Path, Path] | None:
    if certificate is not None and key is not None:
        return certificate, key
    if certificate or key:
        raise BadInput("to serve HTTPS, give both the TLS certificate and its key")
    return None


async def serve_api(
    db: str | None,
    cluster: str,
    data_dir: Path,
    host: str = "127.0.0.1",
    port: int = 8080,
    kube: Kube | None = None,
    tls: tuple[Path, Path] | None = None,
    listening: Callable[[str], None] = lambda url: None,
    archive: Unpacked | None = None,
) -> None:
    """Serve that record until cancelled. With `kube`, callers need tokens; without it, `host` must be loopback.

    `tls` is a certificate and its key. Port 0 picks a free one; `listening` is given the URL.
    """
    is_local = is_loopback(host)
    if kube is None and not is_local:
        raise BadInput(f"{host} is not a loopback address, so the API needs a Kubernetes API server to check tokens")
    backend = Backend(Location(db, cluster, str(data_dir.absolute()), archive), Reviewer(kube) if kube else None)
    server = Server(server_config(backend, tls))
    listener = listen(host, port)
    url = url_of(listener, host, tls=bool(tls))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        try:
            await backend.source.ledger()
        except Unavailable as error:
            logger.warning("%s (answering 503 until that changes)", error)
        await backend.states.warm_up()
        logger.info("Serving the API and the web page at %s%s", url, ", to holders of tokens" if kube else "")
        if not is_local and not tls:
            logger.warning("Tokens arrive unencrypted: give a TLS certificate, or put a proxy with one in front")
        listening(url)
        await asyncio.shield(serving)
    finally:
        backend.closing = server.should_exit = True
        await backend.replays.close()
        await asyncio.wait([serving])
        listener.close()
        await backend.close()


def server_config(backend: Backend, tls: tuple[Path, Path] | None) -> uvicorn.Config:
    config = uvicorn.Config(
        create_app(backend),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=75,  # longer than a proxy's, so that the proxy closes first
        timeout_graceful_shutdown=3,
    )
    config.load()
    if tls is not None:
        config.ssl = ServingCertificate(*tls).context
    return config
