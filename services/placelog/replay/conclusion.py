"""What a comparison comes to, and what it could not take into account."""

from collections.abc import Callable, Iterator

from placelog.model.config import Config
from placelog.replay.measures import Side
from placelog.runtime.text import duration

# Waits move with the timing of rounds, so a smaller difference says nothing of the policy.
_LEAST_WAIT_MS = 1000
_LEAST_NODES = 0.1


def warnings(config: Config) -> Iterator[str]:
    if config.extenders:
        yield "the config's extenders are not called, so a real scheduler may choose otherwise"
    if any(profile.default_limits for profile in config.profiles):
        yield "default limits are not set, so pods need the room that they did in the record"


def conclusion(recorded: Side, alternative: Side) -> str:
    """Less is better in each of these measures."""
    better: list[str] = []
    worse: list[str] = []

    def weigh(label: str, read: Callable[[Side], float], least: float, show: Callable[[float], str]) -> None:
        was, would = read(recorded), read(alternative)
        if round(abs(would - was), 3) >= least:
            (better if would < was else worse).append(f"{label} from {show(was)} to {show(would)}")

    weigh("pods never placed", lambda side: side.pending + side.left_unplaced, 1, "{:,}".format)
    weigh("pods preempted", lambda side: side.preemptions, 1, "{:,}".format)
    if recorded.placed and alternative.placed:
        weigh("median wait", lambda side: side.waits.median_ms, _LEAST_WAIT_MS, _lasting)
        weigh("p95 wait", lambda side: side.waits.p95_ms, _LEAST_WAIT_MS, _lasting)
    weigh("average nodes in use", lambda side: side.average.nodes_in_use, _LEAST_NODES, "{:,g}".format)
    weigh("nodes in use at the end", lambda side: side.at_end.nodes_in_use, 1, "{:,g}".format)
    if not better and not worse:
        return "No better and no worse in pods placed, preemptions, waits or nodes in use."
    return f"Better: {'; '.join(better) or 'nothing'}. Worse: {'; '.join(worse) or 'nothing'}."


def _lasting(wait_ms: float) -> str:
    return duration(int(wait_ms))
