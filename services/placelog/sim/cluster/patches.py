"""JSON merge patch, and strategic merge patch as far as conditions need it."""

from typing import Any


def merged(old: Any, patch: Any, *, strategic: bool) -> Any:
    """Neither argument is changed; the result shares their untouched parts."""
    if not isinstance(patch, dict):
        return patch
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif strategic and key == "conditions":
            by_type = {condition["type"]: condition for condition in result.get(key) or ()}
            for condition in value:
                by_type[condition["type"]] = merged(by_type.get(condition["type"]), condition, strategic=True)
            result[key] = list(by_type.values())
        else:
            result[key] = merged(result.get(key), value, strategic=strategic)
    return result
