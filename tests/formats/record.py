"""Records a new set of fixtures: `python -m tests.formats.record tests/formats/NAME`.

Add a set whenever a stored format changes. Never replace one: each stands for what a release left on users' disks.
"""

import asyncio
import gzip
import json
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from placelog.cli.options import Storage
from placelog.cli.run.pipeline import ALL_ROLES, Pipeline, open_stores
from placelog.engine.fold.snapshot import dump_state
from placelog.inputs.config import load_config
from placelog.ledger.restore import restore
from placelog.ledger.signing import Signer
from placelog.model.facts import FORMAT_VERSION, Fact, Sampled, encode_fact
from placelog.model.load import sample_of
from placelog.model.rounds import Snapshot
from placelog.runtime.clock import wall_ms
from placelog.runtime.tasks import first_to_end
from placelog.sim import showcase
from placelog.sim.apiserver import SimulatedCluster
from placelog.stack import Postgres
from placelog.stack.postgres import postgres_program
from placelog.stack.server import free_port
from tests.devices import objects as dra
from tests.engine.driver import Live
from tests.gpus import hami
from tests.sharing.random_pool import RandomPool
from tests.support import storage as volumes
from tests.support.live import placelog
from tests.support.objects import pod

EXTENDER = Path(__file__).parents[2] / "examples/extender/extender.py"
KEY = Ed25519PrivateKey.generate()  # only its public half is kept
CONFIG = """
profiles:
- schedulerName: placelog
- schedulerName: extras
  gpus: {}
  defaultLimits: {cpu: 200m}
  load: {metrics: {cpu: {spread: true, ceiling: 90}}}
extenders:
- {urlPrefix: "http://127.0.0.1:%d", filterVerb: filter, prioritizeVerb: prioritize, weight: 1}
"""
WHAT_IF_KINDS = list(
    yaml.safe_load_all("""
{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: idle},
 spec: {limits: [{type: Container, default: {cpu: 100m}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota, namespace: idle}, spec: {hard: {pods: "9"}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: idle, namespace: idle},
 spec: {minAvailable: 1, selector: {matchLabels: {app: idle}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: idle, namespace: idle},
 spec: {replicas: 0, selector: {matchLabels: {app: idle}},
        template: {metadata: {labels: {app: idle}}, spec: {containers: [{name: main, image: idle}]}}}}
""")
)


def nodes():
    first, *others = showcase.nodes()
    devices = hami.gpu_node(first["metadata"]["name"])
    first["metadata"]["annotations"] = devices["metadata"]["annotations"]
    first["status"]["allocatable"]["nvidia.com/gpu"] = "10"
    return [first, *others]


async def play(cluster, log, ledger):
    """Every sort of decision and fact; then a snapshot while a pod waits for its volume."""
    sample = Sampled(sample_of("cpu", wall_ms(), {"node-1": 1500, "node-2": 9500}))
    await log.append([encode_fact(Fact(FORMAT_VERSION, wall_ms(), "user", sample))])
    gang = {"scheduling.x-k8s.io/pod-group": "job"}
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {"minMember": 2}}
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    acts = [
        nodes() + showcase.pods(),
        [pod("bare", scheduler="extras"), hami.gpu_pod("shared", 300, cpu="100m", scheduler="extras")],
        [pod("urgent", cpu=8, priority=100, nodeSelector={"kubernetes.io/hostname": "node-2"})],
        [
            group | {"metadata": {"name": "job", "namespace": "default"}},
            *(pod(f"job-{n}", labels=gang) for n in (0, 1)),
        ],
        WHAT_IF_KINDS,
        [volumes.storage_class("slow", provisioner="example.com/disk"), volumes.claim("data", "slow")],
        [dra.device_class(dra.GPU), dra.resource_slice("node-3", dra.GPU, 2), dra.claim("device")],
        [dra.claiming("device", cpu="100m"), pod("stateful", volumes=claim)],
    ]
    for manifests in acts:
        for manifest in manifests:
            cluster.apply(manifest)
        await asyncio.sleep(2)
    cluster.apply(nodes()[-1] | {"spec": {"unschedulable": True}})
    await asyncio.sleep(2)
    restored = await restore(ledger)
    start, data = restored.state.round, dump_state(restored.state)
    await ledger.save_snapshot(Snapshot(start.number, restored.last_hash, start.time_ms, start.position, data))
    cluster.apply(pod("last", cpu="100m"))
    await asyncio.sleep(2)
    return data


async def run(storage, snapshot_path=None):
    async def script():
        data = await play(cluster, log, ledger)
        if snapshot_path:
            snapshot_path.write_bytes(data)

    cluster = SimulatedCluster(wall_ms, pod_groups=True)
    async with AsyncExitStack() as stack:
        log, ledger = await open_stores(stack, storage, "live")
        ledger.signer = Signer(lambda: KEY, "default", 5000)
        port, path = free_port(), storage.data_dir / "config.yaml"
        extender = stack.enter_context(subprocess.Popen([sys.executable, EXTENDER, str(port)]))
        stack.callback(extender.terminate)
        path.write_text(CONFIG % port)
        loaded = load_config(path)
        path.unlink()
        await asyncio.sleep(2)
        pipeline = Pipeline(
            cluster, log, ledger, "default", "fixture", lambda: loaded.config, None, local=lambda: loaded.local
        )
        await first_to_end(pipeline.run(ALL_ROLES), cluster.run_kubelet(), script())


def keep_history(path, *flags):
    rows = json.loads(placelog("history", "--limit", 0, "-o", "json", *flags).stdout)
    path.write_text(json.dumps(rows, indent=1) + "\n")


def shared_pools():
    """Random runs with queues, holds and plans for whole jobs: each one's rounds, and its last snapshot."""
    pools = [RandomPool(seed) for seed in range(6)]
    for pool in pools:
        list(pool.play(80))
        Live.round(pool)  # so that no fact follows the last round
    return gzip.compress(msgspec.json.encode([(pool.rounds, dump_state(pool.state)) for pool in pools]))


def main(target):
    target.mkdir()
    (target / "signing.pub").write_bytes(KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    (target / "shared-pools.json.gz").write_bytes(shared_pools())
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(run(Storage(None, None, "default", Path(scratch)), target / "snapshot.bin"))
        keep_history(target / "sqlite-history.json", "--data-dir", scratch)
        placelog("export", target / "archive.bin", "--data-dir", scratch)
        placelog("export", target / "late-archive.bin", "--first-round", 10, "--data-dir", scratch)
        for path in Path(scratch).iterdir():
            (target / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        url = postgres.create_database("fixture")
        asyncio.run(run(Storage(None, url, "default", Path(scratch))))
        keep_history(target / "postgres-history.json", "--db", url)
        dump = [postgres_program("pg_dump"), "--format=custom", "--no-owner", "--file", target / "postgres.dump", url]
        subprocess.run(dump, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
