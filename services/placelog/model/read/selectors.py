"""Reads label selectors and node selector terms.

An unknown operator is added to `unknown` and matches nothing. Where there is no `unknown`, it is a ViewError.
"""

from collections.abc import Container

from placelog.model.read.wire import Closed, ViewError, printable
from placelog.model.selectors import NodeTerm, Operator, Requirement, Selector, selector_of

_LABEL_OPERATORS: dict[str, Operator] = {
    "In": "In",
    "NotIn": "NotIn",
    "Exists": "Exists",
    "DoesNotExist": "DoesNotExist",
}
_NODE_OPERATORS: dict[str, Operator] = {**_LABEL_OPERATORS, "Gt": "Gt", "Lt": "Lt"}
_FIELD_OPERATORS: dict[str, Operator] = {"In": "In", "NotIn": "NotIn"}


class Expression(Closed, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class LabelSelector(Closed, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Closed, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Closed, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


def check_known(value: str, known: Container[str], path: str, key: str, unknown: set[str] | None) -> bool:
    if value in known:
        return True
    if unknown is None:
        raise ViewError(f"{path}.{key}: unknown value '{printable(value)}'")
    unknown.add(f"{path}.{key}={printable(value)}")
    return False


def _requirements(
    expressions: tuple[Expression, ...], operators: dict[str, Operator], path: str, unknown: set[str] | None
) -> Selector:
    return tuple(
        Requirement(expression.key, operators[expression.operator], expression.values)
        if check_known(expression.operator, operators, path, "operator", unknown)
        else Requirement(expression.key, "In")
        for expression in expressions
    )


def label_selector(wire: LabelSelector | None, path: str, unknown: set[str] | None = None) -> Selector | None:
    if wire is None:
        return None
    expressions = _requirements(wire.match_expressions, _LABEL_OPERATORS, f"{path}.matchExpressions", unknown)
    return selector_of(wire.match_labels) + expressions


def node_term(wire: NodeSelectorTerm, path: str, unknown: set[str] | None) -> NodeTerm:
    for field in wire.match_fields:
        check_known(field.key, ("metadata.name",), path, "matchFields.key", unknown)
    return NodeTerm(
        _requirements(wire.match_expressions, _NODE_OPERATORS, f"{path}.matchExpressions", unknown),
        _requirements(wire.match_fields, _FIELD_OPERATORS, f"{path}.matchFields", unknown),
    )


def node_terms(wire: NodeSelector | None, path: str, unknown: set[str] | None = None) -> tuple[NodeTerm, ...] | None:
    if wire is None:
        return None
    return tuple(node_term(term, f"{path}.nodeSelectorTerms", unknown) for term in wire.node_selector_terms)
