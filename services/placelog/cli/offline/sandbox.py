"""`placelog sandbox`: what a Simulator's pod runs."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from placelog.cli.offline.scenario import Nodes, StateFiles
from placelog.cli.options import ConfigFile
from placelog.cli.run import serve

_CLUSTER = "sandbox"


def sandbox(
    config: ConfigFile = None,
    state: StateFiles = None,
    nodes: Nodes = None,
    host: Annotated[
        str,
        typer.Option(
            "--host",
            envvar="PLACELOG_SANDBOX_HOST",
            help="* is every address. Beyond loopback, set PLACELOG_SANDBOX_TOKEN.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", envvar="PLACELOG_SANDBOX_PORT", min=0, max=65535, help="0 picks a free one.")
    ] = 8470,
    log_level: serve.LogLevel = serve.Level.info,
    log_format: serve.LogLines = serve.LogFormat.text,
) -> None:
    """Serve the API and web page on a simulated cluster, and run the Scenarios sent to it."""
    import uvloop

    from placelog.api.sandbox import listen, serve_sandbox
    from placelog.cli.run.pipeline import until_signalled
    from placelog.inputs.config import load_config, workload_kinds_of
    from placelog.ledger.open import open_ledger
    from placelog.plugins.loading import load_plugins
    from placelog.runtime.clock import wall_ms
    from placelog.runtime.logs import log_to_stderr
    from placelog.runtime.tasks import first_to_end
    from placelog.sim.scenario.sandbox import ScenarioRunner
    from placelog.sim.scenario.setup import SETUP_VARIABLE, TOKEN_VARIABLE, Setup, unpack, untrusted_config
    from placelog.sim.scenario.start import load_start

    log_to_stderr(log_level, log_format == serve.LogFormat.json)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    setup = unpack(packed) if (packed := os.environ.get(SETUP_VARIABLE)) else Setup()
    policy = untrusted_config(setup.config) if config is None else load_config(config).require_honoured()
    policy = load_plugins(policy, named_file=config)
    start = load_start(state or (), [*setup.nodes, *(nodes or ())], setup.state, workload_kinds_of(config))

    async def run(directory: Path) -> None:
        ledger = await open_ledger(None, _CLUSTER, directory, "live")
        try:
            runner = ScenarioRunner(ledger, policy, start, wall_ms)
            await runner.open()
            await first_to_end(runner.run(), serve_sandbox(runner, _CLUSTER, directory, listener, token))
        finally:
            await ledger.close()

    with listen(host, port, token) as listener, TemporaryDirectory(prefix="placelog-sandbox-") as directory:
        uvloop.run(first_to_end(until_signalled(), run(Path(directory))))
