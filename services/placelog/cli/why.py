"""`placelog why`: one pod's decision, explained."""

from typing import Annotated

import typer

from placelog.cli import asking
from placelog.cli.options import DEFAULT_CLUSTER, DEFAULT_DATA_DIR, ClusterName, DataDir, DbUrl, Format, Output, Storage
from placelog.cli.output import print_json, print_line
from placelog.query.port import PodRef


def why(
    pod: Annotated[str, typer.Argument(metavar="NAMESPACE/POD", show_default=False)] = "",
    namespace: asking.Namespace = "",
    uid: asking.Uid = "",
    output: Output = Format.table,
    db: DbUrl = None,
    cluster: ClusterName = DEFAULT_CLUSTER,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Explain where a pod went, or what holds it."""
    namespace, name = asking.split_pod(pod, namespace)
    ref = PodRef(namespace=namespace, name=name, uid=uid)
    answer = asking.ask(Storage(None, db, cluster, data_dir), lambda questions: questions.why(ref))
    if output is Format.json:
        print_json(answer)
    else:
        print_line(f"{answer.pod}: {answer.stage.detail}", "bold")
        print_line(answer.message)
