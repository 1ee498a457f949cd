"""An archive's container: a signature, a format version, then compressed frames in a chain of checksums."""

import hashlib
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import cramjam

from placelog.runtime.errors import BadInput, Damaged

FORMAT_VERSION = 2
MAX_FRAME_BYTES = 512 << 20  # packed or unpacked
HEADER, SNAPSHOT, ROUNDS, END = b"H", b"S", b"R", b"E"
SIGNATURES, DECISIONS = b"G", b"D"  # since format 2

_NAME = b"\x89placelog"
_SIGNATURE = _NAME + b"\r\n\x1a\n"  # as in PNG, a transfer in text mode garbles this
_PREAMBLE = _SIGNATURE + FORMAT_VERSION.to_bytes(2, "big")
_FIELDS = struct.Struct(">cQII")  # kind, the last round so far, packed size, unpacked size
# The fields have a CRC of their own, so that a damaged size is not taken for a cut file.
_CHECKS = struct.Struct(">I32s")
_READ_BYTES = 1 << 20


class Frame(NamedTuple):
    kind: bytes
    last_round: int
    packed_size: int
    size: int
    offset: int  # of its payload
    chain: bytes  # all that its checksum covers before the payload
    checksum: bytes


class FrameWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._chain = file, _PREAMBLE
        file.write(_PREAMBLE)

    def write(self, kind: bytes, last_round: int, content: bytes) -> None:
        packed = bytes(cramjam.zstd.compress(content, level=9))
        if max(len(content), len(packed)) > MAX_FRAME_BYTES:
            raise BadInput(f"round {last_round} or its snapshot is over an archive's {MAX_FRAME_BYTES >> 20} MiB limit")
        fields = _FIELDS.pack(kind, last_round, len(packed), len(content))
        self._chain = hashlib.sha256(self._chain + fields + packed).digest()
        self._file.write(fields + _CHECKS.pack(zlib.crc32(fields), self._chain) + packed)


class FrameReader:
    """It keeps no position in the file, so several readings may be under way at once."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self.name = file, name
        self._size = os.fstat(file.fileno()).st_size
        self._preamble = start = self._read(0, len(_PREAMBLE))
        if not start:
            raise BadInput(f"{name} is empty, so it is not a placelog archive")
        if len(start) < len(_PREAMBLE) and _PREAMBLE.startswith(start):
            raise self._cut()
        if not start.startswith(_NAME):
            raise BadInput(f"{name} is not a placelog archive{_hint(start)}")
        if not start.startswith(_SIGNATURE):
            raise self.damaged("its line endings were changed; copy it again as a binary file")
        version = int.from_bytes(start[len(_SIGNATURE) :], "big")
        if version > FORMAT_VERSION:
            raise BadInput(
                f"{name} has archive format {version}, newer than this release reads ({FORMAT_VERSION}); "
                "upgrade placelog"
            )
        if version < 1:
            raise self.damaged("it states no format")

    def damaged(self, cause: str) -> Damaged:
        return Damaged(f"{self.name} is damaged: {cause}")

    def _cut(self) -> Damaged:
        return Damaged(f"{self.name} is cut short: it stops at byte {self._size:,}, before the archive's end mark")

    def _read(self, offset: int, size: int) -> bytes:
        try:
            self._file.seek(offset)
            return self._file.read(size)
        except OSError as error:
            raise BadInput(f"cannot read {self.name}: {error.strerror}") from None

    def __iter__(self) -> Iterator[Frame]:
        offset, chain, kind = len(_PREAMBLE), self._preamble, b""
        while kind != END:
            lead = self._read(offset, _FIELDS.size + _CHECKS.size)
            if len(lead) < _FIELDS.size + _CHECKS.size:
                raise self._cut()
            fields, (crc, checksum) = lead[: _FIELDS.size], _CHECKS.unpack_from(lead, _FIELDS.size)
            if zlib.crc32(fields) != crc:
                raise self.damaged(f"the frame at byte {offset:,} fails its checksum")
            kind, last_round, packed_size, size = _FIELDS.unpack(fields)
            if max(packed_size, size) > MAX_FRAME_BYTES:
                raise self.damaged(f"the frame at byte {offset:,} is over the limit of {MAX_FRAME_BYTES >> 20} MiB")
            offset += len(lead)
            if offset + packed_size > self._size:
                raise self._cut()
            yield Frame(kind, last_round, packed_size, size, offset, chain + fields, checksum)
            offset, chain = offset + packed_size, checksum
        if offset < self._size:
            raise self.damaged(f"{self._size - offset:,} bytes follow its end mark")

    def check(self, frame: Frame) -> None:
        digest, end = hashlib.sha256(frame.chain), frame.offset + frame.packed_size
        for offset in range(frame.offset, end, _READ_BYTES):
            digest.update(self._read(offset, min(_READ_BYTES, end - offset)))
        if digest.digest() != frame.checksum:
            raise self.damaged(f"bytes {frame.offset:,} to {end:,} fail their checksum")

    def content(self, frame: Frame) -> bytes:
        with mmap.mmap(-1, frame.size + 1) as room:
            if _unpack_into(self._read(frame.offset, frame.packed_size), room) != frame.size:
                raise self.damaged(f"the data at byte {frame.offset:,} does not unpack to its stated size")
            return room[: frame.size]


def is_archive(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(len(_NAME)) == _NAME
    return False


def unpacks_within_limit(packed: bytes) -> bool:
    with mmap.mmap(-1, MAX_FRAME_BYTES) as room:
        return _unpack_into(packed, room) is not None


def _unpack_into(packed: bytes, room: mmap.mmap) -> int | None:
    """A mapping takes memory only as it is filled, and nothing can expand beyond it."""
    try:
        return int(cramjam.zstd.decompress_into(packed, memoryview(room)))
    except cramjam.DecompressionError:
        return None


def _hint(start: bytes) -> str:
    if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")):
        return "; it is compressed, so unpack it first"
    if start.startswith(b"SQLite"):
        return "; it is a SQLite database, so name it with --db or --data-dir"
    return "; for manifests and exported clusters, use placelog simulate" if start.startswith((b"{", b"api")) else ""
