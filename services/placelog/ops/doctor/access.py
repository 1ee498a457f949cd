"""Checks of the API server: its version, its clock, and what our credentials may do."""

import asyncio
from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec

from placelog.kube.port import Kube, Reply
from placelog.model import versions
from placelog.model.kinds import ALL, WHAT_IF
from placelog.ops.doctor.checks import Check, clock_check
from placelog.ops.rights import Account, Feature, Need, Rule, rules_for
from placelog.runtime.clock import Clock
from placelog.runtime.errors import Unavailable

TIMEOUT_S = 10.0
_LOSSES = {
    "preemption": "no pod can preempt",
    "volumes": "unbound claims cannot be bound",
    "devices": "pods that claim devices cannot be bound",
    "groupStatus": "those PodGroups get no status, and a Volcano Job creates no pods without it",
    "nodeMetrics": "load goes by requests",
    "wholeNodes": "calls to extenders that take whole nodes are slow, or fail",
    "addedVictims": "a victim that one extender adds cannot be sent to the next",
    "resize": "no pod is resized to its default limits",
    "recreate": "no bare pod is recreated with its default limits",
    "gpus": "the handshake for shared GPUs cannot be completed",
}


class Forbidden(Unavailable):
    pass


def checked(kube: Kube, reply: Reply, action: str) -> bytes:
    if reply.status in (200, 201):
        return reply.body
    if reply.status == 403:
        raise Forbidden(f"these credentials may not {action}")
    cause = "it rejected our credentials" if reply.status == 401 else f"HTTP {reply.status}"
    raise Unavailable(f"cannot {action} at {kube.address}: {cause}")


async def _ask(kube: Kube, path: str, action: str, body: object = None) -> dict[str, Any]:
    method, encoded = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
    reply = await kube.request(method, path, body=encoded, timeout_s=TIMEOUT_S)
    try:
        return msgspec.json.decode(checked(kube, reply, action), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Unavailable(f"{kube.address} does not answer as an API server does") from None


async def check_version(kube: Kube) -> Check:
    """Raises Unavailable."""
    version = str((await _ask(kube, "/version", "read the version")).get("gitVersion", ""))
    if (minor := versions.minor_of(version)) is None:
        raise Unavailable(f"{kube.address} does not answer as a Kubernetes 1.x API server does")
    found = f"Kubernetes {version} at {kube.address}"
    if minor > versions.NEWEST:
        effect = "a pod that uses a newer field stays pending unless allowedUnknownKeys names it"
        return Check("kubernetes", "warning", f"{found} is newer than 1.{versions.NEWEST}: {effect}")
    if minor < versions.OLDEST:
        return Check(
            "kubernetes", "warning", f"{found} is older than 1.{versions.OLDEST}, which placelog is tested with"
        )
    return Check("kubernetes", "ok", found)


async def check_identity(kube: Kube, clock: Clock) -> tuple[str, Check]:
    """Who we are, and the server's clock. Reviews are answered, and never stored."""
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    before_ms = clock()
    try:
        answer = await _ask(kube, "/apis/authentication.k8s.io/v1/selfsubjectreviews", "ask who they are", review)
        theirs_ms = int(datetime.fromisoformat(answer["metadata"]["creationTimestamp"]).timestamp() * 1000)
        user = str(answer["status"]["userInfo"]["username"])
    except (Unavailable, KeyError, TypeError, ValueError):
        return "this user", Check("kubernetes.clock", "skipped", "the API server does not answer a SelfSubjectReview")
    return user, clock_check(
        "kubernetes.clock", "the API server's", (theirs_ms, theirs_ms + 1000), (before_ms, clock())
    )


async def check_rights(
    kube: Kube,
    user: str,
    role: Account,
    without: Collection[Feature],
    namespace: str,
    needs: Collection[Need] = (),
    placeholder_namespace: str = "",
) -> list[Check]:
    """One check for each rule that is missing."""
    name, rules = f"rights.{role}", rules_for(role, without, needs)
    places = {"cluster": "", "own": namespace, "placeholders": placeholder_namespace or namespace}
    if not rules:
        return [Check(name, "ok", "it needs none")]
    try:
        denied = await asyncio.gather(*(_denied_verbs(kube, rule, places[rule.scope]) for rule in rules))
    except Unavailable as error:
        return [Check(name, "failed", str(error))]
    checks = []
    for rule, verbs in zip(rules, denied, strict=True):
        if verbs:
            scope = f"in namespace {places[rule.scope]}" if places[rule.scope] else "cluster-wide"
            wanted = f'{{apiGroups: ["{rule.group}"], resources: [{rule.resource}], verbs: [{", ".join(verbs)}]}}'
            message = f"{user} lacks {wanted} {scope}"
            if rule.essential:
                checks.append(Check(name, "failed", message))
            else:
                checks.append(Check(name, "warning", f"{message}, so {_loss(rule)}"))
    return checks or [Check(name, "ok", f"{user} has all it needs")]


def _loss(rule: Rule) -> str:
    if rule.resource == "events":
        return "pods get no Events"
    if any(kind.plural == rule.resource for kind in ALL if kind.needed_by == WHAT_IF):
        return "what-if answers that depend on that kind cannot say yes"
    return _LOSSES.get(rule.feature, "pods that depend on that kind stay pending")


async def _denied_verbs(kube: Kube, rule: Rule, namespace: str) -> list[str]:
    resource, _, subresource = rule.resource.partition("/")
    target = {"group": rule.group, "resource": resource, "subresource": subresource}
    if namespace:
        target["namespace"] = namespace
    denied = []
    for verb in rule.verbs:
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": target | {"verb": verb}},
        }
        answer = await _ask(kube, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "review rights", review)
        if not answer.get("status", {}).get("allowed"):
            denied.append(verb)
    return denied
