"""`placelog scaler`."""

from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated

import typer

from placelog.cli import options
from placelog.cli.options import Format, Storage
from placelog.cli.output import print_json, print_line
from placelog.cli.run import serve
from placelog.runtime.errors import BadInput

PlaceholderNamespace = Annotated[
    str | None,
    typer.Option(
        "--placeholder-namespace",
        envvar="PLACELOG_PLACEHOLDER_NAMESPACE",
        help="Where placeholders and ProvisioningRequests are made. Default: the Lease's.",
    ),
]
CleanUp = Annotated[
    bool,
    typer.Option("--clean-up", envvar="PLACELOG_CLEAN_UP", help="Remove all that a scaler made, and exit."),
]


def scaler(
    config: options.ConfigFile = None,
    placeholder_namespace: PlaceholderNamespace = None,
    clean_up: CleanUp = False,
    output: options.Output = Format.table,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    server: options.Server = None,
    *,
    storage: Storage,
    leader_elect: serve.LeaderElect = True,
    lease_namespace: serve.LeaseNamespace = None,
    lease_seconds: serve.LeaseSeconds = 15,
    identity: serve.Identity = None,
    metrics_port: serve.MetricsPort = 0,
    metrics_host: serve.MetricsHost = "127.0.0.1",
    log_level: serve.LogLevel = serve.Level.info,
    log_format: serve.LogLines = serve.LogFormat.text,
) -> None:
    """Have the autoscaler add the nodes that the policy needs."""
    import uvloop
    from prometheus_client import CollectorRegistry

    from placelog.cli.run.election import electing
    from placelog.cli.run.pipeline import open_stores, until_signalled
    from placelog.cli.run.policy import PolicyFile
    from placelog.inputs.shapes import name_fault
    from placelog.kube.client import connect
    from placelog.runtime.clock import wall_ms
    from placelog.runtime.health import Health
    from placelog.runtime.logs import log_to_stderr
    from placelog.runtime.metrics import serving
    from placelog.runtime.tasks import first_to_end
    from placelog.scaler import service
    from placelog.scaler.api import Api

    own_namespace = lease_namespace or serve.own_namespace()
    namespace = placeholder_namespace or own_namespace
    if fault := name_fault(namespace):
        raise BadInput(f"--{'placeholder' if placeholder_namespace else 'lease'}-namespace: {fault}")
    if config is None and not clean_up:
        raise BadInput("give --config, with the scaleUp section that names the node groups")
    log_to_stderr(log_level, log_format == serve.LogFormat.json)
    policy, registry, health = PolicyFile(None if clean_up else config, None), CollectorRegistry(), Health()

    async def remove_all() -> tuple[int, int]:
        kube = await connect(kubeconfig, context, server)
        try:
            return await service.clean_up(Api(kube, namespace), storage.cluster, wall_ms)
        finally:
            await kube.close()

    async def lead() -> None:
        async with AsyncExitStack() as stack:
            if metrics_port:
                stack.enter_context(serving(metrics_host, metrics_port, registry, health))
            kube = await connect(kubeconfig, context, server)
            stack.push_async_callback(kube.close)
            stores = await open_stores(stack, storage, "live")  # which refuses a shadow's
            api = Api(kube, namespace)
            running = service.Scaler(api, *stores, storage.cluster, lambda: policy.local().scale_up, wall_ms)
            registry.register(running)
            health.waiting_for = ""
            if not leader_elect:
                await running.run()
                return
            holder, reconnect = identity or serve.own_identity(), partial(connect, kubeconfig, context, server)
            async with electing(reconnect, own_namespace, holder, wall_ms, lease_seconds) as election:
                await election.lead(f"placelog-{storage.cluster}-scaler", running.run, health.stuck)

    if not clean_up:
        uvloop.run(first_to_end(lead(), health.keep_ticking(), until_signalled()))
        return
    orders, shields = uvloop.run(remove_all())
    if output is Format.json:
        print_json({"cluster": storage.cluster, "orders": orders, "shields": shields})
    else:
        print_line(f"Orders withdrawn: {orders}. Nodes no longer shielded: {shields}.")
