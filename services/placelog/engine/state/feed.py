"""How far the watcher's facts can be trusted: their numbering, each kind's sync, and its freshness."""

from typing import Literal, TypeAlias

import msgspec

from placelog.model.facts import Fact, SyncBegin, SyncEnd
from placelog.model.kinds import WHAT_IF, needed_by
from placelog.model.moment import Listed

ESSENTIAL_KINDS = ("Pod", "Node")
# A short wait for the other kinds' lists spares pods a needless failure after every start.
_SYNC_GRACE_MS = 5_000
_NEVER_AWAITED = frozenset(needed_by(WHAT_IF))

# The seconds after which a silent watch is stale; and whether progress that far in the future is stale too.
Freshness: TypeAlias = tuple[int, bool]


class KindFeed(msgspec.Struct):
    status: Literal["unsynced", "syncing", "ok", "absent", "forbidden"] = "unsynced"
    progress_ms: int = 0  # while syncing, when the sync began
    view_version: int = 0
    seen: set[str] = msgspec.field(default_factory=set)  # UIDs, while syncing


class Feed(msgspec.Struct):
    epoch: int = 0
    seq: int = 0
    broken: bool = False  # facts of this epoch were lost, so not even its syncs can be trusted
    kinds: dict[str, KindFeed] = {}
    void_until_ms: int = 0  # an epoch that begins before this is broken from its start
    skew_ms: int = 0  # how far the decider's clock is ahead of the watcher's, by which progress is dated

    def fork(self) -> "Feed":
        kinds = {name: msgspec.structs.replace(kind, seen=set(kind.seen)) for name, kind in self.kinds.items()}
        return msgspec.structs.replace(self, kinds=kinds)

    def admit(self, fact: Fact) -> bool:
        """False for a repeat, and for a fact of a watcher that has been replaced."""
        if (fact.epoch, fact.seq) <= (self.epoch, self.seq):
            return False
        if fact.epoch > self.epoch:
            self.epoch, self.seq, self.kinds = fact.epoch, 0, {}
            self.broken = fact.time_ms + self.skew_ms < self.void_until_ms
        if fact.seq != self.seq + 1:
            self.lose_track()
        self.seq = fact.seq
        return True

    def lose_track(self, void_until_ms: int = 0) -> None:
        self.broken, self.kinds, self.void_until_ms = True, {}, max(self.void_until_ms, void_until_ms)

    def begin(self, marker: SyncBegin, time_ms: int) -> None:
        if not self.broken:
            self.kinds[marker.kind] = KindFeed("syncing", time_ms, marker.view_version)

    def saw(self, kind: str, *uids: str) -> None:
        feed = self.kinds.get(kind)
        if feed is not None and feed.status == "syncing":
            feed.seen.update(uids)

    def end(self, marker: SyncEnd, time_ms: int) -> set[str] | None:
        """The UIDs that exist, or None if this marker says nothing about that."""
        feed = self.kinds.get(marker.kind, KindFeed())
        if self.broken or (feed.status != "syncing" and marker.status == "ok"):
            return None
        self.kinds[marker.kind] = KindFeed(marker.status, time_ms, feed.view_version)
        return None if marker.status == "forbidden" else feed.seen

    def progressed(self, progress_ms: dict[str, int], latest_ms: int | None) -> None:
        """Nothing is later than the heartbeat that tells of it, unless the watcher's clock has gone back."""
        for kind, time_ms in progress_ms.items():
            feed = self.kinds.get(kind)
            if feed is not None and feed.status == "ok":
                feed.progress_ms = max(feed.progress_ms, time_ms)
                if latest_ms is not None:
                    feed.progress_ms = min(feed.progress_ms, latest_ms)

    def is_ahead_of(self, now_ms: int, by_s: int) -> bool:
        return any(feed.progress_ms + self.skew_ms - now_ms > 1000 * by_s for feed in self.kinds.values())

    def listed(self) -> Listed:
        return {kind: (feed.status, feed.view_version) for kind, feed in sorted(self.kinds.items())}

    def recall(self, listed: Listed) -> None:
        """For a state that is made from an export, so that it lacks what the record did."""
        if listed:
            self.epoch, self.kinds = 1, {kind: KindFeed(status, 0, view) for kind, (status, view) in listed.items()}

    def lacks(self, kind: str, view_version: int = 4) -> str:
        """Why the record does not hold this kind at this view; empty if it does, or if no watcher ever fed it."""
        feed = self.kinds.get(kind, KindFeed())
        if not self.epoch or feed.status == "absent" or (feed.status == "ok" and feed.view_version >= view_version):
            return ""
        if feed.status == "forbidden":
            return "the watcher may not list them"
        if any(0 < one.view_version < view_version for one in self.kinds.values()):
            return "an older watcher wrote the record"
        return "the watcher had not listed them"

    def trouble(self, kind: str, now_ms: int, freshness: Freshness, view_version: int = 1) -> str:
        """Why this kind's objects cannot be relied on; empty if they can. An absent kind simply has none."""
        feed = self.kinds.get(kind)
        if feed is None or feed.status in ("unsynced", "syncing"):
            return f"waiting for the watcher to list {kind} objects"
        if feed.status == "forbidden":
            return f"the watcher is forbidden to list {kind} objects"
        if feed.status == "absent":
            return f"the API server has no {kind} objects" if kind in ESSENTIAL_KINDS else ""
        if feed.view_version < view_version:
            return f"waiting for an upgraded watcher to list {kind} objects"
        (limit_s, both_ways), age_ms = freshness, now_ms - self.skew_ms - feed.progress_ms
        if age_ms > limit_s * 1000:
            return f"the watch of {kind} objects has shown no progress for {limit_s} s"
        if both_ways and -age_ms > limit_s * 1000:
            return f"the watch of {kind} objects is dated in the future: the watcher's and decider's clocks differ"
        return ""

    def holdup(self, now_ms: int, freshness: Freshness, view_version: int = 1) -> str:
        """Why nothing may be decided now; empty if it may."""
        if self.broken and now_ms < self.void_until_ms:
            return "the ledger was restored; waiting for Bindings that it lacks to land, and then for a new sync"
        for kind in ESSENTIAL_KINDS:
            if trouble := self.trouble(kind, now_ms, freshness, view_version):
                return trouble
        for kind, feed in self.kinds.items():
            awaited = feed.status == "syncing" and kind not in _NEVER_AWAITED
            if awaited and abs(now_ms - self.skew_ms - feed.progress_ms) < _SYNC_GRACE_MS:
                return self.trouble(kind, now_ms, freshness)
        return ""
