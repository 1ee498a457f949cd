"""Reads the volume sources that pods and PersistentVolumes share."""

from collections.abc import Iterator

from msgspec import field

from placelog.model.pod import ClaimUse, InlineDisk, LocalVolume
from placelog.model.read.wire import Wire


class _Disk(Wire, frozen=True):
    """The fields of every kind of disk; each kind sets its own."""

    pd_name: str = ""
    volume_id: str = field(name="volumeID", default="")
    iqn: str = ""
    disk_name: str = ""
    pool: str = ""
    image: str = ""
    monitors: tuple[str, ...] = ()
    read_only: bool = False


class DiskSources(Wire, frozen=True):
    gce_persistent_disk: _Disk | None = None
    aws_elastic_block_store: _Disk | None = None
    iscsi: _Disk | None = None
    rbd: _Disk | None = None
    azure_disk: _Disk | None = None
    cinder: _Disk | None = None
    portworx_volume: _Disk | None = None

    def disk(self) -> InlineDisk | None:
        if disk := self.gce_persistent_disk:
            return InlineDisk("gcePersistentDisk", disk.pd_name, disk.read_only)
        if disk := self.aws_elastic_block_store:
            return InlineDisk("awsElasticBlockStore", disk.volume_id, disk.read_only)
        if disk := self.iscsi:
            return InlineDisk("iscsi", disk.iqn, disk.read_only)
        if disk := self.rbd:
            return InlineDisk("rbd", f"{disk.pool or 'rbd'}/{disk.image}", disk.read_only, disk.monitors)
        if disk := self.azure_disk:
            return InlineDisk("azureDisk", disk.disk_name, disk.read_only)
        if disk := self.cinder:
            return InlineDisk("cinder", disk.volume_id, disk.read_only)
        if disk := self.portworx_volume:
            return InlineDisk("portworxVolume", disk.volume_id, disk.read_only)
        return None


class _ClaimSource(Wire, frozen=True):
    claim_name: str = ""


class _ImageSource(Wire, frozen=True):
    reference: str = ""


class _EmptyDir(Wire, frozen=True):
    medium: str = ""


class PodVolume(DiskSources, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: Wire | None = None
    image: _ImageSource | None = None
    empty_dir: _EmptyDir | None = None
    host_path: Wire | None = None


def local_data(volumes: tuple[PodVolume, ...]) -> Iterator[LocalVolume]:
    for volume in volumes:
        if volume.empty_dir is not None:
            yield LocalVolume(volume.name, "memory" if volume.empty_dir.medium == "Memory" else "emptyDir")
        elif volume.host_path is not None:
            yield LocalVolume(volume.name, "hostPath")


def claims(volumes: tuple[PodVolume, ...], pod_name: str) -> Iterator[ClaimUse]:
    for volume in volumes:
        if volume.persistent_volume_claim is not None:
            yield ClaimUse(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral is not None:
            yield ClaimUse(f"{pod_name}-{volume.name}", ephemeral=True)
