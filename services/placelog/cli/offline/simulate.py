"""`placelog simulate`: where pods would go, from files alone."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli.options import ConfigFile, Format, ManifestNamespace, Output
from placelog.cli.output import print_json, print_line, print_note, print_table

if TYPE_CHECKING:
    from placelog.model.node import Node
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
            "label:KEY=VALUE, taint:KEY=VALUE:EFFECT, devices:DRIVER=COUNT, attribute:DRIVER/NAME=VALUE, "
            "capacity:DRIVER/NAME=AMOUNT. Repeat for more pools.",
        ),
    ] = None,
    config: ConfigFile = None,
    namespace: ManifestNamespace = "",
    each: Annotated[
        bool, typer.Option("--each", envvar="PLACELOG_EACH", help="Judge each pod alone against the starting state.")
    ] = False,
    gpu_demand: Annotated[
        int | None,
        typer.Option(
            "--gpu-demand",
            envvar="PLACELOG_GPU_DEMAND",
            metavar="PERCENT",
            min=1,
            max=1000,
            help="Share GPUs, shuffle the pending pods, and sample them until they ask for this much of all GPUs.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option("--seed", envvar="PLACELOG_SEED", min=0, max=2**63 - 1, help="For --gpu-demand's sample.")
    ] = 0,
    output: Output = Format.table,
) -> None:
    """Schedule the pending pods of manifests, dumps or traces, offline."""
    from placelog.sim import simulate as offline
    from placelog.sim.devices import briefly
    from placelog.sim.gpus import devices_given

    result = offline.simulate(
        files, nodes or (), config, each=each, gpu_demand=gpu_demand, seed=seed, namespace=namespace
    )
    if passed_over := result.cluster.passed_over:
        print_note("Passed over: " + ", ".join(f"{count} {kind}" for kind, count in passed_over.items()))
    unread = result.cluster.unread
    for note in (*result.cluster.notes, *unread[:_MOST_ROWS]):
        print_note(note)
    settled, gpus = result.settled, None if each else result.gpu_total()
    devices = {pod: [*dict.fromkeys(one.id for one in shares)] for pod, shares in devices_given(settled).items()}
    if output is Format.json:
        answer: dict[str, object] = {
            "placements": settled.placements,
            "pending": result.pending,
            "preempted": settled.preempted,
        }
        answer |= {key: found for key, found in (("devices", result.devices), ("details", result.details)) if found}
        answer |= {"complete": False, "unread": unread} if unread else {}
        if gpus is None:
            print_json(answer)
            return
        amounts = {"capacity": gpus.capacity // 1000, "allocated": gpus.allocated / 1000}
        print_json(answer | {"gpus": amounts | {"percent": round(gpus.percent, 2), "devices": devices}})
        return
    columns = {
        "NODE": settled.placements,
        "GPUS": {pod: ", ".join(ids) for pod, ids in devices.items()},
        "DEVICES": {pod: briefly(given) for pod, given in result.devices.items()},
    }
    columns = {header: cells for header, cells in columns.items() if cells}
    rows = [[pod, *(cells.get(pod, "") for cells in columns.values())] for pod in settled.placements]
    _print_rows(["POD", *columns], rows)
    if not each:
        _print_nodes(result)
    _print_victims(result)
    _print_pending(result.pending, result.details)
    running = sum(1 for pod in result.cluster.pods if pod.node and not pod.finished)
    print_line(
        f"{len(settled.placements):,} {'would fit alone' if each else 'placed'}, {len(result.pending):,} pending, "
        f"{len(settled.preempted):,} preempted; {running:,} already on a node.",
        "bold",
    )
    if unread:
        more = f" ({len(unread) - 1:,} more like it)" * (len(unread) > 1)
        print_line(f"The real result may differ: {unread[0]}{more}.", "bold yellow")
    if gpus is not None:
        allocated = f"{gpus.allocated / 1000:,.3f}".rstrip("0").rstrip(".")
        print_line(f"GPUs: {allocated} of {gpus.capacity // 1000:,} allocated ({gpus.percent:.2f}%).", "bold")


def _print_rows(headers: list[str], rows: list[list[str]]) -> None:
    if not rows:
        return
    print_table(headers, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        print_line(f"and {len(rows) - _MOST_ROWS:,} more; -o json lists every pod")
    print_line()


def _print_nodes(result: "Simulation") -> None:
    from placelog.model.gpu import COUNT, PER_DEVICE_RESOURCES

    requested, nodes = result.requested(), result.cluster.nodes
    others = {name for amounts in requested.values() for name in amounts} - {"pods", "cpu", "memory"}
    resources = ["cpu", "memory", *sorted(others - set(PER_DEVICE_RESOURCES))]
    gpus = result.gpus_by_node()

    def used(node: "Node", resource: str) -> str:
        if resource == COUNT and node.gpus and node.name in gpus:  # its allocatable amount counts pods, not GPUs
            return _share(gpus[node.name].allocated, gpus[node.name].capacity)
        return _share(requested[node.name][resource], node.allocatable.get(resource, 0))

    rows = [
        [
            node.name,
            f"{requested[node.name]['pods']}/{node.allocatable.get('pods', 0)}",
            *(used(node, name) for name in resources),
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


def _print_pending(pending: dict[str, str], details: dict[str, list[str]]) -> None:
    by_message = defaultdict(list)
    for pod, message in pending.items():
        by_message[message].append(pod)
    for message, pods in by_message.items():
        more = f" and {len(pods) - _MOST_NAMES:,} more" if len(pods) > _MOST_NAMES else ""
        print_line(f"Pending: {', '.join(pods[:_MOST_NAMES])}{more}", "yellow")
        print_line(f"  {message}")
        for detail in dict.fromkeys(detail for pod in pods[:_MOST_NAMES] for detail in details.get(pod, ())):
            print_line(f"  {detail}")
    if pending:
        print_line()
