"""The long-running commands: `run`, `watcher`, `decider` and `binder`."""

import gc
import os
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli import options
from placelog.cli.options import Storage
from placelog.cli.record.replay_source import parse_span
from placelog.runtime.errors import BadInput

if TYPE_CHECKING:
    from placelog.kube.port import Kube
    from placelog.ledger.signing import Signer
    from placelog.model.facts import Role

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ELECTION = "Leader election"
_LOGGING = "Logging"
_MONITORING = "Monitoring"
_API = "HTTP API and web page (run only)"


class Level(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class LogFormat(StrEnum):
    text = "text"
    json = "json"


SchedulerName = Annotated[
    str | None,
    typer.Option(
        "--scheduler-name",
        envvar="PLACELOG_SCHEDULER_NAME",
        help="Place the pods with this spec.schedulerName. Default: the config's, or placelog.",
    ),
]
Shadow = Annotated[
    bool, typer.Option("--shadow", envvar="PLACELOG_SHADOW", help="Only watch and record; never write to the cluster.")
]
Retain = Annotated[
    str | None,
    typer.Option(
        "--retain",
        envvar="PLACELOG_RETAIN",
        metavar="SPAN",
        help="Have the decider prune history older than this, such as 30d. Default: keep all.",
        rich_help_panel="Storage",
    ),
]
SigningKey = Annotated[
    Path | None,
    typer.Option(
        "--signing-key",
        envvar="PLACELOG_SIGNING_KEY",
        metavar="FILE",
        help="Have the decider sign its rounds with this Ed25519 key, in PEM.",
        rich_help_panel="Storage",
    ),
]
SignEvery = Annotated[
    str,
    typer.Option(
        "--sign-every",
        envvar="PLACELOG_SIGN_EVERY",
        metavar="SPAN",
        help="Keep one signature for each such span, besides the latest round's.",
        rich_help_panel="Storage",
    ),
]
LeaderElect = Annotated[
    bool,
    typer.Option(
        "--leader-elect/--no-leader-elect",
        envvar="PLACELOG_LEADER_ELECT",
        help="Wait for a Lease before acting.",
        rich_help_panel=_ELECTION,
    ),
]
LeaseNamespace = Annotated[
    str | None,
    typer.Option(
        "--lease-namespace",
        envvar="PLACELOG_LEASE_NAMESPACE",
        help="Default: the pod's own, or default.",
        rich_help_panel=_ELECTION,
    ),
]
LeaseSeconds = Annotated[
    int,
    typer.Option(
        "--lease-seconds",
        envvar="PLACELOG_LEASE_SECONDS",
        min=2,
        max=3600,
        help="How long a standby waits for a silent leader.",
        rich_help_panel=_ELECTION,
    ),
]
Identity = Annotated[
    str | None,
    typer.Option(
        "--identity",
        envvar="PLACELOG_IDENTITY",
        help="This instance's unique name. Default: host name and process id.",
        rich_help_panel=_ELECTION,
    ),
]
MetricsPort = Annotated[
    int,
    typer.Option(
        "--metrics-port",
        envvar="PLACELOG_METRICS_PORT",
        min=0,
        max=65535,
        show_default=False,
        help="Serve /metrics, /healthz and /readyz on this port. Default: off.",
        rich_help_panel=_MONITORING,
    ),
]
MetricsHost = Annotated[
    str,
    typer.Option(
        "--metrics-host",
        envvar="PLACELOG_METRICS_HOST",
        help="The address to serve them on; in a pod, the pod's IP.",
        rich_help_panel=_MONITORING,
    ),
]
ApiPort = Annotated[
    int,
    typer.Option(
        "--api-port",
        envvar="PLACELOG_API_PORT",
        min=0,
        max=65535,
        show_default=False,
        help="Serve them on this port. Default: off.",
        rich_help_panel=_API,
    ),
]
ApiHost = Annotated[
    str,
    typer.Option(
        "--api-host", envvar="PLACELOG_API_HOST", help="Beyond loopback, callers need tokens.", rich_help_panel=_API
    ),
]
ApiAuth = Annotated[
    bool,
    typer.Option(
        "--api-auth", envvar="PLACELOG_API_AUTH", help="Ask for tokens on loopback too.", rich_help_panel=_API
    ),
]
ApiCert = Annotated[
    Path | None,
    typer.Option("--api-tls-cert", envvar="PLACELOG_API_TLS_CERT", help="Serve HTTPS.", rich_help_panel=_API),
]
ApiKey = Annotated[
    Path | None, typer.Option("--api-tls-key", envvar="PLACELOG_API_TLS_KEY", help="Its key.", rich_help_panel=_API)
]
LogLevel = Annotated[Level, typer.Option("--log-level", envvar="PLACELOG_LOG_LEVEL", rich_help_panel=_LOGGING)]
LogLines = Annotated[LogFormat, typer.Option("--log-format", envvar="PLACELOG_LOG_FORMAT", rich_help_panel=_LOGGING)]


def service_command(*roles: "Role") -> Callable[..., None]:
    """All four commands take the same flags, so that one set of variables serves a whole installation."""

    def command(
        scheduler_name: SchedulerName = None,
        config: options.ConfigFile = None,
        shadow: Shadow = False,
        kubeconfig: options.Kubeconfig = None,
        context: options.Context = None,
        server: options.Server = None,
        *,
        storage: Storage,
        retain: Retain = None,
        signing_key: SigningKey = None,
        sign_every: SignEvery = "1m",
        leader_elect: LeaderElect = True,
        lease_namespace: LeaseNamespace = None,
        lease_seconds: LeaseSeconds = 15,
        identity: Identity = None,
        metrics_port: MetricsPort = 0,
        metrics_host: MetricsHost = "127.0.0.1",
        api_port: ApiPort = 0,
        api_host: ApiHost = "127.0.0.1",
        api_auth: ApiAuth = False,
        api_cert: ApiCert = None,
        api_key: ApiKey = None,
        log_level: LogLevel = Level.info,
        log_format: LogLines = LogFormat.text,
    ) -> None:
        import uvloop

        from placelog.cli.run.election import electing
        from placelog.cli.run.pipeline import Pipeline, open_stores, until_signalled
        from placelog.cli.run.policy import PolicyFile
        from placelog.kube.client import connect
        from placelog.ops.monitor import Monitor
        from placelog.runtime.clock import wall_ms
        from placelog.runtime.logs import log_to_stderr
        from placelog.runtime.metrics import serving
        from placelog.runtime.tasks import first_to_end

        acting = [role for role in roles if not (shadow and role == "binder")]
        if not acting:
            raise BadInput("a shadow has no binder: it never writes to the cluster")
        retain_ms = parse_retain(retain)
        signer = _signer(signing_key, storage.cluster, sign_every) if signing_key and "decider" in roles else None
        log_to_stderr(log_level, log_format == LogFormat.json)
        # The watcher and the binder need the file only for live load and extenders, so it may be absent there.
        policy = PolicyFile(
            config if "decider" in roles or (config and config.exists()) else None,
            scheduler_name,
            decides="decider" in roles,
        )
        namespace = lease_namespace or own_namespace()
        holder = identity or own_identity()
        monitor = Monitor(storage.cluster, acting, config_error=policy.error, scraped=bool(metrics_port))

        async def connect_for_leases() -> "Kube":
            return monitor.kube(await connect(kubeconfig, context, server))

        async def serve() -> None:
            async with AsyncExitStack() as stack:
                if metrics_port:
                    stack.enter_context(serving(metrics_host, metrics_port, monitor.registry, monitor.health))
                kube = await connect(kubeconfig, context, server)
                stack.push_async_callback(kube.close)
                stores = await open_stores(stack, storage, "shadow" if shadow else "live", monitor)
                stores[1].signer = signer
                beside = [monitor.count_refusals(stores[1])]
                if api_port and len(roles) > 1:
                    from placelog.api.server import needs_tokens, serve_api, tls_files

                    reviews, tls = kube if api_auth or needs_tokens(api_host) else None, tls_files(api_cert, api_key)
                    beside.append(
                        serve_api(storage.db, storage.cluster, storage.data_dir, api_host, api_port, reviews, tls)
                    )
                election = None
                if leader_elect and not shadow:
                    leases = electing(connect_for_leases, namespace, holder, wall_ms, lease_seconds)
                    election = await stack.enter_async_context(leases)
                pipeline = Pipeline(
                    monitor.kube(kube),
                    *stores,
                    storage.cluster,
                    holder,
                    policy,
                    election,
                    monitor,
                    retain_ms,
                    policy.local,
                    namespace,
                    policy.error,
                )
                await first_to_end(*beside, pipeline.run(acting))

        # Most objects here live long and hold no cycles, so frequent collections only cost time.
        gc.set_threshold(50_000, 20, 50)
        # SQLite's threads give up the GIL for every row, and by default wait 5 ms for a busy loop to hand it back.
        sys.setswitchinterval(0.0005)
        uvloop.run(first_to_end(serve(), until_signalled(), monitor.run()))

    return command


def _signer(path: Path, cluster: str, every: str) -> "Signer":
    from placelog.inputs.keys import private_key
    from placelog.ledger.signing import Signer

    return Signer(lambda: private_key(path), cluster, parse_span("--sign-every", every))


def parse_retain(retain: str | None) -> int | None:
    retain_ms = None if retain is None else parse_span("--retain", retain)
    if retain_ms == 0:
        raise BadInput("--retain must be above zero; leave it out to keep all history")
    return retain_ms


def own_identity() -> str:
    return f"{socket.gethostname()}_{os.getpid()}"


def own_namespace() -> str:
    with suppress(OSError):
        return _OWN_NAMESPACE.read_text().strip()
    return "default"
