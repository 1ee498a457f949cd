"""The note that gives the ledger a pod, with its queue and what it counts for there."""

import re

from placelog.engine.sharing.usage import amounts_of
from placelog.engine.state.state import State
from placelog.model.gpu import WHOLE
from placelog.model.notes import PodSeen
from placelog.model.pod import Pod

_GPU_RESOURCE = re.compile(r".*/gpu|gpu\.intel\.com/(i915|xe)")
_GPU_CLASS = re.compile(r"deviceclass\.resource\.kubernetes\.io/.*gpu.*")


def note_seen(state: State, pod: Pod, time_ms: int, kind: type[PodSeen] = PodSeen) -> None:
    requests = amounts_of(state.cluster, pod)
    del requests["pods"]
    gpu_milli = _gpu_milli(state, pod, requests) if requests.keys() - {"cpu", "memory"} else 0
    state.notes.append(kind(time_ms, pod, state.cluster.policy.line(pod), requests, gpu_milli))


def is_news(old: Pod, pod: Pod) -> bool:
    """Only an etcd restore unbinds a pod."""
    return old.labels != pod.labels or bool(old.node and not pod.node)


def counts_otherwise(old: Pod, pod: Pod) -> bool:
    """Its devices and its shares of GPUs are known for sure once it is bound."""
    return old.spec.requests != pod.spec.requests or (old.node != pod.node and bool(pod.spec.claim_sources or pod.gpus))


def _gpu_milli(state: State, pod: Pod, requests: dict[str, int]) -> int:
    node = state.cluster.nodes.get(pod.node) if pod.gpus else None
    devices = {gpu.id: gpu for gpu in node.gpus} if node else {}
    if shares := sum(share.thousandths(devices[share.id]) for share in pod.gpus if share.id in devices):
        return shares
    # A class with an extended resource counts under both names.
    counts = (sum(n for name, n in requests.items() if kind.fullmatch(name)) for kind in (_GPU_RESOURCE, _GPU_CLASS))
    return max(counts) * WHOLE
