"""Schedule Alibaba's openb trace on a real API server, through Kafka and Postgres, and check the result.

The trace is cluster-trace-gpu-v2023 (Weng et al., "Beware of Fragmentation", USENIX ATC 2023), from
github.com/hkust-adsl/kubernetes-scheduler-simulator under data/csv. Shared GPUs are rounded up to whole ones.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from placelog.sim.openb import openb_manifests
from placelog.stack import ApiServer, Kafka, Postgres, running
from tests.support import audit
from tests.support.live import Installation
from tests.support.servers import wait_for

_DATABASE = "placelog"
_UNSETTLED = "SELECT count(*) FROM placelog_commands"
_TRIED = "SELECT count(DISTINCT uid) FROM placelog_decisions"


def schedule(installation, postgres, pods):
    began = time.monotonic()
    installation.start_services()
    installation.wait_for_output("decider", "Deciding")
    wait_for(lambda: [int(postgres.sql(query, _DATABASE)) for query in (_TRIED, _UNSETTLED)] == [pods, 0], 900, 1)
    print(f"Every pod was decided and every command settled {time.monotonic() - began:.0f} s after the start.")
    for service in list(installation.processes):
        installation.stop(service)


def checks(installation, kube, postgres):
    nodes, pods = kube.list("/api/v1/nodes"), kube.list("/api/v1/pods")
    bound = sum("nodeName" in pod["spec"] for pod in pods)
    print(f"{len(nodes)} nodes, {bound} pods bound, {len(pods) - bound} pending.")
    yield "pods were bound", bound > 0
    yield "no node is over its allocatable", not audit.overfull_nodes(nodes, pods)
    yield "no pending pod fits anywhere", not audit.pending_that_fit(nodes, pods)
    history = installation.json("history", "--limit", 0)
    yield "the ledger equals the cluster", not audit.ledger_differences(history, pods)
    verified = installation.json("replay", "--verify", check=False)
    print(f"replay --verify: {verified['decisions']} decisions, {verified['mismatches']} mismatches.")
    yield "replay verifies every decision", (verified["decisions"], verified["mismatches"]) == (len(history), 0)

    def verify_after(statement):
        postgres.sql(statement, _DATABASE)
        return installation.run("replay", "--verify", check=False).returncode

    yield (
        "an altered decision exits 1",
        verify_after("UPDATE placelog_decisions SET node = node || 'x' WHERE seq = 100") == 1,
    )
    yield (
        "put back, it exits 0",
        verify_after("UPDATE placelog_decisions SET node = left(node, -1) WHERE seq = 100") == 0,
    )
    yield "a removed round exits 1", verify_after("DELETE FROM placelog_rounds WHERE number = 20") == 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory", type=Path, help="holds openb_node_list_all_node.csv and openb_pod_list_default.csv"
    )
    directory = parser.parse_args().directory
    nodes = openb_manifests(directory / "openb_node_list_all_node.csv")
    pods = openb_manifests(directory / "openb_pod_list_default.csv")
    for pod in pods:
        pod["spec"]["schedulerName"] = "placelog"
    apiserver, kafka, postgres = ApiServer(), Kafka(), Postgres()
    with running(apiserver, kafka, postgres), apiserver.client() as kube, tempfile.TemporaryDirectory() as scratch:
        kube.create_all(nodes + pods)
        db = postgres.create_database(_DATABASE)
        with Installation(Path(scratch), apiserver.kubeconfig, log=kafka.url, db=db) as installation:
            schedule(installation, postgres, len(pods))
            results = list(checks(installation, kube, postgres))
    for claim, holds in results:
        print("ok    " if holds else "FAILED", claim)
    sys.exit(0 if all(holds for _, holds in results) else 1)


if __name__ == "__main__":
    main()
