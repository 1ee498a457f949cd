"""`placelog simulate`: where pods would go, from files alone."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli.options import ConfigFile, Format, Output
from placelog.cli.output import print_json, print_line, print_note, print_table

if TYPE_CHECKING:
    from placelog.sim.simulate import Simulation

_MOST_ROWS = 200
_MOST_NAMES = 5


def simulate(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Manifests, kubectl dumps, simulator exports, openb CSVs or directories of them; - is stdin.",
            show_default=False,
        ),
    ],
    nodes: Annotated[
        list[str] | None,
        typer.Option(
            "--nodes",
            envvar="PLACELOG_NODES",
            metavar="COUNTxSIZE",
            help="Add nodes, as in 3x8cpu,32Gi. Further items: 4gpu, zones=3, name=NAME, RESOURCE=AMOUNT, "
            "label:KEY=VALUE, taint:KEY=VALUE:EFFECT. Repeat for more pools.",
        ),
    ] = None,
    config: ConfigFile = None,
    each: Annotated[
        bool, typer.Option("--each", envvar="PLACELOG_EACH", help="Judge each pod alone against the starting state.")
    ] = False,
    output: Output = Format.table,
) -> None:
    """Schedule the pending pods of manifests, dumps or traces, offline."""
    from placelog.sim import simulate as offline

    result = offline.simulate(files, nodes or (), config, each=each)
    if passed_over := result.cluster.passed_over:
        print_note("Passed over: " + ", ".join(f"{count} {kind}" for kind, count in passed_over.items()))
    for note in result.cluster.notes:
        print_note(note)
    settled = result.settled
    if output is Format.json:
        print_json({"placements": settled.placements, "pending": result.pending, "preempted": settled.preempted})
        return
    _print_rows(["POD", "NODE"], [[pod, node] for pod, node in settled.placements.items()])
    if not each:
        _print_nodes(result)
    _print_victims(result)
    _print_pending(result.pending)
    running = sum(1 for pod in result.cluster.pods if pod.node and not pod.finished)
    print_line(
        f"{len(settled.placements):,} {'would fit alone' if each else 'placed'}, {len(result.pending):,} pending, "
        f"{len(settled.preempted):,} preempted; {running:,} already on a node.",
        "bold",
    )


def _print_rows(headers: list[str], rows: list[list[str]]) -> None:
    if not rows:
        return
    print_table(headers, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        print_line(f"and {len(rows) - _MOST_ROWS:,} more; -o json lists every pod")
    print_line()


def _print_nodes(result: "Simulation") -> None:
    requested, nodes = result.requested(), result.cluster.nodes
    others = {name for amounts in requested.values() for name in amounts} - {"pods", "cpu", "memory"}
    resources = ["cpu", "memory", *sorted(others)]
    rows = [
        [
            node.name,
            f"{requested[node.name]['pods']}/{node.allocatable.get('pods', 0)}",
            *(_share(requested[node.name][name], node.allocatable.get(name, 0)) for name in resources),
        ]
        for node in nodes
    ]
    _print_rows(["NODE", "PODS", *(name.upper() for name in resources)], rows)


def _share(requested: int, allocatable: int) -> str:
    return f"{requested * 100 // allocatable}%" if allocatable else "-"


def _print_victims(result: "Simulation") -> None:
    rows = [
        [f"{victim.namespace}/{victim.name}", decision.node, decision.pod]
        for decision in result.settled.decisions
        for victim in decision.victims
    ]
    _print_rows(["PREEMPTED", "NODE", "FOR"], rows)


def _print_pending(pending: dict[str, str]) -> None:
    by_message = defaultdict(list)
    for pod, message in pending.items():
        by_message[message].append(pod)
    for message, pods in by_message.items():
        more = f" and {len(pods) - _MOST_NAMES:,} more" if len(pods) > _MOST_NAMES else ""
        print_line(f"Pending: {', '.join(pods[:_MOST_NAMES])}{more}", "yellow")
        print_line(f"  {message}")
    if pending:
        print_line()
