"""The RBAC rules that each service needs. `placelog doctor` checks them, and the chart grants exactly these."""

from collections.abc import Collection
from typing import Literal, NamedTuple, TypeAlias

from placelog.kube.kinds import ALL
from placelog.model.facts import Role

# Always needed; or needed only for leader election, to evict victims, or to bind a pod's claims.
Feature: TypeAlias = Literal["", "election", "preemption", "volumes"]
Account: TypeAlias = Role | Literal["api"]


class Rule(NamedTuple):
    group: str  # empty for the core group
    resource: str  # such as pods or pods/binding
    verbs: tuple[str, ...]
    feature: Feature = ""
    essential: bool = True  # without it the service cannot work at all; otherwise only some pods are affected

    @property
    def in_lease_namespace(self) -> bool:
        """Every other rule is needed in all namespaces."""
        return self.feature == "election"


_LEASES = Rule("coordination.k8s.io", "leases", ("get", "create", "update"), "election")

RIGHTS: dict[Account, tuple[Rule, ...]] = {
    "watcher": (*(Rule(kind.group, kind.plural, ("list", "watch"), essential=kind.required) for kind in ALL), _LEASES),
    "decider": (_LEASES,),
    "binder": (
        Rule("", "pods", ("get",)),
        Rule("", "pods/binding", ("create",)),
        Rule("", "pods/status", ("patch",)),
        Rule("events.k8s.io", "events", ("create",), essential=False),
        Rule("", "pods", ("delete",), "preemption", essential=False),
        Rule("", "persistentvolumes", ("get", "patch"), "volumes", essential=False),
        Rule("", "persistentvolumeclaims", ("get", "patch"), "volumes", essential=False),
        Rule("", "nodes", ("get",), "volumes", essential=False),
        _LEASES,
    ),
    # Only where it asks callers for tokens.
    "api": (
        Rule("authentication.k8s.io", "tokenreviews", ("create",)),
        Rule("authorization.k8s.io", "subjectaccessreviews", ("create",)),
        Rule("", "namespaces", ("list",)),
    ),
}


def rules_for(role: Account, without: Collection[Feature] = ()) -> list[Rule]:
    return [rule for rule in RIGHTS[role] if rule.feature not in without]


def grants(role: Account, without: Collection[Feature] = ()) -> set[tuple[str, str, str]]:
    """As (group, resource, verb), for comparing with a Role's rules however those are grouped."""
    return {(rule.group, rule.resource, verb) for rule in rules_for(role, without) for verb in rule.verbs}
