"""Config files: placelog's own, KubeSchedulerConfiguration and legacy Policy, all read into one Config."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import fields, replace

from placelog.inputs.config import extenders, kube, native, policy
from placelog.inputs.config.report import Format, LoadedConfig, Remark, Remarks
from placelog.inputs.documents import Cursor, only_document, read_documents
from placelog.inputs.shapes import describe, unknown
from placelog.inputs.text import MIB, source_name
from placelog.model.config import Config, FitArgs, Profile
from placelog.model.workload_kinds import WorkloadKind

__all__ = ["LoadedConfig", "Remark", "config_schema", "load_config", "read_config", "workload_kinds_of"]

MAX_CONFIG_BYTES = MIB

_Part = TypeVar("_Part", Config, Profile, FitArgs)

_READERS: dict[Format, Callable[[Cursor, Remarks], Config]] = {
    "placelog": native.read,
    "KubeSchedulerConfiguration": kube.read,
    "Policy": policy.read,
}
_KINDS: dict[str, Format] = {
    "PlacelogConfig": "placelog",
    "KubeSchedulerConfiguration": "KubeSchedulerConfiguration",
    "Policy": "Policy",
}


def load_config(path: str | Path) -> LoadedConfig:
    documents = read_documents(path, MAX_CONFIG_BYTES)
    if_empty = f"{source_name(path)}: the file is empty; write {{}} to ask for the defaults"
    return read_config(only_document(documents, if_empty, "a config file holds one"))


def workload_kinds_of(path: str | Path | None) -> tuple[WorkloadKind, ...]:
    return () if path is None else load_config(path).local.workload_kinds


def read_config(at: Cursor, format: Format | None = None) -> LoadedConfig:
    if not isinstance(at.value, dict):
        raise at.error(f"a config must be a mapping of keys to values, not {describe(at.value)}")
    format = format or _format(at)
    remarks = Remarks()
    config = extenders.apply(_READERS[format](at, remarks), at, remarks)
    profiles = tuple(_canonical(replace(profile, fit=_canonical(profile.fit))) for profile in config.profiles)
    config = _canonical(replace(config, profiles=profiles))
    notes, unhonoured = tuple(sorted(remarks.notes)), tuple(sorted(remarks.unhonoured))
    return LoadedConfig(config, format, at.source.name, notes, unhonoured, remarks.local)


def config_schema() -> dict[str, Any]:
    """The JSON Schema of placelog's own format."""
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "placelog config"}
    return heading | copy.deepcopy(native.SHAPE)


def _format(at: Cursor) -> Format:
    kind = next((at[key] for key in at.value if key.lower() == "kind"), at["kind"])
    if not kind.present:
        if str(at["apiVersion"].value).startswith("kubescheduler."):
            raise at.error('the key "kind" is missing; add kind: KubeSchedulerConfiguration')
        return "placelog"
    if kind.value == "ConfigMap":
        raise kind.error("this is a ConfigMap; give the config that it holds under data, as a file of its own")
    if str(kind.value) not in _KINDS:
        raise kind.error(unknown("kind of config", str(kind.value), _KINDS))
    return _KINDS[kind.value]


def _canonical(part: _Part) -> _Part:
    """msgspec omits a default only if it is the very same object, and equal configs must have equal digests."""
    defaults = {field.name: field.default for field in fields(part) if getattr(part, field.name) == field.default}
    return replace(part, **defaults)
