"""Answering an AdmissionReview. Every pod is allowed; ours may get a patch."""

import base64
import logging

import msgspec

from placelog.model.config import Config, Profile
from placelog.model.limits import RECREATED_NOTE, Manifest, changed_resources, changes_for, describe
from placelog.model.pod import DEFAULTED_ANNOTATION

logger = logging.getLogger("placelog.webhook")

MAX_CONTAINERS = 1000
_DEFAULT_SCHEDULER = "default-scheduler"
_PREFIX = "At admission: "
_LONGEST_NOTE = 2000


def answer(request: Manifest, config: Config, own_namespace: str, *, opted_in: bool) -> Manifest:
    """It has no side effects, so a dry run gets the same answer."""
    response = {"uid": request["uid"], "allowed": True}
    try:
        patch = _patch(request, config, opted_in) if _is_new_pod(request, own_namespace) else []
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        # Validation comes after us, and tells the user more. The error's words could quote the pod.
        logger.warning("Left a malformed pod unchanged (%s)", type(error).__name__)
        patch = []
    if patch:
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(patch)).decode()}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _is_new_pod(request: Manifest, own_namespace: str) -> bool:
    resource = request["resource"]
    return (
        (request["operation"], resource.get("group", ""), resource["resource"]) == ("CREATE", "", "pods")
        and not request.get("subResource")
        and request["namespace"] not in ("kube-system", own_namespace)
    )


def _patch(request: Manifest, config: Config, opted_in: bool) -> list[Manifest]:
    pod = request["object"]
    spec = pod["spec"]
    if spec.get("nodeName") or len(spec["containers"]) + len(spec.get("initContainers") or ()) > MAX_CONTAINERS:
        return []
    annotations = pod["metadata"].get("annotations") or {}
    if annotations.get(DEFAULTED_ANNOTATION, "").startswith(RECREATED_NOTE):
        return []  # it has its limits, or was refused with them and must now come back without
    scheduler = spec.get("schedulerName") or _DEFAULT_SCHEDULER
    profile = _profile(config, request["namespace"], scheduler, opted_in)
    if profile is None:
        return []
    patch, said = [], []
    if profile.scheduler_name != scheduler:
        patch.append(_add("/spec/schedulerName", profile.scheduler_name))
        said.append(f"schedulerName set to {profile.scheduler_name}")
    if changes := changes_for(spec, profile.default_limits):
        changed = changed_resources(spec, changes)
        patch += [_add(f"/spec/{group}/{place}/resources", resources) for (group, place), resources in changed.items()]
        said.append(describe(changes))
    return [*patch, _annotation(annotations, said)] if patch else []


def _profile(config: Config, namespace: str, scheduler: str, opted_in: bool) -> Profile | None:
    serving = [one for one in config.profiles if not one.namespaces or namespace in one.namespaces]
    named = next((one for one in serving if one.scheduler_name == scheduler), None)
    return named or (serving[0] if serving and opted_in and scheduler == _DEFAULT_SCHEDULER else None)


def _annotation(annotations: dict[str, str], said: list[str]) -> Manifest:
    """We are called again when a later webhook adds a container, so an earlier note is added to."""
    earlier = annotations.get(DEFAULTED_ANNOTATION, "")
    parts = earlier.removeprefix(_PREFIX).split("; ") if earlier.startswith(_PREFIX) else []
    note = (_PREFIX + "; ".join(dict.fromkeys(parts + said)))[:_LONGEST_NOTE]
    if not annotations:
        return _add("/metadata/annotations", {DEFAULTED_ANNOTATION: note})
    return _add(f"/metadata/annotations/{DEFAULTED_ANNOTATION.replace('/', '~1')}", note)


def _add(path: str, value: object) -> Manifest:
    return {"op": "add", "path": path, "value": value}
