"""The OpenAPI document. FastAPI describes the parameters, and msgspec the answers."""

from typing import Any, TypeAlias

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from placelog.api.access import Access
from placelog.api.errors import NAMES, Problem
from placelog.query import answers as shapes
from placelog.query.stats.answers import Stats
from placelog.query.status_answers import Status

Responses: TypeAlias = dict[int | str, dict[str, Any]]

_SCHEMAS = "#/components/schemas/"
_CONFIG = "placelog's config, a KubeSchedulerConfiguration or a Policy, as YAML or JSON."
CONFIG_BODY = {
    "requestBody": {"required": True, "description": _CONFIG, "content": {"text/plain": {"schema": {"type": "string"}}}}
}
WHATIF_BODY = {
    "requestBody": {
        "required": True,
        "description": "A base, changes and questions, as JSON or YAML.",
        "content": {"application/json": {"schema": {"$ref": _SCHEMAS + "WhatIfRequest"}}},
    }
}


def _json(name: str, description: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": {"$ref": _SCHEMAS + name}}}}


_FAILURE: Responses = {
    "default": _json("Problem", ", ".join(f"{status} {name}" for status, name in NAMES.items())),
}


def answers(name: str) -> Responses:
    return {200: _json(name, "The answer.")} | _FAILURE


def text(media_type: str) -> Responses:
    return {200: {"description": "The answer.", "content": {media_type: {"schema": {"type": "string"}}}}} | _FAILURE


def document(app: FastAPI) -> dict[str, Any]:
    # Imported here, as they bring the engine with them.
    from placelog.replay.compare import Comparison
    from placelog.replay.shadow_results import ShadowReport
    from placelog.sim.whatif.answers import Answers
    from placelog.sim.whatif.request import SHAPE

    whole = get_openapi(title="placelog", version="1", routes=app.routes, summary="Why each pod is where it is.")
    served = (
        *(shapes.Search, Stats),
        *(shapes.Changes, shapes.Workload, shapes.ConfigOnRecord),
        *(Access, Problem, shapes.Overview, shapes.HistoryPage, shapes.Why, shapes.NodeTable, shapes.Remedies),
        *(shapes.Timeline, shapes.Pending, shapes.Queues, shapes.Usage, shapes.NodeState, shapes.FactPage),
    )
    whole["security"] = [{"kubernetes": []}, {}]
    whole["components"] = {
        "securitySchemes": {"kubernetes": {"type": "http", "scheme": "bearer"}},
        "schemas": _components(served, "") | _components((Comparison, ShadowReport), "Replay"),
    }
    whole["components"]["schemas"] |= _components((Answers,), "WhatIf") | {"WhatIfRequest": SHAPE}
    whole["components"]["schemas"] |= _components((Status,), "Ops")
    return whole


def _components(types: tuple[type, ...], prefix: str) -> dict[str, Any]:
    _, found = msgspec.json.schema_components(types, ref_template=_SCHEMAS + prefix + "{name}")
    for schema in found.values():
        schema["required"] = list(schema["properties"])  # defaults are written out too
    return {prefix + name: schema for name, schema in found.items()}
