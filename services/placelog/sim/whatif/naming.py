"""Finding the nodes and pods that a request names, and the templates that it describes."""

from typing import cast

from msgspec.structs import replace

from placelog.engine import State
from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import name_fault
from placelog.inputs.text import printable
from placelog.model.devices import DeviceClass, ResourceSlice
from placelog.model.facts import Upsert
from placelog.model.node import ZONE_LABEL, Node
from placelog.model.pod import Pod
from placelog.model.selectors import matches
from placelog.query.parsing import parse_selector
from placelog.runtime.errors import BadInput
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.nodes import add_nodes
from placelog.sim.whatif.groups import NodeGroup, template_of
from placelog.sim.whatif.manifests import inventory_of, node_view
from placelog.sim.whatif.request import the_one
from placelog.sim.whatif.slices import slices_of
from placelog.sim.whatif.world import World

_MOST_ZONES = 26
_GPU_MODEL_LABEL = "nvidia.com/gpu.product"


def node_named(state: State, at: Cursor) -> Node:
    node = state.cluster.nodes.get(at.value)
    if node is None:
        raise at.error(f'the cluster has no node "{printable(at.value)}"')
    return node


def nodes_named(state: State, at: Cursor, *, all_by_default: bool = False) -> list[Node]:
    """All that is given must hold. To match no node is an error, as a slip would otherwise read as good news."""
    if not (all_by_default or any(at[key].present for key in ("nodes", "selector", "zone"))):
        raise at.error("name the nodes, or give a selector or a zone")
    named = [node_named(state, name) for name in at["nodes"]] if at["nodes"].present else state.cluster.nodes.views
    try:
        selector = parse_selector(at["selector"].get(""))
    except BadInput as error:
        raise at["selector"].error(str(error)) from None
    found = {
        node.name: node
        for node in named
        if node and matches(selector, node.labels) and at["zone"].value in (None, node.labels.get(ZONE_LABEL))
    }
    if not found:
        zones = f"; the zones are {', '.join(_zones(state)[:10]) or 'not labelled'}" if at["zone"].present else ""
        raise at.error(f"no node matches{zones}")
    return [found[name] for name in sorted(found)]


def pods_named(world: World, at: Cursor) -> list[Pod]:
    key = the_one(at, ("pod", "workload"))
    name = str(at[key].value)
    if name.count("/") != (1 if key == "pod" else 2):
        form = "NAMESPACE/NAME" if key == "pod" else "NAMESPACE/KIND/NAME"
        raise at[key].error(f'"{printable(name)}": write {form}')
    if found := world.pods({name}):
        return found
    raise at[key].error(f'the cluster has no {"pod" if key == "pod" else "pod of"} "{printable(name)}"')


def groups_described(world: World, at: Cursor, name: str, max_new: int, cost: float = 1.0) -> list[NodeGroup]:
    """One for each zone that the description spans."""
    if fault := name_fault(name):
        raise at["name"].error(fault)
    way = the_one(at, ("size", "like", "template"))
    slices: tuple[ResourceSlice, ...] = ()
    if way == "like":
        templates = [template_of(node_named(world.state, at["like"]))]
        slices = slices_of(world.state.cluster, templates[0].name)
        if slices_of(world.state.cluster, ""):
            world.notes.append("ResourceSlices with no nodeName are not copied: new nodes share those that select them")
    elif way == "size":
        templates, slices = _sized(world, at["size"])
    else:
        templates = [_from_manifest(at["template"])]
    labels = {key: value or "" for key, value in at["labels"].get({}).items()}
    if ZONE_LABEL in labels:
        del templates[1:]
    if way == "size" and (model := labels.get(_GPU_MODEL_LABEL)):  # made-up devices are of the model that it names
        templates = [replace(one, gpus=tuple(replace(gpu, model=model) for gpu in one.gpus)) for one in templates]
    daemons = None if at["daemons"].get(True) else ()
    labelled = (replace(one, labels=one.labels | labels) for one in templates)
    return [NodeGroup(name, one, max_new, cost, daemons, slices, at["like"].get("")) for one in labelled]


def _zones(state: State) -> list[str]:
    return sorted({node.labels.get(ZONE_LABEL, "") for node in state.cluster.nodes.views if node} - {""})


def _sized(world: World, at: Cursor) -> tuple[list[Node], tuple[ResourceSlice, ...]]:
    """A made-up zone would be a new domain to spread over, so with none stated, the cluster's own are used."""
    state, inventory, description = world.state, Inventory(), f"{_MOST_ZONES}x{at.value}"
    inventory.share_gpus = any(profile.gpus for profile in state.config.profiles)
    try:
        add_nodes([description], inventory)
    except BadInput as error:
        cause = str(error).removeprefix(f"--nodes {printable(description, 200)}: ")
        raise at.error(f'"{printable(at.value, 200)}": {cause}') from None
    by_zone = {item.meta["labels"][ZONE_LABEL]: item for item in inventory.of("Node")}
    templates = [cast(Node, item.view()) for item in by_zone.values()]
    for key in ("kubernetes.io/os", "kubernetes.io/arch"):
        values = {node.labels.get(key) for node in state.cluster.nodes.views if node}
        if key not in at.value and len(values) == 1 and (only := values.pop()):
            templates = [replace(one, labels=one.labels | {key: only}) for one in templates]
    if "zones=" not in at.value and ZONE_LABEL not in at.value and (zones := _zones(state)):
        templates = [replace(templates[0], labels=templates[0].labels | {ZONE_LABEL: zone}) for zone in zones]
    for item in inventory.of("DeviceClass"):
        if not state.cluster.objects.get(DeviceClass, item.name):
            world.sandbox.tell(Upsert(item.view()))
            world.notes.append(f"Made up a DeviceClass for all the devices of: {item.name}")
    own = (item for item in inventory.of("ResourceSlice") if item.spec["nodeName"] == templates[0].name)
    return templates, tuple(cast(ResourceSlice, item.view()) for item in own)


def _from_manifest(at: Cursor) -> Node:
    meta = at["metadata"].get({})
    named = {"metadata": {"name": "template"} | meta} if isinstance(meta, dict) else {}
    nodes = inventory_of(at.holding({"kind": "Node"} | at.value | named)).of("Node")
    if len(nodes) != 1:
        raise at.error("must be one Node")
    return template_of(node_view(nodes[0]))
