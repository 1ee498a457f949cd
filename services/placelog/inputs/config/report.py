"""What reading a config gives: the policy, and what the file asks for that the policy does not hold."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from placelog.inputs.documents import Cursor
from placelog.model.config import Config
from placelog.model.local import Local
from placelog.runtime.errors import BadInput

Format: TypeAlias = Literal["placelog", "KubeSchedulerConfiguration", "Policy"]


@dataclass(frozen=True, order=True)
class Remark:
    line: int
    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.line}: {self.path}: {self.message}" if self.path else f"{self.line}: {self.message}"


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    format: Format
    source: str
    notes: tuple[Remark, ...] = ()  # accepted, but without effect here
    unhonoured: tuple[Remark, ...] = ()  # would change placements, and placelog cannot do it
    local: Local = field(default_factory=Local, repr=False)

    def require_honoured(self) -> Config:
        """The config, for a caller that must not schedule by less than the file asks."""
        if self.unhonoured:
            listed = "".join(f"\n  {self.source}:{remark}" for remark in self.unhonoured)
            raise BadInput(f"{self.source} asks for what placelog cannot honour:{listed}")
        return self.config


@dataclass
class Remarks:
    notes: set[Remark] = field(default_factory=set)
    unhonoured: set[Remark] = field(default_factory=set)
    local: Local = field(default_factory=Local)

    def note(self, at: Cursor, message: str) -> None:
        self.notes.add(Remark(at.line, at.dotted, message))

    def cannot(self, at: Cursor, message: str) -> None:
        self.unhonoured.add(Remark(at.line, at.dotted, message))
