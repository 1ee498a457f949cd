"""Turns the lists and watches of one kind into facts."""

import asyncio
import logging
from collections.abc import Callable, Collection
from typing import Literal, NoReturn

import msgspec

from placelog.kube import collection
from placelog.kube.collection import Event, Hung, MustList, Refused
from placelog.kube.port import Kube
from placelog.kube.reflector import Reflector
from placelog.model.facts import VIEW_VERSION, SyncBegin, SyncEnd, SyncKeep
from placelog.model.kinds import WHAT_IF, KindSpec
from placelog.runtime.clock import Clock
from placelog.runtime.errors import Unavailable
from placelog.watcher.complaints import Complaints
from placelog.watcher.published import Published, identify
from placelog.watcher.publisher import Publisher

logger = logging.getLogger("placelog.watcher")

_UIDS_PER_FACT = 1000  # a server may ignore the page size
_RECHECK_S = 10.0


class Follower(Reflector):
    def __init__(
        self,
        kube: Kube,
        kind: KindSpec,
        publisher: Publisher,
        clock: Clock,
        complaints: Complaints,
        on_sync: Callable[[KindSpec], None],
    ) -> None:
        super().__init__(collection.Collection(kube, kind), clock, logger)
        self.kind = kind
        self._versions = [collection.Collection(kube, version) for version in kind.versions]
        # Moves only after the facts that it vouches for are queued, so no heartbeat overtakes them.
        self.progress_ms: int | None = None
        self.trouble = ""
        self._published = Published(kind.kind)
        self._publisher, self._complaints, self._on_sync = publisher, complaints, on_sync
        self._listed: set[str] = set()
        self._sync_open = False

    def keys(self) -> Collection[str]:
        return self._published.keys()

    async def run(self) -> NoReturn:
        while True:
            try:
                await self.reflect()
            except Refused as refusal:
                if refusal.lack is None:
                    raise
                if refusal.lack == "forbidden" or not await self._find_version():
                    await self._go_without(refusal.lack, refusal)

    async def _find_version(self) -> bool:
        """Turn to another version of the kind, unless the server lacks them all."""
        for other in self._versions:
            if other.kind != self._collection.kind:
                try:
                    await other.newest_version()
                except (Unavailable, MustList) as error:
                    if isinstance(error, Refused) and error.lack == "absent":
                        continue
                    await self._back_off()  # it may be served, so the kind must not be called absent
                self._collection = other
                return True
        return False

    async def begin_list(self) -> None:
        self._sync_open, self._listed = True, set()
        await self._publisher.publish_durably(SyncBegin(self.kind.kind, VIEW_VERSION))

    async def end_list(self, as_of_ms: int) -> None:
        logger.debug("Listed %d %s", len(self._listed), self.kind.resource)
        self._published.keep_only(self._listed)
        self._listed = set()
        await self._end_sync(SyncEnd(self.kind.kind), as_of_ms)

    async def _end_sync(self, end: SyncEnd, as_of_ms: int) -> None:
        await self._publisher.publish(end)
        self._sync_open = False
        self.progressed(as_of_ms)
        self._on_sync(self.kind)

    async def add_page(self, items: list[msgspec.Raw]) -> None:
        unchanged = []
        for raw in items:
            identity = identify(raw)
            if not identity.uid:
                resource = self.kind.resource
                self._complaints.warn(f"no uid {resource}", f"Set aside an item of {resource} that has no UID")
                continue
            self._listed.add(identity.uid)
            bodies = self._published.update(identity, raw)
            for body in bodies:
                await self._publisher.publish(body)
            if not bodies:
                unchanged.append(identity.uid)
        for start in range(0, len(unchanged), _UIDS_PER_FACT):
            await self._publisher.publish(SyncKeep(self.kind.kind, tuple(unchanged[start : start + _UIDS_PER_FACT])))

    async def apply(self, event: Event) -> str:
        identity = identify(event.object)
        if not identity.resource_version or not (identity.uid or event.type == "BOOKMARK"):
            raise MustList("the watch sent an object with no UID or version")
        if event.type == "DELETED":
            await self._publisher.publish(self._published.delete(identity))
        elif event.type != "BOOKMARK":
            for body in self._published.update(identity, event.object):
                await self._publisher.publish(body)
        return identity.resource_version

    async def _go_without(self, lack: Literal["absent", "forbidden"], refusal: Refused) -> None:
        """Say once that the kind is missing, and return when that has changed."""
        asked_ms = self._clock()
        if not self._sync_open:
            await self.begin_list()
        self._published.keep_only(set())
        await self._end_sync(SyncEnd(self.kind.kind, lack), asked_ms)
        level = logging.INFO if lack == "absent" else logging.WARNING
        loss = "only what-if needs them" if self.kind.needed_by == WHAT_IF else "only the pods that need them will wait"
        logger.log(level, "%s (%s)", refusal, loss)
        while True:
            await asyncio.sleep(_RECHECK_S)
            asked_ms = self._clock()
            try:
                await self._collection.check_access()
            except Refused as again:
                if again.lack == "absent" and await self._find_version():
                    return
                if again.lack == lack:
                    self.progressed(asked_ms)
                elif again.lack is not None:
                    return
            except (Unavailable, MustList, Hung):
                pass  # The required kinds report an outage, and this kind's progress stands still.
            else:
                logger.info("%s can now be read", self.kind.resource)
                return

    def progressed(self, as_of_ms: int) -> None:
        self.progress_ms, self.trouble = as_of_ms, ""

    def failed(self, error: Unavailable) -> None:
        topic = "connection"
        if isinstance(error, Refused):
            if error.lack is not None and not self.kind.required:
                raise error
            topic = f"{error.status} {self.kind.resource}" if error.lack else str(error.status)
        self.trouble = str(error)
        self._complaints.warn(topic, f"{error} (retrying)")
