import pytest

from tests.whatif.workloads import asking


@pytest.fixture
def ask(tmp_path):
    return asking(tmp_path)
