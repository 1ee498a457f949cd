"""Checking that holders of the given keys made every round of a range."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from placelog.ledger.entries import Signed
from placelog.ledger.signing import Statement, key_id
from placelog.model.rounds import Round, RoundStart
from placelog.runtime.text import iso_time, printable

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


class SignedRange(msgspec.Struct):
    key: str
    first_round: int
    last_round: int
    until: str


class Handover(msgspec.Struct, frozen=True):
    """No decider led in between, or else rounds were cut off the end before the next one began."""

    after_round: int
    since: str
    until: str
    ms: int


class Signatures(msgspec.Struct):
    cluster: str
    ranges: list[SignedRange] = []  # in which every round is signed
    handovers: list[Handover] = []
    statement: str = ""  # the latest that holds
    signature: bytes = b""


class SignatureCheck:
    """Call `begin`, then give it the rounds in order, once their hashes are checked."""

    def __init__(self, keys: Iterable["Ed25519PublicKey"], cluster: str) -> None:
        self._keys = {key_id(key): key for key in keys}
        self.result = Signatures(cluster)
        self._ending: dict[int, tuple[Statement, Signed]] = {}
        self._previous: RoundStart | None = None
        self._first = 0

    def begin(
        self, stored: Iterable[Signed], first: int, last: int, to_the_end: bool
    ) -> tuple[int, list[tuple[int, str]]]:
        """The round at which the last signature ends, and the faults that show without the rounds."""
        faults, expected, self._first = [], first, first
        for signed in stored:
            if signed.first_round > last and not to_the_end:
                break
            if signed.first_round > expected:
                faults.append(_unsigned(expected, signed.first_round - 1, expected == first))
            expected = max(expected, signed.last_round + 1)
            if isinstance(read := self._read(signed), str):
                span = f"rounds {signed.first_round} to {signed.last_round}"
                faults.append((max(first, signed.first_round), f"the signature of {span} {read}"))
            else:
                self._ending[read.last_round] = read, signed
        if expected <= last:
            faults.append(_unsigned(expected, last, False))
        return max([last, *self._ending]), faults

    def _read(self, signed: Signed) -> Statement | str:
        from cryptography.exceptions import InvalidSignature

        try:
            statement = msgspec.json.decode(signed.statement, type=Statement)
            if statement.key not in self._keys:
                return f"is by the key {printable(statement.key[:16])}, which was not given"
            self._keys[statement.key].verify(signed.signature, signed.statement)
        except (InvalidSignature, ValueError, TypeError, RecursionError):
            return "is not valid"
        if statement.cluster != self.result.cluster:
            return f"is for the cluster {statement.cluster!r}, not {self.result.cluster!r}, which --cluster names"
        if (statement.first_round, statement.last_round) != (signed.first_round, signed.last_round):
            return f"was made for rounds {statement.first_round} to {statement.last_round}"
        return statement

    def faults_in(self, recorded: Round) -> Iterator[str]:
        result, start, previous = self.result, recorded.start, self._previous
        self._previous = start
        if previous and previous.epoch != start.epoch:
            times = iso_time(previous.time_ms), iso_time(start.time_ms)
            result.handovers.append(Handover(previous.number, *times, start.time_ms - previous.time_ms))
        if start.number not in self._ending:
            return
        statement, signed = self._ending[start.number]
        if statement.hash != recorded.hash:
            yield f"the history up to round {start.number} is not the one that was signed: it was rewritten"
            return
        result.statement, result.signature = signed.statement.decode(), signed.signature
        first, latest = max(statement.first_round, self._first), result.ranges[-1] if result.ranges else None
        if latest and (latest.key, latest.last_round + 1) == (statement.key, first):
            latest.last_round, latest.until = start.number, statement.time
        else:
            result.ranges.append(SignedRange(statement.key, first, start.number, statement.time))


def _unsigned(first: int, last: int, at_the_start: bool) -> tuple[int, str]:
    cause = f"rounds {first} to {last} are not signed: signing was off, or their signatures were removed"
    return first, cause + f"; if signing began later, verify with --first-round {last + 1}" * at_the_start
