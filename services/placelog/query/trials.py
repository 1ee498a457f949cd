"""Trying a pending pod, or its gang, on a changed fork of the state."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from placelog.engine import CycleResult, State, members_with, plan_gang, schedule
from placelog.model.pod import Pod
from placelog.query import words
from placelog.query.fixes import Way


class Idea(NamedTuple):
    fixes: Way = ()
    nodes: Sequence[str] = ()  # those that it is made for
    utmost: Way = ()  # the same changes, by amounts that would do for any of the nodes that suggested them


class Trial(NamedTuple):
    fits: int
    examples: list[str]
    whole_gang: bool
    first: CycleResult

    @property
    def text(self) -> str:
        return f"{'the whole gang fits' if self.whole_gang else 'fits'} on {words.count(self.fits, 'node')}"


def changed(state: State, pod: Pod, idea: Idea) -> State:
    fork = state.fork()
    for fix in idea.fixes:
        for member in members_with(state, pod):
            member = fork.pods[member.uid]
            fork.pods[member.uid] = replace(member, spec=fix.on_pod(member.spec))
            fix.on_cluster(fork.context(member))
        for name in idea.nodes:
            if (node := fork.cluster.nodes.get(name)) and (new := fix.on_node(node)) is not node:
                fork.cluster.nodes.put(name, new)
    return fork


def try_out(state: State, pod: Pod, idea: Idea) -> Trial:
    fork = changed(state, pod, idea)
    pod, now_ms = fork.pods[pod.uid], state.round.time_ms
    together = plan_gang(fork, pod, now_ms, preempt=False)
    first = together[0][1] if together else schedule(fork, fork.context(pod), now_ms, preempt=False)
    if first.result != "placed":
        return Trial(0, [], bool(together), first)
    if together:
        nodes = sorted({judgement.node for _, judgement in together})
        return Trial(len(nodes), nodes[:3], True, first)
    return Trial(first.explanation.feasible, [one.node for one in first.explanation.candidates], False, first)
