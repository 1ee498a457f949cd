import os

import pytest

from placelog.kube import credentials
from placelog.kube.client import connect


@pytest.fixture(autouse=True)
def no_ambient_cluster(apiserver, monkeypatch, tmp_path):
    """Keep the machine's own credentials and proxies out. The API server comes first: its cache is under HOME."""
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path / "serviceaccount")


@pytest.fixture
async def connected():
    """`connect`, with every client closed after the test."""
    clients = []

    async def connected(*args, **options):
        clients.append(await connect(*args, **options))
        return clients[-1]

    yield connected
    for client in clients:
        await client.close()
