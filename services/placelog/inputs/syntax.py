"""What the YAML and JSON readers share."""

from typing import TypeAlias

MAX_DEPTH = 100

KeyPath: TypeAlias = tuple[str | int, ...]


class Malformed(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line
        self.cause = cause


def too_deep(line: int) -> Malformed:
    return Malformed(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
