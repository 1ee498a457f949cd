"""Who last wrote a field, from metadata.managedFields."""

from msgspec import Raw, field

from placelog.model.read.wire import Wire, printable


class _Metadata(Wire, frozen=True):
    labels: dict[str, Raw] = field(name="f:labels", default_factory=dict)


class _Status(Wire, frozen=True):
    allocatable: Wire | None = field(name="f:allocatable", default=None)


class _Fields(Wire, frozen=True):
    metadata: _Metadata | None = field(name="f:metadata", default=None)
    spec: dict[str, Raw] = field(name="f:spec", default_factory=dict)
    status: _Status | None = field(name="f:status", default=None)


class ManagedFields(Wire, frozen=True):
    manager: str = ""
    time: str = ""
    fields_v1: _Fields | None = None


def managers(entries: tuple[ManagedFields, ...], spec_keys: tuple[str, ...]) -> dict[str, str]:
    """By `label:KEY`, `allocatable` and each of `spec_keys`. A field that was removed has none."""
    found: dict[str, str] = {}
    for entry in sorted(entries, key=lambda entry: entry.time):
        if fields := entry.fields_v1:
            parts = [f"label:{key[2:]}" for key in fields.metadata.labels if key != "."] if fields.metadata else []
            parts += [key for key in spec_keys if f"f:{key}" in fields.spec]
            parts += ["allocatable"] if fields.status and fields.status.allocatable else []
            found |= dict.fromkeys(parts, printable(entry.manager))
    return dict(sorted(found.items()))
