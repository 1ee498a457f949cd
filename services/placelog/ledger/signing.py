"""Signatures. A decider signs only the rounds that it made, as it commits them.

So a crash leaves no round unsigned, and a new leader vouches for nothing that it merely found in the ledger.
"""

import hashlib
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

import msgspec

from placelog.ledger.entries import Signed
from placelog.model.rounds import Round, RoundStart
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

logger = logging.getLogger("placelog.ledger")

_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")  # of every Ed25519 SubjectPublicKeyInfo


class Statement(msgspec.Struct, frozen=True):
    """What is signed, as JSON: the key's holder made these rounds, and the last has this hash and time."""

    type: Literal["placelog.io/rounds/v1"]
    cluster: str
    first_round: int
    last_round: int
    hash: str
    time: str
    key: str


def key_id(key: "Ed25519PublicKey") -> str:
    """The start of the SHA-256 of its DER form."""
    return hashlib.sha256(_DER_PREFIX + key.public_bytes_raw()).hexdigest()[:16]


class Signer:
    """Each commit replaces the latest statement with a longer one. After `every_ms` that is kept, and another begins.

    The key is read again for each new statement, so that it can be rotated without a restart.
    """

    def __init__(self, read_key: Callable[[], "Ed25519PrivateKey"], cluster: str, every_ms: int) -> None:
        self._read_key, self._cluster, self._every_ms = read_key, cluster, every_ms
        self._key, self._key_id = read_key(), ""
        self._first: RoundStart | None = None
        self._last_hash = ""

    def sign(self, rounds: Sequence[Round]) -> Signed:
        first, start, last = self._first, rounds[0].start, rounds[-1]
        follows_on = first and first.epoch == start.epoch and rounds[0].previous_hash == self._last_hash
        if first is None or not follows_on or abs(start.time_ms - first.time_ms) >= self._every_ms:
            first = self._first = start
            self._renew_key()
        self._last_hash, span = last.hash, (first.number, last.start.number)
        time = iso_time(last.start.time_ms)
        text = msgspec.json.encode(
            Statement("placelog.io/rounds/v1", self._cluster, *span, last.hash, time, self._key_id)
        )
        return Signed(*span, text, self._key.sign(text))

    def _renew_key(self) -> None:
        try:
            self._key = self._read_key()
        except BadInput as error:
            logger.warning("Still signing with the key that was read before: %s", error)
        if (renewed := key_id(self._key.public_key())) != self._key_id:
            self._key_id = renewed
            logger.info("Signing rounds with the key %s", renewed)
