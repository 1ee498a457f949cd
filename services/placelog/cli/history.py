"""`placelog history`: the decisions on record."""

from typing import Annotated

import typer
from msgspec.structs import replace

from placelog.cli import asking
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, ClusterName, DataDir, DbUrl, Format, Output, Storage
from placelog.cli.output import print_json, print_table
from placelog.query.answers import HistoryRow
from placelog.query.port import MAX_PAGE, HistoryQuery, Questions


def history(
    pod: Annotated[str, typer.Argument(metavar="[NAMESPACE/POD]", show_default=False)] = "",
    namespace: asking.Namespace = "",
    node: Annotated[str, typer.Option("--node", envvar="PLACELOG_NODE", help="Only this node.")] = "",
    since: asking.Since = "",
    limit: Annotated[int, typer.Option("--limit", envvar="PLACELOG_LIMIT", min=0, help="0 is all.")] = 50,
    output: Output = Format.table,
    db: DbUrl = None,
    cluster: ClusterName = DEFAULT_CLUSTER,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """List decisions, newest first."""
    namespace, name = asking.split_pod(pod, namespace)
    query = HistoryQuery(namespace=namespace, name=name, node=node, since=since, limit=min(limit or MAX_PAGE, MAX_PAGE))

    async def work(questions: Questions) -> list[HistoryRow]:
        page = await questions.history(query)
        rows = page.rows
        while page.next is not None and (not limit or len(rows) < limit):
            page = await questions.history(replace(query, before=page.next))
            rows += page.rows
        return rows[: limit or None]

    rows = asking.ask(Storage(None, db, cluster, data_dir), work)
    if output is Format.json:
        print_json(rows)
    else:
        print_table(["TIME", "ID", "POD", "OUTCOME", "NODE"], [[r.time, r.id, r.pod, r.outcome, r.node] for r in rows])
