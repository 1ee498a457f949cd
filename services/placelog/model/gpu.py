"""Shared GPUs: a node's devices, what a pod needs of them, and what it was given."""

from placelog.model.base import Record, Settings


class GpuSharing(Settings, frozen=True):
    pass


class Gpu(Record, frozen=True):
    id: str


class GpuNeed(Record, frozen=True):
    count: int = 1


class GpuShare(Record, frozen=True):
    id: str
