"""Merging kubeconfig files and picking a context, by kubectl's rules.

kubernetes-asyncio's own merger lets the last file set the context, and quotes whole users, tokens included, in errors.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from placelog.runtime.errors import BadInput

USUAL_FILE = "~/.kube/config"
_MAX_BYTES = 16 << 20
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Selection(NamedTuple):
    context: str
    origin: str  # for messages
    cluster: dict[str, Any]
    user: dict[str, Any]
    namespace: str


def files_of(kubeconfig: Path | None) -> list[Path]:
    """That file, or else those of KUBECONFIG, or else the usual one if it exists."""
    if kubeconfig is not None:
        return [kubeconfig.expanduser()]
    listed = os.environ.get("KUBECONFIG", "")
    # Like kubectl, pass over the files of a list that do not exist.
    names = map(os.path.expanduser, listed.split(os.pathsep) if listed else [USUAL_FILE])
    paths = [Path(name) for name in names if os.path.exists(name)]
    if listed and not paths:
        raise BadInput(f"KUBECONFIG names no file that exists: {listed}")
    return paths


def select(paths: Sequence[Path], context: str | None) -> Selection:
    """The first file to set a name, or the current context, wins."""
    named: dict[str, dict[str, dict[str, Any]]] = {"context": {}, "cluster": {}, "user": {}}
    for path in paths:
        document = _read(path)
        context = context or str(document.get("current-context") or "")
        for kind, entries in named.items():
            for name, entry in _entries(document, kind, path):
                entries.setdefault(name, entry)
    files = f"kubeconfig {os.pathsep.join(map(str, paths))}"

    def look_up(kind: str, name: object) -> dict[str, Any]:
        if str(name) not in named[kind]:
            raise BadInput(f"The {files} has no {kind} {name!r}. It has: {', '.join(named[kind]) or 'none'}.")
        return named[kind][str(name)]

    if not context:
        raise BadInput(f"The {files} sets no current-context. Give --context: {', '.join(named['context']) or 'none'}.")
    chosen = look_up("context", context)
    user = look_up("user", chosen["user"]) if chosen.get("user") else {}
    origin = f"context {context!r} in {files}"
    if not isinstance(user.get("exec", {}), dict):
        raise BadInput(f"Cannot use {origin}: the user's exec must be a mapping.")
    if any(key == "as" or str(key).startswith("as-") for key in user):
        # Ignoring it would act with more rights than were meant.
        raise BadInput(f"Cannot use {origin}: impersonation (as, as-groups) is not supported.")
    return Selection(context, origin, look_up("cluster", chosen.get("cluster")), user, str(chosen.get("namespace", "")))


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
        if len(raw) > _MAX_BYTES:
            raise BadInput(f"The kubeconfig {path} is over the limit of {_MAX_BYTES >> 20} MiB.")
        document = yaml.safe_load(raw) or {}
    except OSError as error:
        raise BadInput(f"Cannot read the kubeconfig {path}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise BadInput(f"The kubeconfig {path} is not valid YAML{place}.") from None
    if not isinstance(document, dict):
        raise BadInput(f"{path} is not a kubeconfig: it must be a mapping with clusters, users and contexts.")
    return document


def _entries(document: dict[str, Any], kind: str, path: Path) -> list[tuple[str, dict[str, Any]]]:
    items = document.get(f"{kind}s") or []
    if not isinstance(items, list):
        raise BadInput(f"In the kubeconfig {path}, {kind}s must be a list.")
    entries = []
    for index, item in enumerate(items):
        if not isinstance(item, dict) or "name" not in item or not isinstance(item.get(kind) or {}, dict):
            raise BadInput(f"In the kubeconfig {path}, {kind}s[{index}] needs a name and a {kind} mapping.")
        entries.append((str(item["name"]), _anchored(item.get(kind) or {}, path.absolute().parent)))
    return entries


def _anchored(entry: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Drop empty values, and make paths relative to the file that names them."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    for key in _PATH_KEYS:
        if key in entry:
            entry[key] = str(directory / str(entry[key]))
    if "tokenFile" in entry:
        entry.pop("token", None)  # the file is the one that rotates
    if entry.keys() & {"token", "tokenFile"}:  # as in kubectl, a token comes before what would fetch one
        entry = {key: value for key, value in entry.items() if key not in ("exec", "auth-provider")}
    plugin = entry.get("exec")
    if isinstance(plugin, dict) and os.sep in str(plugin.get("command")):
        entry["exec"] = plugin | {"command": str(directory / str(plugin["command"]))}
    return entry
