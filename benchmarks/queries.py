"""How fast the API answers from a large history in Postgres, what a decision costs to store, and replay's memory.

The decider's own code makes and commits the first --real decisions, for Deployment pods that arrive, are bound,
start, and later leave. Storage, --all-nodes and replay are measured on those. Their rows are then copied in SQL under
new names and at later times, up to --decisions over --days, and the indexes are built again. Of the copied pods, all
are gone, and one in twenty never had a node. The other questions are asked of all the rows.
"""

import argparse
import asyncio
import http.client
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import deque
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import asyncpg
from msgspec.structs import replace

from placelog.decider.drafting import Draft
from placelog.decider.term import SNAPSHOT_EVERY
from placelog.engine.fold.snapshot import dump_state
from placelog.ledger.format import schema, tables
from placelog.ledger.open import open_ledger
from placelog.ledger.restore import restore
from placelog.model import facts
from placelog.model.config import Config
from placelog.model.kinds import ALL, read_view
from placelog.model.node import Taint
from placelog.model.rounds import Position, Snapshot
from placelog.runtime.text import iso_time
from placelog.stack import Postgres
from tests.support.live import Installation, clean_environment
from tests.support.objects import node, pod
from tests.support.servers import wait_for

_WORKLOADS = 400
_SAMPLES = 200
_COLD_STARTS = 5
_REPEATS = 7
_NODES_CHANGED = 300
_DAY_MS = 86_400_000
_ZONE = "topology.kubernetes.io/zone"
_TIMES = ("time_ms", "created_ms", "seen_ms", "bound_ms", "settled_ms", "last_tried_ms")
_NEVER_PLACED = dict.fromkeys(("result", "outcome"), "'pending'") | dict.fromkeys(("bound_ms", "settled_ms"), "NULL")
_NEVER_PLACED |= dict.fromkeys(("node", "bound_by"), "''") | {
    "message": "format('0/5000 nodes are available: %s Insufficient cpu, %s Insufficient memory.', d.seq % 700, copy)"
}
_ADDED = ("cpu_milli", "memory_bytes", "gpu_milli", "other_requests", "queue", "disrupted_ms", "disruption")
_TO_FIRST_SCHEMA = (
    "ALTER TABLE placelog_pods " + ", ".join(f"DROP {name} CASCADE" for name in _ADDED),
    "ALTER TABLE placelog_clusters DROP derived_from_round",
    "DROP TABLE placelog_changes, placelog_signatures",
    "DROP INDEX placelog_pods_workload, placelog_decisions_retried",
    "UPDATE placelog_version SET version_num = '0001'",
)
# A child's ru_maxrss starts at its parent's, so it reports its own peak.
_WITH_PEAK = """import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from placelog.cli.main import main
main()"""


class Cluster:
    """Plays the watcher and the binder for a real Draft, on a clock of its own."""

    def __init__(self, ledger, draft, dice, now_ms):
        self.ledger, self.draft, self.dice = ledger, draft, dice
        self.now_ms, self.seq, self.offset = now_ms, 0, 0
        self.running = deque()

    @classmethod
    async def start(cls, url, nodes, now_ms):
        ledger = await open_ledger(url, "default", Path(), "live")
        epoch, _ = [await ledger.take_epoch(role, 0, "benchmark", 0) for role in ("decider", "binder")]
        log = Position("benchmark", 0)
        cluster = cls(ledger, None, random.Random(1), now_ms)
        cluster.draft = Draft(await restore(ledger), (log, log), epoch, lambda: cluster.now_ms, {})
        cluster.draft.note(facts.Configured(Config()))
        for kind in ALL:
            cluster.tell(facts.SyncBegin(kind.kind, facts.VIEW_VERSION))
            for index in range(nodes if kind.kind == "Node" else 0):
                labels = {_ZONE: f"eu-west-1{'abc'[index % 3]}", "node.kubernetes.io/instance-type": "m6i.4xlarge"}
                name = f"ip-10-{index % 3}-{index // 250}-{index % 250}.eu-west-1.compute.internal"
                cluster.tell(facts.Upsert(cluster.view(node(name, 16, "64Gi", labels | {"kubernetes.io/os": "linux"}))))
            cluster.tell(facts.SyncEnd(kind.kind))
        await cluster.commit()
        return cluster

    def uid(self):
        return str(uuid.UUID(int=self.dice.getrandbits(128), version=4))

    def view(self, manifest):
        manifest["metadata"]["uid"] = self.uid()
        manifest["metadata"]["creationTimestamp"] = time.strftime("%FT%TZ", time.gmtime(self.now_ms / 1000))
        return read_view(manifest["kind"], json.dumps(manifest).encode())

    def tell(self, body, source="watcher"):
        self.seq, self.offset = self.seq + (source == "watcher"), self.offset + 1
        fact = facts.Fact(facts.FORMAT_VERSION, self.now_ms, source, body, 1, self.seq if source == "watcher" else 0)
        self.draft.fold(self.offset, facts.encode_fact(fact))

    def new_pod(self):
        index = self.dice.randrange(_WORKLOADS)
        own = random.Random(index)
        app, revision = f"service-{index}", f"{own.getrandbits(40):010x}"
        labels = {f"app.kubernetes.io/{key}": app for key in ("name", "instance")}
        labels |= {"app.kubernetes.io/version": f"1.{index}.0", "team": f"team-{index % 40}"}
        tolerations = [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            for key in ("not-ready", "unreachable")
        ]
        spread = {"maxSkew": 1, "topologyKey": _ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
        manifest = pod(
            f"{app}-{revision}-{self.dice.getrandbits(20):05x}",
            labels["team"],
            own.choice(["100m", "250m", "500m", "1"]),
            own.choice(["256Mi", "1Gi", "2Gi"]),
            labels=labels | {"pod-template-hash": revision},
            tolerations=tolerations,
            nodeSelector={"kubernetes.io/os": "linux"},
            topologySpreadConstraints=[spread | {"labelSelector": {"matchLabels": labels}}] * (index % 4 == 0),
        )
        containers = manifest["spec"]["containers"]
        containers[0]["image"] = f"registry.example.com/{labels['team']}/{app}@sha256:{own.getrandbits(256):064x}"
        containers.append({"name": "proxy", "image": "registry.example.com/mesh/proxy:1.24.2"})
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-{revision}", "controller": True}
        manifest["metadata"]["ownerReferences"] = [owner | {"uid": str(uuid.UUID(int=own.getrandbits(128)))}]
        return self.view(manifest)

    async def commit(self):
        draft, state = self.draft, self.draft.state
        draft.position = Position("benchmark", self.offset + 1)
        draft.close_round(self.now_ms, state.free_window())
        commit = draft.take_commit()
        await self.ledger.commit(commit)
        if draft.restored.since_snapshot >= max(SNAPSHOT_EVERY, len(state.pods) // 2):
            draft.restored.since_snapshot, start = 0, state.round
            last_hash = draft.restored.last_hash
            await self.ledger.save_snapshot(
                Snapshot(start.number, last_hash, start.time_ms, start.position, dump_state(state))
            )
        return commit.rounds[0].decisions

    async def schedule(self, count, batch, resident, pace_ms):
        for _ in range(count // batch):
            wait_ms = self.dice.randrange(20, 200)
            self.now_ms += max(round(pace_ms * batch) - wait_ms, 0)
            self.tell(facts.Heartbeat({kind.kind: self.now_ms for kind in ALL}))
            arrived = {view.uid: view for view in (self.new_pod() for _ in range(batch))}
            for view in arrived.values():
                self.tell(facts.Upsert(view))
            decisions = await self.commit()
            if [decision.result for decision in decisions] != ["placed"] * batch:
                sys.exit("not every pod was placed: give more --nodes, fewer --pods or a smaller --batch")
            self.now_ms += wait_ms
            for decision in decisions:
                bound = replace(arrived[decision.uid], node=decision.node, decision_id=decision.id)
                self.running.append(replace(bound, started_ms=self.now_ms))
                self.tell(facts.Outcome(decision.id, decision.uid, "done"), "binder")
                self.tell(facts.Upsert(bound))
                self.tell(facts.Upsert(self.running[-1]))
            while len(self.running) > resident:
                leaving = self.running.popleft()
                self.tell(facts.Upsert(replace(leaving, terminating=True)))
                self.tell(facts.Delete("Pod", leaving.uid, leaving.name, leaving.namespace))
            await self.commit()

    async def change_nodes(self):
        """Each is tainted, cordoned, and put back."""
        nodes = [*filter(None, self.draft.state.cluster.nodes.views)][:_NODES_CHANGED]
        for change in ({"taints": (Taint("maintenance", "NoSchedule"),)}, {"unschedulable": True}, {}):
            for view in nodes:
                self.now_ms += 10
                self.tell(facts.Upsert(replace(view, **change)))
            await self.commit()


async def sizes(sql):
    await sql.execute("VACUUM ANALYZE")
    names = tables.metadata.tables
    return {name: await sql.fetchval("SELECT pg_total_relation_size($1::text::regclass)", name) for name in names}


async def record(url, nodes, count, batch, resident, days=1, total=86_400):
    """Returns what each decision added to the tables and their indexes."""
    began_ms = int(time.time() * 1000) - round(days * 1.1 * _DAY_MS)
    cluster, sql = await Cluster.start(url, nodes, began_ms), await asyncpg.connect(url)
    before = await sizes(sql)
    for _ in range(10):
        await cluster.schedule(count // 10, batch, resident, days * _DAY_MS / total)
        after = await sizes(sql)  # vacuumed as it grows, as autovacuum would at a real cluster's pace
    made = await sql.fetchval("SELECT count(*) FROM placelog_decisions")
    each = {name.removeprefix("placelog_"): (after[name] - before[name]) // made for name in after}
    parts = ", ".join(f"{name} {size}" for name, size in each.items() if size)
    shape = f"{made:,} decisions, {batch} to a round, {nodes:,} nodes, vacuumed after each tenth"
    await cluster.change_nodes()
    await cluster.ledger.close()
    await sql.close()
    return f"Stored per decision ({shape}): {sum(each.values()):,} bytes, target 2,500 ({parts})"


async def copy_rows(url, total):
    sql = await asyncpg.connect(url)
    real = await sql.fetchval("SELECT count(*) FROM placelog_decisions")
    span = await sql.fetchval("SELECT max(time_ms) - min(time_ms) FROM placelog_rounds")
    run_ms = await sql.fetchval("SELECT coalesce(max(gone_ms - bound_ms), 60000) FROM placelog_pods")
    await sql.execute("SET maintenance_work_mem = '256MB'; SET synchronous_commit = off")
    indexes = await sql.fetch(
        "SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN ('placelog_decisions', 'placelog_pods') "
        "AND indexdef NOT LIKE '%UNIQUE%'"
    )
    for name, _ in indexes:
        await sql.execute(f"DROP INDEX {name}")
    changed = {name: f"t.{name} + copy * {span}::bigint" for name in _TIMES}
    changed |= {"uid": "md5(t.uid || copy)::uuid::text", "name": "left(t.name, -5) || right(md5(t.uid || copy), 5)"}
    changed |= {"seq": f"t.seq + copy * {real}", "bound_by": f"'1-' || d.seq + copy * {real}"}
    changed |= {"gone_ms": f"coalesce(t.gone_ms, t.bound_ms + {run_ms}) + copy * {span}::bigint"}
    changed |= {"gone_reason": "'Deleted'", "queue": "'queue-' || right(t.namespace, 1)"}
    for name, value in _NEVER_PLACED.items():
        changed[name] = f"CASE WHEN d.seq % 20 = 0 THEN {value} ELSE {changed.get(name, f't.{name}')} END"

    async def copy(table, rows, changed=changed):
        names = [column.name for column in table.columns if column.computed is None and column.name != "id"]
        await sql.execute(
            f"INSERT INTO {table.name} ({', '.join(names)}) "
            f"SELECT {', '.join(changed.get(name, f't.{name}') for name in names)} "
            f"FROM generate_series(1, {(total - 1) // real}) copy, {table.name} t {rows}"
        )

    for table in (tables.pods, tables.decisions):
        await copy(
            table, f"JOIN placelog_decisions d USING (uid) WHERE d.seq + copy * {real} <= {total} ORDER BY copy, d.seq"
        )
    await copy(tables.changes, "WHERE t.before <> '' ORDER BY copy, t.id", {"time_ms": changed["time_ms"]})
    for _, definition in indexes:
        await sql.execute(definition)
    await sql.execute("VACUUM ANALYZE")
    await sql.close()


async def survey(url):
    """What the database holds, and some pods to ask about."""
    sql = await asyncpg.connect(url)
    stored, first_ms, last_ms = await sql.fetchrow(
        "SELECT count(*), min(time_ms), max(time_ms) FROM placelog_decisions"
    )
    real = await sql.fetchval(
        "SELECT count(*) FROM placelog_decisions WHERE time_ms <= (SELECT max(time_ms) FROM placelog_rounds)"
    )
    nodes = await sql.fetchval("SELECT count(DISTINCT node) FROM placelog_node_changes")
    seqs = random.Random(2).sample(range(1, stored + 1), min(stored, 2 * _SAMPLES))
    placed = "SELECT namespace, name FROM placelog_decisions WHERE seq = ANY($1) AND result = 'placed' ORDER BY uid"
    pods = [dict(row) for row in await sql.fetch(placed, seqs)]
    await sql.close()
    return SimpleNamespace(stored=stored, first_ms=first_ms, last_ms=last_ms, real=real, nodes=nodes, pods=pods)


@contextmanager
def api(url):
    """Yields a function that returns an answer and the seconds that it took."""
    with tempfile.TemporaryDirectory() as directory, Installation(Path(directory), None, db=url) as site:
        site.start("api", "--port", 0)
        address = wait_for(lambda: re.search(r"http://(127.0.0.1:\d+)", site.output("api")), 120)[1]
        with closing(http.client.HTTPConnection(address)) as connection:

            def get(path, **query):
                began = time.perf_counter()
                connection.request("GET", f"{path}?{urlencode(query)}")
                response = connection.getresponse()
                body, took = response.read(), time.perf_counter() - began
                if response.status != 200:
                    sys.exit(f"{path}: {response.status} {body.decode()}")
                return json.loads(body) if path.startswith("/api") else None, took

            get("/api/v1/facts", limit=1, after=f"{10**9}.0")  # waits for the worker to start, and restores nothing
            yield get


async def beat(url):
    """With a service silent, `why` also reads recent rounds to date its answer."""
    ledger, now_ms = await open_ledger(url, "default", Path(), "live"), int(time.time() * 1000)
    for role in ("watcher", "decider", "binder"):
        await ledger.beat(role, await ledger.take_epoch(role, 0, "benchmark", now_ms), now_ms, "")
    await ledger.close()


def time_lookups(url, held):
    stored, pods = held.stored, held.pods
    with api(url) as get:
        floor = statistics.median(get("/readyz")[1] for _ in pods)
        print(f"At the API, with {stored:,} decisions (a request that reads two small tables: {floor * 1000:.1f} ms):")
        for route, key, asked in (("history", "rows", pods[::2]), ("why", "candidates", pods[1::2])):
            asyncio.run(beat(url))
            answers, times = zip(*(get(f"/api/v1/{route}", **one) for one in asked), strict=True)
            if not all(answer[key] for answer in answers):
                sys.exit(f"{route} did not find every pod's decision")
            median, p99 = statistics.median(times), statistics.quantiles(times, n=100, method="inclusive")[98]
            typical = f"median {median * 1000:.1f} ms ({median / floor:.1f}x that)"
            print(f"  {route}: {typical}, p99 {p99 * 1000:.1f} ms, target 50", flush=True)
        time_searches(get, pods[0])
        time_days(url, get, held)


def timed(get, what, target_ms, route, questions, is_right):
    answers, times = zip(*(get(f"/api/v1/{route}", **one) for one in questions), strict=True)
    if not all(map(is_right, answers)):
        sys.exit(f"{what}: not the answer expected: {str(answers[0])[:500]}")
    took = f"median {statistics.median(times) * 1000:.0f} ms, slowest of {len(times)} {max(times) * 1000:.0f} ms"
    print(f"  {what}: {took}, target {target_ms}", flush=True)
    return answers[0]


def time_searches(get, one):
    for sort, question, is_found in (
        ("a pod's suffix", {"text": one["name"][-5:].upper()}, True),
        ("a pod's whole name", {"text": one["name"]}, True),
        ("one workload in 400", {"text": "service-123"}, True),
        ("one workload in 36", {"text": "service-12"}, True),
        ("every pod", {"text": "service"}, True),
        ("every pod of one namespace", {"text": "service", "namespace": "team-7"}, True),
        ("another namespace's workload", {"text": "service-123", "namespace": "team-7"}, False),
        ("absent", {"text": "service-checkout"}, False),
        ("absent, one character", {"text": "%"}, False),
    ):
        in_history = {"search" if key == "text" else key: value for key, value in question.items()}
        for route, asked, key in (("search", question, "pods"), ("history", in_history, "rows")):
            is_right = lambda answer, key=key, is_found=is_found: bool(answer[key]) == is_found  # noqa: E731
            timed(get, f"{route}, {sort}", 100, route, [asked] * _REPEATS, is_right)


def time_days(url, get, held):
    middle_ms = (held.first_ms + held.last_ms + _DAY_MS) // 2
    for day, until_ms in (("the last day", held.last_ms), ("the middle day", middle_ms)):
        span = {"since": iso_time(until_ms - _DAY_MS), "until": iso_time(until_ms)}
        asyncio.run(beat(url))
        for by in ("namespace", "workload", "queue"):
            asked = [span | {"by": by}] * _REPEATS
            answer = timed(get, f"stats by {by}, {day}", 1000, "stats", asked, lambda one: one["total"]["causes"])
        changes = timed(get, f"changes, {day}", 1000, "changes", [span] * _REPEATS, lambda one: one["changes"])
        changed = sum(one["count"] for one in changes["changes"])
        print(f"  ({answer['total']['figures']['pods']:,} pods waited, and {changed:,} changes are listed)")


class RolledBack(Exception):
    pass


async def time_migration(url):
    """In one transaction, which is never committed, the schema is taken back to 0001 and migrated again."""

    def there_and_back(session):
        session.expect_long_write()
        for statement in _TO_FIRST_SCHEMA:
            session.connection.exec_driver_sql(statement)
        began = time.perf_counter()
        schema.migrate(session, "benchmark")
        print(f"Migrating them from schema 0001: {time.perf_counter() - began:.1f} s", flush=True)
        raise RolledBack

    ledger = await open_ledger(url, "default", Path(), "live")
    with suppress(RolledBack):
        await ledger.database.write(there_and_back)
    await ledger.close()


def time_all_nodes(url, real, nodes):
    times = []
    for seq in random.Random(3).sample(range(real // 2, real), _COLD_STARTS):
        with api(url) as get:
            table, took = get("/api/v1/why/nodes", decision=f"1-{seq}")
        if len(table["nodes"]) != nodes or not table["nodes"][0]["chosen"]:
            sys.exit(f"the table of decision 1-{seq} does not agree with the record")
        times.append(took)
    listed = ", ".join(f"{took:.2f}" for took in sorted(times))
    print(f"  --all-nodes, {nodes:,} nodes, each from a new server: {listed} s, target 2", flush=True)


def replay_memory(url, rounds):
    for last in (rounds // 3, rounds):
        command = [sys.executable, "-c", _WITH_PEAK, "replay", "--verify", "--last-round", str(last), "-o", "json"]
        done = subprocess.run(command, env=clean_environment() | {"PLACELOG_DB": url}, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"replay --verify failed: {done.stdout}{done.stderr[:1000]}")
        peak_mib = int(re.search(r"VmHWM:\s*(\d+)", done.stderr)[1]) / 1024
        yield f"replay --verify, {json.loads(done.stdout)['decisions']:,} decisions: peak {peak_mib:.0f} MiB"


def load(postgres, args):
    began = time.monotonic()
    quiet, url = postgres.create_database("quiet"), postgres.create_database("busy")
    real = min(args.real, args.decisions)
    lines = [
        asyncio.run(record(quiet, 50, min(1000, args.decisions), 1, 200)),
        asyncio.run(record(url, args.nodes, real, args.batch, args.pods, args.days, args.decisions)),
    ]
    lines += replay_memory(url, int(postgres.sql("SELECT max(number) FROM placelog_rounds", "busy")))
    asyncio.run(copy_rows(url, args.decisions))
    postgres.sql(f"CREATE TABLE measured AS SELECT unnest(ARRAY{lines}) AS line")
    print(f"Loading took {time.monotonic() - began:.0f} s.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default, meaning in (
        ("--decisions", 1_000_000, "rows in the history"),
        ("--real", 30_000, "of those, the ones that the engine makes"),
        ("--nodes", 5000, "in the cluster"),
        ("--pods", 8000, "running at once; keep it under a third of --real"),
        ("--batch", 20, "decisions in a round"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{meaning} (default {default:,})")
    parser.add_argument("--days", type=float, default=7, help="that the history spans (default 7)")
    parser.add_argument("--keep", type=Path, help="a directory for the database; if it exists, nothing is loaded")
    args = parser.parse_args()
    began, is_loaded = time.monotonic(), args.keep is not None and args.keep.exists()
    settings = {"max_wal_size": "4GB"} | ({"data_directory": str(args.keep.resolve())} if is_loaded else {})
    with Postgres(settings) as postgres:
        if not is_loaded:
            load(postgres, args)
        url = postgres.url_for("busy")
        print(postgres.sql("SELECT line FROM measured"), flush=True)
        try:
            asyncio.run(beat(url))  # migrates a database that was kept
            held = asyncio.run(survey(url))
            time_lookups(url, held)
            time_all_nodes(url, held.real, held.nodes)
            asyncio.run(time_migration(url))
        finally:
            postgres.stop()
            if args.keep and not is_loaded:
                shutil.move(postgres.directory / "data", args.keep)
    print(f"The benchmark took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
