"""New pods that share a ReadWriteOnce disk with a pod which had it first."""

from collections.abc import Iterable

from placelog.engine import Sandbox
from placelog.model.decisions import Decision
from placelog.model.facts import Delete
from placelog.sim.attachments import multi_attach


def judge(sandbox: Sandbox, decisions: Iterable[Decision]) -> tuple[dict[str, str], list[str]]:
    """By UID, why a placed pod cannot start; and a sentence on each that starts only by the scheduler's choice."""
    placed = ((one, sandbox.state.resident(one.uid)) for one in decisions if one.result == "placed")
    sharing = [(one, pod) for one, pod in placed if pod and multi_attach(sandbox.state, pod, "")]
    blocked, doubts, earlier = {}, [], sandbox.fork() if sharing else sandbox
    for one, pod in reversed(sharing):
        if cause := multi_attach(earlier.state, pod, one.node):
            blocked[pod.uid] = f"it would go to {one.node} and not start (Multi-Attach), as {cause}"
        elif one.explanation.feasible > 1 and (cause := multi_attach(earlier.state, pod, "")):
            doubts.append(f"{pod.key} starts only if the scheduler happens to choose {one.node}, as {cause}")
        earlier.tell(Delete("Pod", pod.uid))
    return blocked, doubts[::-1]


def sentences(sandbox: Sandbox, decisions: list[Decision]) -> list[str]:
    """For an answer that lists placements, whether or not their pods start."""
    blocked, doubts = judge(sandbox, decisions)
    return [*(f"{sandbox.state.pods[uid].key}: {cause}" for uid, cause in reversed(blocked.items())), *doubts]
