"""Who a bearer token belongs to and what it may see, as the Kubernetes API server judges. Any doubt is a refusal."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct, json

from placelog.api.errors import Refusal
from placelog.api.limits import MAX_NAMESPACES, MAX_TOKEN_CHARS
from placelog.kube.port import Kube
from placelog.runtime.errors import Unavailable

logger = logging.getLogger("placelog.api")

T = TypeVar("T")

TRUSTED_FOR_S = 30.0
_MOST_REMEMBERED = 1024
_MOST_UNDER_WAY = 64
_REVIEWS_AT_ONCE = 8  # for each caller
_REVIEW_TIMEOUT_S = 10.0
_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


class Access(Struct, frozen=True):
    """What the caller may see."""

    user: str  # empty where no token is asked for
    namespaces: frozenset[str] | None  # those whose pods it may list; null for all
    nodes: bool  # whether it may list nodes

    def need_nodes(self) -> None:
        if not self.nodes:
            raise Refusal(403, f"this answer describes nodes, and {self.user} may not list nodes")

    def need_everything(self) -> None:
        if self.namespaces is not None:
            raise Refusal(403, f"this answer covers all namespaces, and {self.user} may not list pods in all of them")


EVERYTHING = Access("", None, True)


class _User(Struct, frozen=True):
    username: str = ""
    uid: str = ""
    groups: list[str] = []
    extra: dict[str, list[str]] = {}


class _Status(Struct, frozen=True):
    authenticated: bool = False
    user: _User = _User()
    allowed: bool = False


class _Review(Struct, frozen=True):
    status: _Status


class _Name(Struct, frozen=True):
    name: str


class _Named(Struct, frozen=True):
    metadata: _Name


class _List(Struct, frozen=True):
    items: list[_Named]


class _Recent(Generic[T]):
    """Results are kept briefly, and callers of one key share one look-up. A failure is not kept."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._known: dict[Hashable, tuple[float, T]] = {}
        self._under_way: dict[Hashable, asyncio.Task[T]] = {}

    async def get(self, key: Hashable, look_up: Callable[[], Awaitable[T]]) -> T:
        if key in self._known and self._clock() < self._known[key][0]:
            return self._known[key][1]
        if key not in self._under_way:
            if len(self._under_way) >= _MOST_UNDER_WAY:
                raise Refusal(429, "too many tokens are being checked at once; try again")
            self._under_way[key] = asyncio.create_task(self._fill(key, look_up))
        return await asyncio.shield(self._under_way[key])

    async def _fill(self, key: Hashable, look_up: Callable[[], Awaitable[T]]) -> T:
        expiry = self._clock() + TRUSTED_FOR_S
        try:
            result = await look_up()
        finally:
            del self._under_way[key]
        self._known.pop(key, None)
        self._known[key] = expiry, result
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        return result


class Reviewer:
    def __init__(self, kube: Kube, clock: Callable[[], float] = time.monotonic) -> None:
        self._kube = kube
        self._callers = _Recent[tuple[_User, Access]](clock)
        self._named = _Recent[bool](clock)
        self._reported = ""

    async def access(self, authorization: str, namespace: str = "") -> Access:
        """`namespace` is the one that the request names. Whether it exists makes no difference to a refusal."""
        scheme, _, token = authorization.partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            raise Refusal(401, "send a Kubernetes token, in the header Authorization: Bearer TOKEN")
        if len(token) > MAX_TOKEN_CHARS or not (token.isascii() and token.isprintable()):
            raise Refusal(401, f"a token is ASCII text of at most {MAX_TOKEN_CHARS} characters")
        key = hashlib.sha256(token.encode()).digest()
        user, access = await self._callers.get(key, lambda: self._review(token))
        if access.namespaces is None or namespace in access.namespaces or (access.namespaces and not namespace):
            return access
        if not namespace:
            raise Refusal(403, f"found no namespace in which {access.user} may list pods; name one if there is")
        # It may be newer than the list, or beyond its limit.
        if len(namespace) > 63 or not await self._named.get((key, namespace), lambda: self._may(user, namespace)):
            raise Refusal(403, f"{access.user} may not list pods in namespace {namespace[:63]!r}")
        return Access(access.user, access.namespaces | {namespace}, access.nodes)

    async def _review(self, token: str) -> tuple[_User, Access]:
        status = (await self._ask(_TOKEN_REVIEWS, {"token": token}, _Review)).status
        user = status.user
        if not status.authenticated or not user.username:
            raise Refusal(401, "the Kubernetes API server does not accept this token; it may have expired")
        nodes = await self._may(user, "", "nodes")
        return user, Access(user.username, None if await self._may(user, "") else await self._namespaces(user), nodes)

    async def _namespaces(self, user: _User) -> frozenset[str]:
        """Kubernetes cannot list where a user has a right, so each namespace is asked about."""
        names = [item.metadata.name for item in (await self._ask("/api/v1/namespaces", None, _List)).items]
        allowed: set[str] = set()
        for start in range(0, min(len(names), MAX_NAMESPACES), _REVIEWS_AT_ONCE):
            batch = names[start : start + _REVIEWS_AT_ONCE]
            verdicts = await asyncio.gather(*(self._may(user, name) for name in batch))
            allowed.update(name for name, verdict in zip(batch, verdicts, strict=True) if verdict)
        return frozenset(allowed)

    async def _may(self, user: _User, namespace: str, resource: str = "pods") -> bool:
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        what = {"verb": "list", "group": "", "version": "v1", "resource": resource, "namespace": namespace}
        return (await self._ask(_ACCESS_REVIEWS, who | {"resourceAttributes": what}, _Review)).status.allowed

    async def _ask(self, path: str, spec: dict[str, Any] | None, shape: type[T]) -> T:
        verb, resource = "list" if spec is None else "create", path.rpartition("/")[2]
        try:
            if spec is None:
                query = {"limit": str(MAX_NAMESPACES)}
                reply = await self._kube.request("GET", path, query=query, timeout_s=_REVIEW_TIMEOUT_S)
            else:
                body = json.encode({"spec": spec})
                reply = await self._kube.request("POST", path, body=body, timeout_s=_REVIEW_TIMEOUT_S)
            if reply.status in (200, 201):
                return json.decode(reply.body, type=shape)
            denied = reply.status in (401, 403)
            cause = f"placelog may not {verb} {resource}" if denied else f"{resource}: HTTP {reply.status}"
            detail = cause
        except (Unavailable, msgspec.DecodeError) as error:
            cause, detail = "the Kubernetes API server does not answer", str(error)
        if detail != self._reported:
            self._reported = detail
            logger.warning("Cannot check tokens: %s", detail)
        raise Refusal(503, f"cannot check the token: {cause}")
