"""`whatif make-room` as a remedy."""

from msgspec import json

from placelog.engine import State
from placelog.model.pod import Pod
from placelog.query import words
from placelog.query.answers import Change, Remedy
from placelog.sim.whatif.answering import answer
from placelog.sim.whatif.request import parse_request
from placelog.sim.whatif.world import Origin

MOST_MOVES = 5
BUDGET_S = 2.0


def by_moving(state: State, pod: Pod) -> Remedy | None:
    """None unless a short plan is found quickly, and rests on nothing that the record lacks."""
    request = parse_request(json.encode({"questions": [{"make_room": {"pod": pod.key, "max_moves": MOST_MOVES}}]}))
    (found,) = answer(Origin(state.fork(), recorded=True), request, limit_s=BUDGET_S).answers
    if not (found.ok and found.plan and found.plan.moves):
        return None
    started = [one for one in found.placements if one.uid == pod.uid or (pod.gang and _is_with(state, pod, one.uid))]
    nodes, moves = sorted({one.node for one in started}), found.plan.moves
    text = f"if {words.count(len(moves), 'pod')} {'is' if len(moves) == 1 else 'are'} moved"
    return Remedy(
        text=f"{'the whole gang fits' if pod.gang else 'fits'} on {words.count(len(nodes), 'node')} {text}",
        changes=[Change("move", text)],
        fits=len(nodes),
        examples=nodes[:3],
        moves=[f"{one.pod} from {one.from_node} to {one.to_node}" for one in moves],
        commands=found.plan.commands,
        notes=found.notes,
    )


def _is_with(state: State, pod: Pod, uid: str) -> bool:
    return (other := state.pods.get(uid)) is not None and other.gang_key == pod.gang_key
