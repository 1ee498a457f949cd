"""placelog as users install it: outside the checkout, with its declared dependencies alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dev import ROOT, private_uv


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_under(directory):
    found = (file for file in directory.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(directory).as_posix() for file in found}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(source, tmp_path):
    uv, venv = (private_uv(), "--system-certs", "--quiet"), tmp_path / "venv"
    if source == "wheel":
        run(*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    run(*uv, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    locked = ("--constraints", ROOT / "requirements.lock")
    run(*uv, "pip", "install", "--python", venv, *locked, requirement, cwd=tmp_path)

    output = run(venv / "bin" / "placelog", "demo", cwd=tmp_path)
    assert "Verified 10 decisions" in output

    # Importing the server shows that what `--serve` needs is declared too.
    where = "import placelog.api.server; print(*placelog.__path__)"
    package = Path(run(venv / "bin" / "python", "-c", where, cwd=tmp_path).strip())
    assert package.is_relative_to(venv.resolve())
    for inside, tracked in (("web", "services/placelog/web"), ("migrations", "migrations")):
        committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=ROOT / tracked).split()
        expected = files_under(ROOT / tracked) if source == "wheel" else set(committed)
        assert files_under(package / inside) == expected != set()
