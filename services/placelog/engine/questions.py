"""Which nodes to put to extenders. Each question and its answer are stored, so a large cluster is sampled."""

import numpy as np

from placelog.engine import extending
from placelog.engine.filtering import Filtering
from placelog.engine.scoring import Scoring, lottery
from placelog.model.extenders import Question

FIRST_BATCH = 100  # as many as kube-scheduler sends at least
_GROWTH = 4  # of each further batch, while the extenders turn down all that they are shown


def about_nodes(filtering: Filtering, nominated: str) -> Question | None:
    """None when there is nothing to ask."""
    ask, rows = filtering.ask, filtering.feasible
    if filtering.approved or not len(rows):
        return None
    if not extending.concerned(ask, "filter") and (len(rows) == 1 or not extending.concerned(ask, "prioritize")):
        return None
    nodes, earlier = ask.cluster.nodes, ask.cluster.answers.get(ask.pod.uid)
    shown = len(earlier.approved) + sum(len(refused.nodes) for refused in earlier.refused) if earlier else 0
    size = max(FIRST_BATCH, _GROWTH * shown)
    names = {nominated} if nominated in nodes.rows and nodes.rows[nominated] in rows else set()
    if len(rows) > size:
        # Half are the best by our own scores. The others are drawn, so that a burst does not crowd onto that half.
        tickets = lottery(nodes, ask.pod.uid, rows)
        best = np.lexsort((tickets, Scoring(ask, rows).totals))[::-1]
        rest = best[size // 2 :]
        rows = rows[np.concatenate((best[: size // 2], rest[tickets[rest].argsort()[: size - size // 2]]))]
    names.update(nodes.names[row] for row in rows.tolist())
    return Question(tuple(one.name for one in extending.concerned(ask, "filter", "prioritize")), tuple(sorted(names)))
