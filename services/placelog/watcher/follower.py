"""Follows one kind: lists it, watches it, and knows when the watch was last current."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection
from typing import Literal, NoReturn

import msgspec

from placelog.kube.kinds import Kind
from placelog.kube.port import Kube
from placelog.model.facts import VIEW_VERSION, SyncBegin, SyncEnd, SyncKeep
from placelog.runtime.clock import Clock
from placelog.runtime.errors import Unavailable
from placelog.watcher.complaints import Complaints
from placelog.watcher.published import Published, identify
from placelog.watcher.publisher import Publisher
from placelog.watcher.source import WATCH_SECONDS, Event, Hung, MustList, Page, Refused, Source, has_reached

logger = logging.getLogger("placelog.watcher")

_UIDS_PER_FACT = 1000  # a server may ignore the page size
_RECHECK_S = 10.0
_FIRST_DELAY_S, _MOST_DELAY_S = 0.1, 5.0
_MOST_RETRY_AFTER_S = 60.0


class Follower:
    def __init__(
        self,
        kube: Kube,
        kind: Kind,
        publisher: Publisher,
        clock: Clock,
        complaints: Complaints,
        on_sync: Callable[[Kind], None],
    ) -> None:
        self.kind = kind
        # Moves only after the facts that it vouches for are queued, so no heartbeat overtakes them.
        self.progress_ms: int | None = None
        self.trouble = ""
        self._source = Source(kube, kind)
        self._published = Published(kind.kind)
        self._publisher, self._clock, self._complaints, self._on_sync = publisher, clock, complaints, on_sync
        self._version = ""
        self._delay_s = _FIRST_DELAY_S
        self._sync_open = False

    def keys(self) -> Collection[str]:
        return self._published.keys()

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._sync()
                await self._follow()
            except MustList as reason:
                logger.info("Listing %s again: %s", self.kind.resource, reason)
                await self._back_off()
            except Refused as refusal:
                if refusal.lack is None:
                    raise
                await self._go_without(refusal.lack, refusal)

    async def _sync(self) -> None:
        name = self.kind.kind
        await self._begin_sync()
        listed: set[str] = set()
        page, asked_ms = await self._page("")
        self._version = page.metadata.resource_version
        while True:
            await self._publish_items(page.items or [], listed)
            if not page.metadata.next_token:
                break
            page, _ = await self._page(page.metadata.next_token)
        self._published.keep_only(listed)
        await self._end_sync(SyncEnd(name), asked_ms)
        logger.debug("Listed %d %s", len(listed), self.kind.resource)

    async def _begin_sync(self) -> None:
        self._sync_open = True
        await self._publisher.publish_durably(SyncBegin(self.kind.kind, VIEW_VERSION))

    async def _end_sync(self, end: SyncEnd, current_ms: int) -> None:
        await self._publisher.publish(end)
        self._sync_open = False
        self._progressed(current_ms)
        self._on_sync(self.kind)

    async def _page(self, token: str) -> tuple[Page, int]:
        while True:
            asked_ms = self._clock()
            try:
                return await self._source.page(token), asked_ms
            except Unavailable as error:
                await self._failed(error)
                if token and isinstance(error, Refused) and error.status == 400:
                    raise MustList("the server does not accept its own continue token") from None

    async def _publish_items(self, items: list[msgspec.Raw], listed: set[str]) -> None:
        unchanged = []
        for raw in items:
            identity = identify(raw)
            if not identity.uid:
                resource = self.kind.resource
                self._complaints.warn(f"no uid {resource}", f"Set aside an item of {resource} that has no UID")
                continue
            listed.add(identity.uid)
            bodies = self._published.update(identity, raw)
            for body in bodies:
                await self._publisher.publish(body)
            if not bodies:
                unchanged.append(identity.uid)
        for start in range(0, len(unchanged), _UIDS_PER_FACT):
            await self._publisher.publish(SyncKeep(self.kind.kind, tuple(unchanged[start : start + _UIDS_PER_FACT])))

    async def _follow(self) -> NoReturn:
        broken = False
        while True:
            try:
                # An etcd restore breaks the watch. Look before new writes carry the server past our version.
                if broken:
                    await self._probe()
                broken = not await self._watch()
                if broken:
                    await self._back_off()
            except Unavailable as error:
                broken = True
                await self._failed(error)

    async def _watch(self) -> bool:
        """Watch once. False if the server ended the watch early."""
        loop = asyncio.get_running_loop()
        opened_ms, opened_s, opened_at_version = self._clock(), loop.time(), self._version
        try:
            async with contextlib.aclosing(self._source.watch(self._version)) as chunks:
                async for lines in chunks:
                    await self._publish_lines(lines)
        except Hung:
            if not await self._probe():
                raise MustList("the watch went silent") from None
            return True
        if loop.time() - opened_s < WATCH_SECONDS - 1:
            return False
        # The server sends no bookmark while its cache of this kind stands still. Silence that it ended on time
        # means that nothing changed, provided that its store answers and has reached our version.
        if self._version == opened_at_version:
            await self._probe()
            self._progressed(max(opened_ms, self.progress_ms or 0))
        self._delay_s = _FIRST_DELAY_S
        return True

    async def _publish_lines(self, lines: list[bytes]) -> None:
        arrived_ms = self._clock()
        for line in lines:
            if line.strip():
                await self._publish_event(self._source.event(line))
                self._progressed(arrived_ms)

    async def _publish_event(self, event: Event) -> None:
        identity = identify(event.object)
        if not identity.resource_version or not (identity.uid or event.type == "BOOKMARK"):
            raise MustList("the watch sent an object with no UID or version")
        if event.type == "DELETED":
            await self._publisher.publish(self._published.delete(identity))
        elif event.type != "BOOKMARK":
            for body in self._published.update(identity, event.object):
                await self._publisher.publish(body)
        if identity.resource_version != self._version:
            self._version, self._delay_s = identity.resource_version, _FIRST_DELAY_S

    async def _probe(self) -> bool:
        """True if the server is at exactly our version. Raises MustList if it is behind."""
        asked_ms = self._clock()
        newest = await self._source.newest_version()
        if not has_reached(newest, self._version):
            raise MustList("the server is behind the last version seen, as after an etcd restore")
        if newest == self._version:
            self._progressed(asked_ms)
        return newest == self._version

    async def _go_without(self, lack: Literal["absent", "forbidden"], refusal: Refused) -> None:
        """Say once that the kind is missing, and return when that has changed."""
        asked_ms = self._clock()
        if not self._sync_open:
            await self._begin_sync()
        self._published.keep_only(set())
        await self._end_sync(SyncEnd(self.kind.kind, lack), asked_ms)
        level = logging.INFO if lack == "absent" else logging.WARNING
        logger.log(level, "%s (only the pods that need them will wait)", refusal)
        while True:
            await asyncio.sleep(_RECHECK_S)
            asked_ms = self._clock()
            try:
                await self._source.check_access()
            except Refused as again:
                if again.lack == lack:
                    self._progressed(asked_ms)
                elif again.lack is not None:
                    return
            except (Unavailable, MustList, Hung):
                pass  # The required kinds report an outage, and this kind's progress stands still.
            else:
                logger.info("%s can now be read", self.kind.resource)
                return

    def _progressed(self, current_ms: int) -> None:
        self.progress_ms, self.trouble = current_ms, ""

    async def _failed(self, error: Unavailable) -> None:
        """Report and wait, unless the error says that an optional kind is missing."""
        topic, retry_after_s = "connection", 0.0
        if isinstance(error, Refused):
            if error.lack is not None and not self.kind.required:
                raise error
            topic = f"{error.status} {self.kind.resource}" if error.lack else str(error.status)
            retry_after_s = min(error.retry_after_s, _MOST_RETRY_AFTER_S)
        self.trouble = str(error)
        self._complaints.warn(topic, f"{error} (retrying)")
        await self._back_off(retry_after_s)

    async def _back_off(self, at_least_s: float = 0.0) -> None:
        await asyncio.sleep(max(self._delay_s, at_least_s))
        self._delay_s = min(self._delay_s * 2, _MOST_DELAY_S)
