"""Folding in load samples."""

from placelog.engine.state import State
from placelog.model.load import Sample


def fold_sample(state: State, sample: Sample, time_ms: int) -> None:
    pass


def round_started(state: State) -> None:
    """`state.cluster.now_ms` has just been set."""
