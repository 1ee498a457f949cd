import pytest
from msgspec.structs import replace

from placelog.replay.conclusion import conclusion
from placelog.replay.measures import Side, Usage, Waits

RECORDED = Side(10, 1, 1, 4, Waits(200, 5000, 9000), Usage(3.0, {}), Usage(3, {}))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"waits": Waits(900, 5400, 60_000), "pending": 2, "left_unplaced": 0}, "No better and no worse in "),
        ({"preemptions": 0, "pending": 3}, "Better: pods preempted from 4 to 0. Worse: pods never placed from 2 to 4."),
        ({"waits": Waits(200, 65_000, 70_000)}, "Better: nothing. Worse: p95 wait from 5s to 1m5s."),
        ({"average": Usage(2.9, {})}, "Better: average nodes in use from 3 to 2.9. Worse: nothing."),
        ({"placed": 0, "pending": 11, "waits": Waits()}, "Better: nothing. Worse: pods never placed from 2 to 12."),
    ],
)
def test_a_conclusion_names_what_is_better_and_what_is_worse(change, expected):
    assert conclusion(RECORDED, replace(RECORDED, **change)).startswith(expected)
