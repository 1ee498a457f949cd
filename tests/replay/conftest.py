import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from placelog.cli.main import main
from placelog.ledger.open import open_ledger
from tests.replay.recorder import busy_day


@pytest.fixture
async def connect(tmp_path):
    """Opens ledgers, by default on SQLite in tmp_path, and closes them after the test."""
    opened = []

    async def open_(mode="live", url=None):
        opened.append(await open_ledger(url, "default", tmp_path, mode))
        return opened[-1]

    yield open_
    for ledger in opened:
        await ledger.close()


@pytest.fixture
async def day(connect):
    return await busy_day(await connect())


@pytest.fixture
async def ledger(connect):
    return await connect()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line on a thread, which saves starting Python. Gives the status, stdout and stderr."""
    for name in [name for name in os.environ if name.startswith("PLACELOG_") and "CACHE" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PLACELOG_DATA_DIR", str(tmp_path))

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["placelog", *map(str, args)])
        with ThreadPoolExecutor(1) as pool, pytest.raises(SystemExit) as ended:
            pool.submit(main).result()
        return ended.value.code or 0, *capsys.readouterr()

    return run
