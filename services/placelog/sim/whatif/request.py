"""The shape of a what-if request, and its limits. docs/guides/whatif.md states these."""

from typing import get_args

from placelog.inputs.documents import Cursor, only_document, parse_documents
from placelog.inputs.shapes import (
    ANY,
    BOOLEAN,
    NAME,
    TEXT,
    Shape,
    check,
    integer,
    list_of,
    map_of,
    one_of,
    open_record,
    record,
)
from placelog.inputs.text import decode
from placelog.sim.whatif.answers import Kind

SOURCE = "<request>"
MAX_QUESTIONS = 1000
MAX_CHANGES = 1000  # in one list
MAX_GROUPS = 100
MAX_NEW_NODES = 5000  # of one change or group
MAX_NEW_PODS = 10_000  # of one list of manifests
MAX_MOVES = 5000  # of one plan
MAX_ROWS = 100_000  # in all the answers to one request

KINDS: tuple[Kind, ...] = get_args(Kind)

_MANIFESTS = list_of(ANY) | {"minItems": 1}
_NODES = record(nodes=list_of(NAME), selector=NAME, zone=NAME)
_PODS = {"pod": NAME, "workload": NAME}
_TEMPLATE = {"size": NAME, "like": NAME, "template": open_record(), "labels": map_of(TEXT), "daemons": BOOLEAN}
_CHANGE = record(
    add_nodes=record(count=integer(1, MAX_NEW_NODES), name=NAME, **_TEMPLATE),
    remove_nodes=_NODES,
    cordon=_NODES,
    uncordon=_NODES,
    apply=_MANIFESTS,
    remove_pods=record(**_PODS),
    move_pods=record(to=NAME, **_PODS),
    config=ANY,
)
_GROUP = record("name", "max", name=NAME, max=integer(0, MAX_NEW_NODES), cost=ANY, **_TEMPLATE)
_QUESTION = record(
    name=TEXT,
    changes=list_of(_CHANGE),
    placements=record(),
    fit=_MANIFESTS,
    replicas=record(manifests=_MANIFESTS, limit=integer(1, MAX_NEW_PODS), **_PODS),
    drain=record(delete_emptydir_data=BOOLEAN, force=BOOLEAN, **_NODES["properties"]),
    lose=_NODES,
    scale_up=record("groups", groups=list_of(_GROUP) | {"minItems": 1}, goal=one_of("cheapest", "fewest")),
    scale_down=record(alone=BOOLEAN, **_NODES["properties"]),
    make_room=record(max_moves=integer(1, MAX_MOVES), **_PODS),
    defrag=record(max_moves=integer(1, MAX_MOVES), resource=NAME, **_NODES["properties"]),
)
SHAPE: Shape = record(
    "questions",
    # Another answer's `base` may be sent back as it is, so its counts are let through.
    base=record(
        **dict.fromkeys(("round", "offset", "nodes", "pods", "pending"), integer(0, 2**53)), incarnation=TEXT, time=TEXT
    ),
    changes=list_of(_CHANGE),
    questions=list_of(_QUESTION) | {"minItems": 1},
)


def parse_request(raw: bytes, name: str = SOURCE) -> Cursor:
    documents = parse_documents(decode(raw, name), name)
    if_empty = f"{name}: it is empty; a request holds a list of questions"
    return check_request(only_document(documents, if_empty, "a request is one"))


def check_request(at: Cursor) -> Cursor:
    check(at, SHAPE)
    _at_most(at["questions"], MAX_QUESTIONS)
    for holder in (at, *at["questions"]):
        _at_most(holder["changes"], MAX_CHANGES)
        for change in holder["changes"]:
            the_one(change, tuple(_CHANGE["properties"]))
    for question in at["questions"]:
        kind_of(question)
        _at_most(question["scale_up"]["groups"], MAX_GROUPS)
    return at


def kind_of(question: Cursor) -> Kind:
    given = [kind for kind in KINDS if kind in question.value]
    if len(given) > 1:
        raise question.error(f"{given[0]} and {given[1]} are two questions; give each an item of its own")
    if given and given[0] not in ("placements", "scale_down", "defrag") and not question[given[0]].present:
        raise question[given[0]].error("must not be empty")
    return given[0] if given else "placements"


def the_one(at: Cursor, keys: tuple[str, ...]) -> str:
    given = [key for key in keys if at[key].present]
    if len(given) != 1:
        raise at.error(f"give exactly one of {', '.join(keys)}")
    return given[0]


def _at_most(at: Cursor, limit: int) -> None:
    if len(at.get(())) > limit:
        raise at.error(f"{len(at.value):,} items is past the limit of {limit:,}")
