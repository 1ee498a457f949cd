"""What-if answers for people."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from placelog.cli.output import print_line, print_table
from placelog.query.words import count, some
from placelog.sim.devices import briefly
from placelog.sim.whatif.answers import Answer, Answers, Base, Plan

_MOST_ROWS = 30
_BLOCKERS = {
    "no_room": "No room",
    "volume": "Tied by a volume",
    "budget": "Disruption budget",
    "bare_pod": "Bare pod",
    "preempts": "Needs preemption",
    "local_data": "Local data",
    "opt_out": "Opted out",
    "control_plane": "Control plane",
    "pinned": "Pinned to its node",
    "job_fails": "Fails its Job",
    "gang": "Breaks its gang",
    "not_replaced": "Not replaced",
    "stuck": "Never gone",
    "platform": "Another platform",
}


def print_answers(whole: Answers) -> None:
    print_line(_base(whole.base), "dim")
    for note in whole.notes:
        print_line(note, "dim")
    for number, answer in enumerate(whole.answers, 1):
        print_line()
        if answer.name or len(whole.answers) > 1:
            print_line(f"{number}. {answer.name or answer.kind}", "bold underline")
        _print_answer(answer)


def _base(base: Base) -> str:
    size = f"{count(base.nodes, 'node')}, {count(base.pods, 'pod')}, {base.pending:,} pending"
    where = "the files" if base.round is None else f"round {base.round}, offset {base.offset}, at {base.time}"
    return f"Starting from {where}: {size}."


def _print_answer(answer: Answer) -> None:
    if answer.plan:
        _print_plan(answer.plan)
    if answer.replicas:
        _print_rows(["NODE", "MORE REPLICAS"], Counter(one.node for one in answer.placements).most_common())
    elif answer.scale_up:
        nodes = answer.scale_up.nodes
        _print_rows(["NEW NODE", "GROUP", "PODS", "WAVE"], [(one.name, one.group, one.pods, one.wave) for one in nodes])
    elif answer.scale_down:
        moves = Counter(one.moved_from for one in answer.placements)
        _print_rows(["COULD GO", "PODS TO MOVE"], [(node, moves[node]) for node in answer.scale_down.removable])
    elif any(one.moved_from for one in answer.placements):
        rows = [(one.pod, one.moved_from or "-", one.node, one.reason) for one in answer.placements]
        _print_rows(["POD", "FROM", "TO", "WHY"], rows)
    else:
        _print_rows(["POD", "NODE", "WHY"], [(one.pod, one.node, one.reason) for one in answer.placements])
    if not answer.replicas:
        _print_rows(["POD", "DEVICES"], [(one.pod, briefly(one.devices)) for one in answer.placements if one.devices])
    victims = [(one.pod, one.node, one.by + " (breaks a budget)" * one.violates_budget) for one in answer.preempted]
    _print_rows(["PREEMPTED", "NODE", "FOR"], victims)
    _print_causes(answer)
    for note in answer.notes:
        if note not in answer.summary:
            print_line(note, "dim")
    print_line(answer.summary, "bold green" if answer.ok else "bold red")


def _print_plan(plan: Plan) -> None:
    moves = [
        (
            number,
            one.pod,
            one.from_node,
            one.to_node + " (or its like)" * (not one.exact),
            some(one.steered_from) or "-",
        )
        for number, one in enumerate(plan.moves, 1)
    ]
    _print_rows(["STEP", "POD", "FROM", "TO", "CORDONED MEANWHILE"], moves)
    if plan.freed:
        print_line(f"Frees {some(plan.freed, _MOST_ROWS)}.")
        print_line()
    if plan.commands:
        print_line("To carry it out, run these in order, and stop if one fails:", "dim")
        for command in (*plan.commands, ""):
            print_line(command)


def _print_rows(headers: list[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table(headers, rows[:_MOST_ROWS])
        _print_rest(len(rows))
        print_line()


def _print_rest(total: int) -> None:
    if total > _MOST_ROWS:
        print_line(f"and {total - _MOST_ROWS:,} more; -o json lists them")


def _print_causes(answer: Answer) -> None:
    """Pods with the same cause share its lines."""
    causes: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for waiting in answer.pending:
        groups = (f"A node of {group}: {reason}" for group, reason in waiting.groups.items())
        causes["The next" if answer.replicas else "Pending", waiting.message, *waiting.details, *groups].append(
            waiting.pod
        )
    for blocker in answer.blockers:
        causes[_BLOCKERS[blocker.kind], blocker.message].append(
            f"{blocker.pod} on {blocker.node}" if blocker.pod else blocker.node
        )
    for (title, *lines), pods in list(causes.items())[:_MOST_ROWS]:
        print_line(f"{title}: {some(pods)}", "yellow")
        for line in lines:
            print_line(f"  {line}")
    _print_rest(len(causes))
    if causes:
        print_line()
