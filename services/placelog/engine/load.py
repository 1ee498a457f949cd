"""The latest load samples."""

import msgspec


class Load(msgspec.Struct):
    """Stored whole in snapshots."""

    def fork(self) -> "Load":
        return Load()
