"""The labels that a new node gets as it starts: a CSI driver's topology follows the zone, or belongs to one node."""

import re
from collections import defaultdict
from typing import NamedTuple

from placelog.engine import Cluster
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node
from placelog.model.storage import CSINode, PersistentVolume

_OF_EVERY_NODE = ("kubernetes.io/os", "kubernetes.io/arch", "topology.kubernetes.io/region")
# Without a CSINode that lists the driver's keys, their names and the volumes that use them have to tell.
_ZONAL = re.compile("zone(-?id)?$", re.IGNORECASE)
_PLACE = re.compile(r"zone|region|location|datacenter|\baz\b", re.IGNORECASE)
_OWN = re.compile("(node|host)([-_]?(name|id))?$", re.IGNORECASE)


class Topology(NamedTuple):
    labels: dict[str, str]  # that all the group's nodes share
    own: tuple[str, ...]  # keys whose value no other node has


def topology_for(cluster: Cluster, template: Node, model: Node | None) -> Topology:
    """A label of the template that differs from the model's was stated by the user, and stays."""
    labels, own = dict(template.labels), [HOSTNAME_LABEL]
    if model is None:
        return Topology(labels, tuple(own))
    csi_node = cluster.objects.get(CSINode, model.name)
    of_drivers, zone = csi_node.topology_keys if csi_node else (), labels.get(ZONE_LABEL)
    of_storage = {
        *of_drivers,
        *cluster.objects.memo(_keys_of_volumes, (PersistentVolume,), lambda: _keys_of_volumes(cluster)),
    }
    for key, value in model.labels.items():
        if key in (HOSTNAME_LABEL, ZONE_LABEL) or labels.get(key, value) != value:
            continue
        if key in _OF_EVERY_NODE:
            labels[key] = value
        elif key in of_storage or _ZONAL.search(key) or _OWN.search(key):
            by_zone = _values_by_zone(cluster, key)
            if _is_own(key, model, by_zone, key in of_storage):
                own.append(key)
            elif _follows_zone(key, by_zone, key in of_storage):
                labels.pop(key, None)
                if zone in by_zone:
                    labels[key] = by_zone[zone][0]
                elif zone and all(values[0] == name for name, values in by_zone.items()):
                    labels[key] = zone
            elif key in of_drivers:
                labels[key] = value
    return Topology(labels, tuple(own))


def cluster_wide(cluster: Cluster, node: Node) -> dict[str, str]:
    """The labels that all the cluster's nodes have, and this one lacks. One whose values differ gets an empty one."""
    others = [one.labels for one in cluster.nodes.views if one]
    found = {}
    for key in others[0].keys() - node.labels.keys() if others else ():
        if not key.startswith("node-role.kubernetes.io/") and all(key in labels for labels in others):
            values = {labels[key] for labels in others}
            found[key] = node.labels.get(key.removeprefix("beta."), values.pop() if len(values) == 1 else "")
    return found


def _values_by_zone(cluster: Cluster, key: str) -> dict[str | None, list[str]]:
    found = defaultdict(list)
    for node in cluster.nodes.views:
        if node and key in node.labels:
            found[node.labels.get(ZONE_LABEL)].append(node.labels[key])
    return dict(found)


def _keys_of_volumes(cluster: Cluster) -> set[str]:
    volumes = cluster.objects.everywhere(PersistentVolume)
    return {need.key for volume in volumes for term in volume.node_terms or () for need in term.labels}


def _is_own(key: str, model: Node, by_zone: dict[str | None, list[str]], of_storage: bool) -> bool:
    """Where the nodes do not show which it is, a label is taken to be one node's, which promises less."""
    values, value = [value for some in by_zone.values() for value in some], model.labels[key]
    if len(set(values)) < len(values):
        return False
    is_name, named = value in (model.name, model.labels.get(HOSTNAME_LABEL)), bool(_OWN.search(key))
    if is_name or len(values) > len(by_zone):
        return of_storage or named
    is_place = _PLACE.search(key) or value == model.labels.get(ZONE_LABEL)
    return of_storage and (named or (len(values) > 1 and not is_place))


def _follows_zone(key: str, by_zone: dict[str | None, list[str]], of_storage: bool) -> bool:
    if None in by_zone or any(len(set(values)) > 1 for values in by_zone.values()):
        return False
    shown = all(values[0] == zone for zone, values in by_zone.items()) or len({one[0] for one in by_zone.values()}) > 1
    named = bool(_ZONAL.search(key))
    return (of_storage and (shown or named)) or (named and shown)
