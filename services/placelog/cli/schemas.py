"""Generates schemas/. Run `python -m placelog.cli.schemas schemas` after changing a stored or served shape."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from placelog.api.app import create_app
from placelog.api.openapi import document
from placelog.inputs.config import config_schema
from placelog.model.decisions import Decision
from placelog.model.facts import Fact
from placelog.operator.crds import definitions
from placelog.stream.events import Event

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def generated() -> dict[str, str]:
    schemas: dict[str, dict[str, Any]] = {
        "fact.schema.json": _DIALECT | msgspec.json.schema(Fact),
        "decision.schema.json": _DIALECT | msgspec.json.schema(Decision),
        "stream.schema.json": _DIALECT | msgspec.json.schema(Event),
        "config.schema.json": config_schema(),
        "openapi.json": document(create_app(None)),
    }
    schemas |= {f"{crd['spec']['names']['singular']}.crd.json": crd for crd in definitions()}
    return {name: json.dumps(schema, indent=1) + "\n" for name, schema in schemas.items()}


if __name__ == "__main__":
    for name, text in generated().items():
        (Path(sys.argv[1]) / name).write_text(text)
