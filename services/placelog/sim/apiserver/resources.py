"""The kinds that the simulated server has, the paths that name them, and its refusals."""

from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from placelog.model.kinds import BY_KIND, Kind

Manifest: TypeAlias = dict[str, Any]


class Refusal(Exception):
    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason

    def status(self) -> Manifest:
        head = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
        return head | {"message": str(self), "reason": self.reason, "code": self.code}


def conflict(what: str, name: str, cause: str) -> Refusal:
    return Refusal(409, "Conflict", f'Operation cannot be fulfilled on {what} "{name}": {cause}')


def invalid(cause: str) -> Refusal:
    return Refusal(422, "Invalid", cause)


def no_such_path() -> Refusal:
    return Refusal(404, "NotFound", "the server could not find the requested resource")


# Those that scheduling reads, and those that placelog writes.
SERVED: dict[str, Kind] = BY_KIND | {
    each.kind: each
    for each in (
        Kind("Event", "events.k8s.io", "v1", "events"),
        Kind("Lease", "coordination.k8s.io", "v1", "leases"),
        Kind("ConfigMap", "", "v1", "configmaps"),
        Kind("Secret", "", "v1", "secrets"),
    )
}
PODS, EVENTS = SERVED["Pod"], SERVED["Event"]


def key_of(resource: Kind, namespace: str, name: str) -> tuple[str, str]:
    return (namespace or "default") if resource.namespaced else "", name


class Target(NamedTuple):
    resource: Kind
    namespace: str
    name: str
    subresource: str


def parse_path(path: str, resources: dict[tuple[str, str], Kind]) -> Target:
    """`resources` is keyed by API version and plural."""
    root, *parts = (unquote(part) for part in path.strip("/").split("/"))
    version_parts = 1 if root == "api" else 2
    api_version, parts = "/".join(parts[:version_parts]), parts[version_parts:]
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces":
        namespace, parts = parts[1], parts[2:]
    if root not in ("api", "apis") or not 1 <= len(parts) <= 3 or (api_version, parts[0]) not in resources:
        raise no_such_path()
    resource = resources[api_version, parts[0]]
    if namespace and not resource.namespaced:
        raise no_such_path()
    name, subresource = [*parts[1:], "", ""][:2]
    return Target(resource, namespace, name, subresource)
