import asyncio

import pytest

from placelog.ledger.open import open_ledger
from placelog.query.ledger import LedgerQuestions
from tests.query.scene import play
from tests.replay.recorder import Recorder


@pytest.fixture(scope="session")
def scene_dir(tmp_path_factory):
    """The ledger that the scene left behind. Tests only read it."""
    directory = tmp_path_factory.mktemp("scene")
    asyncio.run(play(directory))
    return directory


@pytest.fixture
async def ledger(scene_dir):
    opened = await open_ledger(None, "default", scene_dir, None)
    yield opened
    await opened.close()


@pytest.fixture
async def questions(ledger):
    """Asked at the moment that the scene ended, when its services were still up."""
    now_ms = (await ledger.last_round()).time_ms
    return LedgerQuestions(ledger, lambda: now_ms)


@pytest.fixture
async def recorder(tmp_path):
    """Not yet started. Its `questions` are asked at its own present."""
    opened = await open_ledger(None, "default", tmp_path, "live")
    made = Recorder(opened)
    made.questions = LedgerQuestions(opened, lambda: made.now_ms)
    yield made
    await opened.close()
