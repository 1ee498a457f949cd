"""`placelog stack`: real servers on loopback, to try placelog against."""

import shlex
import signal
import sys
from importlib.util import find_spec
from typing import Annotated, NoReturn

import typer


def stack(
    nodes: Annotated[
        int,
        typer.Option(
            envvar="PLACELOG_STACK_NODES", min=0, max=10_000, help="Made-up nodes, each with 8 cores and 32 GiB."
        ),
    ] = 3,
    kube_scheduler: Annotated[
        bool,
        typer.Option(
            "--kube-scheduler",
            envvar="PLACELOG_STACK_KUBE_SCHEDULER",
            help="Also run the default scheduler, to shadow it or work beside it.",
        ),
    ] = False,
    controller_manager: Annotated[
        bool,
        typer.Option(
            "--controller-manager",
            envvar="PLACELOG_STACK_CONTROLLER_MANAGER",
            help="Also run kube-controller-manager, so that Deployments and Jobs make pods.",
        ),
    ] = False,
) -> None:
    """Run real etcd, kube-apiserver, Kafka and Postgres on loopback until Ctrl-C.

    The first run downloads them into PLACELOG_CACHE_DIR (1.6 GB on disk). Their data is deleted on exit.
    """
    if sys.platform != "linux":
        _fail("placelog stack runs on Linux only. `placelog demo` needs no servers.", 2)
    if not find_spec("rattler"):
        _fail("placelog stack needs the `stack` extra: in placelog's source, run pip install '.[stack]'", 2)

    from placelog.stack import StackError, tool, whole_stack

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with whole_stack(nodes, kube_scheduler=kube_scheduler, controller_manager=controller_manager) as servers:
            for server in servers.servers:
                typer.echo(f"  {server.name:<23} pid {server.pid:<8} log {server.log_path}", err=True)
            typer.echo(f"Ready with {nodes} node{'' if nodes == 1 else 's'}. In another shell:\n", err=True)
            exports = [f"export {name}={shlex.quote(value)}" for name, value in servers.settings.items()]
            exports.append(f'export PATH={shlex.quote(str(tool("kubectl").parent))}:"$PATH"  # for kubectl')
            typer.echo("\n".join(exports))
            typer.echo("\nCtrl-C stops the servers and deletes their data.", err=True)
            servers.watch_over()
    except KeyboardInterrupt:
        typer.echo("Stopped.", err=True)
    except StackError as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(status)
