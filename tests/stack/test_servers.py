"""The life of a server process, and the stores."""

import signal
import ssl
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from placelog.stack import Authority, Etcd, Kafka, Postgres, StackError, running
from tests.support.servers import wait_for


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_failed_start_shows_the_log_and_closes_the_others():
    good, bad = Etcd(), Postgres({"no_such_setting": 1})
    with pytest.raises(StackError, match=r"(?s)postgres exited with status 1.*no_such_setting"), running(good, bad):
        pass
    assert not good.is_running
    assert not good.directory.exists()
    assert not bad.directory.exists()


def test_server_and_its_data_go_when_the_owner_is_killed():
    script = "from placelog.stack import Etcd; e = Etcd().start(); print(e.pid, e.directory, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        pid, directory = owner.stdout.readline().strip().split(maxsplit=1)
        assert is_alive(int(pid))
        owner.send_signal(signal.SIGKILL)
    wait_for(lambda: not is_alive(int(pid)) and not Path(directory).exists())


def test_postgres_keeps_commits_through_a_crash_and_takes_tls():
    with Postgres() as postgres:
        postgres.sql("CREATE TABLE kept AS SELECT 7 AS n")
        postgres.kill()
        pair = Authority().issue()
        postgres.settings |= {
            "ssl": "on",
            "ssl_cert_file": postgres.write_file("tls.crt", pair.certificate),
            "ssl_key_file": postgres.write_file("tls.key", pair.key),
        }
        postgres.start()
        assert "automatic recovery in progress" in postgres.read_log()
        state = "SELECT n, current_setting('fsync'), ssl FROM kept, pg_stat_ssl WHERE pid = pg_backend_pid()"
        assert postgres.sql(state) == "7|on|t"


def test_each_test_gets_an_empty_database(postgres, pg_url):
    database = pg_url.rpartition("/")[2]
    assert database != "postgres"
    assert postgres.sql("SELECT current_database(), count(*) FROM pg_stat_user_tables", database) == f"{database}|0"


async def test_kafka_keeps_records_through_a_restart_and_takes_tls():
    with Kafka() as kafka:
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
            await producer.send_and_wait("facts", b"kept")
        authority = Authority()
        pair = authority.issue()
        port = kafka.add_listener("SSL")
        kafka.settings |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": pair.key,
            "ssl.keystore.certificate.chain": pair.certificate,
        }
        kafka.restart()
        tls = ssl.create_default_context(cadata=authority.certificate)
        async with AIOKafkaConsumer(
            bootstrap_servers=f"127.0.0.1:{port}", security_protocol="SSL", ssl_context=tls
        ) as consumer:
            consumer.assign([TopicPartition("facts", 0)])
            await consumer.seek_to_beginning()
            assert (await consumer.getone()).value == b"kept"
