"""PodDisruptionBudgets, as the disruption controller counts them and the Eviction API applies them."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from placelog.engine import State
from placelog.model.controllers import CONTROLLERS, Controller, DaemonSet, Deployment, Job
from placelog.model.pod import Pod
from placelog.model.selectors import matches
from placelog.model.workloads import PodDisruptionBudget


class _Demand(NamedTuple):
    healthy: int  # the pods that must stay ready
    stuck: str = ""  # why the controller allows no disruption whatever the count


def controller_of(state: State, pod: Pod) -> Controller | None:
    """Files may hold a Deployment without its ReplicaSets."""
    kind = pod.owner and CONTROLLERS.get(pod.owner.kind)
    own = state.cluster.objects.get(kind, pod.owner.name, pod.namespace) if pod.owner and kind else None
    return own if own and own.template else _deployment_of(state, pod) or own


def _deployment_of(state: State, pod: Pod) -> Deployment | None:
    kind, _, name = pod.workload.partition("/")
    return state.cluster.objects.get(Deployment, name, pod.namespace) if kind == "Deployment" else None


def is_ready(pod: Pod) -> bool:
    return bool(pod.node) and not (pod.unready or pod.terminating or pod.preempted)


def covering(state: State, pod: Pod) -> list[PodDisruptionBudget]:
    found = state.cluster.objects.selecting(PodDisruptionBudget)(pod.namespace, pod.labels)
    return sorted(found, key=lambda budget: budget.name)


def _residents(state: State, budget: PodDisruptionBudget) -> list[Pod]:
    pods = state.cluster.residents.maybe_matching(budget.selector)
    return [pod for pod in pods if pod.namespace == budget.namespace and matches(budget.selector, pod.labels)]


def _healthy(state: State, budget: PodDisruptionBudget) -> int:
    return sum(is_ready(pod) and pod.name not in budget.disrupted_pods for pod in _residents(state, budget))


class Budgets:
    """What each budget demands is worked out once, from `start`. Its recorded status is true of `base`."""

    def __init__(self, start: State, base: State) -> None:
        self._start, self._base = start, base
        self._demands: dict[str, _Demand] = {}

    def allowed(self, state: State, budget: PodDisruptionBudget) -> int:
        demand = self._demand(budget)
        return 0 if demand.stuck else max(0, _healthy(state, budget) - demand.healthy)

    def refusal(self, state: State, pod: Pod) -> str:
        """Why the API server would refuse to evict the pod now."""
        budgets = [] if pod.unready == "Pending" else covering(state, pod)
        if len(budgets) > 1:
            return f"it is under several budgets ({', '.join(one.name for one in budgets)}), so it cannot be evicted"
        if not budgets or pod.name in budgets[0].disrupted_pods:
            return ""
        budget = budgets[0]
        if pod.unready and budget.unhealthy_policy == "AlwaysAllow":
            return ""
        demand, healthy = self._demand(budget), _healthy(state, budget)
        if demand.stuck:
            return f"PodDisruptionBudget {budget.name} allows no disruption: {demand.stuck}"
        lenient = pod.unready and budget.unhealthy_policy in ("", "IfHealthyBudget")
        if healthy > demand.healthy or (lenient and healthy == demand.healthy > 0):
            return ""
        hint = "; unhealthyPodEvictionPolicy AlwaysAllow would let this unready pod go" if pod.unready else ""
        counts = f"it needs {demand.healthy} ready pod(s) and has {healthy}"
        return f"PodDisruptionBudget {budget.name} allows no disruption: {counts}{hint}"

    def _demand(self, budget: PodDisruptionBudget) -> _Demand:
        if budget.uid not in self._demands:
            self._demands[budget.uid] = self._work_out(budget)
        return self._demands[budget.uid]

    @cached_property
    def _unbound(self) -> dict[str, list[Pod]]:
        pods = defaultdict(list)
        for pod in self._start.pods.values():
            if not pod.node and pod.uid not in self._start.held:
                pods[pod.namespace].append(pod)
        return pods

    def _work_out(self, budget: PodDisruptionBudget) -> _Demand:
        recorded = self._base.cluster.objects.get(PodDisruptionBudget, budget.name, budget.namespace) == budget
        by_status = _healthy(self._base if recorded else self._start, budget) - budget.disruptions_allowed
        if budget.max_unavailable is None and not isinstance(budget.min_available, str):
            return _Demand(by_status if budget.min_available is None else budget.min_available)
        pods = _residents(self._start, budget)
        pods += [pod for pod in self._unbound[budget.namespace] if matches(budget.selector, pod.labels)]
        scales: dict[tuple[str, str], int] = {}
        unscaled = 0
        for pod in pods:
            controller = _deployment_of(self._start, pod) or controller_of(self._start, pod)
            if isinstance(controller, Job | DaemonSet):
                return _Demand(0, f"only a minAvailable count works for the pods of a {controller.kind}")
            if controller and controller.replicas is not None and not controller.owner:
                scales[controller.kind, controller.name] = controller.replicas
            elif pod.owner:
                unscaled += not pod.terminating
        if not scales and not unscaled:
            return _Demand(0, "only a minAvailable count works for pods that have no controller")
        needed = budget.desired_healthy(sum(scales.values()) + unscaled)
        return _Demand(max(needed, by_status) if unscaled else needed)  # the status knows scales that are not on record
