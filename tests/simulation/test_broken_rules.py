"""The simulation notices when a design rule is broken."""

import pytest

from tests.simulation.breakages import BREAKAGES
from tests.simulation.seeds import run_seed


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_some_seed_fails_that_otherwise_passes(breakage):
    first, invariants = BREAKAGES[breakage]
    with breakage():
        results = map(run_seed, range(first, first + 500))
        caught = next((each for each in results if each.violation and each.violation.invariant in invariants), None)
    assert caught
    assert not run_seed(caught.seed).violation
