"""Facts: everything the engine is ever told, in the order of the log."""

from typing import Literal, TypeAlias

import msgspec

from placelog.model.base import Record
from placelog.model.config import Config
from placelog.model.decisions import Explanation, NoticeResult
from placelog.model.extenders import Answer
from placelog.model.kinds import AnyView
from placelog.model.load import Sample

FORMAT_VERSION = 1
# Raised when a view gains a field that decisions or answers need. A decider whose config needs it waits for a sync.
VIEW_VERSION = 4
# How long after a ledger restore a Binding that it lacks may land: the binder's backoff, then the server's timeout.
RESTORE_WAIT_MS = 45_000

Role: TypeAlias = Literal["watcher", "decider", "binder"]
Mode: TypeAlias = Literal["live", "shadow"]


class Body(Record, frozen=True, tag_field="type", tag=True):
    pass


class Upsert(Body, frozen=True):
    object: AnyView


class Delete(Body, frozen=True):
    kind: str
    uid: str
    name: str = ""
    namespace: str = ""


class Unreadable(Body, frozen=True):
    """An object whose view could not be built. During a sync it counts as present."""

    kind: str
    uid: str
    error: str
    name: str = ""
    namespace: str = ""
    node: str = ""  # for a pod, the node it is bound to


class SyncBegin(Body, frozen=True):
    """Durable in the log before the list is requested, so the list is newer than every earlier fact."""

    kind: str
    view_version: int


class SyncKeep(Body, frozen=True):
    """Objects that the list holds unchanged since this epoch last published them."""

    kind: str
    uids: tuple[str, ...]


class SyncEnd(Body, frozen=True):
    """Whatever was not upserted or kept since SyncBegin is gone. A kind the server does not have is `absent`."""

    kind: str
    status: Literal["ok", "absent", "forbidden"] = "ok"


class Heartbeat(Body, frozen=True):
    progress_ms: dict[str, int]  # by kind: when its watch was last known to be current
    server_minor: int = 0  # the API server's version, where it is news


class Configured(Body, frozen=True):
    config: Config


class Paused(Body, frozen=True):
    paused: bool
    reason: str = ""


class Outcome(Body, frozen=True):
    """What became of a command.

    done: it took effect. refused: no attempt landed and none still can. withdrawn: it was never sent.
    gone: its pod no longer exists, or is bound elsewhere. waiting: it is in backoff, and the only one not final.
    """

    command_id: str
    uid: str
    result: Literal["done", "refused", "withdrawn", "gone", "waiting"]
    message: str = ""


class SetAside(Body, frozen=True):
    """Stands in the ledger for a log record that could not be read."""

    offset: int
    error: str


class LogBreak(Body, frozen=True):
    """Records were lost from the log or the ledger: nothing is trusted until a new sync."""

    reason: str
    void_until_ms: int = 0  # after a ledger restore: Bindings that it lacks may land until then, so no sync counts


class Answered(Body, frozen=True):
    """It precedes its command's outcome in the log. An outcome without it has the question asked again."""

    command_id: str
    uid: str
    answer: Answer


class Sampled(Body, frozen=True):
    sample: Sample


class ClockSkew(Body, frozen=True):
    """The decider has measured that its clock is this far ahead of the watcher's. Only the ledger holds it."""

    ahead_ms: int


class Notice(Body, frozen=True):
    """Something done about a pod that belongs in the history. The next round records it as a decision."""

    result: NoticeResult
    uid: str
    namespace: str
    name: str
    scheduler_name: str
    message: str
    node: str = ""
    explanation: Explanation | None = None


AnyBody: TypeAlias = (
    Upsert
    | Delete
    | Unreadable
    | SyncBegin
    | SyncKeep
    | SyncEnd
    | Heartbeat
    | Configured
    | Paused
    | Outcome
    | SetAside
    | LogBreak
    | Answered
    | Sampled
    | Notice
    | ClockSkew
)


class Fact(Record, frozen=True):
    v: int
    time_ms: int
    source: Literal["watcher", "decider", "binder", "user"]
    body: AnyBody
    epoch: int = 0
    seq: int = 0  # the watcher's facts count from 1 in each epoch


class _Version(msgspec.Struct):
    v: int


class FactError(ValueError):
    """A record is not a fact."""


class NewerFactError(FactError):
    """A record was written by a later release."""


_decoder = msgspec.json.Decoder(Fact)
encode_fact = msgspec.json.Encoder().encode


def decode_fact(raw: bytes) -> Fact:
    try:
        fact = _decoder.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        _refuse_newer(raw)
        raise FactError(str(error)[:300]) from None
    if fact.v > FORMAT_VERSION:
        _refuse_newer(raw)
    return fact


def _refuse_newer(raw: bytes) -> None:
    try:
        version = msgspec.json.decode(raw, type=_Version).v
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return
    if version > FORMAT_VERSION:
        raise NewerFactError(f"fact format {version} is newer than this release reads ({FORMAT_VERSION})")
