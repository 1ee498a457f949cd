"""Archives: a range of the record in one file, which replays with no server."""

import os
import stat
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

import msgspec
from msgspec import Meta, Struct

from placelog.engine import State, dump_state
from placelog.ledger.entries import RoundEntry, Signed, TimedDecision
from placelog.ledger.port import Head
from placelog.ledger.writing.notes import parse_decision_id
from placelog.model.facts import Mode
from placelog.model.rounds import Round, Snapshot
from placelog.replay import frames
from placelog.replay.span import TimedRecording, Walk, Wanted
from placelog.runtime.errors import BadInput
from placelog.runtime.text import printable

T = TypeVar("T")

BLOCK_BYTES = 1 << 20  # of rounds before compression; a reader holds one block at a time
_SNAPSHOT_BODY_AT = 37  # after its magic, version and checksum


class _Header(Struct, frozen=True):
    cluster: str
    mode: Mode
    first_round: Annotated[int, Meta(ge=1)]
    last_round: int
    written_by: str


class _End(Struct, frozen=True):
    last_hash: str


class Exported(Struct, frozen=True):
    first_round: int
    last_round: int
    since_ms: int
    until_ms: int
    facts: int
    decisions: int
    bytes: int
    last_hash: str
    signatures: int = 0


async def write_archive(source: TimedRecording, wanted: Wanted, cluster: str, file: BinaryIO) -> Exported:
    walk = await Walk.over(source, wanted)
    signed = [one for one in await source.signatures(walk.first) if one.first_round <= walk.last]
    walk.last = max([walk.last, *(one.last_round for one in signed)])  # only whole rounds lead to a signed hash
    writer, encode = frames.FrameWriter(file), msgspec.msgpack.encode
    header = _Header(cluster, (await source.head()).mode, walk.first, walk.last, f"placelog {version('placelog')}")
    writer.write(frames.HEADER, walk.first - 1, encode(header))
    if walk.first > 1:
        start = walk.state.round
        base = Snapshot(start.number, walk.last_hash, start.time_ms, start.position, dump_state(walk.state))
        writer.write(frames.SNAPSHOT, start.number, encode(base))
        writer.write(frames.DECISIONS, start.number, encode(await _standing_decisions(source, walk.state)))
    block: list[msgspec.Raw] = []
    size = facts = decisions = 0
    async for recorded in walk:
        block.append(msgspec.Raw(encode(recorded)))
        size, facts, decisions = size + len(block[-1]), facts + len(recorded.facts), decisions + len(recorded.decisions)
        if size >= BLOCK_BYTES or recorded.start.number == walk.last:
            writer.write(frames.ROUNDS, recorded.start.number, encode(block))
            block, size = [], 0
    writer.write(frames.SIGNATURES, walk.last, encode(signed))
    writer.write(frames.END, walk.last, encode(_End(walk.last_hash)))
    span = walk.first, walk.last, walk.since_ms, walk.until_ms
    return Exported(*span, facts, decisions, file.tell(), walk.last_hash, len(signed))


async def _standing_decisions(source: TimedRecording, state: State) -> list[TimedDecision]:
    """Why each pod waits as the range begins, since later tries that end alike only refer to that."""
    held = {parsed[1] for one in state.held.values() if (parsed := parse_decision_id(one.decision_id))}
    found = await source.decisions_at(held | {one.last_seq for one in state.queue.waiting.values()})
    return [one for one in found if one.decision.seq in held or one.decision.result != "placed"]


class Archive:
    """Implements TimedRecording. Every checksum is checked on opening, so a bad file is refused before any work."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._frames = frames.FrameReader(file, name)
        single: dict[bytes, frames.Frame] = {}
        for frame in self._frames:
            self._frames.check(frame)
            single[frame.kind] = frame
        if frames.HEADER not in single:
            raise self._frames.damaged("it has no header")
        header = self._decode(single[frames.HEADER], _Header)
        last_hash = self._decode(single[frames.END], _End).last_hash
        self.cluster = header.cluster
        self._head = Head(header.mode, header.last_round, last_hash, header.first_round, {}, 0)
        self._base = self._decode(single[frames.SNAPSHOT], Snapshot) if frames.SNAPSHOT in single else None
        if self._base is not None and min(self._base.round, header.first_round - 1) < 1:
            raise self._frames.damaged("it has a snapshot before round 1, which nothing precedes")
        self._signed, self.earlier_decisions = list[Signed](), list[TimedDecision]()
        if frames.SIGNATURES in single:
            self._signed = self._decode(single[frames.SIGNATURES], list[Signed])
        if frames.DECISIONS in single:
            self.earlier_decisions = self._decode(single[frames.DECISIONS], list[TimedDecision])
        if self._base is not None and not frames.unpacks_within_limit(self._base.data[_SNAPSHOT_BODY_AT:]):
            raise self._frames.damaged(f"its snapshot does not unpack within {frames.MAX_FRAME_BYTES >> 20} MiB")

    def _decode(self, frame: frames.Frame, shape: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(self._frames.content(frame), type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._frames.damaged(f"the data at byte {frame.offset:,} cannot be read: {error}") from None

    async def head(self) -> Head:
        return self._head

    async def snapshot(self, at_most_round: int | None = None) -> Snapshot | None:
        base = self._base
        return base if base is not None and (at_most_round is None or base.round <= at_most_round) else None

    async def rounds(self, first: int, last: int | None = None) -> AsyncIterator[Round]:
        for frame in self._frames:
            if frame.kind == frames.ROUNDS and frame.last_round >= first:
                for recorded in self._decode(frame, list[Round]):
                    if last is not None and recorded.start.number > last:
                        return
                    if recorded.start.number >= first:
                        yield recorded

    async def signatures(self, first: int) -> list[Signed]:
        return [one for one in self._signed if one.last_round >= first]

    async def decisions_at(self, seqs: Collection[int]) -> list[TimedDecision]:
        found = [one for one in self.earlier_decisions if one.decision.seq in seqs]
        async for recorded in self.rounds(self._head.first_round):
            start = recorded.start
            found += (TimedDecision(start.number, start.time_ms, one) for one in recorded.decisions if one.seq in seqs)
        return found

    async def round_at(self, time_ms: int) -> RoundEntry | None:
        base = self._base
        found = RoundEntry(base.round, base.time_ms, base.position) if base and base.time_ms <= time_ms else None
        async for recorded in self.rounds(self._head.first_round):
            if recorded.start.time_ms > time_ms:
                break
            found = RoundEntry(recorded.start.number, recorded.start.time_ms, recorded.start.position)
        return found


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    name = printable(str(path))
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            hint = "name a ledger's directory with --data-dir" if path.is_dir() else "save the archive to one first"
            raise BadInput(f"{name} is not a regular file; {hint}")
        file = path.open("rb")
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    with file:
        yield Archive(file, name)
