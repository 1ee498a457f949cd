"""Default limits in placelog's own config format."""

from typing import Any, Literal

from msgspec.structs import replace

from placelog.inputs.config.report import Remarks
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import Shape, record
from placelog.inputs.text import printable
from placelog.model.config import Profile
from placelog.model.limits import DefaultLimit
from placelog.model.quantity import QuantityError, format_amount, to_units

_AMOUNT: Shape = {"anyOf": [{"type": "string"}, {"type": "number"}]}
_AMOUNTS = record(cpu=_AMOUNT, memory=_AMOUNT)
# Outside these, a unit was forgotten or mistaken, and every pod would be left pending or be killed at its start.
_PLAUSIBLE: dict[Literal["cpu", "memory"], tuple[int, int, str]] = {
    "cpu": (1, 64_000, "1m to 64; 500m is half a CPU"),
    "memory": (4 * 2**20, 2**42, "4Mi to 4Ti; write a unit, as in 512Mi"),
}

PROFILE_KEYS: dict[str, Shape] = {
    "defaultLimits": {"description": "Limits for containers that have none. Bare pods may be recreated."} | _AMOUNTS,
    "defaultRequests": {"description": "The request that goes with a default limit. Default: the limit."} | _AMOUNTS,
}


def apply(profile: Profile, keys: dict[str, Cursor], remarks: Remarks) -> Profile:
    defaults = []
    for resource, (least, most, hint) in _PLAUSIBLE.items():
        limit_at, request_at = keys["defaultLimits"][resource], keys["defaultRequests"][resource]
        request = _amount(resource, request_at) if request_at.present else None
        if not limit_at.present:
            if request is not None:
                remarks.note(request_at, f"has no effect without defaultLimits.{resource}")
            continue
        limit = _amount(resource, limit_at)
        for at, amount in ((limit_at, limit), (request_at, request or least)):
            if not least <= amount <= most:
                raise at.error(f"{printable(str(at.value), 40)} is not from {hint}")
        if request is not None and request > limit:
            raise request_at.error(f"must not be above the default limit of {format_amount(resource, limit)}")
        defaults.append(DefaultLimit(resource, limit, request))
    if defaults:
        remarks.local.default_limits = True
    return replace(profile, default_limits=tuple(defaults))


def own_format(profile: Profile) -> dict[str, Any]:
    """The keys that `apply` reads back as this profile's defaults."""
    limits, requests = {}, {}
    for default in profile.default_limits:
        limits[default.resource] = format_amount(default.resource, default.limit)
        if default.request is not None:
            requests[default.resource] = format_amount(default.resource, default.request)
    return {key: amounts for key, amounts in (("defaultLimits", limits), ("defaultRequests", requests)) if amounts}


def _amount(resource: str, at: Cursor) -> int:
    try:
        return to_units(resource, at.value)
    except QuantityError as error:
        raise at.error(str(error)) from None
