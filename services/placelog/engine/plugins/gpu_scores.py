"""The scores for shared GPUs."""

from placelog.engine.plugins.base import Score

SCORES: dict[str, Score] = {}
