"""A workload summed up: where its pods run, why the others wait, and which were taken away."""

from collections import Counter

from placelog.ledger.entries import PodEntry
from placelog.query import finding, parsing, pending, removal, words
from placelog.query.answers import Example, PodsOnNode, RemovedPod, Workload
from placelog.query.changes.reading import ChangeLog
from placelog.query.port import PodRef, Visible
from placelog.query.privacy import narrowed
from placelog.query.stages import Setting
from placelog.runtime.errors import NotFound
from placelog.runtime.text import iso_time

MOST_REMOVED = 5


async def workload(log: ChangeLog, namespace: str, named: str, setting: Setting, visible: Visible) -> Workload:
    parsing.check_text(namespace=namespace, workload=named)
    ledger, name = log.ledger, parsing.parse_workload(named)
    pods = await ledger.pods_of(name, narrowed(visible, namespace))
    if not pods:
        text = f"no pod of {name} is on record" + (f" in namespace {namespace}" if namespace else "")
        hints = await finding.hints(ledger, PodRef(namespace=namespace, name=name.partition("/")[2]), visible)
        raise NotFound("\n".join([text, *hints]))
    namespace = namespace or finding.only_namespace(name, sorted({pod.namespace for pod in pods}))
    pods = [pod for pod in pods if pod.namespace == namespace]
    existing = [pod for pod in pods if pod.gone_ms is None]
    nodes = Counter(pod.node for pod in existing if pod.node)
    waiting = await ledger.pending_pods([namespace]) if len(existing) > nodes.total() else []
    groups = pending.grouped([one for one in waiting if one.pod.workload == name], setting, visible)
    counts = [f"{nodes.total():,} on {words.count(len(nodes), 'node')}"] if nodes else []
    counts += [f"{sum(group.count for group in groups):,} pending"] if groups else []
    has = f"{words.count(len(existing), 'pod')}: {', '.join(counts)}" if existing else "no pods left"
    stuck = next((group.pods[0] for group in groups if group.stage == "unschedulable"), None)
    stuck, newest = stuck or (groups[0].pods[0] if groups else None), (existing or pods)[-1]
    return Workload(
        namespace=namespace,
        workload=name,
        message=f"{namespace}/{name} has {has}",
        pods=len(existing),
        running=nodes.total(),
        nodes=[PodsOnNode(*one) for one in sorted(nodes.items(), key=lambda one: (-one[1], one[0]))],
        pending=groups,
        removed=await _removed(log, pods, visible),
        example=Example(stuck.pod, stuck.uid) if stuck else Example(f"{namespace}/{newest.name}", newest.uid),
        freshness=setting.freshness,
    )


async def _removed(log: ChangeLog, pods: list[PodEntry], visible: Visible) -> list[RemovedPod]:
    def when(pod: PodEntry) -> int:
        return pod.disrupted_ms or pod.preempted_ms or pod.gone_ms or 0

    found = []
    for pod in sorted((pod for pod in pods if pod.preempted_by or removal.removal(pod)), key=when)[-MOST_REMOVED:]:
        by, preemptor = await removal.traced(log, pod, visible), await finding.preemptor(log.ledger, pod, visible)
        text = by.text if by else finding.preemption_text(preemptor) if preemptor else ""
        found.append(RemovedPod(f"{pod.namespace}/{pod.name}", pod.uid, iso_time(when(pod)), pod.node, text))
    return found
