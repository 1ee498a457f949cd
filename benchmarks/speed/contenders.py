"""The schedulers that are compared. Each yields its own process ids, and those of the stores it needs."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.workloads import SCHEDULER
from placelog.stack import Kafka, KubeScheduler, Postgres, running
from tests.support.live import Installation


@contextmanager
def kube_scheduler(apiserver, starting):
    starting()
    with KubeScheduler(apiserver, {"profiles": [{"schedulerName": SCHEDULER}]}) as scheduler:
        yield [scheduler.pid], []


@contextmanager
def _installation(apiserver, **stores):
    with (
        tempfile.TemporaryDirectory() as directory,
        Installation(Path(directory), apiserver.kubeconfig, scheduler_name=SCHEDULER, **stores) as installation,
    ):
        yield installation


@contextmanager
def placelog_sqlite(apiserver, starting):
    with _installation(apiserver) as installation:
        starting()
        yield [installation.start("run").processes["run"].pid], []


@contextmanager
def placelog_kafka(apiserver, starting):
    kafka, postgres = Kafka(), Postgres()
    with (
        running(kafka, postgres),
        _installation(apiserver, log=kafka.url, db=postgres.create_database("placelog")) as installation,
    ):
        starting()
        yield [process.pid for process in installation.start_services().processes.values()], [kafka.pid, postgres.pid]


PEER = "kube-scheduler"
CONTENDERS = {PEER: kube_scheduler, "placelog-kafka": placelog_kafka, "placelog-sqlite": placelog_sqlite}
