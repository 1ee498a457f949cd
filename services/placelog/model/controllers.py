"""Views of the objects that create pods."""

from typing import Any, Literal

import msgspec

from placelog.model.pod import Owner
from placelog.model.workloads import Selecting

REVISION_LABELS = ("pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash")


class Controller(Selecting, frozen=True, kw_only=True):
    """Before view 4 there is only the selector."""

    replicas: int | None = None  # the pods that it keeps running; None for a DaemonSet
    # The pod template as JSON, with only what admission and scheduling read. Empty while it wants no pod.
    template: str = ""
    owner: Owner | None = None
    digest: str = ""  # of the pod's spec, only if `template` leaves out nothing: no env, probe or the like

    def pod_manifest(self, name: str, uid: str) -> dict[str, Any]:
        """A pod of the template, before admission."""
        body = msgspec.json.decode(self.template, type=dict[str, Any])
        reference = {"kind": self.kind, "name": self.name, "uid": self.uid, "controller": True}
        own = {"name": name, "namespace": self.namespace, "uid": uid, "ownerReferences": [reference]}
        return body | {"metadata": body.get("metadata", {}) | own}


class Deployment(Controller, frozen=True, kw_only=True):
    pass


class ReplicaSet(Controller, frozen=True, kw_only=True):
    pass


class ReplicationController(Controller, frozen=True, kw_only=True):
    pass


class StatefulSet(Controller, frozen=True, kw_only=True):
    parallel: bool = False  # otherwise a pod is created only once those before it are ready
    revision: str = ""  # of the template; an older pod's label has another
    immutable: dict[str, str] = {}  # a digest of each field that the API server lets nobody change


class DaemonSet(Controller, frozen=True, kw_only=True):
    pass


class Job(Controller, frozen=True, kw_only=True):
    retries_left: int = 0  # with `per_index`, the limit for each index
    per_index: bool = False
    on_eviction: Literal["Count", "Ignore", "FailJob", "FailIndex"] = "Count"  # by its podFailurePolicy
    immutable: dict[str, str] = {}  # as a StatefulSet's; of the template, only the images and resources


CONTROLLERS = {
    kind.__name__: kind for kind in (Deployment, ReplicaSet, ReplicationController, StatefulSet, DaemonSet, Job)
}
