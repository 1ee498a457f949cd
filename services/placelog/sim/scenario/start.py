"""The cluster that a scenario starts from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from placelog.inputs.documents import parse_documents
from placelog.model.workload_kinds import WorkloadKind
from placelog.runtime.errors import BadInput
from placelog.sim.importers.custom.stand_ins import stand_ins
from placelog.sim.importers.files import Inventory, read_files, take_document
from placelog.sim.importers.manifest import private_copy
from placelog.sim.importers.nodes import add_nodes
from placelog.sim.importers.releases import releases_in
from placelog.sim.scenario.objects import Objects


def load_start(
    paths: Sequence[str | Path] = (),
    nodes: Sequence[str] = (),
    text: str = "",
    workload_kinds: tuple[WorkloadKind, ...] = (),
) -> Inventory:
    """`text` is a Simulator's startingState."""
    inventory = read_files(paths, workload_kinds=workload_kinds)
    for document in parse_documents(text, "startingState"):
        take_document(document, inventory)
    if inventory.moment is not None:
        raise BadInput("a scenario starts from manifests or a kubectl dump, and not from placelog export --cluster-at")
    if inventory.scheduler_config is not None:
        inventory.notes.append("The schedulerConfig in the starting state is not used")
    add_nodes(nodes, inventory)
    inventory.note("Not rolled out, as only a step's patch is", releases_in(inventory))
    stand_ins(inventory)  # so that a fault shows before any run
    return inventory


def fresh_objects(start: Inventory) -> Objects:
    """A copy that a run may change."""
    objects = Objects(notes=list(start.notes), unread=list(start.unread), custom=dict(start.custom))
    objects.workload_kinds = start.workload_kinds
    for manifest in start.objects.values():
        objects.adopt(replace(manifest, body=private_copy(manifest.body)))
    return objects
