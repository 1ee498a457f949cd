"""What a caller who may see only some namespaces is told."""

import re

from placelog.model.extenders import Call
from placelog.query.port import Visible

# An error's text can quote any object that the plugin or extender was looking at, and the binder names the claim that
# won a volume. No other recorded message is about anything but its own pod.
_PRIVATE = re.compile(
    r"((?:plugin \S+ failed|extender \S+ failed at \w+)(?=: )|went to another claim(?=, )).*", re.DOTALL
)


def sees(visible: Visible, namespace: str) -> bool:
    return visible is None or namespace in visible


def narrowed(visible: Visible, namespace: str) -> Visible:
    if not namespace:
        return visible
    return [namespace] if sees(visible, namespace) else []


def told(message: str, visible: Visible) -> str:
    """A message about a pod that the caller sees."""
    return message if visible is None else _PRIVATE.sub(r"\1", message)


def answer_told(call: Call, visible: Visible) -> str:
    return "its operators can see why" if call.failed and visible is not None else call.answer
