"""Following each pod that a user made through its deletion and recreation, by a serial number that it carries."""

import base64
import json

from placelog.model.pod import DEFAULTED_ANNOTATION
from tests.simulation.fitting import annotations, name, node_of, serial_of

LOST = "no pod is lost by recreation"
DOUBLED = "no pod is doubled by recreation"
SUITED = "only a bare, unbound pod is recreated, and only once"


class Recreations:
    def __init__(self, world):
        self._world = world
        self.wanted = {}  # by serial, until the pod is bound or its user deletes it: the manifest
        self._created, self._deleted = {}, {}
        self._optional = set()  # they may come back or not: another pod took the name, or etcd was restored
        self._upsets, self._upsets_at_start = 0, {}

    def binder_upset(self):
        """Kubernetes does not record who deleted a pod, so a binder that missed something cannot tell."""
        self._upsets += 1

    def user_created(self, pod):
        for serial in [serial for serial, other in self.wanted.items() if name(other) == name(pod)]:
            del self.wanted[serial]
            self._optional.add(serial)
        self._created[serial_of(pod)] = pod
        if not node_of(pod):
            self.wanted[serial_of(pod)] = pod

    def ended(self, pod):
        """It was bound, evicted, or deleted by its user."""
        self.wanted.pop(serial_of(pod), None)

    def rehearsed(self, pod):
        self._upsets_at_start.setdefault(serial_of(pod), self._upsets)

    def deleted(self, pod):
        controlled = any(owner.get("controller") for owner in pod["metadata"].get("ownerReferences", ()))
        if controlled or node_of(pod) or DEFAULTED_ANNOTATION in annotations(pod):
            self._world.fail(SUITED, f"{name(pod)} was deleted")
        self._deleted[serial_of(pod)] = pod
        self.check_none_is_lost()

    def created(self, pod):
        world, serial = self._world, serial_of(pod)
        world.happened("recreated by us" if serial in self.wanted else "came back", name(pod))
        upset = self._upsets != self._upsets_at_start.get(serial, self._upsets)
        if serial not in self._created or _essence(pod) != _essence(self._created[serial]):
            world.fail(LOST, f"{name(pod)} came back changed")
        elif serial in self.wanted and not annotations(self._deleted[serial]).items() <= annotations(pod).items():
            world.fail(LOST, f"{name(pod)} came back without its latest annotations")
        elif serial not in self.wanted and serial not in self._optional and not upset:
            world.fail(DOUBLED, f"{name(pod)} came back after its user deleted it, though nothing upset a binder")

    def missing(self):
        return sorted(self.wanted.keys() - set(map(serial_of, self._world.cluster.objects("Pod"))))

    def check_none_is_lost(self):
        secrets = self._world.cluster.objects("Secret")
        copied = {serial_of(json.loads(base64.b64decode(secret["data"]["pod.json"]))) for secret in secrets}
        for serial in self.missing():
            if serial not in copied:
                self._world.fail(LOST, f"{name(self.wanted[serial])} is gone, and no Secret holds it")

    def etcd_restored(self):
        """A binder may go on to delete a pod whose copy the restore has taken."""
        self._optional |= self._upsets_at_start.keys()
        unbound = [pod for pod in self._world.cluster.objects("Pod") if not node_of(pod) and serial_of(pod)]
        self.wanted = {serial_of(pod): pod for pod in unbound if serial_of(pod) not in self._optional}


def _essence(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    containers = [each | {"resources": None} for each in spec["containers"] + spec.get("initContainers", [])]
    return metadata["name"], metadata.get("labels"), spec.get("priority", 0), spec.get("affinity"), containers
