"""Scale-up in placelog's own config format."""

from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import Shape

KEYS: dict[str, Shape] = {}


def read(top: Cursor, remarks: Remarks) -> None:
    """Sets `remarks.local.scale_up`."""
