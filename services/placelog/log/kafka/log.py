"""The log on Kafka: one partition, whose incarnation is the topic's id.

Each record's key is the log's mode. A record with such a key and no value claims an empty topic, and is never read out.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from placelog.log.kafka.brokers import Brokers, Transient, Unreachable
from placelog.log.kafka.partition import BATCH_BYTES, RECORD_OVERHEAD_BYTES, Fetched, Partition, Producer
from placelog.log.kafka.topic import Topic
from placelog.log.kafka.url import Settings
from placelog.log.port import Batch, PositionLost
from placelog.log.records import highest_epochs, refuse_other_mode, refuse_oversized
from placelog.model.facts import Mode
from placelog.model.rounds import Position
from placelog.runtime.errors import Unavailable

T = TypeVar("T")

DEADLINE_S = 12.0  # for one batch or lookup, retries included
RECENT_RECORDS = 20_000
_LONGEST_FETCH_S = 5.0
_TRUST_S = 1.0  # how long we go without asking which topic this is, and who leads it
_MODE_KEYS = (b"live", b"shadow")


class KafkaLog:
    def __init__(self, settings: Settings, topic: str, mode: Mode) -> None:
        self._brokers = Brokers(settings)
        self._topic = Topic(self._brokers, topic)
        self._mode = mode
        self._loop = asyncio.get_running_loop()
        self._partition: Partition | None = None
        self._located_at = -math.inf
        self._locating = asyncio.Lock()
        self._producer = Producer()
        self._appending = asyncio.Lock()
        self._unread: tuple[Position, Batch] | None = None  # fetched beyond the last read's limit

    async def append(self, records: Sequence[bytes]) -> None:
        refuse_oversized(records)
        async with self._appending:
            try:
                for values in _batches(records):
                    await self._persist(partial(self._produce, values), through_outage=True)
            except BaseException:
                # Other records under the same sequence number could be taken for a repeat, and dropped.
                self._producer.forget()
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
        return await self._persist(self._bounds)

    async def highest_epoch(self, source: str) -> int:
        first, end = await self.bounds()
        position = Position(end.incarnation, max(first.offset, end.offset - RECENT_RECORDS))
        highest = 0
        while position.offset < end.offset:
            try:
                records, after = await self._next_batch(position, deadline=0.0)
            except PositionLost as error:
                raise Unavailable(f"{self._brokers.name} changed while it was searched: {error}.") from None
            if after == position:
                raise Unavailable(f"{self._brokers.name} is changing the leader of {self._topic.name}.")
            highest = max(highest, highest_epochs(value for _, value in records).get(source, 0))
            position = after
        return highest

    async def release(self, position: Position) -> None:
        """The topic's own retention drops old records."""

    async def close(self) -> None:
        self._brokers.close()
        await asyncio.sleep(0)  # lets the connections' reader tasks end

    async def _next_batch(self, position: Position, deadline: float) -> Batch:
        while True:
            fetched = await self._persist(partial(self._fetch, position, deadline), _LONGEST_FETCH_S)
            records = [
                (offset, value or b"")
                for offset, key, value in fetched.records
                if value is not None or key not in _MODE_KEYS
            ]
            skipped_some = position.offset < fetched.next < fetched.end
            position = Position(position.incarnation, fetched.next)
            if records or (self._loop.time() >= deadline and not skipped_some):
                return Batch(records, position)

    async def _produce(self, values: Sequence[bytes], partition: Partition) -> None:
        await partition.produce(self._producer, self._mode.encode(), values)

    async def _fetch(self, position: Position, deadline: float, partition: Partition) -> Fetched:
        if position.incarnation != partition.topic_id:
            await self._confirm(partition)
            raise PositionLost(f"the topic {self._topic.name} was recreated")
        wait_s = min(max(deadline - self._loop.time(), 0.0), _LONGEST_FETCH_S)
        fetched = await partition.fetch(position.offset, wait_s)
        await self._confirm(partition)
        return fetched

    async def _bounds(self, partition: Partition) -> tuple[Position, Position]:
        first, end = await partition.offsets()
        await self._confirm(partition)
        return Position(partition.topic_id, first), Position(partition.topic_id, end)

    async def _confirm(self, partition: Partition) -> None:
        """Requests name the topic and not its id, so ask the broker that answered which topic that was."""
        found = await self._topic.describe(partition.leader)
        if found.topic_id != partition.topic_id or len(found.leaders) != 1:
            raise Transient(f"The topic {self._topic.name} on {self._brokers.name} is being replaced.")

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
            if self._partition is None or self._loop.time() - self._located_at > _TRUST_S:
                topic_id, leader = await self._topic.locate()
                partition = Partition(self._brokers, self._topic.name, topic_id, leader)
                if self._partition is None or self._partition.topic_id != topic_id:
                    await self._topic.check_settings(leader)
                    await self._claim(partition)
                self._partition, self._located_at = partition, self._loop.time()
            return self._partition

    async def _claim(self, partition: Partition) -> None:
        mode = await self._stored_mode(partition)
        if mode is None:
            await partition.produce(Producer(), self._mode.encode(), [None])
            mode = await self._stored_mode(partition)  # of two claims at once, the first counts
        refuse_other_mode(f"The topic {self._topic.name}", mode or self._mode, self._mode)

    async def _stored_mode(self, partition: Partition) -> str | None:
        offset, end = await partition.offsets()
        while offset < end:
            try:
                fetched = await partition.fetch(offset, 0.0)
            except PositionLost:
                fetched = None
            if fetched is None or fetched.next == offset:
                raise Transient(f"The topic {self._topic.name} on {self._brokers.name} changed while it was opened.")
            # Facts count before claims, as retention may leave a losing claim at the front.
            keys = [(value is None, at, key) for at, key, value in fetched.records if key and key in _MODE_KEYS]
            if keys:
                return min(keys)[2].decode()
            offset = fetched.next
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
