"""`placelog scenario run`: a scheduling policy's test, offline."""

from typing import TYPE_CHECKING, Annotated

import typer

from placelog.cli.options import ConfigFile, Format, Output
from placelog.cli.output import print_json, print_line, print_note, print_table

if TYPE_CHECKING:
    from placelog.sim.scenario.result import Result

app = typer.Typer(help="Test a policy against timed steps.", no_args_is_help=True)

_MOST_ROWS = 200

StateFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--state", envvar="PLACELOG_STATE", metavar="FILE", help="Start from these manifests or dumps. Repeat for more."
    ),
]
Nodes = Annotated[
    list[str] | None,
    typer.Option(
        "--nodes", envvar="PLACELOG_NODES", metavar="COUNTxSIZE", help="Start with these nodes, as for simulate."
    ),
]


@app.command()
def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A Scenario; - is stdin.", show_default=False)],
    config: ConfigFile = None,
    state: StateFiles = None,
    nodes: Nodes = None,
    output: Output = Format.table,
) -> None:
    """Run a Scenario in virtual time. Exits 1 if an expectation is not met."""
    from placelog.inputs.config import load_config, workload_kinds_of
    from placelog.model.config import Config
    from placelog.plugins.loading import load_plugins
    from placelog.sim.scenario.run import Run
    from placelog.sim.scenario.scheduler import Scheduler
    from placelog.sim.scenario.spec import load_scenario
    from placelog.sim.scenario.start import load_start

    scenario = load_scenario(file)
    policy = Config() if config is None else load_plugins(load_config(config).require_honoured(), named_file=config)
    running = Run(Scheduler(policy), load_start(state or (), nodes or (), workload_kinds=workload_kinds_of(config)))
    running.begin()
    result = running.play(scenario)
    for note in result.notes:
        print_note(note)
    if output is Format.json:
        print_json(result)
    else:
        _print_result(result)
    raise typer.Exit(1 if result.phase == "Failed" else 0)


def _print_result(result: "Result") -> None:
    events, counts = result.timeline, result.counts
    rows = [[one.step, one.action, f"{one.kind} {one.name}", one.node, one.message] for one in events[:_MOST_ROWS]]
    print_table(["STEP", "EVENT", "OBJECT", "NODE", "WHY"], rows)
    if len(events) > _MOST_ROWS:
        print_line(f"and {len(events) - _MOST_ROWS:,} more; -o json lists every event")
    print_line()
    for verdict in result.expectations:
        line = f"step {verdict.step}, {verdict.id}: {verdict.expected}"
        print_line(f"{'ok  ' if verdict.met else 'FAIL'} {line}", "green" if verdict.met else "red")
        if not verdict.met:
            print_line(f"     found {verdict.found}")
    print_line(
        f"{result.phase}: {counts.met} of {len(result.expectations)} expectations met; "
        f"{counts.placed:,} placed, {counts.pending:,} pending, {counts.preempted:,} preempted.",
        "bold",
    )
