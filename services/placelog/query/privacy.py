"""What a caller who may see only some namespaces is told."""

import re

from placelog.query.port import Visible

# An exception's text can quote any object that the plugin was looking at.
_PLUGIN_FAILURE = re.compile(r"(plugin \S+ failed): .*", re.DOTALL)


def sees(visible: Visible, namespace: str) -> bool:
    return visible is None or namespace in visible


def narrowed(visible: Visible, namespace: str) -> Visible:
    if not namespace:
        return visible
    return [namespace] if sees(visible, namespace) else []


def told(message: str, visible: Visible) -> str:
    """A message about a pod that the caller sees."""
    return message if visible is None else _PLUGIN_FAILURE.sub(r"\1", message)
