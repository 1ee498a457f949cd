"""The download cache: each entry is built once, under a lock, and counts only when it is whole."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from placelog.stack.errors import StackError

_COMPLETE = ".complete"


def cache_dir() -> Path:
    if chosen := os.environ.get("PLACELOG_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "placelog"


def say(message: str) -> None:
    # One write, so that lines from parallel fetches stay whole.
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def cached(entry: Path, build: Callable[[Path], None]) -> Path:
    """Return the directory `entry`, calling `build` to fill it unless an earlier call finished.

    Conda packages embed their own path, so an entry cannot be built aside and renamed.
    A marker written last plays that part: whatever lacks it is thrown away.
    """
    marker = entry / _COMPLETE
    try:
        if marker.exists():
            return entry
        entry.parent.mkdir(parents=True, exist_ok=True)
        with (entry.parent / f"{entry.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Waiting for another fetch of {entry.name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(entry, ignore_errors=True)
                entry.mkdir()
                build(entry)
                marker.touch()
    except OSError as error:
        raise StackError(f"Cannot fill the cache at {entry}: {error}. PLACELOG_CACHE_DIR moves it.") from error
    return entry
