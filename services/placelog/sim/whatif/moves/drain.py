"""Taking nodes away: where their pods go, and what stands in the way."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from placelog.engine import CORDON, Sandbox, Settled, State
from placelog.model.facts import Delete, Upsert
from placelog.model.node import HOSTNAME_LABEL, Node
from placelog.model.pod import Pod
from placelog.sim import devices
from placelog.sim.attachments import multi_attach
from placelog.sim.whatif import forks
from placelog.sim.whatif.answers import Blocker
from placelog.sim.whatif.forks import Check
from placelog.sim.whatif.moves.budgets import Budgets, covering, is_ready
from placelog.sim.whatif.moves.destinations import foreign, is_mixed, known_platforms
from placelog.sim.whatif.moves.objections import Autoscaler, Kubectl, blocker
from placelog.sim.whatif.moves.replacing import evict

_OTHER_ORDERS = 16
_EVICTIONS_IN_OTHER_ORDERS = 1000  # in all; with many pods, chance evens out


@dataclass
class Drained:
    sandbox: Sandbox  # as it is afterwards
    moves: list[tuple[Pod, Pod]] = field(default_factory=list)  # each pod as it stood, and the one in its place
    blockers: list[Blocker] = field(default_factory=list)
    settled: Settled = field(default_factory=Settled)
    by_chance: bool = False  # the blockers arise in some orders of eviction, and not in others
    replaced: dict[str, Pod] = field(default_factory=dict)  # each evicted pod, by its replacement's UID

    def evict(self, pod: Pod, salt: str = "") -> None:
        """With a `salt`, the replacement gets another UID and so breaks ties otherwise, as a real one would."""
        replacement, harm = evict(self.sandbox, pod)
        self.blockers += [harm] if harm else []
        if replacement is not None:
            if not (pod.spec.claim_sources or any(use.ephemeral for use in pod.spec.claims)):  # which name their owner
                replacement = replace(replacement, uid=pod.uid + salt)
            self.replaced[replacement.uid] = pod
            self.sandbox.tell(Upsert(replacement))

    def settle(self, check: Check) -> None:
        for decision in self.sandbox.settle(check).decisions:
            self.settled.add(decision)

    def account(self, before: State, check: Check) -> None:
        state = self.sandbox.state
        preempting = {one.uid: len(one.victims) for one in self.settled.decisions if one.victims}
        waiting = [state.pods[uid] for uid in self.replaced if uid in state.queue.waiting]
        reasons = forks.why_waiting(self.sandbox, waiting, check) if waiting else {}
        started = [one for uid in before.queue.waiting if (one := state.resident(uid)) and one.owner]
        for uid, pod in self.replaced.items():
            now = state.pods.get(uid)
            if now and not now.node and not pod.workload.startswith("StatefulSet/"):
                # A replica that waited already may have taken its place, which serves as well.
                like = (pod.namespace, pod.owner, pod.spec)
                now = next((one for one in started if (one.namespace, one.owner, one.spec) == like), now)
                started = [one for one in started if one is not now]
            if now is None:
                self.blockers.append(blocker("no_room", pod, "it would be placed, and then preempted"))
            elif not now.node:
                plugins = {one.plugin for one in reasons[uid].explanation.rejections}
                by_volume = plugins & {"VolumeBinding", "VolumeZone"}
                self.blockers.append(
                    blocker("volume" if by_volume else "no_room", pod, devices.explained(reasons[uid]))
                )
            elif (node := state.cluster.nodes.get(now.node)) is None or node.unschedulable:
                self.blockers.append(blocker("no_room", pod, f"it tolerates the cordon, and would land on {now.node}"))
            elif cause := multi_attach(state, now, now.node):
                self.blockers.append(blocker("volume", pod, f"it would not start on {now.node}: {cause}"))
            else:
                self.moves.append((pod, now))
                if name := foreign(known_platforms(before, pod), node):
                    message = f"it would land on the {name} node {now.node}, where its images may not run"
                    self.blockers.append(blocker("platform", pod, message))
                if uid in preempting:
                    message = f"it fits on {now.node} only by preempting {preempting[uid]} pod(s)"
                    self.blockers.append(blocker("preempts", pod, message))


def to_evict(state: State, nodes: Sequence[Node]) -> list[Pod]:
    pods = (pod for node in nodes for pod in forks.pods_on(state, node.name))
    return [pod for pod in pods if not (pod.is_daemon or pod.terminating or pod.preempted)]


def remove_nodes(sandbox: Sandbox, nodes: Sequence[Node]) -> None:
    for node in nodes:
        pods = forks.pods_on(sandbox.state, node.name)
        sandbox.tell(Delete("Node", node.uid))
        for pod in pods:
            sandbox.tell(Delete("Pod", pod.uid))


def take_away(sandbox: Sandbox, nodes: Sequence[Node]) -> Drained:
    """All goes at once, unasked. The replacements are created, and not yet scheduled."""
    result, pods = Drained(sandbox), to_evict(sandbox.state, nodes)
    for node in nodes:
        sandbox.tell(Delete("Node", node.uid))
    for pod in pods:
        result.evict(pod)
    remove_nodes(sandbox, nodes)
    result.blockers += [
        blocker("bare_pod", pod, "no controller would create it again") for pod in pods if not pod.owner
    ]
    return result


def lose(sandbox: Sandbox, nodes: Sequence[Node], budgets: Budgets, check: Check) -> Drained:
    covered, over = defaultdict(list), []
    for pod in filter(is_ready, to_evict(sandbox.state, nodes)):
        for budget in covering(sandbox.state, pod):
            covered[budget].append(pod)
    for budget, pods in covered.items():
        allowed = budgets.allowed(sandbox.state, budget)
        cause = f"allows {allowed} disruption(s): {len(pods)} of its pods would be down at once"
        over += [blocker("budget", pod, f"PodDisruptionBudget {budget.name} {cause}") for pod in pods[allowed:]]
    result = take_away(sandbox.fork(), nodes)
    result.settle(check)
    result.account(sandbox.state, check)
    result.blockers += over
    return result


def drain(sandbox: Sandbox, nodes: Sequence[Node], by: Kubectl | Autoscaler, budgets: Budgets, check: Check) -> Drained:
    """Cordon, then evict one by one, each replacement starting before the next eviction. `sandbox` stays as it is.

    An autoscaler then removes the nodes. Real evictions race, so unless room is ample, other orders are tried too.
    """
    pods = to_evict(sandbox.state, nodes)
    first = _drain_in_order(sandbox, nodes, pods, by, budgets, check)
    objections = [found for pod in pods if (found := by.objection(pod, sandbox.now_ms))]
    if isinstance(by, Kubectl):
        objections += filter(None, _hindrances(sandbox, nodes, by, budgets))
    # An autoscaler keeps the node whether it is blocked in every order or only in some.
    if objections or (first.blockers and isinstance(by, Autoscaler)) or _is_clear_cut(first, pods):
        first.blockers = objections + first.blockers
        return first
    tries = max(1, min(_OTHER_ORDERS if isinstance(by, Kubectl) else 4, _EVICTIONS_IN_OTHER_ORDERS // len(pods)))
    for number, order in enumerate(islice(_other_orders(pods), tries)):
        other = _drain_in_order(sandbox, nodes, order, by, budgets, check, at_once=number % 4 != 1, salt=f"/{number}")
        if bool(other.blockers) != bool(first.blockers):
            blockers = first.blockers or other.blockers
            first.blockers = [replace(one, message=f"in some orders of eviction: {one.message}") for one in blockers]
            first.by_chance = True
            break
    return first


def _hindrances(sandbox: Sandbox, nodes: Sequence[Node], by: Kubectl, budgets: Budgets) -> Iterator[Blocker | None]:
    for node in nodes:
        for pod in forks.pods_on(sandbox.state, node.name):
            if found := by.hindrance(sandbox.state, pod, node):
                yield found
            elif pod.is_daemon and not (pod.is_tied_to_node or pod.is_static):  # a daemon only to the autoscaler
                refusal = budgets.refusal(sandbox.state, pod)
                yield blocker("budget", pod, refusal) if refusal else by.objection(pod, sandbox.now_ms)


def _is_clear_cut(found: Drained, pods: list[Pod]) -> bool:
    """Whether no order of evictions or tie can matter."""
    tolerate = (one.tolerates(CORDON) for pod in pods for one in pod.spec.tolerations)
    if pods and (any(tolerate) or is_mixed(found.sandbox.state) or any(pod.spec.claims for pod in pods[1:])):
        return False
    if found.blockers:
        lasting = ("pinned", "job_fails", "not_replaced", "gang")
        return len(pods) < 2 or any(one.kind in lasting for one in found.blockers)
    if len(pods) > 1 and any(pod.spec.affinity or any(rule.hard for rule in pod.spec.spread) for pod in pods):
        return False
    # Each of the others can spoil only the node that it lands on, unless it repels from a whole zone.
    by_zone = any(term.topology_key != HOSTNAME_LABEL for pod in pods for term in pod.spec.anti_affinity)
    choices = (one.explanation.feasible for one in found.settled.decisions if one.uid in found.replaced)
    return len(pods) < 2 or (not by_zone and all(count >= len(pods) for count in choices))


def _other_orders(pods: list[Pod]) -> Iterator[list[Pod]]:
    """The smallest first leaves the least room for the large."""
    for resource in ("cpu", "memory"):
        by_size = sorted(pods, key=lambda pod: pod.spec.requests.get(resource, 0))
        yield from (by_size, by_size[::-1])
    chance = random.Random(0)
    while True:
        yield chance.sample(pods, len(pods))


def _drain_in_order(
    base: Sandbox,
    nodes: Sequence[Node],
    pods: list[Pod],
    by: Kubectl | Autoscaler,
    budgets: Budgets,
    check: Check,
    *,
    at_once: bool = False,
    salt: str = "",
) -> Drained:
    """With `at_once`, all the pods that budgets let go are gone before any replacement is placed."""
    result = Drained(base.fork())
    state = result.sandbox.state
    for node in nodes:
        forks.cordon(result.sandbox, node)
    while True:
        refused = []
        for pod in pods:
            if state.resident(pod.uid) is None:  # a replacement has preempted it
                continue
            if cause := budgets.refusal(state, pod):
                refused.append((pod, cause))
                continue
            result.evict(pod, salt)
            if not at_once:
                result.settle(check)
        result.settle(check)
        if len(refused) in (0, len(pods)):
            break
        pods = [pod for pod, _ in refused]
    result.blockers += [blocker("budget", pod, cause) for pod, cause in refused]
    if isinstance(by, Autoscaler) and not refused:
        remove_nodes(result.sandbox, nodes)
        result.settle(check)
    result.account(base.state, check)
    return result
