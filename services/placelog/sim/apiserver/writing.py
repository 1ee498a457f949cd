"""Creating, changing, binding and deleting objects, with the real server's preconditions and answers."""

import re
import uuid
from datetime import UTC, datetime
from typing import cast

import msgspec

from placelog.model.kinds import Kind, read_view
from placelog.runtime.clock import Clock
from placelog.sim.apiserver.admission import V, admit_pod, check_pod_update
from placelog.sim.apiserver.patches import merged
from placelog.sim.apiserver.resizing import qos_class, resized
from placelog.sim.apiserver.resources import EVENTS, PODS, SERVED, Manifest, Refusal, conflict, invalid, key_of
from placelog.sim.apiserver.store import Store

MAX_EVENTS = 10_000
_SERVER_SET = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_MICRO_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}(Z|[+-]\d\d:\d\d)")


class Writer:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock

    def now(self, later_s: int = 0) -> str:
        return datetime.fromtimestamp(self._clock() // 1000 + later_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def create(self, resource: Kind, namespace: str, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """Takes the manifest over."""
        store = self._store
        metadata = manifest.setdefault("metadata", {})
        if not metadata.get("name") and metadata.get("generateName"):
            metadata["name"] = f"{metadata['generateName']}{store.version + store.undone:05x}"
        if not metadata.get("name"):
            raise invalid("metadata.name: Required value: name or generateName is required")
        key = key_of(resource, namespace, metadata["name"])
        metadata.pop("namespace", None)
        metadata |= {"namespace": key[0]} if key[0] else {}
        # UIDs follow from the order of writes, so that a simulation repeats exactly.
        uid = uuid.uuid5(uuid.NAMESPACE_OID, str(store.version + store.undone))
        metadata |= {"uid": str(uid), "creationTimestamp": self.now()}
        if resource == PODS:
            self._admit(manifest)
        elif resource.kind == "Namespace":
            metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = key[1]
        elif resource == EVENTS:
            _validate_event(manifest)
        if key in store.objects[resource]:  # only after admission, as on the real server
            raise Refusal(409, "AlreadyExists", f'{resource.resource} "{key[1]}" already exists')
        manifest |= {"apiVersion": resource.api_version, "kind": resource.api_kind}
        if dry_run:
            return manifest
        if resource == EVENTS and len(store.objects[EVENTS]) >= MAX_EVENTS:
            store.remove(EVENTS, next(iter(store.objects[EVENTS])))
        return store.put(resource, key, manifest)

    def named(self, kind: type[V], namespace: str = "") -> dict[str, V]:
        stored = self._store.objects[SERVED[kind.__name__]].items()
        own = {name: msgspec.json.encode(body) for (where, name), body in stored if where == namespace}
        return {name: cast(V, read_view(kind.__name__, raw)) for name, raw in own.items()}

    def _admit(self, pod: Manifest) -> None:
        missing, refusal = admit_pod(pod, self)
        for cause in [*(f"no {kind} with name {name} was found" for kind, name in missing.items()), refusal]:
            if cause:
                raise Refusal(403, "Forbidden", cause)
        pod["spec"].setdefault("schedulerName", "default-scheduler")
        pod["status"] = {"phase": "Pending", "qosClass": qos_class(pod["spec"])} | pod.get("status", {})
        if pod["spec"].get("schedulingGates"):
            message = "Scheduling is blocked due to non-empty scheduling gates"
            gated = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated", "message": message}
            pod["status"]["conditions"] = [gated | {"lastTransitionTime": self.now()}]

    def update(self, resource: Kind, key: tuple[str, str], wanted: Manifest, subresource: str = "") -> Manifest:
        old = self._store.get(resource, key)
        given = wanted.get("metadata", {})
        if given.get("resourceVersion") not in (None, "", old["metadata"]["resourceVersion"]):
            cause = "the object has been modified; please apply your changes to the latest version and try again"
            raise conflict(resource.resource, key[1], cause)
        if given.get("uid") not in (None, "", old["metadata"]["uid"]):
            raise invalid(f'{resource.kind} "{key[1]}" is invalid: metadata.uid: field is immutable')
        if subresource == "status":
            return self.replace(resource, key, old | {"status": wanted.get("status", {})})
        if subresource == "resize":
            return self.replace(resource, key, resized(old, wanted))
        if resource == PODS:
            check_pod_update(old["spec"], wanted.get("spec", {}))
        kept = {"status": old["status"]} if "status" in old else {}
        return self.replace(resource, key, {part: value for part, value in wanted.items() if part != "status"} | kept)

    def replace(self, resource: Kind, key: tuple[str, str], wanted: Manifest) -> Manifest:
        """Write anything but what the server sets. A write that changes nothing makes no new version."""
        old = self._store.get(resource, key)
        fixed = {part: old["metadata"].get(part) for part in (*_SERVER_SET, "name", "namespace")}
        metadata = merged(wanted.get("metadata"), fixed, strategic=False)
        new = wanted | {"apiVersion": resource.api_version, "kind": resource.api_kind, "metadata": metadata}
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            return self._store.remove(resource, key)
        return old if new == old else self._store.put(resource, key, new)

    def delete(self, resource: Kind, key: tuple[str, str], options: Manifest) -> Manifest:
        old = self._store.get(resource, key)
        _check_preconditions(resource.kind, old, options.get("preconditions") or {})
        grace_s = 0
        if (
            resource == PODS
            and old["spec"].get("nodeName")
            and old["status"].get("phase") not in ("Succeeded", "Failed")
        ):
            grace_s = options.get("gracePeriodSeconds", old["spec"].get("terminationGracePeriodSeconds", 30))
        if not grace_s and not old["metadata"].get("finalizers"):
            return self._store.remove(resource, key)
        if old["metadata"].get("deletionGracePeriodSeconds", grace_s + 1) <= grace_s:
            return old
        marks = {"deletionTimestamp": self.now(grace_s), "deletionGracePeriodSeconds": grace_s}
        return self._store.put(resource, key, old | {"metadata": old["metadata"] | marks})

    def bind(self, key: tuple[str, str], binding: Manifest, *, dry_run: bool = False) -> Manifest:
        name, given = key[1], binding.get("metadata", {})
        if given.get("name") != name:
            raise Refusal(400, "BadRequest", "name in URL does not match name in Binding object")
        if not (node := binding.get("target", {}).get("name")):
            raise Refusal(500, "", "target.name: Required value")
        pod = self._store.get(PODS, key)
        _check_preconditions("pods", pod, given)
        if pod["metadata"].get("deletionTimestamp"):
            raise conflict("pods/binding", name, f"pod {name} is being deleted, cannot be assigned to a host")
        if bound_to := pod["spec"].get("nodeName"):
            raise conflict("pods/binding", name, f'pod {name} is already assigned to node "{bound_to}"')
        if pod["spec"].get("schedulingGates"):
            raise conflict("pods/binding", name, f"pod {name} has non-empty .spec.schedulingGates")
        if dry_run:
            return pod
        scheduled = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
        change = {
            "metadata": {"annotations": given["annotations"]} if given.get("annotations") else {},
            "spec": {"nodeName": node},
            "status": {"conditions": [scheduled | {"lastTransitionTime": self.now()}]},
        }
        return self._store.put(PODS, key, merged(pod, change, strategic=True))


def _validate_event(event: Manifest) -> None:
    if not _MICRO_TIME.fullmatch(event.get("eventTime") or ""):
        raise Refusal(400 if event.get("eventTime") else 422, "BadRequest", "eventTime needs six decimals")
    for key in ("reportingController", "reportingInstance", "action", "reason", "type"):
        if not event.get(key):
            raise invalid(f"{key}: Required value")
    if len(event.get("note", "").encode()) > 1024:
        raise invalid("message: Invalid value: can have at most 1024 characters")


def _check_preconditions(what: str, manifest: Manifest, preconditions: Manifest) -> None:
    metadata = manifest["metadata"]
    for field, word in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
        if (wanted := preconditions.get(field)) and wanted != metadata[field]:
            cause = f"Precondition failed: {word} in precondition: {wanted}, {word} in object meta: {metadata[field]}"
            raise conflict(what, metadata["name"], cause)
