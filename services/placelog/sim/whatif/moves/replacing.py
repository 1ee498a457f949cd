"""What a pod's controller does once the pod is evicted."""

from typing import NamedTuple

from msgspec.structs import replace

from placelog.engine import Sandbox, State, Transaction, members_missing, pod_group_of
from placelog.model.controllers import Controller, Deployment, Job, StatefulSet
from placelog.model.facts import Delete, Upsert
from placelog.model.guards import INDEX_FAILURES
from placelog.model.pod import Pod
from placelog.sim.admission import REFUSED, admit, over_quota
from placelog.sim.whatif import forks
from placelog.sim.whatif.answers import Blocker
from placelog.sim.whatif.moves.budgets import controller_of, is_ready
from placelog.sim.whatif.moves.objections import blocker, is_unreachable


class Evicted(NamedTuple):
    replacement: Pod | None  # not yet created
    harm: Blocker | None = None


def evict(sandbox: Sandbox, pod: Pod) -> Evicted:
    """Delete the pod, whatever its budget says."""
    state, node = sandbox.state, sandbox.state.cluster.nodes.get(pod.node)
    controller, broken = controller_of(state, pod), _breaks_gang(state, pod)
    sandbox.tell(Delete("Pod", pod.uid))
    if pod.owner is None:
        return Evicted(None, broken)
    # A pod that fails on a sound node is taken to fail anywhere.
    fresh = replace(forks.successor(sandbox, pod), unready=pod.unready if node and not is_unreachable(node) else "")
    if isinstance(controller, Job) and (failure := _count_failure(sandbox, controller, pod)):
        return Evicted(None, blocker("job_fails", pod, f"Job {controller.name} would fail: {failure}"))
    if controller and (cause := _not_created(state, controller, pod)):
        return Evicted(None, blocker("not_replaced", pod, cause))
    refusal = ""
    if controller and controller.template:
        made, refusal, _, lacks_class = admit(state, controller.pod_manifest(pod.name, pod.uid))
        if made.node:
            message = f"the template of {controller.kind} {controller.name} sets nodeName, so it returns to {made.node}"
            return Evicted(None, blocker("pinned", pod, message))
        if lacks_class and not state.feed.epoch:  # files often leave classes out, and the pod itself was admitted
            refusal = ""
        else:
            fresh = _as_created(fresh, made, controller)
    if refusal := refusal or over_quota(state, fresh):
        return Evicted(
            None, blocker("not_replaced", pod, f"its replacement would be refused: {refusal.removeprefix(REFUSED)}")
        )
    return Evicted(fresh, broken)


def may_end_its_run(state: State, pod: Pod) -> bool:
    """Whether it is a batch pod whose controller's retries are not known."""
    kind = pod.owner.kind if pod.owner else ""
    is_batch = pod.runs_once or (kind != "Job" and kind.endswith(("Job", "Workflow", "SparkApplication")))
    return bool(kind) and is_batch and controller_of(state, pod) is None


def _breaks_gang(state: State, pod: Pod) -> Blocker | None:
    group = pod_group_of(state.cluster, pod)
    if group is None:
        return None
    trial = Transaction(state, state.round.time_ms)
    trial.evict(state.cluster.residents.on_node[pod.node][pod.uid])
    if not group.evicted_whole and (members_missing(trial.cluster, pod) or 0) <= 0:
        return None
    return blocker("gang", pod, f"its gang {group.name} cannot run without it")


def _count_failure(sandbox: Sandbox, job: Job, pod: Pod) -> str:
    """Why the Job ends with this eviction; empty if it goes on."""
    if job.on_eviction == "Ignore":
        return ""
    if job.on_eviction != "Count":
        return f"its podFailurePolicy says {job.on_eviction}"
    if job.per_index:
        failures = dict(pod.guards).get(INDEX_FAILURES, "")
        used = int(failures) if failures.isdecimal() else 0
        return "this index has used up its backoffLimitPerIndex" if used >= job.retries_left else ""
    sandbox.tell(Upsert(replace(job, retries_left=job.retries_left - 1)))
    return "an eviction counts as a failure, and its backoffLimit leaves no retry" if job.retries_left < 1 else ""


def _not_created(state: State, controller: Controller, pod: Pod) -> str:
    if controller.replicas == 0:
        return f"{controller.kind} {controller.name} creates no more pods"
    if isinstance(controller, StatefulSet) and not controller.parallel:
        waiting = (state.pods[uid] for uid in state.queue.waiting)
        for other in (*state.cluster.residents.maybe_matching(controller.selector), *waiting):
            before = other.owner == pod.owner and (len(other.name), other.name) < (len(pod.name), pod.name)
            # One that waits with no failure yet is on its way, as when a whole node's pods are created again.
            stuck = other.unready or (not other.node and state.queue.waiting[other.uid].parked)
            if before and other.namespace == pod.namespace and not is_ready(other) and stuck:
                return f"StatefulSet {controller.name} creates it again only once {other.name} is ready"
    return ""


def _as_created(fresh: Pod, made: Pod, controller: Controller) -> Pod:
    """Webhooks may have added to the evicted pod what no template shows, so the larger request counts."""
    own = fresh.spec
    if isinstance(controller, StatefulSet):
        may_differ = controller.revision not in ("", fresh.labels.get("controller-revision-hash"))
    else:  # the template of a Job or of a Deployment's ReplicaSet never changes
        may_differ = not (isinstance(controller, Job | Deployment) or controller.owner)
    mine = {name: getattr(own, name) for name in ("claims", "disks", "scheduler_name")}
    requests, limits = _larger(own.requests, made.spec.requests), _larger(own.limits, made.spec.limits)
    source = made.spec if requests == made.spec.requests != own.requests else own
    scored = {name: getattr(source, name) for name in ("placed_score_requests", "incoming_score_requests")}
    spec = replace(made.spec if may_differ else own, requests=requests, limits=limits, **mine, **scored)
    return fresh if spec == own else replace(fresh, spec=spec)


def _larger(one: dict[str, int], other: dict[str, int]) -> dict[str, int]:
    return {name: max(one.get(name, 0), other.get(name, 0)) for name in sorted({*one, *other})}
