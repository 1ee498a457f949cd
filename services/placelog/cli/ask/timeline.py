"""`placelog timeline`: what happened to a pod, or on a node."""

from typing import Annotated

import typer

from placelog.cli.ask import asking, naming
from placelog.cli.ask.why_text import print_namesakes
from placelog.cli.flags import yields_to
from placelog.cli.options import Format, Output, Storage
from placelog.cli.output import print_json, print_line, print_note
from placelog.cli.rows import Columns
from placelog.query.answers import Timeline
from placelog.query.port import MAX_PAGE, PodRef, Questions
from placelog.runtime.errors import BadInput


def timeline(
    pod: Annotated[str, typer.Argument(metavar="[NAMESPACE/POD]", help="The pod.", show_default=False)] = "",
    namespace: asking.PodNamespace = "",
    uid: asking.Uid = "",
    of_node: Annotated[
        str,
        typer.Option(
            "--node", envvar="PLACELOG_NODE", callback=yields_to("pod", "uid"), help="This node's, not a pod's."
        ),
    ] = "",
    since: Annotated[
        str,
        typer.Option(
            "--since",
            envvar="PLACELOG_SINCE",
            callback=yields_to("pod", "uid"),
            help="For a node: a span such as 2h, or an ISO time.",
        ),
    ] = "",
    limit: Annotated[
        int,
        typer.Option(
            "--limit",
            envvar="PLACELOG_LIMIT",
            min=0,
            help=f"For a node: most events, up to {MAX_PAGE:,}; 0 is that many.",
        ),
    ] = 100,
    output: Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Show what happened to a pod, or on a node, in order."""
    if bool(of_node) == bool(pod or uid) or (of_node and namespace):
        raise BadInput("name either a pod, as NAMESPACE/NAME, or a node with --node")
    if since and not of_node:
        raise BadInput("--since is for a node's timeline; a pod's is always whole")
    subjects = naming.readings(pod, namespace)
    if not (subjects := [subject for subject in subjects if not subject.workload]):
        raise BadInput(f"a timeline is of a pod or a node; for a workload, try placelog why {pod[:80]}")

    async def work(questions: Questions) -> Timeline:
        if of_node:
            return await questions.node_timeline(of_node, since, min(limit or MAX_PAGE, MAX_PAGE))
        return await naming.look_up(
            subjects,
            lambda subject: questions.pod_timeline(PodRef(namespace=subject.namespace, name=subject.pod, uid=uid)),
            lambda found: found.pod.partition("/")[0],
        )

    answer = asking.ask(storage, work)
    if output is Format.json:
        print_json(answer)
    else:
        print_timeline(answer)


def print_timeline(answer: Timeline) -> None:
    print_line(f"{answer.pod} (uid {answer.uid})" if answer.pod else f"Node {answer.node}", "bold")
    print_namesakes(answer.namesakes)
    if answer.pod:
        rows = [[one.time, one.kind, one.decision or "-", one.text] for one in answer.events]
        Columns(("TIME", "EVENT", "DECISION", "WHAT"), cut=False).print(rows)
    else:
        rows = [[one.time, one.kind, one.pod or "-", one.decision or "-", one.text] for one in answer.events]
        Columns(("TIME", "EVENT", "POD", "DECISION", "WHAT"), cut=False).print(rows)
    if answer.truncated:
        print_note("Older events are left out.")
    elif not answer.events:
        print_note("Nothing happened in that time.")
