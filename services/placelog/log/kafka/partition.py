"""Single requests to the leader of the topic's one partition."""

from collections.abc import Sequence
from typing import NamedTuple

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from placelog.log.kafka.brokers import ANSWER_S, Brokers, Transient
from placelog.log.kafka.url import Address
from placelog.log.port import PositionLost
from placelog.runtime.errors import Unavailable

BATCH_BYTES = 950_000  # before compression, so that a batch fits the topic's limit whatever it holds
RECORD_OVERHEAD_BYTES = 32
_FETCH_BYTES = 256 << 10  # compressed; a larger batch still comes whole
_ZSTD = 4
_ALL_REPLICAS = -1
_OLDEST, _NEWEST = -2, -1
_SEQUENCE_LIMIT = 1 << 30
_FORGOTTEN = (errors.OutOfOrderSequenceNumber.errno, errors.UnknownProducerId.errno, errors.InvalidProducerEpoch.errno)


class Fetched(NamedTuple):
    records: list[tuple[int, bytes | None, bytes | None]]  # offset, key, value
    next: int
    end: int  # of the partition


class Producer:
    """An identity under which the broker stores a resent batch only once."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.identity: tuple[int, int] | None = None
        self.sequence = 0


class Partition:
    def __init__(self, brokers: Brokers, topic: str, topic_id: str, leader: Address) -> None:
        self.topic_id, self.leader = topic_id, leader
        self._brokers, self._topic = brokers, topic

    async def offsets(self) -> tuple[int, int]:
        return await self._offset(_OLDEST), await self._offset(_NEWEST)

    async def fetch(self, offset: int, wait_s: float) -> Fetched:
        request = FetchRequest(round(wait_s * 1000), 1, _FETCH_BYTES, 0, [(self._topic, [(0, offset, _FETCH_BYTES)])])
        response = await self._brokers.send(self.leader, request, wait_s)
        if response.error_code or not response.topics:  # a throttled client gets no topics
            raise Transient(f"{self._brokers.name} put off a read of {self._topic}. Check its load and our quota.")
        _, code, end, *_, data = response.topics[0][1][0]
        if code == errors.OffsetOutOfRangeError.errno:
            raise PositionLost(f"the topic {self._topic} does not hold offset {offset}")
        self._check(code, "read", "Read")
        records: list[tuple[int, bytes | None, bytes | None]] = []
        after = offset
        try:
            batches = MemoryRecords(data or b"")
            while batches.has_next():
                batch = batches.next_batch()
                if not batch.validate_crc():
                    raise errors.CorruptRecordException
                if not batch.is_control_batch:
                    records += [(each.offset, each.key, each.value) for each in batch if each.offset >= offset]
                after = max(after, batch.next_offset)
        except errors.KafkaError:
            raise Unavailable(
                f"{self._brokers.name} sent a damaged batch at offset {after} of {self._topic}. Check its disks."
            ) from None
        return Fetched(records, after, end)

    async def produce(self, producer: Producer, key: bytes, values: Sequence[bytes | None]) -> None:
        """Store one batch. After a failure, send the same values again or make the producer forget."""
        if producer.identity is None:
            response = await self._brokers.send(self.leader, InitProducerIdRequest(None, 60_000))
            self._check(response.error_code, "write to", "Write")
            producer.identity = response.producer_id, response.producer_epoch
        builder = DefaultRecordBatchBuilder(2, _ZSTD, 0, *producer.identity, producer.sequence, 2 * BATCH_BYTES)
        for index, value in enumerate(values):
            builder.append(index, None, key, value, [])
        topics = [(self._topic, [(0, bytes(builder.build()))])]
        response = await self._brokers.send(
            self.leader, ProduceRequest(None, _ALL_REPLICAS, int(ANSWER_S * 800), topics)
        )
        code = response.topics[0][1][0][1]
        if code in _FORGOTTEN:
            producer.forget()
            raise Transient(f"{self._brokers.name} lost track of our writes to {self._topic}. Check the brokers.")
        if code != errors.DuplicateSequenceNumber.errno:
            self._check(code, "write to", "Write")
        producer.sequence += len(values)
        if producer.sequence > _SEQUENCE_LIMIT:
            producer.forget()

    async def _offset(self, which: int) -> int:
        response = await self._brokers.send(self.leader, OffsetRequest(-1, 0, [(self._topic, [(0, which)])]))
        _, code, _, offset, *_ = response.topics[0][1][0]
        self._check(code, "find the offsets of", "Describe")
        return int(offset)

    def _check(self, code: int, verb: str, right: str) -> None:
        if code:
            raise self._brokers.refusal(code, f"{verb} the topic {self._topic}", right)
