"""A disk attaches to one node at a time. No scheduler knows that, so it may place a pod that can never start."""

import re

from placelog.engine import State
from placelog.model.pod import Pod
from placelog.model.storage import CSIDriver, PersistentVolume, PersistentVolumeClaim, StorageClass

# Where the CSIDriver is not at hand. A provisioner with a slash is no CSI driver.
_ATTACHES_NOTHING = re.compile(r"nfs|efs|smb|file|cephfs|hostpath|^(?!kubernetes\.io/(aws-ebs|gce-pd|azure-disk)$).*/")


def _claims(pod: Pod) -> list[tuple[str, str]]:
    return [(pod.namespace, use.claim) for use in pod.spec.claims if not use.ephemeral]


def multi_attach(state: State, pod: Pod, node: str) -> str:
    """Why the pod could not start on this node while the others stay where they are; empty if it could."""
    for namespace, name in _claims(pod):
        users = state.cluster.residents.by(_claims)[namespace, name].values()
        elsewhere = [one for one in users if one.uid != pod.uid and one.node != node and not one.terminating]
        if elsewhere and _is_a_disk(state, state.cluster.objects.get(PersistentVolumeClaim, name, namespace)):
            other = min(elsewhere, key=lambda one: one.name)
            return f"its ReadWriteOnce claim {name} is attached to {other.node}, for {other.name}"
    return ""


def _is_a_disk(state: State, claim: PersistentVolumeClaim | None) -> bool:
    if claim is None:
        return False
    objects = state.cluster.objects
    volume, made_by = objects.get(PersistentVolume, claim.volume), objects.get(StorageClass, claim.storage_class)
    driver = (volume and volume.driver) or (made_by.provisioner if made_by else "")
    if not driver or {"ReadWriteMany", "ReadOnlyMany"} & set((volume or claim).access_modes):
        return False
    known = objects.get(CSIDriver, driver)
    return not known.skips_attach if known else not _ATTACHES_NOTHING.search(driver)
