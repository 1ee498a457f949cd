"""`replay --config` and `shadow report`, when the server that --api names does the replaying."""

import asyncio
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar

import typer

from placelog.cli import remote
from placelog.cli.options import Format
from placelog.cli.output import print_json
from placelog.cli.record import replay_text, shadow_text
from placelog.cli.record.replay_source import Range, parse_span
from placelog.runtime.errors import BadInput

T = TypeVar("T")


def replay(config: Path | None, verify: bool, examples: int, output: Format, rounds: Range, **own: Any) -> None:
    from placelog.inputs.config import MAX_CONFIG_BYTES
    from placelog.inputs.text import read_text
    from placelog.replay.compare import Comparison

    if config is None or verify or own["public_key"]:
        raise BadInput("a server cannot vouch for itself: verify with --db or an archive. With --api, give --config")
    text = read_text(config, MAX_CONFIG_BYTES)
    try:
        compared = _call("replay/compare", rounds, {"examples": examples}, Comparison, text.encode())
    except BadInput as error:
        raise BadInput(str(error).replace("<config>", str(config))) from None
    replay_text.show_comparison(compared, output)


def shadow_report(grace: str, output: Format, rounds: Range, **_: Any) -> None:
    from placelog.replay.shadow_results import ShadowReport

    report = _call("shadow/report", rounds, {"grace_ms": parse_span("--grace", grace)}, ShadowReport)
    print_json(report) if output is Format.json else shadow_text.print_report(report)
    raise typer.Exit(0 if report.verdict == "go" else 1)


def _call(route: str, rounds: Range, more: dict[str, Any], shape: type[T], body: bytes | None = None) -> T:
    params = rounds._asdict() | more

    async def run() -> T:
        server = remote.chosen.get()
        assert server is not None
        async with aclosing(server.connect()) as questions:
            return await questions.call(route, params, shape, body)

    return asyncio.run(run())
