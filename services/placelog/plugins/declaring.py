"""The decorators that make a function a plugin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from placelog.plugins.views import Node, Nodes, Pod

_MAX_REASON_LENGTH = 200

_NodeFilter: TypeAlias = Callable[Concatenate[Pod, Node, ...], bool]
_NodeScore: TypeAlias = Callable[Concatenate[Pod, Node, ...], float]
_ColumnFilter: TypeAlias = Callable[Concatenate[Pod, Nodes, ...], NDArray[np.bool_] | bool]
_ColumnScore: TypeAlias = Callable[Concatenate[Pod, Nodes, ...], NDArray[np.number[Any]] | float]


@dataclass(frozen=True)
class Plugin:
    """What the decorators return. Name it in a config, or give it to `placelog.testing`."""

    _function: Callable[..., Any]
    _kind: Literal["filter", "score"]
    _by_column: bool
    _version: str
    _reason: str = ""


def node_filter(reason: str, *, version: str = "1") -> Callable[[_NodeFilter], Plugin]:
    """The function says whether the pod may go to a node. `reason` follows a count: "3 node(s) were too far"."""
    _check(reason, version)
    return lambda function: Plugin(function, "filter", False, version, reason)


def column_filter(reason: str, *, version: str = "1") -> Callable[[_ColumnFilter], Plugin]:
    """As `node_filter`, for all nodes in one call."""
    _check(reason, version)
    return lambda function: Plugin(function, "filter", True, version, reason)


def node_score(*, version: str = "1") -> Callable[[_NodeScore], Plugin]:
    """The function rates a feasible node from 0 to 100, the best."""
    _check("score", version)
    return lambda function: Plugin(function, "score", False, version)


def column_score(*, version: str = "1") -> Callable[[_ColumnScore], Plugin]:
    """As `node_score`, for all feasible nodes in one call."""
    _check("score", version)
    return lambda function: Plugin(function, "score", True, version)


def _check(reason: object, version: object) -> None:
    for what, text in (("a filter's reason", reason), ("a plugin's version", version)):
        if not isinstance(text, str) or not text.isprintable() or not 0 < len(text) <= _MAX_REASON_LENGTH:
            raise TypeError(f"{what} must be one line of text, of at most {_MAX_REASON_LENGTH} characters")
