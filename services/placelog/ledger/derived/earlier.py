"""What releases before 0.4.0 did not store."""

from sqlalchemy import Table

from placelog.engine import State
from placelog.ledger.derived.rows import Row
from placelog.ledger.format import schema
from placelog.model.notes import Note, PodBound, PodGone, PodSeen


def added_columns(table: Table) -> Row | None:
    """Those that migrations have added, each with its value in earlier rows. None if the whole table is new."""
    if (first := schema.first_columns().get(table.name)) is None:
        return None
    added = (one for one in table.c if one.name not in first and one.computed is None)
    return {one.name: getattr(one.server_default, "arg", None) for one in added}


class Sightings:
    """They wrote a pod's row again only for new labels or a lost node, so it could keep an outdated workload."""

    def __init__(self, state: State) -> None:
        self._pods = {uid: (pod.labels, bool(pod.node)) for uid, pod in state.pods.items()}

    def was_noted(self, note: Note) -> bool:
        """Give it every note, in order."""
        match note:
            case PodSeen(pod=pod):
                labels, was_bound = self._pods.get(pod.uid, (None, False))
                self._pods[pod.uid] = pod.labels, bool(pod.node)
                return labels != pod.labels or (was_bound and not pod.node)
            case PodBound():
                self._pods[note.uid] = self._pods[note.uid][0], True
            case PodGone():
                del self._pods[note.uid]
        return True
