"""What stands in the ledger for a log record that cannot be read or folded in."""

import logging

import msgspec

from placelog.model.facts import FORMAT_VERSION, Fact, SetAside, Unreadable

logger = logging.getLogger("placelog.decider")


class _Object(msgspec.Struct):
    kind: str
    uid: str
    name: str = ""
    namespace: str = ""
    node: str = ""


class _Body(msgspec.Struct):
    object: _Object


class _Upsert(msgspec.Struct):
    v: int
    time_ms: int
    source: str
    body: _Body
    epoch: int
    seq: int


def as_unreadable(raw: bytes, error: str) -> Fact | None:
    """An upsert keeps its number. A hole would force a new sync, which would bring the same object again."""
    try:
        fact = msgspec.json.decode(raw, type=_Upsert)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    if fact.v > FORMAT_VERSION or fact.source != "watcher":
        return None
    view = fact.body.object
    body = Unreadable(view.kind, view.uid, error, view.name, view.namespace, view.node)
    return Fact(fact.v, fact.time_ms, "watcher", body, fact.epoch, fact.seq)


class Reporter:
    """A run of records that are bad in the same way makes one log line."""

    def __init__(self) -> None:
        self._last = ""

    def set_aside(self, offset: int, error: str) -> SetAside:
        if error != self._last:
            self._last = error
            logger.warning("Set aside the log record at offset %d: %s", offset, error)
        return SetAside(offset, error)
