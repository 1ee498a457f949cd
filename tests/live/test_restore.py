"""The runbook's recoveries, on real servers: a lost topic, a restored etcd and a restored database."""

import asyncio
import shutil
import signal
import subprocess

import pytest

from placelog.model.facts import RESTORE_WAIT_MS
from placelog.stack import ApiServer, free_port
from placelog.stack.postgres import postgres_program
from placelog.stack.server import environment_without
from tests.log.admin import delete_topic
from tests.ops.operating import ask, command, eventually, history, metric, status_when
from tests.support.live import Installation, bound_pods, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import all_objects, remove_all_but


def place(kube, name, **spec):
    return wait_until_bound(kube, kube.create(pod(name, **spec)))


def watcher_of(status):
    return status["services"][0]


def check_that_all_is_well(installation):
    status_when(installation, lambda status: status["ok"] and not status["unsettled"])
    verified = ask(installation, "replay", "--verify")
    assert (verified["decisions"], verified["mismatches"]) == (len(history(installation)), 0)
    doctor = command(installation, "doctor")
    assert (doctor.status, "the ledger matches the cluster" in doctor.text) == (0, True), doctor.text
    assert "Traceback" not in installation.output("run")


def check_decided_after_a_new_sync(installation, name, old_epoch):
    watcher = watcher_of(ask(installation, "status"))
    assert watcher["epoch"] > old_epoch
    assert all(row["time"] > watcher["since"] for row in ask(installation, "history", f"default/{name}"))


@pytest.fixture(scope="module", autouse=True)
def restored_database(tmp_path_factory, apiserver, kafka, postgres):
    """Begun before the other tests and finished after them, as the decider must sit out RESTORE_WAIT_MS."""
    directory, name = tmp_path_factory.mktemp("database"), "test_restored"
    url, dump = postgres.create_database(name), directory / "placelog.dump"

    def run(program, *args):
        subprocess.run([postgres_program(program), *args], check=True, env=environment_without("PG"))

    with apiserver.client() as kube, Installation(directory, apiserver.kubeconfig, "restored", kafka.url, url) as ours:
        found = set(all_objects(kube))
        ours.start("run")
        kube.create_node(node("node-1", cpu="3"))
        place(kube, "backed-up", cpu="1")
        eventually(lambda: history(ours), [("backed-up", "bound")])
        run("pg_dump", "--format=custom", f"--file={dump}", url)
        place(kube, "forgotten", cpu="1")
        eventually(lambda: history(ours), [("backed-up", "bound"), ("forgotten", "bound")])

        assert ours.stop("run") == 0
        postgres.drop_database(name)
        postgres.create_database(name)
        run("pg_restore", "--single-transaction", "--no-owner", f"--dbname={url}", dump)
        assert history(ours) == [("backed-up", "bound")]
        kube.create(pod("next", cpu="1"))
        ours.start("run")
        held = status_when(ours, lambda status: "the ledger was restored" in " ".join(status["problems"]))
        assert "default/next" not in bound_pods(kube)
        yield ours, kube, watcher_of(held)["epoch"]
        ours.kill("run")
        remove_all_but(kube, found)
    postgres.drop_database(name)
    asyncio.run(delete_topic(kafka, "restored"))


@pytest.fixture(scope="module")
def own_server():
    with ApiServer() as server:
        yield server


@pytest.fixture
def kube(own_server):
    with own_server.client() as client:
        found = set(all_objects(client))
        yield client
        remove_all_but(client, found)


@pytest.fixture
def installation(tmp_path, own_server, kube, kafka, pg_url, cluster_name):
    with Installation(tmp_path, own_server.kubeconfig, cluster_name, kafka.url, pg_url) as made:
        yield made


def test_a_lost_topic(installation, kube, kafka, cluster_name):
    port = free_port()
    installation.start("watcher").start("binder").start("decider", "--metrics-port", port, name="run")
    kube.create_node(node("node-1", cpu="2"))
    place(kube, "before", cpu="1")
    eventually(lambda: history(installation), [("before", "bound")])
    old_epoch = watcher_of(ask(installation, "status"))["epoch"]

    # The topic takes with it the only word of a pod that fills the node.
    decider = installation.processes["run"]
    decider.send_signal(signal.SIGSTOP)
    unread = ask(installation, "status")["lag"]["log_records"]
    squatter = kube.create(pod("squatter", cpu="1", scheduler="other", node="node-1"))
    status_when(installation, lambda status: status["lag"]["log_records"] > unread)
    asyncio.run(delete_topic(kafka, cluster_name))
    after = kube.create(pod("after", cpu="1"))
    decider.send_signal(signal.SIGCONT)

    assert "Insufficient cpu" in wait_until_unschedulable(kube, after)["message"]
    kube.delete(squatter, force=True)
    wait_until_bound(kube, after)
    eventually(lambda: history(installation), [("before", "bound"), ("after", "pending"), ("after", "bound")])
    check_decided_after_a_new_sync(installation, "after", old_epoch)
    assert metric(port, "placelog_log_breaks_total") == 1
    check_that_all_is_well(installation)


def test_a_restored_etcd(installation, own_server, kube, tmp_path):
    def with_control_plane_down(work):
        own_server.kill()
        own_server.etcd.stop()
        work()
        own_server.start()

    def put_back():
        shutil.rmtree(data)
        shutil.copytree(backup, data)

    data, backup = own_server.etcd.directory / "data", tmp_path / "etcd"
    kube.create_node(node("node-1", cpu="2"))
    undone = kube.create(pod("undone", cpu="1"))
    revived = kube.create(pod("revived", cpu="500m", scheduler="other", node="node-1"))
    with_control_plane_down(lambda: shutil.copytree(data, backup))

    installation.start("run")
    wait_until_bound(kube, undone)
    kube.delete(revived, force=True)
    place(kube, "lost", cpu="1")
    eventually(lambda: history(installation), [("undone", "bound"), ("lost", "bound")])
    old_epoch = watcher_of(ask(installation, "status"))["epoch"]

    ask(installation, "pause", "--reason", "restoring etcd")
    with_control_plane_down(put_back)
    assert bound_pods(kube) == {"default/revived": "node-1"}
    assert installation.stop("run") == 0
    installation.start("run")
    status_when(installation, lambda status: watcher_of(status)["epoch"] > old_epoch and status["pending"]["active"])
    assert command(installation, "doctor").status == 0
    assert bound_pods(kube) == {"default/revived": "node-1"}
    assert ask(installation, "pending")["total"] == 1
    ask(installation, "resume")

    wait_until_bound(kube, undone)
    assert "Insufficient cpu" in wait_until_unschedulable(kube, kube.create(pod("large", cpu="1")))["message"]
    place(kube, "small", cpu="500m")
    expected = [("undone", "bound"), ("lost", "bound"), ("undone", "bound"), ("large", "pending"), ("small", "bound")]
    eventually(lambda: history(installation), expected)
    check_that_all_is_well(installation)


def test_a_restored_database(restored_database):
    installation, kube, old_epoch = restored_database
    wait_until_bound(kube, pod("next"), timeout=RESTORE_WAIT_MS / 1000 + 60)
    assert "Insufficient cpu" in wait_until_unschedulable(kube, kube.create(pod("excess", cpu="1")))["message"]
    expected = [("backed-up", "bound"), ("forgotten", "external"), ("next", "bound"), ("excess", "pending")]
    eventually(lambda: history(installation), expected)
    check_decided_after_a_new_sync(installation, "next", old_epoch)

    lost_id = kube.get(pod("forgotten"))["metadata"]["annotations"]["placelog.io/decision"]
    rows = ask(installation, "history")
    assert f"by placelog decision {lost_id}, which this ledger lacks" in rows[2]["message"]
    assert lost_id not in [row["id"] for row in rows]
    check_that_all_is_well(installation)
