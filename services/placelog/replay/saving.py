"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from placelog.runtime.errors import BadInput


@contextmanager
def saved_whole(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """Only its owner may read the file, since it names every pod in the cluster."""
    try:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise BadInput(f"cannot write {path}: name a regular file")
        if path.exists() and _is_database(path):
            raise BadInput(f"{path} is a SQLite database, perhaps the record itself; name another file")
        if path.exists() and not overwrite:
            raise BadInput(f"{path} exists; --force replaces it")
        target = Path(os.path.realpath(path))
        descriptor, partial = tempfile.mkstemp(".partial", ".placelog-", target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(partial)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
