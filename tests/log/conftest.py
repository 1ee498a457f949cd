import pytest

from placelog.log.open import open_log


@pytest.fixture
async def opened(cluster_name, tmp_path):
    """`open_log` for this test's cluster, with every log closed after the test."""
    logs = []

    async def opened(url=None, mode="live"):
        logs.append(await open_log(url, cluster_name, tmp_path, mode))
        return logs[-1]

    yield opened
    for log in logs:
        await log.close()
