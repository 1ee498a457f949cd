"""Users' own kinds of workload, in placelog's own config format. Only readers of files use them."""

from placelog.inputs.config import parts
from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import BOOLEAN, NAME, Shape, list_of, record
from placelog.model.workload_kinds import PodsAt, WorkloadKind


def _about(description: str, shape: Shape) -> Shape:
    return {"description": description} | shape


_PODS = record(
    "template",
    each=_about("The path of a list or map of sets of pods. The other paths then start at each item.", NAME),
    template=_about("The path of the pod template, as in spec.template.", NAME),
    replicas=_about("The path of the number of pods. By default there is one.", NAME),
)
_KIND = record(
    *("group", "kind", "pods"),
    group=_about("The API group, with no version.", NAME),
    kind=NAME,
    pods=_about("Where its pods are; [] for a kind that plays no part in scheduling.", list_of(_PODS)),
    suspend=_about("The path of a boolean that, while true, means no pods.", NAME),
    gang=_about("The pods of an object are placed all together or not at all.", BOOLEAN),
    minMember=_about("The path of the gang's minimum. By default it is all the pods.", NAME),
)
KEYS = {"workloadKinds": _about("Custom resources for simulate, what-if and scenarios to read.", list_of(_KIND))}


def read(top: Cursor, remarks: Remarks) -> None:
    entries = top["workloadKinds"]
    parts.distinct(at["kind"].holding(f"{at['kind'].value}.{at['group'].value}") for at in entries)
    remarks.local.workload_kinds = tuple(map(_kind, entries))


def _kind(at: Cursor) -> WorkloadKind:
    if "/" in at["group"].value:
        raise at["group"].error("give the API group alone, without /VERSION")
    pods = tuple(PodsAt(_path(one["template"]), _path(one["replicas"]), _path(one["each"])) for one in at["pods"])
    gang = at["gang"].get(at["minMember"].present)
    return WorkloadKind(at["group"].value, at["kind"].value, pods, _path(at["suspend"]), gang, _path(at["minMember"]))


def _path(at: Cursor) -> str:
    path = str(at.get("")).removeprefix(".")
    if at.present and (not all(path.split(".")) or any(mark in path for mark in "[]*$/")):
        raise at.error("write keys joined by dots, as in spec.template; for the items of a list, use each")
    return path
