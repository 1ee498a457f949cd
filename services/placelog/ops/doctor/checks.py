"""What a check says."""

from typing import Literal, TypeAlias

from msgspec import Struct

Result: TypeAlias = Literal["ok", "warning", "failed", "skipped"]

# Staleness is judged across machines at 45 s, and a quiet watch uses up 25 s of that.
_SKEW_WARNING_MS, _SKEW_FAILURE_MS = 2_000, 15_000


class Check(Struct, frozen=True):
    name: str
    result: Result
    message: str


def clock_check(name: str, whose: str, theirs_ms: tuple[int, int], ours_ms: tuple[int, int]) -> Check:
    """Each is a span that holds the same moment, so that a slow reply is never taken for skew."""
    ahead_ms, behind_ms = theirs_ms[0] - ours_ms[1], ours_ms[0] - theirs_ms[1]
    skew_ms = max(ahead_ms, behind_ms)
    if skew_ms <= _SKEW_WARNING_MS:
        return Check(name, "ok", f"{whose} clock agrees with this machine's")
    way = "ahead of" if ahead_ms > 0 else "behind"
    message = f"{whose} clock is {skew_ms / 1000:,.0f} s {way} this machine's; synchronise them"
    return Check(name, "failed" if skew_ms > _SKEW_FAILURE_MS else "warning", message)


def some_of(names: list[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
