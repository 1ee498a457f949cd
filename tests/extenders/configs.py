import json

from placelog.inputs.config import read_config
from placelog.inputs.documents import parse_documents


def loaded(*extenders, **keys):
    return read_config(parse_documents(json.dumps({"extenders": extenders, **keys}, indent=1), "c.json")[0])


def endpoints(*extenders):
    return loaded(*extenders).local.endpoints
