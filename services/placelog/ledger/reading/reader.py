"""The read side of a SQL ledger. A limit of 0 means all."""

from collections.abc import Callable, Collection
from typing import Concatenate, ParamSpec

from placelog.ledger.databases.database import Database, Session, T
from placelog.ledger.entries import (
    ClusterEntry,
    CommandCount,
    CommandEntry,
    DecisionEntry,
    HistoryEntry,
    HistoryFilter,
    Matches,
    NodeEntry,
    PendingPod,
    PodEntry,
    RoundEntry,
    ServiceEntry,
)
from placelog.ledger.reading import changes, history, search, stats, status, timelines, workloads
from placelog.ledger.reading.changes import ChangeFilter
from placelog.model.notes import ObjectChanged
from placelog.model.rounds import RoundStart

P = ParamSpec("P")


class Reader:
    def __init__(self, database: Database) -> None:
        self._database, self._key = database, database.cluster

    async def history(
        self,
        wanted: HistoryFilter | None = None,
        limit: int = 100,
        before_seq: int | None = None,
        after_seq: int | None = None,
    ) -> list[HistoryEntry]:
        """Newest first; but oldest first with `after_seq`, so that a follower skips nothing."""
        return await self._read(history.history, wanted or HistoryFilter(), limit, before_seq, after_seq)

    async def decision(self, decision_id: str) -> DecisionEntry | None:
        return await self._read(history.decision, decision_id)

    async def entries(self, seqs: Collection[int]) -> list[HistoryEntry]:
        return list((await self._read(history.entries_by_seq, seqs)).values())

    async def decisions_of(self, uid: str, limit: int = 0, *, notices: bool | None = None) -> list[DecisionEntry]:
        """Newest first. `notices` asks for only the notices, or for none of them."""
        return await self._read(history.decisions_of, uid, limit, notices)

    async def pod(self, uid: str) -> PodEntry | None:
        return await self._read(timelines.pod, uid)

    async def pods_named(self, namespace: str, name: str, limit: int = 0) -> list[PodEntry]:
        """Every pod that has had the name, newest first."""
        return await self._read(timelines.pods_named, namespace, name, limit)

    async def search(self, part: str, namespaces: Collection[str] | None, limit: int) -> Matches:
        """The pods and workloads with this in their name, in any letter case."""
        return await self._read(search.matches, part, namespaces, limit)

    async def lives(self, scope: stats.Scope, most: int) -> stats.Lives:
        return await self._read(stats.lives, scope, most)

    async def pending_causes(self, scope: stats.Scope) -> list[tuple[str, str, int]]:
        return await self._read(stats.causes, scope)

    async def namespaces_with(self, name: str, namespaces: Collection[str] | None) -> list[str]:
        """Those that have had a pod of the name, in order."""
        return await self._read(workloads.namespaces_with, name, namespaces)

    async def pods_of(self, workload: str, namespaces: Collection[str] | None) -> list[PodEntry]:
        """Its pods that exist, and the gone ones of its latest decisions. Oldest first."""
        return await self._read(workloads.pods_of, workload, namespaces)

    async def changes(self, wanted: ChangeFilter, first_round: int, limit: int) -> list[ObjectChanged]:
        """The latest `limit`, oldest first."""
        return await self._read(changes.latest, wanted, first_round, limit)

    async def pending_pods(self, namespaces: Collection[str] | None = None, limit: int = 0) -> list[PendingPod]:
        """The unbound pods of every scheduler, oldest first."""
        return await self._read(timelines.pending_pods, namespaces, limit)

    async def refused_pods(self) -> list[tuple[str, str]]:
        """The unbound pods whose latest settled decision ended in a refused Binding, each with the refusal."""
        return await self._read(timelines.refused_pods)

    async def recent_runs(self, among: int) -> list[tuple[str, str, int]]:
        """Namespace, workload and run in ms of the pods that ran to their end, among the last to go. Oldest first."""
        return await self._read(timelines.recent_runs, among)

    async def pods_on(
        self, node: str, namespaces: Collection[str] | None = None, with_gone: bool = False, limit: int = 0
    ) -> list[PodEntry]:
        """Newest first."""
        return await self._read(timelines.pods_on, node, namespaces, with_gone, limit)

    async def pods_lately_on(self, node: str, namespaces: Collection[str] | None, limit: int) -> list[PodEntry]:
        """The pods that are or were on the node, those that came or went last first."""
        return await self._read(timelines.pods_lately_on, node, namespaces, limit)

    async def node_changes(self, node: str, since_ms: int | None = None, limit: int = 0) -> list[NodeEntry]:
        """Newest first."""
        return await self._read(timelines.changes_of, node, since_ms, limit)

    async def commands_of(self, uid: str) -> list[CommandEntry]:
        """The unsettled commands that act on a pod, oldest first."""
        return await self._read(status.commands_of, uid)

    async def command_counts(self) -> list[CommandCount]:
        return await self._read(status.command_counts)

    async def services(self) -> list[ServiceEntry]:
        """The latest holder of each role that has had one, in the pipeline's order."""
        return await self._read(status.service_beats)

    async def last_round(self) -> RoundEntry | None:
        return await self._read(status.round_at, None)

    async def round_at(self, time_ms: int) -> RoundEntry | None:
        """The latest round at or before that time, if the state after it can still be rebuilt."""
        return await self._read(status.round_at, time_ms)

    async def round_start(self, number: int) -> RoundStart | None:
        return await self._read(status.round_start, number)

    async def cluster(self) -> ClusterEntry:
        return await self._read(status.one_cluster)

    async def clusters(self) -> list[ClusterEntry]:
        """Every cluster in the database."""
        return await self._database.read(status.all_clusters)

    async def _read(self, query: Callable[Concatenate[Session, int, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def work(session: Session) -> T:
            session.expect_long_read()
            return query(session, self._key, *args, **kwargs)

        return await self._database.read(work)

    async def _write(self, change: Callable[Concatenate[Session, int, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._database.write(lambda session: change(session, self._key, *args, **kwargs))
