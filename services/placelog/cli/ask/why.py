"""`placelog why`: one pod's decision explained, or a workload summed up."""

from typing import Annotated

import msgspec
import typer

from placelog.cli.ask import asking, naming, why_text
from placelog.cli.flags import yields_to
from placelog.cli.options import Format, Output, Storage
from placelog.cli.output import print_json, print_line, print_note
from placelog.query.answers import Remedies, Why, Workload
from placelog.query.port import PodRef, Questions
from placelog.runtime.errors import BadInput, Damaged


def why(
    pod: Annotated[
        str,
        typer.Argument(metavar="[NAMESPACE/]POD", help="A pod, or a workload such as deploy/web.", show_default=False),
    ] = "",
    namespace: asking.PodNamespace = "",
    uid: asking.Uid = "",
    decision: Annotated[
        str,
        typer.Option("--decision", envvar="PLACELOG_DECISION", metavar="ID", help="This one rather than the latest."),
    ] = "",
    node: Annotated[
        str,
        typer.Option("--node", envvar="PLACELOG_NODE", callback=yields_to("all_nodes"), help="Say why not this node."),
    ] = "",
    all_nodes: Annotated[
        bool,
        typer.Option(
            "--all-nodes",
            envvar="PLACELOG_ALL_NODES",
            callback=yields_to("node"),
            help="Give the verdict on every node.",
        ),
    ] = False,
    remedies: Annotated[
        bool, typer.Option(envvar="PLACELOG_REMEDIES", help="For a pending pod, look for changes that make it fit.")
    ] = True,
    steps: Annotated[
        bool, typer.Option("--steps", envvar="PLACELOG_STEPS", help="Say why each skipped step was skipped.")
    ] = False,
    output: Output = Format.table,
    *,
    storage: Storage,
) -> None:
    """Explain where a pod went, or what holds it and what would help. Or sum up a workload."""
    if node and all_nodes:
        raise BadInput("give --node or --all-nodes, not both")
    subjects = naming.readings(pod, namespace)

    async def work(questions: Questions) -> None:
        async def ask(subject: naming.Subject) -> tuple[Workload | None, Why]:
            if not subject.workload:
                ref = PodRef(namespace=subject.namespace, name=subject.pod, uid=uid, decision=decision)
                return None, await questions.why(ref)
            whole = await questions.workload(subject.namespace, subject.workload)
            ref = PodRef(
                namespace=whole.namespace, uid=uid or ("" if decision else whole.example.uid), decision=decision
            )
            return whole, await questions.why(ref)

        workload, answer = await naming.look_up(subjects, ask, lambda found: found[1].pod.partition("/")[0])
        # By its UID, as the name may pass to a new pod meanwhile.
        ref = PodRef(namespace=answer.pod.partition("/")[0], uid=answer.uid, decision=decision)
        table = await questions.node_table(ref, node) if node or all_nodes else None
        if output is Format.json:
            found = await _remedies(questions, ref, answer) if remedies else None
            of_pod = msgspec.to_builtins(answer) | {"node_table": table, "remedies": found}
            print_json(msgspec.to_builtins(workload) | {"why": of_pod} if workload else of_pod)
            return
        if workload:
            why_text.print_workload(workload)
            if not (workload.pending or table or uid or decision or steps):
                print_line(f"For one of its pods: placelog why {answer.pod}", "dim")
                why_text.print_footer(answer)
                return
        why_text.print_stage(answer)
        if table is None:
            why_text.print_decision(answer, steps)
        else:
            why_text.print_node_table(table, one_node=bool(node))
        why_text.print_notices(answer)
        if remedies and (found := await _remedies(questions, ref, answer)):
            why_text.print_remedies(found, answer)
        why_text.print_footer(answer)

    asking.ask(storage, work)


async def _remedies(questions: Questions, ref: PodRef, answer: Why) -> Remedies | None:
    stage = answer.stage.name
    if stage not in ("unschedulable", "gated", "other-scheduler"):
        return None
    try:
        return await questions.remedies(ref)
    except Damaged as error:  # the rest of the answer still stands
        print_note(f"No remedies could be looked for: {error}")
        return None
