import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.protocol.produce import ProduceRequest

from placelog.log.kafka import brokers
from placelog.log.port import PositionLost
from placelog.runtime.errors import BadInput, Unavailable
from placelog.stack.server import free_port
from tests.log.admin import administering, create_topic, delete_topic
from tests.log.reading import values_from


@pytest.mark.parametrize(
    ("partitions", "settings", "fix"),
    [
        (3, {}, "--partitions 1"),
        (1, {"cleanup.policy": "compact"}, "cleanup.policy=delete"),
        (1, {"cleanup.policy": "delete,compact"}, "cleanup.policy=delete"),
        (1, {"max.message.bytes": "65536"}, "max.message.bytes=1000000"),
    ],
)
async def test_a_wrong_topic_is_refused_with_the_fix(kafka, opened, cluster_name, partitions, settings, fix):
    await create_topic(kafka, cluster_name, partitions, settings)
    with pytest.raises(BadInput, match=f"placelog.{cluster_name} .*{fix}"):
        await opened(kafka.url)


async def test_a_recreated_topic_is_a_new_incarnation_for_running_readers_and_writers(kafka, opened, cluster_name):
    writer, idle, waiting = [await opened(kafka.url) for _ in range(3)]
    await writer.append([b"old"])
    _, end = await idle.bounds()
    reading = asyncio.create_task(waiting.read(end, 10, 60))
    await delete_topic(kafka, cluster_name)
    with pytest.raises(PositionLost, match="recreated"):
        await reading
    await writer.append([b"new"] * 5)  # the old offset exists again
    with pytest.raises(PositionLost, match="recreated"):
        await idle.read(end, 10, 0)
    assert (await idle.bounds())[0].incarnation != end.incarnation
    assert await values_from(idle) == [b"new"] * 5
    with pytest.raises(BadInput, match="live log"):
        await opened(kafka.url, "shadow")


async def test_retention_loses_a_position_and_keeps_the_mode(kafka, opened, cluster_name):
    log = await opened(kafka.url)
    await log.append([b"dropped", b"kept"])
    first, end = await log.bounds()
    async with administering(kafka) as admin:
        await admin.delete_records({TopicPartition(f"placelog.{cluster_name}", 0): RecordsToDelete(end.offset - 1)})
    with pytest.raises(PositionLost, match="does not hold offset 0"):
        await log.read(first, 10, 0)
    assert await values_from(log) == [b"kept"]
    with pytest.raises(BadInput, match="live log"):
        await opened(kafka.url, "shadow")


@pytest.mark.parametrize("failure", [brokers.Transient, Unavailable])
async def test_a_lost_acknowledgement_neither_repeats_nor_swallows_records(kafka, opened, monkeypatch, failure):
    log, send, produced = await opened(kafka.url), brokers.Brokers.send, []

    async def lossy(self, address, request, wait_s=0.0):
        response = await send(self, address, request, wait_s)
        if isinstance(request, ProduceRequest):
            produced.append(request)
            if len(produced) == 1:
                raise failure("the reply was lost")
        return response

    monkeypatch.setattr(brokers.Brokers, "send", lossy)
    await asyncio.gather(log.append([b"a"]), log.append([b"b"]), return_exceptions=True)
    assert len(produced) == (3 if failure is brokers.Transient else 2)
    assert await values_from(log) == [b"a", b"b"]


async def test_other_clients_can_read_and_write_the_topic(kafka, opened, cluster_name):
    log, topic = await opened(kafka.url), f"placelog.{cluster_name}"
    await log.append([b"ours"])
    async with AIOKafkaProducer(bootstrap_servers=kafka.address, compression_type="gzip") as producer:
        await producer.send_and_wait(topic, b"theirs")
    assert await values_from(log) == [b"ours", b"theirs"]
    async with AIOKafkaConsumer(topic, bootstrap_servers=kafka.address, auto_offset_reset="earliest") as consumer:
        records = [await consumer.getone() for _ in range(2)]
    assert [(record.key, record.value) for record in records] == [(b"live", None), (b"live", b"ours")]


async def test_one_live_broker_in_the_list_is_enough(kafka, opened):
    log = await opened(f"kafka://127.0.0.1:{free_port()},{kafka.address}")
    await log.append([b"a"])
    assert await values_from(log) == [b"a"]


async def test_an_unreachable_broker_is_one_error_and_no_noise(opened, caplog):
    port = free_port()
    with pytest.raises(Unavailable, match=f"127.0.0.1:{port}: connection refused. Check"):
        await opened(f"kafka://127.0.0.1:{port}")
    assert caplog.messages == []


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\0\0\0\5\0\0\0\1\0"])
async def test_a_server_that_is_silent_or_not_kafka_is_unavailable(opened, monkeypatch, answer):
    async def serve(reader, writer):
        await reader.read(1)
        writer.write(answer)
        await reader.read()
        writer.close()

    monkeypatch.setattr(brokers, "ANSWER_S", 0.1)
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        with pytest.raises(Unavailable, match="Cannot reach Kafka"):
            await opened(f"kafka://127.0.0.1:{server.sockets[0].getsockname()[1]}")
