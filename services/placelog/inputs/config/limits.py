"""Default limits in placelog's own config format."""

from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import Shape
from placelog.model.config import Profile

PROFILE_KEYS: dict[str, Shape] = {}


def apply(profile: Profile, keys: dict[str, Cursor], remarks: Remarks) -> Profile:
    return profile
