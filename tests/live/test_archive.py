"""A real run, taken away as one file."""

import asyncio
import json
import os

import asyncpg

from placelog.ledger.open import open_ledger
from placelog.log.open import open_log
from placelog.replay import frames
from tests.replay.test_signatures import write_key
from tests.support.live import Installation, bound_pods, placelog, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod
from tests.support.servers import wait_for

SECRET, PUBLIC = "hunter2-must-not-leak", "public-label-value"


def pod_with_secrets():
    container = {"name": "main", "image": "nginx", "env": [{"name": "KEY", "value": SECRET}], "args": [SECRET]}
    manifest = pod("keeper", labels={"note": PUBLIC}, containers=[container | {"command": ["run", SECRET]}])
    manifest["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)}
    return manifest


async def all_stored(kafka_url, pg_url, cluster, directory):
    """The log's records, and the ledger's rounds and rows, all unpacked."""
    log = await open_log(kafka_url, cluster, directory, "live")
    position, end = await log.bounds()
    records = []
    while position.offset < end.offset:
        batch = await log.read(position, 1000, 1)
        records += [raw for _, raw in batch.records]
        position = batch.next
    await log.close()
    ledger = await open_ledger(pg_url, cluster, directory, None)
    stored = [repr(one) async for one in ledger.rounds(1)]
    await ledger.close()
    database = await asyncpg.connect(pg_url)
    for (table,) in await database.fetch("SELECT tablename FROM pg_tables WHERE tablename LIKE 'placelog%'"):
        stored += [repr(tuple(row)) for row in await database.fetch(f"SELECT * FROM {table}")]
    await database.close()
    return b"".join(records), "".join(stored).encode()


def unpacked(path):
    with open(path, "rb") as file:
        reader = frames.FrameReader(file, str(path))
        return b"".join(reader.content(frame) for frame in reader)


def test_a_run_is_exported_and_verifies_alone(tmp_path, apiserver, kube, kubelet, kafka, pg_url, cluster_name):
    config, archive = tmp_path / "policy.yaml", tmp_path / "run.placelog"
    config.write_text("strategy: LeastAllocated\n")
    kube.create_all([node(f"node-{n}") for n in range(3)])
    kube.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "up"}, "value": 9})
    public = write_key(tmp_path / "signing.key")
    settings = {"config": config, "signing_key": tmp_path / "signing.key", "sign_every": "1s", "public_key": public}
    with Installation(tmp_path, apiserver.kubeconfig, cluster_name, kafka.url, pg_url, **settings) as live:
        live.start("run", env={"PYTHONHASHSEED": "1"})
        first = kube.create_all([pod_with_secrets(), *(pod(f"first-{n}", cpu="500m") for n in range(18))])
        wait_for(lambda: len(bound_pods(kube)) == 19, 90)
        wait_until_unschedulable(kube, kube.create(pod("huge", cpu="64")))
        wait_until_bound(kube, kube.create(pod("urgent", cpu="3", priorityClassName="up")))
        config.write_text("strategy: MostAllocated\n")
        os.utime(config, (0, 0))
        live.wait_for_output("run", "again: config")
        for manifest in first[1::2]:
            kube.delete(manifest, force=True)
        second = kube.create_all(pod(f"second-{n}", cpu="100m") for n in range(10))
        live.kill("run")
        live.start("run", env={"PYTHONHASHSEED": "2"})
        for manifest in second + kube.create_all(pod(f"third-{n}", cpu="100m") for n in range(10)):
            wait_until_bound(kube, manifest)
        assert live.stop("run") == 0
        exported = live.json("export", archive)
        log, ledger = asyncio.run(all_stored(kafka.url, pg_url, cluster_name, tmp_path))
        inside = unpacked(archive)

        # Retention, with all of that older than it keeps.
        live.start("run", "--retain", "2s").wait_for_output("run", "Pruned what is older than 2s")
        wait_until_bound(kube, kube.create(pod("last", cpu="100m")))
        assert live.stop("run") == 0
        kept = live.json("replay", "--verify")
        assert (kept["first_round"] > 1, kept["mismatches"]) == (True, 0)

    alone = {"PYTHONHASHSEED": "3", "PLACELOG_DATA_DIR": str(tmp_path / "nothing")}
    audit = "--public-key", public, "--cluster", cluster_name
    verified = json.loads(placelog("replay", archive, "--verify", *audit, "-o", "json", env=alone).stdout)
    signed = [(one["first_round"], one["last_round"]) for one in verified["signatures"]["ranges"]]
    assert (signed, len(verified["signatures"]["handovers"])) == ([(1, exported["last_round"])], 1)  # across the kill
    assert (verified["decisions"], verified["mismatches"]) == (exported["decisions"], 0)
    assert verified["decisions"] >= 42
    assert all(word in inside for word in (b"LeastAllocated", b"MostAllocated", b"victims"))
    for stored in (log, ledger, inside):
        assert PUBLIC.encode() in stored
        assert SECRET.encode() not in stored
