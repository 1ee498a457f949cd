"""`placelog timeline`: what happened to a pod, or on a node."""

from typing import Annotated

import typer

from placelog.cli import asking
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, ClusterName, DataDir, DbUrl, Format, Output, Storage
from placelog.cli.output import print_json, print_line, print_note
from placelog.cli.rows import Columns
from placelog.cli.why_text import print_namesakes
from placelog.query.answers import Timeline
from placelog.query.port import MAX_PAGE, PodRef, Questions
from placelog.runtime.errors import BadInput


def timeline(
    pod: Annotated[str, typer.Argument(metavar="[NAMESPACE/POD]", help="The pod.", show_default=False)] = "",
    namespace: asking.PodNamespace = "",
    uid: asking.Uid = "",
    node: Annotated[str, typer.Option("--node", envvar="PLACELOG_NODE", help="This node's, not a pod's.")] = "",
    since: Annotated[
        str, typer.Option("--since", envvar="PLACELOG_SINCE", help="For a node: a span such as 2h, or an ISO time.")
    ] = "",
    limit: Annotated[
        int, typer.Option("--limit", envvar="PLACELOG_LIMIT", min=1, max=MAX_PAGE, help="For a node: most events.")
    ] = 100,
    output: Output = Format.table,
    db: DbUrl = None,
    cluster: ClusterName = DEFAULT_CLUSTER,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Show what happened to a pod, or on a node, in order."""
    if bool(node) == bool(pod or uid) or (node and namespace):
        raise BadInput("name either a pod, as NAMESPACE/NAME, or a node with --node")
    if since and not node:
        raise BadInput("--since is for a node's timeline; a pod's is always whole")
    namespace, name = asking.split_pod(pod, namespace)

    async def work(questions: Questions) -> Timeline:
        if node:
            return await questions.node_timeline(node, since, limit)
        return await questions.pod_timeline(PodRef(namespace=namespace, name=name, uid=uid))

    answer = asking.ask(Storage(None, db, cluster, data_dir), work)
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
