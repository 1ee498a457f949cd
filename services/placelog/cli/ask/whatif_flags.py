"""The flags that all `placelog whatif` commands share, and the parts of a request that they stand for."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

import typer

from placelog.cli.flags import yields_to
from placelog.runtime.errors import BadInput

Json: TypeAlias = dict[str, Any]

_BASE = "The cluster to start from (default: the latest on record)"
_CHANGES = "Changes, in this order"
_POOL = re.compile(r"([0-9]{1,9})\s*[x\xd7*]\s*(.+)", re.IGNORECASE | re.DOTALL)
_RECORD_FLAGS = ("db", "data_dir", "cluster", "api", "archive_file", "at", "round", "offset")


def option(flag: str, metavar: str, help: str, panel: str | None = None, **more: Any) -> Any:
    # PLACELOG_CONFIG is the services' own, and may hold credentials; here it would replace the recorded config unasked.
    variable = "PLACELOG_WHATIF_CONFIG" if flag == "--config" else "PLACELOG_" + flag[2:].upper().replace("-", "_")
    return typer.Option(flag, envvar=variable, metavar=metavar or None, help=help, rich_help_panel=panel, **more)


def _of_files(flag: str, metavar: str, help: str) -> Any:
    return option(flag, metavar, help, _BASE, callback=yields_to(*_RECORD_FLAGS))


def _of_record(flag: str, metavar: str, help: str) -> Any:
    return option(flag, metavar, help, _BASE, callback=yields_to("from_files", "made_up", "at", "round", "offset"))


class Start(NamedTuple):
    at: Annotated[str, _of_record("--at", "TIME", "A past moment: a span such as 2h, or an ISO time.")] = ""
    round: Annotated[int | None, _of_record("--round", "N", "The moment after this round.")] = None
    offset: Annotated[
        str, _of_record("--offset", "[INCARNATION:]N", "The first round that had read the log this far.")
    ] = ""
    from_files: Annotated[
        list[str] | None, _of_files("--from", "FILE", "Files as simulate reads them, in place of the record.")
    ] = None
    made_up: Annotated[
        list[str] | None, _of_files("--nodes", "COUNTxSIZE", "Nodes as simulate makes them, in place of the record.")
    ] = None

    @property
    def is_files(self) -> bool:
        return bool(self.from_files or self.made_up)

    def base(self) -> Json:
        incarnation, _, offset = self.offset.rpartition(":")
        if self.offset and not re.fullmatch("[0-9]{1,15}", offset):
            raise BadInput(f"--offset {self.offset[:80]!r}: write a number, or INCARNATION:NUMBER")
        if self.at and (self.offset or self.round is not None):
            raise BadInput("--at, --round and --offset each name a moment; give one of them")
        given = {"time": self.at, "round": self.round, "offset": offset and int(offset), "incarnation": incarnation}
        return {key: value for key, value in given.items() if value not in (None, "")}


def _change(flag: str, metavar: str, help: str) -> Any:
    return option(flag, metavar, help, _CHANGES)


class Changes(NamedTuple):
    config: Annotated[Path | None, _change("--config", "FILE", "Use this config instead.")] = None
    add_nodes: Annotated[
        list[str] | None, _change("--add-nodes", "COUNTxSIZE", "As in 3x8cpu,32Gi, or 3xlike=NODE.")
    ] = None
    cordon: Annotated[list[str] | None, _change("--cordon", "NODE", "Close a node to new pods.")] = None
    remove_node: Annotated[
        list[str] | None, _change("--remove-node", "NODE", "Its pods' controllers create them again.")
    ] = None
    remove_pod: Annotated[
        list[str] | None, _change("--remove-pod", "POD", "NAMESPACE/NAME, or NAMESPACE/KIND/NAME for a workload's.")
    ] = None
    move: Annotated[
        list[str] | None, _change("--move", "POD[=NODE]", "Schedule a pod again, or put it on that node.")
    ] = None
    apply: Annotated[list[str] | None, _change("--apply", "FILE", "Manifests, as with kubectl apply.")] = None

    def listed(self) -> list[Json]:
        """All but the config."""
        changes: list[Json] = [{"add_nodes": pool("--add-nodes", text, "count")} for text in self.add_nodes or ()]
        changes += [{"cordon": {"nodes": self.cordon}}] if self.cordon else []
        changes += [{"remove_nodes": {"nodes": self.remove_node}}] if self.remove_node else []
        changes += [{"remove_pods": pods(text)} for text in self.remove_pod or ()]
        for text in self.move or ():
            name, equals, node = text.partition("=")
            changes.append({"move_pods": pods(name) | ({"to": node} if equals else {})})
        return changes + ([{"apply": manifests(self.apply, self.config)}] if self.apply else [])


def pods(text: str) -> Json:
    return {"workload" if text.count("/") > 1 else "pod": text}


def pool(flag: str, text: str, count_key: str) -> Json:
    """COUNTxSIZE, where name=, like= and (for a group) cost= may stand among the size's items."""
    found = _POOL.fullmatch(text.strip())
    if not found:
        raise BadInput(f"{flag} {text[:200]!r}: expected a count and a size, as in 3x8cpu,32Gi or 3xlike=NODE")
    described: Json = {count_key: int(found[1])}
    size = []
    for item in filter(None, map(str.strip, found[2].split(","))):
        key, _, value = item.partition("=")
        if key in ("name", "like"):
            described[key] = value
        elif key == "cost" and count_key == "max":
            described[key] = float(value) if re.fullmatch(r"[0-9]{1,15}(\.[0-9]*)?|\.[0-9]+", value) else value
        elif key.startswith("label:"):
            described.setdefault("labels", {})[key.removeprefix("label:")] = value
        else:
            size.append(item)
    return described | ({"size": ",".join(size)} if size else {})


def manifests(files: list[str], config: Path | None = None, namespace: str = "") -> list[Json]:
    """Read here, so that an error names its file and line, and so that no Secret or env value is sent to a server."""
    from placelog.inputs.config import workload_kinds_of
    from placelog.sim.importers.files import read_files
    from placelog.sim.whatif.manifests import sendable

    bodies = sendable(read_files(files, workload_kinds=workload_kinds_of(config), namespace=namespace))
    if not bodies:
        raise BadInput(f"{', '.join(files)[:300]}: nothing here plays a part in scheduling")
    return bodies
