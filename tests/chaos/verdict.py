"""The invariants, judged from the API server's watch stream and the ledger's rows."""

from contextlib import suppress

from tests.chaos import claims, features
from tests.chaos.rig import PATIENCE_S, REPLICAS
from tests.chaos.witness import PODS
from tests.devices.objects import CLAIMS, GPU, claim, claiming, wants
from tests.gpus.hami import gpu_pod
from tests.support import audit
from tests.support.objects import pod
from tests.support.servers import wait_for

_DECISIONS = """
    SELECT h.id, h.uid, h.node, h.outcome, h.pod, h.message,
        extract(epoch FROM pg_xact_commit_timestamp(r.xmin)) AS committed_at
    FROM placelog_history h JOIN placelog_rounds r ON r.number = h.round
"""
_LIVE_PODS = "SELECT uid, coalesce(node, '') AS node FROM placelog_pod_history WHERE gone_at IS NULL"


def judge(rig):
    """With the faults lifted and the churn stopped: each invariant's breaches."""
    record = rig.witness.record
    on_hot_node = bound_to_hot_node(record)
    backlog = _once_settled(lambda: backlog_breaches(record, rig.rows(_DECISIONS)))
    stray = _once_settled(lambda: claims.mismatches(rig.kube.list(CLAIMS), rig.kube.list(PODS)))
    leaks = _leaked_room(rig)
    differences = _once_settled(lambda: ledger_differences(record, rig.rows(_DECISIONS), rig.rows(_LIVE_PODS)))
    replay = rig.command("replay", "--verify")
    return {
        "No Binding without a committed decision": undecided_bindings(record, rig.rows(_DECISIONS)),
        "No node over its allocatable": record.overfilled,
        "No GPU beyond its memory": record.gpu_breaches,
        "No device given twice": rig.allocations.given_twice,
        "Claims are allocated for exactly the bound pods": stray,
        "No Binding that the extender did not pass": unvetted_bindings(record, rig.parties.passed),
        "No Binding above the load ceiling": on_hot_node,
        "The backlog is reported, and evicts nobody": backlog,
        "No room or device leaked": leaks,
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


def unvetted_bindings(record, passed):
    return [
        f"{one['metadata']['name']} was bound to {one['spec']['nodeName']}"
        for uid, one in record.as_bound.copy().items()
        if features.is_vetted(one) and (uid, one["spec"]["nodeName"]) not in passed
    ]


def bound_to_hot_node(record):
    """Of the churn's pods, which all come after the first sample."""
    there = [one for one in record.as_bound.copy().values() if one["spec"]["nodeName"] == features.HOT_NODE]
    return [name for one in there if (name := one["metadata"]["name"]).startswith("pod-")]


def backlog_breaches(record, decisions):
    misfits = [one for one in record.current() if one["metadata"]["name"].startswith("misfit-")]
    return [
        f"{one['metadata']['name']} is not marked Unschedulable"
        for one in misfits
        if [condition.get("reason") for condition in one["status"].get("conditions", ())] != ["Unschedulable"]
    ] + [
        f"decision {row['id']} for {row['pod']} is {row['outcome']}"
        for row in decisions
        if row["pod"].startswith("misfit-") and row["outcome"] != "pending"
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
        elif outcome == "error":
            is_right = "extender" in row["message"].lower()  # only its link is struck
        else:
            is_right = outcome in ("pending", "preempting", "withdrawn", "refused", "gone")
        if not is_right:
            problems.append(f"decision {row['id']} is {outcome}, but the cluster saw {binding}: {row.get('message')}")
    recorded = {(row["uid"], row["node"]) for row in live_pods}
    actual = {(one["metadata"]["uid"], one["spec"].get("nodeName", "")) for one in record.current()}
    problems += [f"only in the ledger: {key}" for key in recorded - actual]
    return problems + [f"only in the cluster: {key}" for key in actual - recorded]


def _leaked_room(rig):
    """Every waiting pod that fits must be bound. Then each GPU and node must take pods as large as what is free."""
    kube, nodes = rig.kube, rig.witness.record.nodes
    rig.parties.percent_busy[features.HOT_NODE] = 0  # so its room is used only if samples still arrive
    for name in claims.SHARED:  # while it exists, its devices are rightly held a while for a pod that went unbound
        kube.delete(claim(name))
    if stuck := _once_settled(lambda: features.pending_that_fit(nodes, kube.list(PODS), _free_devices(kube))):
        return [f"{name} fits, but is pending" for name in stuck]
    for waiting in _unbound(kube):
        kube.delete(waiting, force=True)
    rig.time_to_bind()  # any eviction for those pods is decided before this one
    if commands := _once_settled(lambda: rig.rows("SELECT id, kind FROM placelog_commands")):
        return [f"command {row['id']} ({row['kind']}) is never settled" for row in commands]
    pods = kube.list(PODS)
    for rank in range(2):  # the larger remainder of a node's two GPUs first, as it fits only on its own
        for each in nodes:
            name, free = each["metadata"]["name"], sorted(features.free_mib(each, pods).values(), reverse=True)
            if free and free[rank]:
                kube.create(
                    gpu_pod(f"rest-of-gpu-{rank}-{name}", free[rank] * 1000 // features.DEVICE_MIB, **_on(name))
                )
        if _once_settled(lambda: _unbound(kube)):
            break
    # Claims may still show the devices of pods that were just deleted or evicted.
    _once_settled(lambda: claims.mismatches(kube.list(CLAIMS), pods))
    for name, count in (+_free_devices(kube)).items():
        kube.create(claim(rest := f"rest-of-devices-{name}", gpu=wants(GPU, count)))
        kube.create(claiming(rest, **_on(name)))
    for name, room in audit.free_room(nodes, pods).items():
        if room["cpu"] > 0:
            kube.create(pod(f"rest-of-{name}", cpu=f"{room['cpu']}m", **_on(name)))
    left = _once_settled(lambda: _unbound(kube) or list(filter(features.is_starting, kube.list(PODS))))
    return [f"{one['metadata']['name']} is not given the free room" for one in left]


def _free_devices(kube):
    return claims.free_devices(kube.list(CLAIMS))


def _on(node_name):
    return {"nodeSelector": {"kubernetes.io/hostname": node_name}}


def _unbound(kube):
    """But for the backlog."""
    pending = kube.list(PODS, fieldSelector="spec.nodeName=")
    return [one for one in pending if not one["metadata"]["name"].startswith("misfit-")]


def _failed_services(services):
    statuses = {replica: services.processes[replica].poll() for replica in REPLICAS}
    exits = [f"{replica} exited with status {status}" for replica, status in statuses.items() if status is not None]
    return exits + [f"{replica} printed a traceback" for replica in REPLICAS if "Traceback" in services.output(replica)]


def _once_settled(problems):
    with suppress(AssertionError):
        wait_for(lambda: not problems(), PATIENCE_S / 2, 0.5)
        return []
    return problems()
