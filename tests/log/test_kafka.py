import asyncio

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.protocol.admin import CreateTopicsResponse_v1
from aiokafka.protocol.produce import ProduceRequest

from placelog.log.kafka import brokers
from placelog.log.kafka import log as kafka_log
from placelog.log.port import PositionLost
from placelog.runtime.errors import BadInput, Unavailable
from placelog.stack.server import free_port
from tests.log.admin import administering, create_topic, delete_topic, has_topic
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
    with pytest.raises(PositionLost, match="Kafka's retention deleted offsets 0 to 1 of the topic"):
        await log.read(first, 10, 0)
    assert await values_from(log) == [b"kept"]
    with pytest.raises(BadInput, match="live log"):
        await opened(kafka.url, "shadow")


async def test_a_log_that_is_not_in_use_leaves_a_deleted_topic_deleted(kafka, opened, cluster_name):
    log = await opened(kafka.url)
    await log.append([b"a"])
    await values_from(log)
    await delete_topic(kafka, cluster_name)
    await asyncio.sleep(1)  # its consumer goes on fetching, and the broker creates any topic that it is asked about
    assert not await has_topic(kafka, cluster_name)


async def test_records_fetched_from_a_recreated_topic_are_never_read_out(kafka, opened, cluster_name, monkeypatch):
    log = await opened(kafka.url)
    _, end = await log.bounds()
    await delete_topic(kafka, cluster_name)
    await (await opened(kafka.url)).append([b"new"] * 5)
    monkeypatch.setattr(kafka_log, "TRUST_S", 600)  # so that the fetch comes before any other sign of the change
    with pytest.raises(PositionLost, match="recreated"):
        await log.read(end, 10, 0)


async def test_a_closed_log_leaves_no_task_even_if_its_clients_were_retrying(kafka, opened, monkeypatch):
    async def unreachable(*_, **__):
        tried.set()
        raise errors.NodeNotReadyError

    before, tried = asyncio.all_tasks(), asyncio.Event()
    log = await opened(kafka.url)
    await log.append([b"a"])
    await values_from(log)
    monkeypatch.setattr(AIOKafkaClient, "ready", unreachable)
    await tried.wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(log.append([b"b"]), 0.1)
    await log.close()
    async with asyncio.timeout(30):
        while asyncio.all_tasks() != before:
            await asyncio.sleep(0.02)


async def test_readers_that_share_a_log_each_keep_their_place(kafka, opened):
    log, values = await opened(kafka.url), [b"%d" % number for number in range(30)]
    await log.append(values)
    first, end = await log.bounds()
    waiting = asyncio.create_task(log.read(end, 10, 60))
    assert await asyncio.gather(*(values_from(log, first) for _ in range(3))) == [values] * 3
    await log.append([b"last"])
    assert (await waiting).records == [(end.offset, b"last")]


def on_produce(monkeypatch, change):
    """Passes the brokers' answers to writes through `change`, with their number. Returns the writes sent so far."""
    send, sent = AIOKafkaClient.send, []

    async def changed(self, node_id, request, **options):
        if not isinstance(request, ProduceRequest):
            return await send(self, node_id, request, **options)
        sent.append(request)
        number, response = len(sent), await send(self, node_id, request, **options)
        change(response, number)
        return response

    monkeypatch.setattr(AIOKafkaClient, "send", changed)
    return sent


@pytest.mark.parametrize(("failure", "writes"), [(errors.KafkaConnectionError, 3), (errors.KafkaError, 2)])
async def test_a_lost_acknowledgement_neither_repeats_nor_swallows_records(kafka, opened, monkeypatch, failure, writes):
    def lose_the_first(_, number):
        if number == 1:
            raise failure

    log = await opened(kafka.url)
    sent = on_produce(monkeypatch, lose_the_first)
    await asyncio.gather(log.append([b"a"]), log.append([b"b"]), return_exceptions=True)
    assert len(sent) == writes
    assert await values_from(log) == [b"a", b"b"]


@pytest.mark.parametrize(("code", "cause"), [(19, "NOT_ENOUGH_REPLICAS"), (43, "no zstd"), (76, "no zstd")])
async def test_a_refused_write_says_why_and_is_given_up(kafka, opened, monkeypatch, code, cause):
    def refuse(response, _):
        partitions = response.topics[0][1]
        partitions[0] = (0, code, *partitions[0][2:])

    log = await opened(kafka.url)
    sent = on_produce(monkeypatch, refuse)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match=cause):
        patch.setattr(kafka_log, "DEADLINE_S", 3)
        await log.append([b"refused"])
    tries = len(sent)
    await asyncio.sleep(0.3)
    assert len(sent) == tries


@pytest.mark.parametrize("kept", [["unclean.leader.election.enable"], ["min.insync.replicas"]])
async def test_a_topic_is_created_without_the_settings_that_a_host_refuses(kafka, opened, monkeypatch, caplog, kept):
    create = AIOKafkaAdminClient.create_topics

    async def with_a_policy(self, topics):
        if topics[0].topic_configs.keys() & kept:
            return CreateTopicsResponse_v1([(topics[0].name, errors.PolicyViolationError.errno, "not allowed")])
        return await create(self, topics)

    monkeypatch.setattr(AIOKafkaAdminClient, "create_topics", with_a_policy)
    await (await opened(kafka.url)).append([b"a"])
    assert f"has the brokers' own {kept[0]}" in caplog.text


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
