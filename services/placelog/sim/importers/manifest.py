"""One object from the files, and the way from it to its scheduling view."""

import hashlib
import re
import uuid
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec

from placelog.inputs.documents import Cursor
from placelog.inputs.text import printable
from placelog.inputs.yaml_syntax import UNRENDERED
from placelog.model.kinds import AnyView, read_view
from placelog.model.read.wire import ViewError
from placelog.runtime.errors import BadInput

Json: TypeAlias = dict[str, Any]

_TEMPLATE = re.compile(rb'[^"]{0,40}(\{\{|\$\{)[^"]{0,40}')
_STEP = re.compile(r"\[(\d+)\]|\.?([^.\[]+)")


@dataclass(slots=True)
class Manifest:
    kind: str
    body: Json  # a private copy with no nulls; metadata has a name, a UID and, where the kind has one, a namespace
    at: Cursor  # what to blame: the object itself, or the template it was made from
    stored: bool = False  # it came out of an API server

    @property
    def meta(self) -> Json:
        meta: Json = self.body["metadata"]
        return meta

    @property
    def spec(self) -> Json:
        spec: Json = self.body.setdefault("spec", {})
        return spec

    @property
    def status(self) -> Json:
        status: Json = self.body.setdefault("status", {})
        return status

    @property
    def name(self) -> str:
        return str(self.meta["name"])

    @property
    def namespace(self) -> str:
        return str(self.meta.get("namespace", ""))

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def owner(self) -> Json:
        """The controlling one of its ownerReferences; empty if there is none."""
        return next((owner for owner in self.meta.get("ownerReferences", ()) if owner.get("controller")), {})

    @property
    def is_active(self) -> bool:
        """Of a pod."""
        return self.status.get("phase") not in ("Succeeded", "Failed") and "deletionTimestamp" not in self.meta

    def __str__(self) -> str:
        return f"{self.kind} {printable(self.key, 320)}"

    def reference(self) -> Json:
        """An ownerReferences entry that points here."""
        return {"kind": self.kind, "name": self.name, "uid": self.meta["uid"], "controller": True}

    def view(self) -> AnyView:
        try:
            view = read_view(self.kind, msgspec.json.encode(self.body))
        except ViewError as error:
            raise self.error(str(error)) from None
        # A view holds names, labels and images, and none of those can contain these marks.
        encoded = msgspec.json.encode(view)
        if (b"{{" in encoded or b"${" in encoded) and (found := _TEMPLATE.search(encoded)):
            text = printable(found[0].decode(errors="replace"))
            raise (_holder(self.at, found[1].decode(), text) or self.at).error(f'"{text}" is {UNRENDERED}')
        return view

    def error(self, message: str) -> BadInput:
        """`message` is "PATH: cause"."""
        path, _, cause = message.partition(": ")
        at = self.at
        for step in _STEP.finditer(path):
            index, key = step.groups()
            if key and (dotted := at[path[step.start(2) :]]).present:  # a label's or a resource's name may hold dots
                at = dotted
                break
            inner = at[key] if key else next((item for item in at if item.path[-1] == int(index)), at[index])
            if not inner.present:
                break
            at = inner
        if "{{" in cause or "${" in cause:
            cause = f"holds {UNRENDERED}"
        return BadInput(f"{at.place}: {self}: {path}: {cause}")


def _holder(at: Cursor, mark: str, text: str) -> Cursor | None:
    if isinstance(at.value, str):
        return at if mark in at.value and (at.value in text or text in at.value) else None
    inner = [at[key] for key in at.value] if isinstance(at.value, dict) else at
    return next((found for item in inner if (found := _holder(item, mark, text))), None)


def made(kind: str, body: Json, at: Cursor) -> Manifest:
    """Give an object that no API server has seen its UID: the same on every run, as ties break by UID."""
    manifest = Manifest(kind, body, at)
    if not manifest.meta.get("uid"):
        digest = hashlib.sha256(f"{kind} {manifest.key}".encode(errors="replace")).digest()
        manifest.meta["uid"] = str(uuid.UUID(bytes=digest[:16], version=4))
    return manifest


# Often most of an object's size, and of no concern to a scheduler.
_DROPPED = frozenset({"managedFields", "env", "envFrom", "command", "args", "volumeMounts"})
_TEXT_MAPS = frozenset({"labels", "annotations", "matchLabels", "nodeSelector"})


def private_copy(value: Any) -> Any:
    """Without nulls, which Kubernetes reads as absent, or in a map of text as the empty string."""
    if type(value) is list:
        return [private_copy(item) for item in value if item is not None]
    if type(value) is not dict:
        return value
    copy: Json = {}
    for key, item in value.items():
        if key in _TEXT_MAPS and type(item) is dict:
            copy[key] = {name: "" if text is None else private_copy(text) for name, text in item.items()}
        elif key in _DROPPED and type(item) is list:
            copy[key] = []  # that there were some tells a template that cannot be compared
        elif item is not None:
            copy[key] = private_copy(item) if type(item) in (dict, list) else item
    return copy
