"""A kustomization changes the files beside it, so it must be rendered first."""

import shlex
from collections.abc import Collection
from pathlib import Path

from placelog.inputs.documents import read_documents
from placelog.inputs.text import source_name
from placelog.runtime.errors import BadInput

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
GROUP = "kustomize.config.k8s.io"
_WITHOUT_EFFECT = {"apiVersion", "kind", "metadata", "resources", "configMapGenerator", "secretGenerator"}


def advice(directory: str) -> str:
    return f"this is input for kustomize, so render it first: kubectl kustomize {directory} | placelog ... -"


def refuse_unless_plain(file: Path, beside: Collection[Path]) -> None:
    """One that only lists files which are read anyway says nothing new."""
    read = {one.resolve() for one in beside}
    for at in read_documents(file):
        listed = {(file.parent / str(item.value)).resolve() for item in at["resources"]}
        if not isinstance(at.value, dict) or at.value.keys() - _WITHOUT_EFFECT or not listed <= read:
            raise BadInput(f"{source_name(file)}: {advice(shlex.quote(source_name(file.parent)))}")
