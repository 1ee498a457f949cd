"""The log on Kafka: one partition, whose incarnation is the topic's id.

Each record's key is the log's mode. A record with such a key and no value claims an empty topic, and is never read out.
The decision stream has no mode, and so neither keys nor a claim.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from placelog.log.kafka.brokers import Brokers, Transient, Unreachable
from placelog.log.kafka.clients import BATCH_BYTES, RECORD_OVERHEAD_BYTES, TRUST_S, Fetched, Reader, Writer
from placelog.log.kafka.topic import Partition, Topic
from placelog.log.kafka.url import Settings
from placelog.log.port import Batch, PositionLost
from placelog.log.records import highest_epochs, refuse_other_mode, refuse_oversized
from placelog.model.facts import Mode
from placelog.model.rounds import Position
from placelog.runtime.errors import Unavailable

T = TypeVar("T")

DEADLINE_S = 12.0  # for one batch or lookup, retries included
RECENT_RECORDS = 20_000
_MODE_KEYS = (b"live", b"shadow")


class KafkaLog:
    def __init__(self, settings: Settings, topic: str, mode: Mode | None) -> None:
        self._brokers = Brokers(settings)
        self._topic = Topic(self._brokers, topic)
        self._mode, self._key = mode, None if mode is None else mode.encode()
        self._loop = asyncio.get_running_loop()
        self._partition: Partition | None = None
        self._located_at = -math.inf
        self._locating = asyncio.Lock()
        self._writer = Writer(self._brokers, self._topic)
        self._idle_readers: list[Reader] = []  # the longest idle first
        self._appending = asyncio.Lock()
        self._unread: tuple[Position, Batch] | None = None  # fetched beyond the last read's limit

    async def append(self, records: Sequence[bytes]) -> None:
        refuse_oversized(records)
        async with self._appending:
            try:
                for values in _batches(records):
                    await self._writer.wait_out_quota()
                    await self._persist(partial(self._writer.write, self._key, values), through_outage=True)
            except BaseException:
                self._writer.close()
                raise

    async def read(self, position: Position, limit: int, wait_s: float) -> Batch:
        deadline = self._loop.time() + wait_s
        if self._unread is not None and self._unread[0] == position:
            batch = self._unread[1]
        else:
            batch = await self._next_batch(position, deadline)
        self._unread = None
        if len(batch.records) <= limit:
            return batch
        cut = Position(position.incarnation, batch.records[limit][0])
        self._unread = cut, Batch(batch.records[limit:], batch.next)
        return Batch(batch.records[:limit], cut)

    async def bounds(self) -> tuple[Position, Position]:
        self._located_at = -math.inf  # a deposed leader would give an end that is too early
        return await self._persist(self._topic.bounds)

    async def highest_epoch(self, source: str) -> int:
        first, end = await self.bounds()
        position = Position(end.incarnation, max(first.offset, end.offset - RECENT_RECORDS))
        highest = 0
        while position.offset < end.offset:
            try:
                records, position = await self._next_batch(position, deadline=0.0)
            except PositionLost as error:
                raise Unavailable(f"{self._brokers.name} changed while it was searched: {error}.") from None
            highest = max(highest, highest_epochs(value for _, value in records).get(source, 0))
        return highest

    async def release(self, position: Position) -> None:
        """The topic's own retention drops old records."""

    async def close(self) -> None:
        self._writer.close()
        self._partition = None
        self._close_outdated_readers()
        await self._brokers.close()

    async def _next_batch(self, position: Position, deadline: float) -> Batch:
        while True:
            fetched = await self._persist(partial(self._fetch, position, deadline), TRUST_S)
            records = [
                (record.offset, record.value or b"")
                for record in fetched.records
                if record.value is not None or record.key not in _MODE_KEYS
            ]
            skipped_some = fetched.next > position.offset
            position = Position(position.incarnation, fetched.next)
            if records or (self._loop.time() >= deadline and not skipped_some):
                return Batch(records, position)

    async def _fetch(self, position: Position, deadline: float, partition: Partition) -> Fetched:
        if position.incarnation != partition.topic_id:
            await self._topic.confirm(partition)
            raise PositionLost(f"the topic {self._topic.name} was recreated")
        # Services that share a log read at different offsets, and each keeps the consumer that fetched ahead.
        idle = self._idle_readers
        index = next((at for at, one in enumerate(idle) if one.offset == position.offset), 0 if idle[1:] else None)
        reader = Reader(self._brokers, self._topic, partition) if index is None else idle.pop(index)
        try:
            return await reader.fetch(position.offset, min(max(deadline - self._loop.time(), 0.0), TRUST_S))
        finally:
            self._idle_readers.append(reader)
            self._close_outdated_readers()

    def _close_outdated_readers(self) -> None:
        for reader in [one for one in self._idle_readers if one.partition != self._partition]:
            self._idle_readers.remove(reader)
            reader.close()

    async def _persist(
        self, call: Callable[[Partition], Awaitable[T]], extra_s: float = 0.0, through_outage: bool = False
    ) -> T:
        """Follow the leader and retry until the deadline. Only a write waits for brokers that cannot be reached."""
        failure: Unavailable | None = None
        delay_s = 0.02
        try:
            async with asyncio.timeout(DEADLINE_S + extra_s):
                while True:
                    try:
                        return await call(await self._locate())
                    except Transient as error:
                        self._located_at = -math.inf
                        if isinstance(error, Unreachable) and isinstance(failure, Unreachable) and not through_outage:
                            raise
                        failure = error
                    await asyncio.sleep(delay_s)
                    delay_s = min(delay_s * 2, 0.5)
        except TimeoutError:
            self._located_at = -math.inf
            raise failure or Unavailable(f"{self._brokers.name} did not answer in time. Check the brokers.") from None

    async def _locate(self) -> Partition:
        async with self._locating:
            if self._partition is None or self._loop.time() - self._located_at > TRUST_S:
                partition = await self._topic.locate()
                if self._partition is None or self._partition.topic_id != partition.topic_id:
                    await self._topic.check_settings(partition)
                    await self._claim(partition)
                self._partition, self._located_at = partition, self._loop.time()
                self._close_outdated_readers()
            return self._partition

    async def _claim(self, partition: Partition) -> None:
        if self._mode is None:
            return
        mode = await self._stored_mode(partition)
        if mode is None:
            with closing(Writer(self._brokers, self._topic)) as writer:
                await writer.write(self._key, [None], partition)
            mode = await self._stored_mode(partition)  # of two claims at once, the first counts
        refuse_other_mode(f"The topic {self._topic.name}", mode or self._mode, self._mode)

    async def _stored_mode(self, partition: Partition) -> str | None:
        first, end = await self._topic.bounds(partition)
        offset = first.offset
        with closing(Reader(self._brokers, self._topic, partition)) as reader:
            while offset < end.offset:
                try:
                    records, offset = await reader.fetch(offset, 0.0)
                except PositionLost:
                    raise self._topic.changing() from None
                # Facts count before claims, as retention may leave a losing claim at the front.
                if keys := [(one.value is None, one.offset, one.key) for one in records if one.key in _MODE_KEYS]:
                    return str(min(keys)[2].decode())
        return None


def _batches(records: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    start = size = 0
    for index, record in enumerate(records):
        size += len(record) + RECORD_OVERHEAD_BYTES
        if size > BATCH_BYTES:
            yield records[start:index]
            start, size = index, len(record) + RECORD_OVERHEAD_BYTES
    if records:
        yield records[start:]
