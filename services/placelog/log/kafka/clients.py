"""aiokafka's producer and consumer, each tied to one incarnation of the topic.

Both retry in silence and for ever, believe whichever broker they last asked, and would create a deleted topic again.
So they are told which leader to expect, and ask for the metadata of all topics, which creates none.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from placelog.log.kafka.brokers import ANSWER_S, Brokers, Transient
from placelog.log.kafka.metadata import MetadataRequest, parse_metadata
from placelog.log.kafka.topic import NEWEST, Partition, Topic
from placelog.log.records import refuse_lost
from placelog.model.rounds import Position
from placelog.runtime.errors import Unavailable, is_closed_socket

BATCH_BYTES = 950_000  # before compression, so that a batch fits the topic's limit whatever it holds
RECORD_OVERHEAD_BYTES = 32
TRUST_S = 1.0  # how long we go without asking which topic this is, and who leads it
_FETCH_BYTES = 256 << 10  # compressed; a larger batch still comes whole
_FORGOTTEN = (errors.OutOfOrderSequenceNumber, errors.UnknownProducerId, errors.ProducerFenced)


class Fetched(NamedTuple):
    records: list[Any]  # aiokafka's ConsumerRecords
    next: int


class _Requests:
    """Wraps a client's `send`, as aiokafka neither shows a quota's throttle time nor lets a batch be given up."""

    def __init__(self, client: Any, brokers: Brokers) -> None:
        self.throttled_until = 0.0
        self.last_response: Any = None
        self._stopped = False
        self._client, self._brokers = client, brokers
        self._file_times = brokers.settings.file_times()
        self._in_flight: set[asyncio.Timeout] = set()
        self._send, client.send = client.send, self._observed

    def has_old_credentials(self) -> bool:
        """A client keeps the password and certificates that it was made with."""
        return self._file_times != self._brokers.settings.file_times()

    def interrupt(self) -> None:
        for request in self._in_flight:
            if not request.expired():
                request.reschedule(0)

    def stop(self, producer_or_consumer: Any) -> None:
        async def stop() -> None:
            try:
                await producer_or_consumer.stop()
            finally:
                await self._client.close()  # which a consumer skips if it is stopped between two tries

        self._stopped = True
        self.interrupt()
        self._brokers.stop_later(stop())

    async def _observed(self, node_id: int, request: Any, **options: Any) -> Any:
        if self._stopped:
            raise errors.ProducerClosed  # which is not retried
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._in_flight.add(limit)
                self.last_response = response = await self._send(node_id, request, **options)
        except (TimeoutError, RuntimeError) as error:
            if isinstance(error, TimeoutError) or is_closed_socket(error):
                raise errors.NodeNotReadyError from None
            raise
        finally:
            self._in_flight.discard(limit)
        if wait_s := self._brokers.throttle_s(response):
            self.throttled_until = asyncio.get_running_loop().time() + wait_s
        return response


class _Fetches(_Requests):
    """Fetches name the topic and not its id, so each is followed on its connection by the question which that was."""

    def __init__(self, client: Any, brokers: Brokers, topic: str, topic_id: str) -> None:
        super().__init__(client, brokers)
        self._question, self._topic_id = MetadataRequest(topic), topic_id

    async def _observed(self, node_id: int, request: Any, **options: Any) -> Any:
        fetch = self._brokers.spawn(super()._observed(node_id, request, **options))
        question = self._brokers.spawn(super()._observed(node_id, self._question, **options))
        try:
            response = await fetch
            if parse_metadata(await question).topic_id != self._topic_id:
                raise errors.UnknownTopicOrPartitionError
        finally:
            question.cancel()
        return response


class Writer:
    """The producer outlives a change of leader, so that the brokers store a resent batch only once."""

    def __init__(self, brokers: Brokers, topic: Topic) -> None:
        self._brokers, self._topic = brokers, topic
        self._producer: Any = None
        self._sending: asyncio.Future[Any] | None = None
        self._topic_id = ""

    async def wait_out_quota(self) -> None:
        if self._producer and (wait_s := self._requests.throttled_until - asyncio.get_running_loop().time()) > 0:
            await asyncio.sleep(wait_s)

    async def write(self, key: bytes | None, values: Sequence[bytes | None], partition: Partition) -> None:
        """Store one batch. After Transient it is still being sent: call again with the same values, or `close`."""
        if self._topic_id != partition.topic_id or (not self._sending and self._requests.has_old_credentials()):
            self.close()
        try:
            if self._producer is None:
                await self._start(partition)
            if self._sending is None or not self._sending.done():
                await self._follow(partition)
            if self._sending is None:
                batch = self._producer.create_batch()
                append, now_ms = batch.append, int(time.time() * 1000)
                for value in values:
                    append(timestamp=now_ms, key=key, value=value)
                self._sending = await self._producer.send_batch(batch, self._topic.name, partition=0)
            await asyncio.wait([sending := self._sending], timeout=TRUST_S)
            if not sending.done():
                code = self._refused_with() or errors.RequestTimedOutError.errno
                await self._topic.confirm(partition)  # for the cause, which the producer does not give
                raise self._topic.refusal(code, "write to", "Write")
            sending.result()
            self._sending = None
        except errors.KafkaError as error:
            # A new producer would repeat a batch that has landed, so to send it again is the caller's choice.
            may_have_landed = self._sending is not None and not isinstance(error, _FORGOTTEN)
            code = self._refused_with() or getattr(error, "errno", None) or errors.UnknownError.errno
            self.close()
            await self._topic.confirm(partition)
            failure = self._topic.refusal(code, "write to", "Write")
            if isinstance(error, _FORGOTTEN):
                failure = Transient(str(failure))
            raise Unavailable(str(failure)) if may_have_landed else failure from None

    def close(self) -> None:
        if self._producer is not None:
            if self._sending is not None:
                self._sending.add_done_callback(asyncio.Future.exception)  # so that asyncio does not report it
            self._requests.stop(self._producer)
        self._producer = self._sending = None

    async def _start(self, partition: Partition) -> None:
        self._producer = AIOKafkaProducer(
            **self._brokers.client_options(partition.leader),
            enable_idempotence=True,
            compression_type="zstd",
            max_batch_size=2 * BATCH_BYTES,
        )
        self._requests = _Requests(self._producer.client, self._brokers)
        self._topic_id = partition.topic_id
        await self._producer.start()

    async def _follow(self, partition: Partition) -> None:
        client, wanted = self._producer.client, TopicPartition(self._topic.name, 0)
        if client.cluster.leader_for_partition(wanted) != partition.leader_id:
            await client.force_metadata_update()
            if client.cluster.leader_for_partition(wanted) != partition.leader_id:
                raise self._topic.changing()
            self._requests.interrupt()

    def _refused_with(self) -> int:
        """The code in the latest answer to a write."""
        topics = getattr(self._requests.last_response, "topics", None)
        return int(topics[0][1][0][1]) if topics else 0


class Reader:
    """A consumer for one leader, and for one caller at a time. It fetches ahead of `offset`."""

    def __init__(self, brokers: Brokers, topic: Topic, partition: Partition) -> None:
        self.partition = partition
        self.offset: int | None = None
        self._brokers, self._topic = brokers, topic
        self._assigned = TopicPartition(topic.name, 0)
        self._consumer: Any = None

    async def fetch(self, offset: int, wait_s: float) -> Fetched:
        """No records means that there are none, or that a quota holds them back."""
        try:
            return await self._fetch(offset, wait_s)
        except Unavailable:
            self.close()  # or it would go on retrying
            raise
        except (errors.KafkaError, TimeoutError) as error:
            self.close()
            bounds = await self._topic.bounds(self.partition)  # also for the cause, which the consumer does not give
            position = Position(self.partition.topic_id, offset)
            if isinstance(error, errors.OffsetOutOfRangeError):
                refuse_lost(f"the topic {self._topic.name}", position, *bounds, dropped_by="Kafka's retention")
                raise self._topic.changing() from None
            code = getattr(error, "errno", None) or errors.RequestTimedOutError.errno
            raise self._topic.refusal(code, "read", "Read") from None

    def close(self) -> None:
        if self._consumer is not None:
            self._requests.stop(self._consumer)
        self._consumer = self.offset = None

    async def _fetch(self, offset: int, wait_s: float) -> Fetched:
        if self.offset is None:
            await self._start()
        if offset != self.offset:
            self._consumer.seek(self._assigned, offset)
            self.offset = offset
        fetched = await self._poll(wait_s)
        polls = 0
        # The consumer's silence does not tell an idle topic from a lost broker.
        while fetched.next == offset and await self._topic.offset(self.partition, NEWEST) != offset:
            if polls:
                await self._topic.confirm(self.partition)
                if asyncio.get_running_loop().time() < self._requests.throttled_until + TRUST_S:
                    break
                if polls * TRUST_S >= ANSWER_S or self._requests.has_old_credentials():
                    raise TimeoutError
            polls += 1
            fetched = await self._poll(TRUST_S)
        return fetched

    async def _start(self) -> None:
        self.close()  # a start that was cancelled
        self._consumer = consumer = AIOKafkaConsumer(
            **self._brokers.client_options(self.partition.leader) | {"request_timeout_ms": 60_000},  # for a quota
            enable_auto_commit=False,
            auto_offset_reset="none",
            max_partition_fetch_bytes=_FETCH_BYTES,
            consumer_timeout_ms=1000,
        )
        client = consumer._client  # the producer's is public, and this one is not
        self._requests = _Fetches(client, self._brokers, self._topic.name, self.partition.topic_id)
        async with asyncio.timeout(ANSWER_S):
            await consumer.start()
        consumer.assign([self._assigned])
        client.set_topics([])

    async def _poll(self, wait_s: float) -> Fetched:
        found = await self._consumer.getmany(timeout_ms=wait_s * 1000)
        self.offset = after = await self._consumer.position(self._assigned)
        return Fetched(found.get(self._assigned, []), after)
