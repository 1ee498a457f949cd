"""Running a profile's score plugins over the feasible nodes, and choosing among them."""

import numpy as np

from placelog.engine import extending
from placelog.engine.columns import Column, Rows
from placelog.engine.filtering import PluginError
from placelog.engine.nodes import Nodes, stable_hash
from placelog.engine.plugins.base import Ask, Skip
from placelog.engine.plugins.registry import score_named
from placelog.model.decisions import Candidate, Step

_TAKEN = -(2**63)  # below any total; an extender may score below zero


def lottery(nodes: Nodes, uid: str, rows: Rows) -> np.typing.NDArray[np.uint64]:
    """A number for each node, from the pod's UID and the node's name alone. The highest wins a tie."""
    return nodes.hashes[rows] * np.uint64(stable_hash(uid) | 1)


class Scoring:
    """Positions here count through `rows`."""

    def __init__(self, ask: Ask, rows: Rows, skipped: str = "") -> None:
        self._ask, self.rows = ask, rows
        self.steps: list[Step] = []
        self.weights: list[tuple[str, int]] = []
        self.scores: list[Column | int] = []
        self.totals: Column = np.zeros(len(rows), np.int64)
        for plugin, weight in ask.profile.scores:
            try:
                result = Skip(skipped) if skipped else score_named(ask.profile, plugin)(ask, rows)
            except Exception as error:
                raise PluginError(plugin, error) from error
            if isinstance(result, Skip):
                self.steps.append(Step("score", plugin, result.cause))
                continue
            self.steps.append(Step("score", plugin))
            self.weights.append((plugin, weight))
            self.scores.append(result)
            if not isinstance(result, int) or result:
                self.totals += result if weight == 1 else result * weight
        for extender, weight, column in extending.scores(ask, rows) if ask.cluster.answers and not skipped else ():
            self.weights.append((extender, weight))
            self.scores.append(column)
            self.totals += column * weight

    def candidate(self, position: int) -> Candidate:
        scores = tuple([score if isinstance(score, int) else score.item(position) for score in self.scores])
        return Candidate(self._ask.cluster.nodes.names[self.rows[position]], self.totals.item(position), scores)

    def leaders(self, count: int) -> tuple[list[int], int]:
        """The best positions in order, and how many nodes share the best total."""
        totals, tied = self.totals.copy(), 0
        found: list[int] = []
        count = min(count, len(totals))
        while len(found) < count:
            level = (totals == totals.max()).nonzero()[0]
            tied = tied or len(level)
            tickets = lottery(self._ask.cluster.nodes, self._ask.pod.uid, self.rows[level])
            for _ in range(min(len(level), count - len(found))):
                winner = tickets.argmax()
                tickets[winner] = 0
                found.append(level.item(winner))
            if len(found) < count:
                totals[level] = _TAKEN
        return found, tied
