"""The simulation notices when a design rule is broken."""

import pytest

from tests.simulation import breakages, policy_breakages
from tests.simulation.policy import is_plain
from tests.simulation.seeds import run_seed

BREAKAGES = breakages.BREAKAGES | policy_breakages.BREAKAGES


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_some_seed_fails_that_otherwise_passes(breakage):
    first, invariants = BREAKAGES[breakage]
    seeds = [seed for seed in range(first, first + 1000) if is_plain(seed) == (breakage in breakages.BREAKAGES)]
    with breakage():
        results = map(run_seed, seeds)
        caught = next((each for each in results if each.violation and each.violation.invariant in invariants), None)
    assert caught
    assert not run_seed(caught.seed).violation
