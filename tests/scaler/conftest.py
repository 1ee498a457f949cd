import pytest

from placelog.kube.client import connect
from tests.scaler.rig import Rig, install


@pytest.fixture
async def rig(apiserver, kube):
    client = await connect(install(apiserver, kube))
    yield Rig(kube, client)
    await client.close()
