"""A small blocking REST client for setting up and inspecting a local cluster."""

import builtins
import http.client
import select
import ssl
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, Self
from urllib.parse import urlencode, urlsplit

import msgspec

from placelog.stack.errors import StackError
from placelog.stack.nodes import ready_condition

Manifest = dict[str, Any]

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_NEW_KIND_WAIT_S = 5


class Access(NamedTuple):
    """How to reach an API server. `authority` is its CA's PEM."""

    url: str
    authority: str
    token: str

    def __repr__(self) -> str:
        return f"Access({self.url})"


class Resource(NamedTuple):
    """A kind of object that the API server serves."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]

    def path(self, namespace: str | None = None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}"


class ApiError(StackError):
    """The API server refused a request. `status` is the HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class KubeClient:
    """Threads may share one client. A `target` is a URL path, or a manifest that names an object."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self._tls = ssl.create_default_context(cadata=access.authority)
        self._idle: list[http.client.HTTPSConnection] = []
        self._kinds: dict[tuple[str, str], Resource] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Any:
        """Send one request. Returns the decoded JSON, or the text of any other reply."""
        headers = {"Authorization": f"Bearer {self.access.token}", "Content-Type": content_type, "Accept": accept}
        connection = self._connection()
        try:
            connection.request(method, path, None if body is None else msgspec.json.encode(body), headers)
            response = connection.getresponse()
            raw = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        is_json = response.getheader("Content-Type", "").startswith("application/json")
        reply = msgspec.json.decode(raw) if is_json else raw.decode(errors="replace")
        if response.status >= 400:
            cause = reply.get("message") if isinstance(reply, dict) else reply
            raise ApiError(response.status, f"{method} {path}: {response.status} {cause}")
        return reply

    def get(self, target: str | Manifest) -> Any:
        return self.request("GET", self.path(target))

    def find(self, target: str | Manifest) -> Any:
        """Like `get`, but None for an object that does not exist."""
        return self._unless_missing("GET", self.path(target))

    def list(self, path: str, **query: str) -> builtins.list[Manifest]:
        """The objects of a collection, such as `list("/api/v1/pods", labelSelector="app=web")`."""
        reply = self.get(f"{path}?{urlencode(query)}" if query else path)
        # Items of a list lack their kind, which they need to serve as targets.
        kind = {"apiVersion": reply["apiVersion"], "kind": reply["kind"].removesuffix("List")}
        return [kind | item for item in reply["items"] or ()]

    def create(self, target: str | Manifest, body: Manifest | None = None) -> Any:
        """`create(manifest)`, or `create(path, body)`."""
        if isinstance(target, str):
            return self.request("POST", target, body)
        return self.request("POST", self._collection(target), target)

    def create_node(self, manifest: Manifest) -> Any:
        """Create a node that is Ready, with the manifest's status and no taints but the manifest's."""
        created = self.create(manifest | {"status": {"conditions": [ready_condition()], **manifest.get("status", {})}})
        # Admission gives every new node the not-ready taint.
        taints = manifest.get("spec", {}).get("taints") or None
        return self.patch(created, {"spec": {"taints": taints}})

    def create_all(self, manifests: Iterable[Manifest], workers: int = 8) -> builtins.list[Manifest]:
        """Create many objects in parallel, so in no fixed order; nodes as by `create_node`."""
        with ThreadPoolExecutor(workers) as pool:
            return [*pool.map(lambda m: self.create_node(m) if m["kind"] == "Node" else self.create(m), manifests)]

    def patch(self, target: str | Manifest, body: object, *, subresource: str = "", kind: str = "merge") -> Any:
        """`kind` is `merge`, `strategic` or `json`."""
        path = self.path(target) + (f"/{subresource}" if subresource else "")
        return self.request("PATCH", path, body, content_type=PATCH_TYPES[kind])

    def delete(self, target: str | Manifest, *, force: bool = False) -> Any:
        """Delete an object, if it exists. With `force`, a bound pod goes without waiting for a kubelet."""
        return self._unless_missing("DELETE", self.path(target), {"gracePeriodSeconds": 0} if force else None)

    def token_for(self, service_account: str, namespace: str = "default", seconds: int = 3600) -> str:
        """Issue a token for a ServiceAccount that exists."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return str(self.create(path, {"spec": {"expirationSeconds": seconds}})["status"]["token"])

    def path(self, target: str | Manifest) -> str:
        return target if isinstance(target, str) else f"{self._collection(target)}/{target['metadata']['name']}"

    def resources(self) -> builtins.list[Resource]:
        """Every kind that the server serves now, custom ones included."""
        return [
            Resource(
                f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/"),
                entry["responseKind"]["kind"],
                entry["resource"],
                entry["scope"] == "Namespaced",
                tuple(entry["verbs"]),
            )
            for root in ("/api", "/apis")
            for group in self.request("GET", root, accept=_DISCOVERY)["items"]
            for version in group["versions"]
            for entry in version.get("resources", ())
        ]

    def _collection(self, manifest: Manifest) -> str:
        key = manifest["apiVersion"], manifest["kind"]
        # A kind is served a moment after its CustomResourceDefinition is created.
        deadline = time.monotonic() + _NEW_KIND_WAIT_S
        while key not in self._kinds:
            self._kinds |= {(resource.api_version, resource.kind): resource for resource in self.resources()}
            if key not in self._kinds:
                if time.monotonic() > deadline:
                    raise ApiError(404, f"The API server has no kind {key[1]} in {key[0]}.")
                time.sleep(0.1)
        return self._kinds[key].path(manifest["metadata"].get("namespace") or "default")

    def _unless_missing(self, method: str, path: str, body: object = None) -> Any:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _connection(self) -> http.client.HTTPSConnection:
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if _is_open(connection):
                    return connection
                connection.close()
        return http.client.HTTPSConnection(urlsplit(self.access.url).netloc, timeout=120, context=self._tls)


def _is_open(connection: http.client.HTTPSConnection) -> bool:
    """An idle connection has something to read only if the server has closed it."""
    if connection.sock is None:
        return False
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return not poller.poll(0)
