"""Which parked pods a change of storage could help. It may wake too many, never too few."""

from collections.abc import Iterator

from placelog.engine import topics
from placelog.engine.cluster import Cluster, Reservation
from placelog.engine.plugins.volume_provisioning import largest_volume
from placelog.engine.plugins.volumes import grouped
from placelog.engine.state import State
from placelog.model.facts import AnyView
from placelog.model.storage import (
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    VolumeAttachment,
)


def storage_changed(state: State, old: AnyView | None, new: AnyView | None) -> None:
    if state.queue.has_listeners(topics.STORAGE):
        state.queue.wake_listeners(_raised(state.cluster, old, new))


def reservation_ended(state: State, reservation: Reservation) -> None:
    for choice in reservation.volumes:
        claim = topics.of_claim(f"{reservation.namespace}/{choice.claim}")
        state.queue.wake_listeners([claim, *_offer(state.cluster, choice.volume)])


def _raised(cluster: Cluster, old: AnyView | None, new: AnyView | None) -> Iterator[str]:
    for view in filter(None, (old, new)):
        if isinstance(view, PersistentVolumeClaim):
            yield topics.of_claim(view.key)
            yield from _offer(cluster, view.volume)
            if cluster.residents.by_claim[view.namespace, view.name] or cluster.nominated:
                yield topics.SLOTS
        elif isinstance(view, PersistentVolume):
            yield from _claims_on(cluster, view)
            yield from _offer(cluster, view.name)
            yield topics.SLOTS
        elif isinstance(view, CSIStorageCapacity):
            if view is new and not _covers(old, view):
                yield topics.of_class(view.storage_class)
        elif isinstance(view, VolumeAttachment):
            if view is old:
                yield topics.SLOTS
        else:
            yield topics.SLOTS if isinstance(view, CSINode) else topics.STORAGE


def _offer(cluster: Cluster, name: str) -> Iterator[str]:
    volume = cluster.objects.get(PersistentVolume, name)
    if volume is not None and volume.available and not volume.claim:
        yield topics.of_class(volume.storage_class)


def _claims_on(cluster: Cluster, volume: PersistentVolume) -> Iterator[str]:
    yield topics.of_claim(volume.claim)
    for claim in grouped(cluster.objects, PersistentVolumeClaim, "volume")[volume.name].values():
        yield topics.of_claim(claim.key)
    for reservation in cluster.reservations.values():
        for choice in reservation.volumes:
            if choice.volume == volume.name:
                yield topics.of_claim(f"{reservation.namespace}/{choice.claim}")


def _covers(old: AnyView | None, new: CSIStorageCapacity) -> bool:
    return (
        isinstance(old, CSIStorageCapacity)
        and (old.storage_class, old.topology) == (new.storage_class, new.topology)
        and largest_volume(old) >= largest_volume(new)
    )
