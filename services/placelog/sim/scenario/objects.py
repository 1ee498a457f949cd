"""The objects of a scenario's cluster, and what an API server would let operations do to them."""

import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from placelog.inputs.documents import Cursor, parse_documents
from placelog.inputs.shapes import unknown
from placelog.model.kinds import view_kind
from placelog.runtime.errors import BadInput
from placelog.sim.apiserver.admission import check_pod_update
from placelog.sim.apiserver.patches import PATCH_TYPES, patched
from placelog.sim.apiserver.resources import SERVED, Refusal
from placelog.sim.importers.custom.objects import Custom
from placelog.sim.importers.files import Inventory, take_document, take_object
from placelog.sim.importers.kinds import CLUSTER_SCOPED, KINDS
from placelog.sim.importers.manifest import Json, Manifest


def owner_of(manifest: Manifest) -> tuple[str, str]:
    """The controlling owner's kind and key."""
    return manifest.owner.get("kind", ""), f"{manifest.namespace}/{manifest.owner.get('name', '')}"


@dataclass
class Objects(Inventory):
    retired: dict[str, Manifest] = field(default_factory=dict)  # pods whose names no controller would use again
    lives: Counter[tuple[str, str]] = field(default_factory=Counter)
    written: dict[str, Json] = field(default_factory=dict)  # by UID: workloads with the parts that a Manifest drops

    def find(self, kind: str, name: str, namespace: str = "") -> Manifest | None:
        return super().find(kind, name, namespace) or (
            self.retired.get(f"{namespace}/{name}") if kind == "Pod" else None
        )

    def add(self, manifest: Manifest) -> None:
        """A name that is used again gets another UID."""
        self.give_uid(manifest)
        self.lives[manifest.kind, manifest.key] += 1
        self.objects[manifest.kind, manifest.key] = manifest

    def give_uid(self, manifest: Manifest) -> None:
        """The one that it will have when it is added."""
        if lives := self.lives[key := (manifest.kind, manifest.key)]:
            manifest.meta["uid"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{key} {lives}"))

    def adopt(self, manifest: Manifest) -> None:
        """Add an object that a user wrote. People copy a dumped object and change only its name, not its UID."""
        if manifest.meta["uid"] in self.written:
            manifest.meta["uid"] += f"/{manifest.kind}/{manifest.key}"
        self.add(manifest)
        self.written[manifest.meta["uid"]] = manifest.at.value if "template" in manifest.spec else {}

    def remove(self, manifest: Manifest) -> None:
        del self.objects[manifest.kind, manifest.key]
        if manifest.kind == "Pod" and owner_of(manifest)[0] not in ("", "StatefulSet"):
            self.retired[manifest.key] = manifest

    def create(self, operation: Cursor) -> list[Manifest]:
        at, read = operation["object"], Inventory()
        meta = at["metadata"]
        if isinstance(stem := meta["generateName"].value, str) and not meta["name"].value:
            at = at.holding(
                at.value | {"metadata": meta.value | {"name": f"{stem}{len(self.written) + len(self.custom)}"}}
            )
        if not at.value:
            raise at.error("must not be empty")
        take_document(at, read)
        if read.moment or read.scheduler_config or read.replaced:
            raise at.error("must be one Kubernetes object, or a List of different ones")
        self.custom |= read.custom
        for key, manifest in read.objects.items():
            if key in self.objects:
                raise manifest.at["metadata"]["name"].error(f"{manifest} already exists")
            self.adopt(manifest)
        return list(read.objects.values())

    def target(self, operation: Cursor) -> Manifest | Custom:
        """What a patch or a deletion names."""
        kind, name = operation["typeMeta"]["kind"].value, operation["objectMeta"]["name"].value
        kind = view_kind(kind, str(operation["typeMeta"]["apiVersion"].get("")))
        namespace = operation["objectMeta"]["namespace"].value or "default"
        key = name if kind in CLUSTER_SCOPED else f"{namespace}/{name}"
        group = str(operation["typeMeta"]["apiVersion"].get("")).rpartition("/")[0]
        custom = [one for one in self.custom.values() if (one.kind, one.key) == (kind, f"{namespace}/{name}")]
        named = next((one for one in custom if one.group == group), None)
        if found := named or self.objects.get((kind, key)) or next(iter(custom), None):
            return found
        if kind not in KINDS:
            raise operation["typeMeta"]["kind"].error(unknown("kind", kind, KINDS))
        known = [manifest.key for manifest in self.of(kind)[:1000]]
        raise operation["objectMeta"]["name"].error(f"at this step, {unknown(kind, key, known)}")

    def patch(self, old: Manifest, operation: Cursor) -> tuple[Manifest, bool]:
        """The new object, and whether its pod template has changed."""
        uid = old.meta["uid"]
        before: Json = (self.written.get(uid) or old.body) | {"kind": old.kind}
        at, read = operation["patch"].holding(_patched(before, operation)), Inventory()
        if at["kind"].value in (old.kind, SERVED[old.kind].api_kind):
            take_object(old.kind, at, read)
        if (new := read.objects.get((old.kind, old.key))) is None:
            raise at.error("may not change the kind, API group, name or namespace")
        if old.kind == "Pod":
            with _blaming(new.at):
                check_pod_update(old.spec, new.spec)
        new.meta["uid"], new.stored = uid, old.stored
        self.objects[old.kind, old.key] = new
        if "template" not in old.spec:
            return new, False
        self.written[uid] = at.value
        changed = before["spec"]["template"] != at["spec"]["template"].value
        return new, changed

    def patch_custom(self, old: Custom, operation: Cursor) -> None:
        """It loses its UID, as it no longer is what a dump's pods were made from."""
        at = operation["patch"].holding(_patched(old.at.value, operation))
        if isinstance(meta := at["metadata"].value, dict):
            at = at.holding(at.value | {"metadata": meta | {"uid": None}})
        if (new := replace(old, at=at)).key != old.key:
            raise at.error("may not change the name or namespace")
        self.custom[old.group, old.kind, old.key] = new


def _patched(body: Json, operation: Cursor) -> Json:
    named = operation["patchType"].value or operation["PatchType"].value or "strategic"
    patch = operation["patch"].value
    with _blaming(operation["patch"]):
        if isinstance(patch, str):
            if len(documents := parse_documents(patch, "its text")) != 1:
                raise BadInput("must hold one patch")
            patch = documents[0].value
        return patched(body, patch, PATCH_TYPES.get(named, named))


@contextmanager
def _blaming(at: Cursor) -> Iterator[None]:
    try:
        yield
    except (BadInput, Refusal) as error:
        raise at.error(str(error)) from None
