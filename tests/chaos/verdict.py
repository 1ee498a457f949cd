"""The invariants, judged from the API server's watch stream and the ledger's rows."""

from contextlib import suppress

from tests.chaos.rig import PATIENCE_S, REPLICAS
from tests.chaos.witness import PODS
from tests.support import audit
from tests.support.objects import pod
from tests.support.servers import wait_for

_DECISIONS = """
    SELECT h.id, h.uid, h.node, h.outcome, extract(epoch FROM pg_xact_commit_timestamp(r.xmin)) AS committed_at
    FROM placelog_history h JOIN placelog_rounds r ON r.number = h.round
"""
_LIVE_PODS = "SELECT uid, coalesce(node, '') AS node FROM placelog_pod_history WHERE gone_at IS NULL"


def judge(rig):
    """With the faults lifted and the churn stopped: each invariant's breaches."""
    record = rig.witness.record
    leaks = _leaked_room(rig)
    differences = _once_settled(lambda: ledger_differences(record, rig.rows(_DECISIONS), rig.rows(_LIVE_PODS)))
    replay = rig.services.run("replay", "--verify", check=False)
    return {
        "No Binding without a committed decision": undecided_bindings(record, rig.rows(_DECISIONS)),
        "No node over its allocatable": record.overfilled,
        "No room leaked": leaks,
        "Ledger equals cluster": differences,
        "Replay verifies": [replay.stdout + replay.stderr] if replay.returncode else [],
        "No service exits or prints a traceback": _failed_services(rig.services),
    }


def undecided_bindings(record, decisions):
    committed = {(row["uid"], row["node"], row["id"]): row["committed_at"] for row in decisions}
    return [
        f"pod {uid} was bound to {node} before any decision {decision} for that was committed"
        for uid, (node, decision, seen_at) in record.bindings.copy().items()
        if committed.get((uid, node, decision), float("inf")) > seen_at
    ]


def ledger_differences(record, decisions, live_pods):
    problems = []
    for row in decisions:
        uid, outcome, binding = row["uid"], row["outcome"], record.bindings.get(row["uid"])
        if binding and binding.decision == row["id"]:
            # A pod may be bound and deleted while neither the binder nor the watcher is there to see the Binding.
            is_right = outcome == "bound" or (outcome == "gone" and uid not in record.pods)
        elif outcome == "bound":
            is_right = uid in record.lost_sight_of
        else:
            is_right = outcome in ("pending", "preempting", "withdrawn", "refused", "gone")
        if not is_right:
            problems.append(f"decision {row['id']} is {outcome}, but the cluster saw {binding}")
    recorded = {(row["uid"], row["node"]) for row in live_pods}
    actual = {(one["metadata"]["uid"], one["spec"].get("nodeName", "")) for one in record.current()}
    problems += [f"only in the ledger: {key}" for key in recorded - actual]
    return problems + [f"only in the cluster: {key}" for key in actual - recorded]


def _leaked_room(rig):
    """Every waiting pod that fits must be bound. Then each node must take a pod that asks for all that is left."""
    kube, nodes = rig.kube, rig.witness.record.nodes
    if stuck := _once_settled(lambda: audit.pending_that_fit(nodes, kube.list(PODS))):
        return [f"{name} fits, but is pending" for name in stuck]
    for waiting in kube.list(PODS, fieldSelector="spec.nodeName="):
        kube.delete(waiting, force=True)
    rig.time_to_bind()  # any eviction for those pods is decided before this one
    if commands := _once_settled(lambda: rig.rows("SELECT id, kind FROM placelog_commands")):
        return [f"command {row['id']} ({row['kind']}) is never settled" for row in commands]
    for name, room in audit.free_room(nodes, kube.list(PODS)).items():
        if room["cpu"] > 0:
            kube.create(pod(f"rest-of-{name}", cpu=f"{room['cpu']}m", nodeSelector={"kubernetes.io/hostname": name}))
    unbound = _once_settled(lambda: kube.list(PODS, fieldSelector="spec.nodeName="))
    return [f"{one['metadata']['name']} is not given the free room" for one in unbound]


def _failed_services(services):
    statuses = {replica: services.processes[replica].poll() for replica in REPLICAS}
    exits = [f"{replica} exited with status {status}" for replica, status in statuses.items() if status is not None]
    return exits + [f"{replica} printed a traceback" for replica in REPLICAS if "Traceback" in services.output(replica)]


def _once_settled(problems):
    with suppress(AssertionError):
        wait_for(lambda: not problems(), PATIENCE_S / 2, 0.5)
        return []
    return problems()
