"""`placelog whatif`: questions about an imagined cluster."""

from collections.abc import Callable
from enum import StrEnum
from inspect import Parameter, signature
from typing import Annotated, Any, cast

import typer

from placelog.cli.ask.whatif_flags import Changes, Json, Start, manifests, option, pods, pool
from placelog.cli.flags import Command, taking, typed, ungrouped
from placelog.cli.options import Format, ManifestNamespace, Output, Storage
from placelog.cli.output import print_json
from placelog.cli.remote import remotely
from placelog.runtime.errors import BadInput

app = typer.Typer(
    help="Ask what would happen if the cluster or the policy changed. Nothing real is touched. Exits 1 for a no.",
    no_args_is_help=True,
)

Names = Annotated[list[str] | None, typer.Argument(metavar="NODE", help="Nodes, by name.", show_default=False)]
Selector = Annotated[
    str, typer.Option("--selector", "-l", envvar="PLACELOG_NODE_SELECTOR", help="Nodes with these labels.")
]
Zone = Annotated[str, option("--zone", "ZONE", "The nodes of this zone.")]
MaxMoves = Annotated[int, option("--max-moves", "N", "Evict at most this many pods.", min=1)]


class Goal(StrEnum):
    cheapest = "cheapest"
    fewest = "fewest"


def _command(question: Callable[..., Json | str]) -> None:
    """Adds a command with the shared flags. `question` makes a question of its own flags, or names a request's file."""

    def run(*, output: Output = Format.table, start: Start, changes: Changes, storage: Storage, **own: Any) -> None:
        from placelog.cli.ask.whatif_asking import ask_file, ask_one
        from placelog.cli.ask.whatif_text import print_answers

        asked = question(**own, **({"changes": changes} if "changes" in signature(question).parameters else {}))
        where = (start, changes, storage)
        answers = ask_file(asked, *where) if isinstance(asked, str) else ask_one(asked, *where)
        print_json(answers) if output is Format.json else print_answers(answers)
        # Like simulate, a list of placements is no check.
        failed = any(not one.complete or not (one.ok or one.kind == "placements") for one in answers.answers)
        raise typer.Exit(int(failed))

    shared = [one for one in signature(run).parameters.values() if one.kind is Parameter.KEYWORD_ONLY]
    named = cast(Command, question)  # only its name and help are taken
    flags = [one for one in signature(question).parameters.values() if one.name != "changes"]
    routed = remotely(taking([*flags, *shared], run, named))

    def checked(*, invocation: typer.Context, start: Start, **rest: Any) -> None:
        if start.is_files and any(
            typed(invocation, name) for name in ("api", "archive_file", "db", "data_dir", "cluster")
        ):
            raise BadInput("--from and --nodes stand in place of the record; to change it, use --apply or --add-nodes")
        routed(invocation=invocation, start=start, **rest)

    app.command()(ungrouped(taking(signature(routed).parameters.values(), checked, named)))


def _nodes(names: list[str] | None, selector: str, zone: str) -> Json:
    return {key: value for key, value in {"nodes": names, "selector": selector, "zone": zone}.items() if value}


@_command
def ask(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A request with many questions; - is stdin.", show_default=False)
    ] = "",
) -> Json | str:
    """Show where pods go after the changes, or answer the questions in a file."""
    return file or {}


@_command
def fit(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Manifests; - is stdin.", show_default=False)],
    namespace: ManifestNamespace = "",
    *,
    changes: Changes,
) -> Json:
    """Say whether these manifests would fit, and where."""
    return {"fit": manifests(files, changes.config, namespace)}


@_command
def replicas(
    of: Annotated[str, typer.Argument(metavar="WORKLOAD", help="NAMESPACE/KIND/NAME, or a pod's NAMESPACE/NAME.")] = "",
    manifest: Annotated[str, option("--manifest", "FILE", "A workload that the cluster does not have yet.")] = "",
    up_to: Annotated[int, option("--up-to", "N", "Stop counting here.", min=1)] = 1000,
    namespace: ManifestNamespace = "",
    *,
    changes: Changes,
) -> Json:
    """Count how many more replicas would fit, preempting nobody."""
    if bool(of) == bool(manifest):
        raise BadInput("name a workload, as in shop/Deployment/web, or give --manifest FILE")
    model = pods(of) if of else {"manifests": manifests([manifest], changes.config, namespace)}
    return {"replicas": model | {"limit": up_to}}


@_command
def drain(
    names: Names = None,
    selector: Selector = "",
    zone: Zone = "",
    delete_emptydir_data: Annotated[bool, option("--delete-emptydir-data", "", "As for kubectl drain.")] = False,
    force: Annotated[bool, option("--force", "", "As for kubectl drain: pods with no controller may go.")] = False,
) -> Json:
    """Say whether kubectl drain --ignore-daemonsets would finish and do no harm, and what blocks it."""
    flags = {"delete_emptydir_data": delete_emptydir_data, "force": force}
    return {"drain": _nodes(names, selector, zone) | {key: True for key, given in flags.items() if given}}


@_command
def lose(names: Names = None, selector: Selector = "", zone: Zone = "") -> Json:
    """Say what losing these nodes at once, or this zone, would do."""
    return {"lose": _nodes(names, selector, zone)}


@_command
def scale_up(
    groups: Annotated[
        list[str],
        option("--group", "MAXxSIZE", "As in 10x8cpu,32Gi,name=small,cost=0.4, or 10xlike=NODE. Repeat for more."),
    ],
    goal: Annotated[Goal, option("--goal", "", "What to keep low: the cost, or the number of nodes.")] = Goal.cheapest,
) -> Json:
    """Choose nodes from these groups that place all pending pods."""
    described = [{"name": f"group-{number}"} | pool("--group", text, "max") for number, text in enumerate(groups, 1)]
    return {"scale_up": {"groups": described, "goal": goal.value}}


@_command
def scale_down(
    names: Names = None,
    selector: Selector = "",
    zone: Zone = "",
    alone: Annotated[bool, option("--alone", "", "Judge each node as if it were the only one to go.")] = False,
) -> Json:
    """Find the nodes that could go, among these or all."""
    return {"scale_down": _nodes(names, selector, zone) | {"alone": alone}}


@_command
def make_room(
    pod: Annotated[
        str, typer.Argument(metavar="POD", help="[NAMESPACE/]NAME, or NAMESPACE/KIND/NAME.", show_default=False)
    ],
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", envvar="PLACELOG_NAMESPACE", help="Of a bare name.")
    ] = "default",
    max_moves: MaxMoves = 20,
) -> Json:
    """Plan the fewest, least harmful moves that let a pending pod or its gang start."""
    return {"make_room": pods(pod if "/" in pod else f"{namespace}/{pod}") | {"max_moves": max_moves}}


@_command
def defrag(
    names: Names = None,
    selector: Selector = "",
    zone: Zone = "",
    gpus: Annotated[bool, option("--gpus", "", "Open whole GPU nodes: short for --resource nvidia.com/gpu.")] = False,
    resource: Annotated[
        str, option("--resource", "NAME", "Free all of this on a node, and leave its other pods.")
    ] = "",
    max_moves: MaxMoves = 100,
) -> Json:
    """Plan moves that empty nodes or open whole GPU nodes, among these or all."""
    wanted = resource or "nvidia.com/gpu" * gpus
    return {
        "defrag": _nodes(names, selector, zone) | {"max_moves": max_moves} | ({"resource": wanted} if wanted else {})
    }
