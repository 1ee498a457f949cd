"""Failures that are expected, and so are shown as one line with no traceback."""

import re

_URL_PASSWORD = re.compile(r"(://[^/:@\s]*):\S*@")
_NAMED_SECRET = re.compile(r"(?i)((?:password|secret|token)=|\bbearer )[^&\s'\"]+")


def redact(text: str) -> str:
    return _NAMED_SECRET.sub(r"\1***", _URL_PASSWORD.sub(r"\1:***@", text))


class PlacelogError(Exception):
    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class BadInput(PlacelogError):
    """A flag, URL, file or store is wrong in a way that retrying cannot mend."""

    exit_status = 2


class NotFound(PlacelogError):
    pass


class Damaged(PlacelogError):
    """Stored data fails its own checks."""


class Unavailable(PlacelogError):
    """A server cannot be reached or refuses us. The message names it and what to try. A write may have landed."""


class Fenced(PlacelogError):
    """Another instance has taken a later epoch."""


def is_closed_socket(error: BaseException | None) -> bool:
    """uvloop raises this, and no OSError, on a socket whose reset its protocol has yet to hear of."""
    return isinstance(error, RuntimeError) and str(error).endswith("the handler is closed")
