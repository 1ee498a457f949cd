"""Small pieces of English."""

import re
from collections.abc import Sequence

from placelog.model.selectors import Requirement, Selector

_BYTES = ("memory", "ephemeral-storage", "hugepages-")
_SIZES = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))
_HEADING = re.compile(r"0/\d+ nodes are available: ")
_PREEMPTION = re.compile(r" (?:no new claims to deallocate, |still not schedulable, )?preemption: ")
_NODE_COUNT = re.compile(r"(^|, )\d+ ")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    """Such as "a, b, c and 4 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def is_bytes(resource: str) -> bool:
    return resource.startswith(_BYTES)


def number_of(resource: str, amount: int, *, up: bool = False) -> str:
    """Such as 2.5 or 7.31Gi. Needs are rounded up and room down, so that a shortfall never looks like a fit."""
    suffix, size, digits = "", 1000 if resource == "cpu" else 1, 3
    if is_bytes(resource):
        suffix, size, digits = next(((name, unit, 2) for name, unit in _SIZES if amount >= unit), ("", 1, 0))
    scaled = amount * 10**digits
    whole, part = divmod(-(-scaled // size) if up else scaled // size, 10**digits)
    return f"{whole}.{part:0{digits}}".rstrip("0").rstrip(".") + suffix


def amount_of(resource: str, amount: int, *, up: bool = False) -> str:
    return f"{number_of(resource, amount, up=up)} {'CPU' if resource == 'cpu' else resource}"


def selector(needs: Selector | None) -> str:
    """As kubectl -l writes it."""
    return "no pods" if needs is None else ",".join(map(_requirement, needs)) or "any labels"


def _requirement(need: Requirement) -> str:
    if need.op in ("Exists", "DoesNotExist"):
        return need.key if need.op == "Exists" else f"!{need.key}"
    if len(need.values) == 1:
        return need.key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[need.op] + need.values[0]
    return f"{need.key} {need.op.lower()} ({','.join(need.values)})"


def parts(message: str) -> tuple[str, str]:
    """kube-scheduler's message as its cause and what it says of preemption."""
    cause, *rest = _PREEMPTION.split(message, 1)
    return cause, "".join(rest)


def gist(message: str) -> str:
    """kube-scheduler's message without its heading and its part about preemption."""
    return _HEADING.sub("", parts(message)[0]).removesuffix(".")


def cause(message: str) -> str:
    """The gist without its node counts, so that it is the same for pods that wait for the same reasons."""
    head, marker, reasons = gist(message).rpartition("For the next, ")
    if not _NODE_COUNT.match(reasons):
        return head + marker + reasons
    return head + marker + ", ".join(sorted(_NODE_COUNT.split(reasons)[2::2]))
