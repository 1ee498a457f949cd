"""Times, selectors and names as people type them."""

import re
from datetime import UTC, datetime

from placelog.model.selectors import Requirement, Selector
from placelog.query.port import MAX_PAGE
from placelog.runtime.errors import BadInput

_MAX_TEXT = 2000
_LAST_MS = 253_402_300_799_000  # the end of the year 9999
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_SPAN = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|[smhdw])")
_KEY, _VALUE = r"[A-Za-z0-9][-\w./]*", r"[-\w.]*"
_TERM = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})(?:\s*(?P<sign>==|=|!=)\s*(?P<value>{_VALUE})"
    rf"|\s+(?P<set>in|notin)\s*\((?P<values>[-\w.,\s]*)\))?)\s*(?:,(?=.)|\Z)",
    re.ASCII,
)
_KINDS = {
    spelling: kind
    for kind, short in (
        ("Deployment", "deploy"),
        ("StatefulSet", "sts"),
        ("DaemonSet", "ds"),
        ("ReplicaSet", "rs"),
        ("ReplicationController", "rc"),
        ("Job", "job"),
    )
    for spelling in (short, kind.lower(), f"{kind.lower()}s", f"{kind.lower()}.apps", f"{kind.lower()}.batch")
}


def check_text(**named: str) -> None:
    for what, text in named.items():
        if len(text) > _MAX_TEXT:
            raise BadInput(f"{what} may have at most {_MAX_TEXT} characters")
        if not text.isprintable():
            raise BadInput(f"{what} {text[:80]!r} holds a character that cannot be printed")


def check_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_PAGE:
        raise BadInput(f"limit {limit}: a page has 1 to {MAX_PAGE} rows")


def parse_span(text: str) -> int | None:
    """Such as 1d12h, in milliseconds; None for other text."""
    if _SPAN.sub("", text):
        return None
    return round(sum(float(number) * _UNIT_MS[unit] for number, unit in _SPAN.findall(text)))


def parse_time(what: str, text: str, now_ms: int) -> int | None:
    """None for empty text. A date or time with no offset is in UTC, as every time that placelog prints is."""
    check_text(**{what: text})
    text = text.strip()
    if not text:
        return None
    if text == "now":
        return now_ms
    if (span_ms := parse_span(text)) is not None:
        return max(0, now_ms - span_ms)
    try:
        moment = datetime.fromisoformat(text.upper())
        time_ms = round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
        return max(0, min(time_ms, _LAST_MS))
    except (ValueError, OverflowError):
        raise BadInput(
            f"{what} {text[:80]!r}: give a span such as 90s, 2h or 1d12h, or a time such as 2026-03-01T14:00Z"
        ) from None


def parse_range(since: str, until: str, now_ms: int) -> tuple[int | None, int | None]:
    since_ms, until_ms = parse_time("since", since, now_ms), parse_time("until", until, now_ms)
    if since_ms is not None and until_ms is not None and since_ms > until_ms:
        raise BadInput(f"since {since!r} is later than until {until!r}")
    return since_ms, until_ms


def parse_selector(text: str) -> Selector:
    check_text(selector=text)
    text, position, needs = text.strip(), 0, []
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            raise BadInput(
                f"selector {text[:80]!r}, at character {position + 1}: "
                "write terms such as app=web, tier!=db, zone in (a,b), canary or !canary, with commas between"
            )
        needs.append(_requirement(term))
        position = term.end()
    return tuple(needs)


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    if term["sign"]:
        return Requirement(term["key"], "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
    if term["set"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(term["key"], "In" if term["set"] == "in" else "NotIn", values)
    return Requirement(term["key"], "Exists")


def parse_search(text: str) -> tuple[str, str]:
    """A namespace, perhaps empty, and a part of a name. Names are pasted as shop/web, deploy/web or shop/Job/web."""
    check_text(search=text)
    *before, part = text.strip().split("/")
    if before and before[-1].lower() in (*_KINDS, "pod", "pods"):
        before.pop()
    if not part or len(before) > 2:
        raise BadInput(f"search {text[:80]!r}: give a part of a name, such as web or shop/web")
    return before[0].lower() if before else "", part


def parse_workload(text: str) -> str:
    """KIND/NAME, with kubectl's spellings of the kind."""
    kind, _, name = text.partition("/")
    if not kind or not name:
        raise BadInput(f"workload {text[:80]!r}: write KIND/NAME, such as deploy/web or Job/backup")
    return f"{_KINDS.get(kind.lower(), kind)}/{name}"


def names_workloads(kind: str) -> bool:
    """Kinds begin with a capital, which no namespace does."""
    return kind.lower() in _KINDS or kind[:1].isupper()
