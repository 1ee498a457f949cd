"""Real servers for tests. Each starts when a test first asks for it, and serves the whole run.

A test that stops or reconfigures a server should start its own from `placelog.stack`.
"""

import subprocess
import uuid

import pytest

from placelog.stack import ApiServer, Kafka, Kubelet, Postgres, free_port, tool
from tests.support.servers import all_objects, remove_all_but


@pytest.fixture(scope="session")
def apiserver():
    with ApiServer() as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    with Kafka() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def pg_url(postgres):
    """The URL of a new, empty database."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    yield postgres.create_database(name)
    postgres.start().drop_database(name)


@pytest.fixture
def cluster_name():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def kube(apiserver):
    """The administrator's REST client. Whatever is created during the test is removed after it."""
    with apiserver.client() as client:
        found = set(all_objects(client))
        yield client
        apiserver.start()
        remove_all_but(client, found)


@pytest.fixture
def kubelet(apiserver, kube):
    """The kubelet stand-in, running. It stops before `kube` empties the cluster."""
    with Kubelet(apiserver.access) as stand_in:
        yield stand_in


@pytest.fixture
def proxy(apiserver):
    port = free_port()
    command = [tool("kubectl"), "--kubeconfig", apiserver.kubeconfig, "proxy", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield f"http://127.0.0.1:{port}"
        process.kill()
