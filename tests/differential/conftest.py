import pytest

from tests.differential.reference import reference


@pytest.fixture(scope="package")
def real():
    with reference() as judge:
        yield judge
