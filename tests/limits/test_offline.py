"""Only a live scheduler sets default limits. The other commands say so, as a limit can bring a request with it."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from placelog.cli.main import app

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "default-limits"
POD, NODES = EXAMPLE / "pod.yaml", ("--nodes", "1x4cpu,8Gi")


@pytest.mark.parametrize(
    "command",
    [("simulate", POD, *NODES), ("whatif", "fit", POD, *NODES), ("replay", ROOT / "tests/formats/0.1.0/archive.bin")],
    ids=lambda command: command[0],
)
@pytest.mark.parametrize(("config", "noted"), [(EXAMPLE / "config.yaml", 1), (ROOT / "examples/pack.yaml", 0)])
def test_a_command_that_sets_no_default_limits_says_so_once(command, config, noted):
    result = CliRunner().invoke(app, [str(word) for word in (*command, "--config", config)])
    assert result.exit_code == 0, result.output
    assert result.output.lower().count("default limits") == noted
