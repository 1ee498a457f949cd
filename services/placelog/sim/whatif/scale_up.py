"""The nodes to add so that waiting pods are placed.

Choosing them is bin packing, so this is a heuristic: a smaller or cheaper set may exist. What it promises is checked,
though. The scheduler itself is run on the chosen nodes, and the plan holds the placements that it made.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from placelog.engine import (
    GANG_PREFIX,
    Filtering,
    PluginError,
    Sandbox,
    State,
    Transaction,
    amounts_of,
    end_backoffs,
    lacking_in_all,
    obstacle,
    over_limit,
    pod_group_of,
)
from placelog.model.pod import Pod
from placelog.model.queues import HoldRules
from placelog.sim.whatif.forks import Check, keep_waiting, no_limit, waiting_pods, why_waiting
from placelog.sim.whatif.groups import Mould, NodeGroup
from placelog.sim.whatif.packing import Care, pack

Goal = Literal["cheapest", "fewest"]
# Each is tried if the scheduler could use nothing of the one before. A gang that fits when tightly packed, for one,
# may not fit in the order that the scheduler takes. Only the first wave is large enough to be worth haste.
_CARES: tuple[Care, ...] = ("quick", "checked", "loose")


@dataclass(frozen=True)
class NewNode:
    name: str
    group: str
    wave: int  # from 1. A later wave is for the pods that the scheduler left over on the earlier ones
    pods: list[Pod] = field(default_factory=list)


@dataclass(frozen=True)
class Unhelped:
    pod: Pod
    message: str  # why it waits
    groups: dict[str, str]  # by group, why one more node of it does not help


@dataclass
class Plan:
    nodes: list[NewNode] = field(default_factory=list)
    cost: float = 0.0
    # The pods that end up on a node that exists, with that node: at once, by preemption, or after others are placed.
    on_existing: list[tuple[Pod, str]] = field(default_factory=list)
    unhelped: list[Unhelped] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """Nodes to add, by group."""
        return dict(Counter(node.group for node in self.nodes))


def plan_scale_up(
    state: State,
    groups: Sequence[NodeGroup],
    uids: Collection[str] | None = None,
    *,
    goal: Goal = "cheapest",
    now_ms: int = 0,
    check: Check = no_limit,
) -> Plan:
    """Plan for the waiting pods with these UIDs, and the rest of their gangs, or for all. `state` stays as it is."""
    sandbox = Sandbox.of(state, now_ms)
    if uids is not None:
        queue = sandbox.state.queue
        gangs = {queue.waiting[uid].group for uid in uids if uid in queue.waiting}
        keep_waiting(sandbox.state, {*uids, *(uid for gang in gangs for uid in queue.gangs.get(gang, ()))})
    wanted = waiting_pods(sandbox.state)
    # A hold ends once its job has nodes, so the pods that it keeps waiting need none of their own.
    sandbox.state.cluster.config = replace(sandbox.state.config, holds=HoldRules(max_jobs=0))
    end_backoffs(sandbox.state)
    sandbox.settle(check)
    moulds = [Mould(group, sandbox.state) for group in groups]
    prices = [1.0 if goal == "fewest" else group.cost for group in groups]
    plan = Plan()
    while moulds and (pods := [pod for pod in waiting_pods(sandbox.state) if pod.uid not in sandbox.state.nominations]):
        allowances = [group.max_new - plan.counts.get(group.name, 0) for group in groups]
        for care in _CARES[bool(plan.nodes) :]:
            packed = pack(sandbox, pods, moulds, prices, allowances, check, care)
            after, nodes = _run_scheduler(sandbox, packed, check)
            if nodes or not packed:
                break
        if not nodes:
            break
        sandbox, wave = after, plan.nodes[-1].wave + 1 if plan.nodes else 1
        plan.nodes += [NewNode(name, mould.group.name, wave) for mould, name in nodes]
        plan.cost += sum(mould.group.cost for mould, _ in nodes)
    _account_for(plan, wanted, sandbox, moulds, check)
    return plan


def _run_scheduler(
    sandbox: Sandbox, nodes: list[tuple[Mould, str]], check: Check
) -> tuple[Sandbox, list[tuple[Mould, str]]]:
    """A fork with the nodes added and used. Those that the scheduler would leave empty are left out."""
    while nodes:
        fork = sandbox.fork()
        for mould, name in nodes:
            mould.add_to(fork, name)
        used = set(fork.settle(check).placements.values())
        if all(name in used for _, name in nodes):
            return fork, nodes
        nodes = [(mould, name) for mould, name in nodes if name in used]
    return sandbox, []


def _account_for(plan: Plan, wanted: list[Pod], sandbox: Sandbox, moulds: list[Mould], check: Check) -> None:
    state, new = sandbox.state, {node.name: node for node in plan.nodes}
    left = []
    for pod in wanted:
        now = state.pods.get(pod.uid)
        node = (now.node if now else "") or state.nominations.get(pod.uid, "")
        if node in new:
            new[node].pods.append(pod)
        elif node:
            plan.on_existing.append((pod, node))
        elif now is None:
            plan.unhelped.append(Unhelped(pod, "it would be placed, and then preempted", {}))
        else:
            left.append(pod)
    if not left:
        return
    decisions = why_waiting(sandbox, left, check)
    probe = _Probe(sandbox, moulds, plan.counts)
    for pod in left:
        check()
        plan.unhelped.append(Unhelped(pod, decisions[pod.uid].message, probe.objections(pod)))


class _Probe:
    """The cluster with one more node of every group."""

    def __init__(self, sandbox: Sandbox, moulds: list[Mould], added: dict[str, int]) -> None:
        self._state, self._now_ms, self._added = sandbox.state, sandbox.now_ms, added
        trial = self._trial = Transaction(sandbox.state, sandbox.now_ms)
        self._rows = [(mould.group, mould.try_in(trial, next(mould.free_names(trial.cluster)))) for mould in moulds]
        self._known: dict[tuple[str, int], dict[str, str]] = {}

    def objections(self, pod: Pod) -> dict[str, str]:
        key = (self._state.queue.waiting[pod.uid].group, id(pod.spec))
        if key not in self._known:
            self._known[key] = self._objections(pod, in_gang=key[0].startswith(GANG_PREFIX))
        return self._known[key]

    def _objections(self, pod: Pod, *, in_gang: bool) -> dict[str, str]:
        ctx = self._trial.context(pod)
        if held_back := obstacle(self._state, ctx, self._now_ms):
            return {group.name: held_back.explanation.rejections[0].reason for group, _ in self._rows}
        cluster, pod_group = ctx.cluster, pod_group_of(ctx.cluster, pod) if in_gang else None
        if at_limit := over_limit(cluster, pod, amounts_of(cluster, pod)):
            return {group.name: at_limit for group, _ in self._rows}
        if pod_group and (short := lacking_in_all(self._state.cluster, pod, pod_group)):
            unplanned = f"its group's minResources lack {short}, and nodes are planned only for pods that exist"
            return {group.name: unplanned for group, _ in self._rows}
        try:
            filtering = Filtering(ctx)
        except PluginError as error:
            return {group.name: str(error) for group, _ in self._rows}
        objections = {}
        for group, row in self._rows:
            if reasons := filtering.why_not(row):
                objections[group.name] = ", ".join(reason for _, reason in reasons)
            elif self._added.get(group.name, 0) >= group.max_new:
                objections[group.name] = f"the group may add no more than {group.max_new} node(s)"
            elif in_gang:
                objections[group.name] = "its gang would not be whole, even with all the nodes that may be added"
            else:
                objections[group.name] = "it fits only if nodes of other groups are added with this one"
        return objections
