"""Finds the objects in manifests, dumps, simulator exports and traces."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from placelog.inputs.documents import Cursor, Source, parse_documents
from placelog.inputs.shapes import (
    NAME,
    TEXT,
    check,
    describe,
    integer,
    list_of,
    map_of,
    name_fault,
    open_record,
    unknown,
)
from placelog.inputs.text import STDIN, printable, read_text, source_name
from placelog.model.kinds import view_kind
from placelog.model.moment import ClusterMoment
from placelog.model.workload_kinds import WorkloadKind
from placelog.runtime.errors import BadInput
from placelog.sim.importers import cluster_info, device_versions, kustomize
from placelog.sim.importers.custom.autoscalers import Autoscaler
from placelog.sim.importers.custom.objects import Custom
from placelog.sim.importers.kinds import CLUSTER_SCOPED, KINDS, check_object
from placelog.sim.importers.manifest import Manifest, made, private_copy
from placelog.sim.importers.recorded import is_moment, read_moment
from placelog.sim.openb import openb_header, read_openb

# What a request holds in place of an object that its sender could not read, and that may hold secrets.
UNREAD = {"apiVersion": "placelog.io/v1alpha1", "kind": "Unread"}
# What its sender noted as it read, and counted of the objects that it left out.
REMARKS = UNREAD | {"kind": "Remarks"}

_SUFFIXES = (".yaml", ".yml", ".json", ".csv")
_EXPORT_KINDS = {
    "namespaces": "Namespace",
    "priorityClasses": "PriorityClass",
    "storageClasses": "StorageClass",
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "nodes": "Node",
    "pods": "Pod",
}
_KIND_BY_LOWER = {kind.lower(): kind for kind in KINDS}


@dataclass
class Inventory:
    """Objects by kind and key, in the order they were met."""

    objects: dict[tuple[str, str], Manifest] = field(default_factory=dict)
    passed_over: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    scheduler_config: Cursor | None = None
    moment: ClusterMoment | None = None
    replaced: list[Manifest] = field(default_factory=list)
    first: dict[tuple[str, str], Manifest] = field(default_factory=dict)  # definition, of those that were replaced
    share_gpus: bool = False  # whether made-up nodes and pods are written for the GPU-sharing device plugin
    unread: list[str] = field(default_factory=list)  # a sentence for each thing passed over that could change an answer
    custom: dict[tuple[str, str, str], Custom] = field(default_factory=dict)  # by group, kind and key; see `expand`
    workload_kinds: tuple[WorkloadKind, ...] = ()  # the config's
    autoscalers: list[Autoscaler] = field(default_factory=list)
    lists: Counter[str] = field(default_factory=Counter)  # by the kind of their items
    namespace: str = "default"  # of the objects that name none
    unrecorded: Counter[str] = field(default_factory=Counter)  # the new `custom` objects, by NAMESPACE/RESOURCE

    def of(self, *kinds: str) -> list[Manifest]:
        return [manifest for manifest in self.objects.values() if manifest.kind in kinds]

    def find(self, kind: str, name: str, namespace: str = "") -> Manifest | None:
        return self.objects.get((kind, f"{namespace}/{name}" if namespace else name))

    def add(self, manifest: Manifest) -> None:
        """As with kubectl apply, a later object of the same name replaces the earlier and keeps its UID."""
        if earlier := self.objects.get((manifest.kind, manifest.key)):
            self.replaced.append(manifest)
            self.first.setdefault((manifest.kind, manifest.key), earlier)
            if not manifest.stored:
                manifest.meta["uid"] = earlier.meta["uid"]
        self.objects[manifest.kind, manifest.key] = manifest

    def note(self, text: str, about: Sequence[object]) -> None:
        """One line however many objects it concerns."""
        if about:
            more = f" and {len(about) - 3:,} more" if len(about) > 3 else ""
            self.notes.append(f"{text}: {', '.join(printable(str(item), 320) for item in about[:3])}{more}")


def read_files(
    paths: Sequence[str | Path],
    *,
    share_gpus: bool = False,
    workload_kinds: tuple[WorkloadKind, ...] = (),
    namespace: str = "",
) -> Inventory:
    if namespace and (fault := name_fault(namespace)):
        raise BadInput(f"--namespace: {fault}")
    inventory = Inventory(share_gpus=share_gpus, workload_kinds=workload_kinds, namespace=namespace or "default")
    skipped = []
    for path in paths:
        if str(path) == STDIN or not Path(path).is_dir():
            if Path(path).name in kustomize.NAMES:
                kustomize.refuse_unless_plain(Path(path), [Path(one) for one in paths])
            elif not _read_file(path, inventory, named=True):
                inventory.notes.append(f"{source_name(path)} is empty")
            continue
        files = _files_under(Path(path))
        if not files:
            raise BadInput(f"{source_name(path)}: the directory has no {', '.join(_SUFFIXES)} files")
        for file in files:
            if file.name in kustomize.NAMES:
                kustomize.refuse_unless_plain(file, files)
        files = [file for file in files if file.name not in kustomize.NAMES]
        skipped += [file for file in files if not _read_file(file, inventory, named=False)]
    inventory.notes += cluster_info.what_it_lacks(inventory.lists, inventory.unread)
    inventory.note("Passed over files that hold no Kubernetes objects", skipped)
    inventory.note("Defined more than once, and the last counts", inventory.replaced)
    return inventory


def _files_under(directory: Path) -> list[Path]:
    return sorted(
        file
        for file in directory.rglob("*")
        if (file.suffix.lower() in _SUFFIXES or file.name in kustomize.NAMES)
        and not any(part.startswith(".") for part in file.relative_to(directory).parts)
        and file.is_file()
    )


def _read_file(path: str | Path, inventory: Inventory, *, named: bool) -> bool:
    """Say whether it held anything. A directory may hold other files, such as values.yaml; a named file may not."""
    name, suffix = source_name(path), Path(path).suffix.lower()
    text = read_text(path, trim=partial(cluster_info.without_logs, name, inventory.unread))
    is_table = suffix in (".csv", ".tsv")
    if (is_table and named and text.strip()) or (suffix not in _SUFFIXES[:3] and openb_header(text)):
        for line, body in read_openb(text, name, share_gpus=inventory.share_gpus):
            inventory.add(made(body["kind"], body, cursor_at(name, line, body)))
        return True
    documents = [] if is_table else parse_documents(text, name)
    if not named and not any(_is_kubernetes(document.value) for document in documents):
        return False
    for document in documents:
        take_document(document, inventory)
    return bool(documents)


def take_document(document: Cursor, inventory: Inventory) -> None:
    for kind, at in _objects(document, inventory):
        take_object(kind, at, inventory)


def cursor_at(name: str, line: int, value: object) -> Cursor:
    """A cursor for an object that stands for one line."""
    return Cursor(value, Source(name, lambda: iter([((0,), line)])), (0,))


def _is_export(value: object) -> bool:
    if not isinstance(value, dict) or "kind" in value:
        return False
    return sum(key in value for key in (*_EXPORT_KINDS, "schedulerConfig")) >= 2 and all(
        isinstance(value.get(key), list | None) for key in _EXPORT_KINDS
    )


def _is_kubernetes(value: object) -> bool:
    if isinstance(value, list):
        return any(_is_kubernetes(item) for item in value)
    return _is_export(value) or (isinstance(value, dict) and bool({"kind", "apiVersion", "items"} & value.keys()))


def _objects(at: Cursor, inventory: Inventory, implied: str = "") -> Iterator[tuple[str, Cursor]]:
    if isinstance(at.value, list):
        for item in at:
            if item.present:
                yield from _objects(item.as_root(), inventory, implied)
    elif not isinstance(at.value, dict):
        hint = "; from kubectl get, use -o yaml or -o json" if isinstance(at.value, str) else ""
        raise at.error(f"expected a Kubernetes object, not {describe(at.value)}{hint}")
    elif is_moment(at.value):
        if inventory.moment is not None:
            raise at.error("only one exported cluster can be simulated at a time")
        inventory.moment = read_moment(at)
    elif _is_export(at.value):
        yield from _export(at, inventory)
    elif at.value:
        kind = at["kind"].value or implied
        check(at["kind"].holding(kind), TEXT)
        if "items" in at.value and (not kind or kind.endswith("List")):
            check(at, open_record(items=list_of({})))
            if isinstance(meta := at.value.get("metadata"), dict) and meta.get("continue"):
                inventory.unread.append(f"{at.place}: this is one page of a longer list, so objects are missing")
            implied, items = _view_kind(kind.removesuffix("List"), at), at["items"].get([])
            inventory.lists[implied] += 1
            if implied and _group(at) not in KINDS.get(implied, ("",)):  # the items of a typed list may name no group
                version = {"apiVersion": at["apiVersion"].value}
                items = [one | version if isinstance(one, dict) and not one.get("apiVersion") else one for one in items]
            yield from _objects(at["items"].holding(items), inventory, implied)
        elif not kind:
            raise at.error('the key "kind" is missing, so this is not a Kubernetes object')
        else:
            yield kind, at


def _export(at: Cursor, inventory: Inventory) -> Iterator[tuple[str, Cursor]]:
    for key in at.value:
        if key in _EXPORT_KINDS:
            yield from _objects(at[key].holding(at[key].get([])), inventory, _EXPORT_KINDS[key])
        elif key != "schedulerConfig":
            inventory.notes.append(f"{at[key].as_root().place}: passed over the {unknown('key', key, _EXPORT_KINDS)}")
    if at["schedulerConfig"].value:
        inventory.scheduler_config = at["schedulerConfig"].as_root()


def _group(at: Cursor) -> str:
    return str(at["apiVersion"].get("")).rpartition("/")[0]


def _view_kind(kind: str, at: Cursor) -> str:
    return view_kind(kind, str(at["apiVersion"].get("")))


def _take_custom(kind: str, at: Cursor, inventory: Inventory) -> None:
    if _group(at) == kustomize.GROUP:
        raise at.error(kustomize.advice("DIRECTORY"))
    if all(at[key].value == value for key, value in UNREAD.items()):
        inventory.unread.append(printable(str(at["reason"].value), 1000))
        return
    if all(at[key].value == value for key, value in REMARKS.items()):
        check(at, open_record(notes=list_of(TEXT), counts=map_of(integer())))
        inventory.notes += [printable(note, 1000) for note in at["notes"].get(()) if note]
        inventory.unrecorded.update({key: count or 0 for key, count in at["counts"].get({}).items()})
        return
    custom = Custom(_group(at), kind, at, len(inventory.objects), len(inventory.custom), inventory.namespace)
    if not custom.stored and (custom.group, kind, custom.key) not in inventory.custom:
        plural = re.sub("(?<![aeiou])y$", "ie", re.sub("(s|x|ch|sh)$", r"\1e", kind.lower())) + "s"
        inventory.unrecorded[f"{custom.namespace}/{plural}.{custom.group}".removesuffix(".")] += 1
    inventory.custom[custom.group, kind, custom.key] = custom


def take_object(kind: str, at: Cursor, inventory: Inventory) -> None:
    kind = _view_kind(kind, at)
    if kind not in KINDS and kind.lower() in _KIND_BY_LOWER:
        raise at["kind"].error(unknown("kind", kind, KINDS))
    # A slip such as `apiVersion: v1` on a Deployment names no other group, so the kind is clear.
    if kind not in KINDS or _group(at) not in ("", *KINDS[kind]):
        _take_custom(kind, at, inventory)
        return
    check_object(kind, at)
    body = private_copy(at.value)
    if device_versions.GROUP in KINDS[kind]:
        device_versions.upgrade(kind, body, at)
    meta = body["metadata"]
    if kind in CLUSTER_SCOPED:
        meta.pop("namespace", None)
    else:
        meta["namespace"] = meta.get("namespace") or inventory.namespace
    if not meta.get("name") and meta.get("generateName"):
        meta["name"] = f"{meta['generateName']}{len(inventory.objects)}"
    check(at["metadata"], open_record(name=NAME) if meta.get("name") else open_record("name", name=NAME))
    for key in ("name", "namespace"):
        # A CSI driver's name alone may have capitals.
        if key in meta and (fault := name_fault(meta[key].lower() if kind == "CSIDriver" else meta[key])):
            raise at["metadata"][key].error(fault)
    stored = bool(meta.get("uid"))
    manifest = made(kind, body, at)
    manifest.stored = stored
    inventory.add(manifest)
