"""What each namespace's pods count for in ResourceQuotas. No decision depends on it."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from placelog.engine.state.cow import ShardedMap
from placelog.model.admission import Scope, charges, scope_of
from placelog.model.pod import Pod

Use: TypeAlias = Mapping[Scope, Mapping[str, int]]


class QuotaUse:
    """Counted when first asked for, and kept current from then on, so a scheduler that never asks pays nothing."""

    def __init__(self) -> None:
        self._use: ShardedMap[str, Use] | None = None

    def fork(self) -> "QuotaUse":
        twin = QuotaUse()
        twin._use = None if self._use is None else self._use.fork()
        return twin

    def of(self, namespace: str, pods: ShardedMap[str, Pod]) -> Use:
        if self._use is None:
            self._use = ShardedMap()
            # Replicas share their spec.
            keys = [(pod.namespace, id(pod.spec), pod.priority_class) for pod in pods.values()]
            examples = dict(zip(keys, pods.values(), strict=True))
            for key, times in Counter(keys).items():
                self.count(examples[key], times)
        return self._use.get(namespace) or {}

    def count(self, pod: Pod | None, times: int) -> None:
        if pod is None or self._use is None:
            return
        use, scope = self._use.get(pod.namespace) or {}, scope_of(pod)
        total = dict(use.get(scope, {}))
        for name, amount in charges(pod).items():
            total[name] = total.get(name, 0) + amount * times
        self._use[pod.namespace] = {**use, scope: total}
