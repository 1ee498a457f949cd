"""What will still wait once the nodes on their way have come, and the orders that would help it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from placelog.engine import Sandbox, State, gang_of, retry_all
from placelog.model.facts import Delete, Upsert
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.scale_up import ScaleUp
from placelog.scaler.api import POD
from placelog.scaler.default_profile import overlooked
from placelog.scaler.groups import Group
from placelog.scaler.orders import Draft, Order
from placelog.scaler.placeholders import OWNER_LABEL
from placelog.sim.whatif.forks import keep_waiting, waiting_pods
from placelog.sim.whatif.groups import Mould, NodeGroup, drivers_of
from placelog.sim.whatif.scale_up import NewNode, plan_scale_up
from placelog.sim.whatif.slices import copied_to

_BY_EXTENDER = "only an extender keeps it off the present nodes, and extenders are not asked about imagined ones"


@dataclass
class Proposal:
    orders: list[Order] = field(default_factory=list)
    refusals: list[tuple[Pod, str]] = field(default_factory=list)  # the pods that get no node, and why


def without_placeholders(state: State, cluster: str, now_ms: int) -> Sandbox:
    """They give way to real pods, and are no reason for a node themselves."""
    pods = [*state.cluster.residents.labelled(OWNER_LABEL, cluster)]
    pods += [pod for uid in state.queue.waiting if (pod := state.pods[uid]).labels.get(OWNER_LABEL) == cluster]
    sandbox = Sandbox.of(state, now_ms)
    for pod in pods:
        sandbox.tell(Delete("Pod", pod.uid))
    return sandbox


class Forecast:
    """`starting` are registered nodes as they will be when ready. `awaited` is each order with its nodes to come."""

    def __init__(
        self,
        state: State,
        cluster: str,
        settings: ScaleUp,
        groups: Mapping[str, Group],
        starting: Iterable[Node],
        awaited: Sequence[tuple[Order, int]],
        now_ms: int,
    ) -> None:
        self._cluster, self._settings, self._groups, self._now_ms = cluster, settings, groups, now_ms
        self._sandbox = sandbox = without_placeholders(state, cluster, now_ms)
        # A burst that the decider has yet to try is its work, not ours.
        keep_waiting(sandbox.state, {uid for uid, entry in sandbox.state.queue.waiting.items() if entry.last_seq})
        coming = {node.name: node for node in starting}
        for node in coming.values():
            sandbox.tell(Upsert(node))
        for group in groups.values():
            for name in sorted(group.without_slices & coming.keys()):
                for view in copied_to(name, group.slices):
                    sandbox.tell(Upsert(view))
            lacking = [one for one in group.members if one.name in coming and not drivers_of(state.cluster, one)]
            if lacking and (mould := self._mould(group.config.name)):
                for node in lacking:
                    labels = mould.node(node.name).labels | node.labels
                    for made in (replace(coming[node.name], labels=labels), *mould.storage_of(node.name)):
                        sandbox.tell(Upsert(made))
        retry_all(sandbox.state)
        placed = (one for one in sandbox.settle().decisions if one.result == "placed" and one.node not in coming)
        self._turned_down = [state.pods[one.uid] for one in placed if _is_turned_down(state, one.uid)]
        fitting = overlooked(sandbox.state, waiting_pods(sandbox.state))
        keep_waiting(sandbox.state, {uid for uid in fitting if state.pods[uid].spec.priority >= settings.min_priority})
        # One after another, as nodes come. Were they added at once, small pods that spread could take a little of
        # each, so that a large one asked for yet another node at every step.
        names, used = {}, set[str]()
        for order, count in awaited:
            names[order.id] = self._imagine(order, count)
            used.update(sandbox.settle().placements.values())
        self._kept = [(order, count) for order, count in awaited if used.intersection(names[order.id])]
        self.needless = [order for order, _ in awaited if not used.intersection(names[order.id])]

    def _mould(self, name: str) -> Mould | None:
        group = self._groups[name]
        if group.template is None:
            return None
        return Mould(NodeGroup(name, group.template, 0, slices=group.slices, like=group.like), self._sandbox.state)

    def _imagine(self, order: Order, count: int) -> list[str]:
        if (mould := self._mould(order.group)) is None:
            return []
        names = [f"{order.group}-{order.id}-{number}" for number in range(count)]
        for name in names:
            mould.add_to(self._sandbox, name)
        return names

    def propose(self, pods_in_backoff: Collection[str], groups_in_backoff: Collection[str]) -> Proposal:
        settings, state = self._settings, self._sandbox.state
        due_ms = self._now_ms - 1000 * settings.delay_s
        pods = [pod for pod in waiting_pods(state) if pod.created_ms <= due_ms and pod.uid not in pods_in_backoff]
        proposal = Proposal([], [(pod, _BY_EXTENDER) for pod in self._turned_down if pod.created_ms <= due_ms])
        if not pods:
            return proposal
        free_nodes = settings.max_nodes - sum(count for _, count in self._kept)
        free_pods = settings.max_placeholders - sum(len(order.of_kind(POD)) for order, _ in self._kept)
        if free_nodes <= 0:
            proposal.refusals += [(pod, self._capped("maxNodes")) for pod in pods]
            return proposal
        usable, barred = self._usable(free_nodes, groups_in_backoff)
        plan = plan_scale_up(state, usable, {pod.uid for pod in pods}, goal="fewest", now_ms=self._now_ms)
        limited = len(plan.nodes) >= free_nodes
        for one in plan.unhelped:
            reasons = "; ".join(f"{name}: {why}" for name, why in sorted((one.groups | barred).items()))
            cause = self._capped("maxNodes") if limited else f"no group would help ({reasons or one.message})"
            proposal.refusals.append((one.pod, cause))
        singles: list[NewNode] = []
        # The next step asks for a later wave, if it is still needed.
        for gangs, nodes in _inseparable(state, [node for node in plan.nodes if node.wave == 1]):
            requests = self._requests(nodes) if gangs and settings.provisioning_requests else []
            if len(nodes) > free_nodes or (not requests and len(nodes) > free_pods):
                cause = self._capped("maxNodes" if len(nodes) > free_nodes else "maxPlaceholders")
                proposal.refusals += [(pod, cause) for node in nodes for pod in node.pods]
                continue
            free_nodes -= len(nodes)
            proposal.orders += requests
            if not requests:
                free_pods -= len(nodes)
                singles += nodes
        # One placeholder is enough to get a node, so each node has had one before any gets a second.
        for node in singles:
            served = node.pods[: 1 + free_pods]
            free_pods -= len(served) - 1
            proposal.orders.append(self._draft(node.group).placeholders(served))
        return proposal

    def _capped(self, key: str) -> str:
        cap = self._settings.max_nodes if key == "maxNodes" else self._settings.max_placeholders
        return f"that would go past scaleUp.{key} ({cap})"

    def _usable(self, free_nodes: int, in_backoff: Collection[str]) -> tuple[list[NodeGroup], dict[str, str]]:
        coming: Counter[str] = Counter()
        for order, count in self._kept:
            coming[order.group] += count
        usable, barred = [], {}
        for name, group in self._groups.items():
            most = group.config.max_size
            spare = free_nodes if most is None else most - len(group.members) - coming[name]
            if group.is_karpenters:
                barred[name] = "Karpenter is not supported, as it ignores pods with affinity to host names"
            elif group.template is None:
                barred[name] = "it has no template and no member"
            elif spare <= 0:
                barred[name] = f"it is at its maxSize of {most}"
            elif name in in_backoff:
                barred[name] = "it is in backoff, as a node did not come"
            else:
                usable.append(
                    NodeGroup(name, group.template, min(spare, free_nodes), slices=group.slices, like=group.like)
                )
        return usable, barred

    def _requests(self, nodes: Sequence[NewNode]) -> list[Order]:
        """One for each group, as an atomic scale-up grows only one. None at all if one cannot be written."""
        loads: dict[str, list[list[Pod]]] = defaultdict(list)
        for node in nodes:
            loads[node.group].append(node.pods)
        orders = [order for name, its in loads.items() if (order := self._draft(name).request(its))]
        return orders if len(orders) == len(loads) else []

    def _draft(self, name: str) -> Draft:
        group = self._groups[name]
        assert group.template is not None  # the plan used it
        return Draft(self._cluster, self._settings, group.config, group.template, group.members, self._now_ms)


def _is_turned_down(state: State, uid: str) -> bool:
    """For a pod that the filters pass: it waits all the same, though neither for an answer nor in backoff."""
    entry, pod = state.queue.waiting[uid], state.pods[uid]
    is_asked_about = any("filter" in one.verbs and one.is_for(pod) for one in state.config.extenders)
    return is_asked_about and entry.parked and not (entry.asked or entry.failures)


def _inseparable(state: State, nodes: Sequence[NewNode]) -> list[tuple[set[str], list[NewNode]]]:
    """The nodes in sets that are of use only together, each with the gangs that tie it. Most are one node."""
    sets: list[tuple[set[str], list[NewNode]]] = []
    for node in (node for node in nodes if node.pods):
        gangs, together = {gang for pod in node.pods if (gang := gang_of(state, pod))}, [node]
        for tied in [one for one in sets if one[0] & gangs]:
            sets.remove(tied)
            gangs, together = gangs | tied[0], tied[1] + together
        sets.append((gangs, together))
    return sets
