"""`placelog api`: the HTTP API and the web page."""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from placelog.cli import options
from placelog.cli.options import Storage
from placelog.cli.run import serve


def api(
    invocation: typer.Context,
    host: Annotated[
        str, typer.Option("--host", envvar="PLACELOG_API_HOST", help="Beyond loopback, callers need tokens.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", envvar="PLACELOG_API_PORT", min=0, max=65535, help="0 picks a free one.")
    ] = 8080,
    auth: Annotated[
        bool, typer.Option("--auth", envvar="PLACELOG_API_AUTH", help="Ask for Kubernetes tokens on loopback too.")
    ] = False,
    tls_cert: Annotated[
        Path | None, typer.Option("--tls-cert", envvar="PLACELOG_API_TLS_CERT", help="Serve HTTPS with this PEM chain.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option("--tls-key", envvar="PLACELOG_API_TLS_KEY", help="Its key.")] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    server: options.Server = None,
    *,
    storage: Storage,
    archive_file: options.ArchivePath = None,
    log_level: serve.LogLevel = serve.Level.info,
    log_format: serve.LogLines = serve.LogFormat.text,
) -> None:
    """Serve the HTTP API and the web page."""
    import uvloop

    from placelog.api.server import needs_tokens, serve_api, tls_files
    from placelog.cli.run.pipeline import until_signalled
    from placelog.kube.client import connect
    from placelog.runtime.logs import log_to_stderr
    from placelog.runtime.tasks import first_to_end

    for rival in ("db", "data_dir", "cluster"):
        options.refuse_two_records(invocation, "archive_file", rival)
    log_to_stderr(log_level, log_format == serve.LogFormat.json)
    tls = tls_files(tls_cert, tls_key)

    async def run() -> None:
        async with AsyncExitStack() as stack:
            kube = None
            if auth or needs_tokens(host):
                kube = await connect(kubeconfig, context, server)
                stack.push_async_callback(kube.close)
            archive = None
            if archive_file:
                from placelog.replay.unpacking import unpacked

                archive = await stack.enter_async_context(unpacked(archive_file))
            await serve_api(storage.db, storage.cluster, storage.data_dir, host, port, kube, tls, archive=archive)

    uvloop.run(first_to_end(until_signalled(), run()))
