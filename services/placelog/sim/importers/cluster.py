"""From files to the views of a cluster that is ready to be scheduled."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from placelog.inputs.documents import Cursor
from placelog.model.admission import ResourceQuota
from placelog.model.config import Config
from placelog.model.devices import ResourceSlice
from placelog.model.kinds import AnyView
from placelog.model.moment import Listed
from placelog.model.node import Node
from placelog.model.pod import Pod
from placelog.model.workload_kinds import WorkloadKind
from placelog.model.workloads import Namespace
from placelog.sim.admission import RULE_KINDS, unrecorded_over_quota
from placelog.sim.importers import cluster_info, volumes
from placelog.sim.importers.admission import Admission
from placelog.sim.importers.budgets import budget_view
from placelog.sim.importers.controllers import WORKLOADS, Controllers
from placelog.sim.importers.custom.autoscalers import Autoscaler, scale
from placelog.sim.importers.custom.stand_ins import expand
from placelog.sim.importers.files import Inventory, read_files
from placelog.sim.importers.kinds import READ_AS_THEY_ARE
from placelog.sim.importers.manifest import Manifest
from placelog.sim.importers.nodes import DEFAULT_PODS, add_nodes
from placelog.sim.importers.recorded import not_replaced
from placelog.sim.importers.releases import hold_back, releases_in


@dataclass(frozen=True)
class Cluster:
    views: list[AnyView]  # pods come last, in the order they arrive
    refused: dict[str, str]  # pods that the API server would not create, with the reason
    passed_over: dict[str, int]  # by kind
    notes: list[str]  # what was assumed or left out
    scheduler_config: Cursor | None  # from a simulator export
    recorded_config: Config | None = None  # from placelog export --cluster-at
    unread: list[str] = field(default_factory=list)  # what was passed over and could change an answer
    autoscalers: list[Autoscaler] = field(default_factory=list)
    release: Inventory = field(default_factory=Inventory)  # the workloads to be rolled out over these views
    listed: Listed = field(default_factory=dict)  # of an exported cluster
    omits_budgets: bool = False  # it is a cluster-info dump, with nothing added from kubectl get

    @property
    def pods(self) -> list[Pod]:
        return [view for view in self.views if isinstance(view, Pod)]

    @property
    def nodes(self) -> list[Node]:
        return [view for view in self.views if isinstance(view, Node)]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A dump is millions of containers with no cycles, which the collector would scan again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def load_cluster(
    paths: Sequence[str | Path],
    nodes: Sequence[str] = (),
    *,
    share_gpus: bool = False,
    rolling: bool = False,
    workload_kinds: tuple[WorkloadKind, ...] = (),
    namespace: str = "",
) -> Cluster:
    """`nodes` are descriptions such as 3x8cpu,32Gi, added to the nodes in the files.

    If `rolling`, the workloads that change running pods are kept apart, as its `release`.
    """
    inventory = read_files(paths, share_gpus=share_gpus, workload_kinds=workload_kinds, namespace=namespace)
    expand(inventory)
    release = hold_back(inventory) if rolling else Inventory()
    if not rolling:
        inventory.note("Not rolled out, so their pods are as the files show them", releases_in(inventory))
    scale(inventory.of(*WORKLOADS), inventory.autoscalers)
    _make_uids_unique(inventory)
    made_up_cluster = not inventory.of("Node") and inventory.moment is None
    add_nodes(nodes, inventory)
    recorded = not_replaced(inventory.moment, inventory.objects)
    node_views = [*(view for view in recorded if isinstance(view, Node)), *_nodes(inventory)]
    admission = Admission(inventory, recorded)
    pods = _pods(inventory, node_views, admission)
    recorded = not_replaced(inventory.moment, [*inventory.objects, *(("Pod", pod.key) for pod in pods)])
    pods = [*(view for view in recorded if isinstance(view, Pod)), *pods]
    by_namespace = defaultdict(list)
    for pod in pods:
        by_namespace[pod.namespace].append(pod)
    views: list[AnyView] = [
        *namespace_views(inventory, {view.name for view in recorded if isinstance(view, Namespace)}),
        *node_views,
        *(view for view in recorded if not isinstance(view, Node | Pod) and view.kind not in RULE_KINDS),
        *admission.rules,
        *volumes.storage_views(inventory, made_up_cluster=made_up_cluster),
        *(item.view() for item in inventory.of(*READ_AS_THEY_ARE)),
        *(budget_view(item, by_namespace[item.namespace]) for item in inventory.of("PodDisruptionBudget")),
        *pods,
    ]
    views = admission.within_quotas(views)
    inventory.unread += unrecorded_over_quota(
        (one for one in views if isinstance(one, ResourceQuota)), inventory.unrecorded
    )
    claims = {view.key for view in views if view.kind == "PersistentVolumeClaim"}
    claimed = {f"{pod.namespace}/{use.claim}" for pod in pods if not pod.finished for use in pod.spec.claims}
    inventory.note(
        "The files lack PersistentVolumeClaims (add kubectl get pvc,pv,sc -A -o yaml)", sorted(claimed - claims)
    )
    hosts = {view.reach.node for view in views if isinstance(view, ResourceSlice)}
    hosts -= {"", *(view.name for view in views if isinstance(view, Node))}
    inventory.note("No pod can reach the devices of nodes that the files do not hold", sorted(hosts))
    passed_over = {kind: count for kind, count in sorted(inventory.passed_over.items()) if count}
    config = inventory.moment.config if inventory.moment else None
    return Cluster(
        views,
        admission.refused,
        passed_over,
        inventory.notes,
        inventory.scheduler_config,
        config,
        inventory.unread,
        inventory.autoscalers,
        release,
        admission.listed,
        cluster_info.is_dump(inventory.lists) and not inventory.lists[""],
    )


def _make_uids_unique(inventory: Inventory) -> None:
    """People copy a dumped object and change only its name. The engine knows objects by UID."""
    seen = set()
    for manifest in inventory.objects.values():
        if manifest.meta["uid"] in seen:
            manifest.meta["uid"] += f"/{manifest.kind}/{manifest.key}"
        seen.add(manifest.meta["uid"])


def _nodes(inventory: Inventory) -> list[Node]:
    views, unlimited, empty = [], [], []
    for node in inventory.of("Node"):
        allocatable = node.status.setdefault("allocatable", node.status.get("capacity", {}))
        if not allocatable:
            empty.append(node.name)
        elif "pods" not in allocatable:
            allocatable["pods"] = DEFAULT_PODS
            unlimited.append(node.name)
        views.append(cast(Node, node.view()))
    inventory.note(f"Assumed room for {DEFAULT_PODS} pods on nodes that state none", unlimited)
    inventory.note("Nodes with no status.allocatable or status.capacity have room for nothing", empty)
    if not views and inventory.moment is None:
        inventory.notes.append("The files hold no nodes. Add some, for example with --nodes 3x8cpu,32Gi")
    return views


def namespace_views(inventory: Inventory, recorded: set[str]) -> list[Namespace]:
    views = {item.name: cast(Namespace, item.view()) for item in inventory.of("Namespace")}
    for name in sorted({item.namespace for item in inventory.objects.values()} - views.keys() - recorded - {""}):
        views[name] = Namespace(uid=f"namespace/{name}", name=name)
    return [replace(view, labels=view.labels | {"kubernetes.io/metadata.name": name}) for name, view in views.items()]


def _arrivals(inventory: Inventory, nodes: list[Node]) -> list[Manifest]:
    """In file order, but DaemonSets first: a real node runs its daemons before anything else comes."""
    controllers = Controllers(inventory, nodes)
    pods = []
    for item in sorted(inventory.of("Pod", *WORKLOADS), key=lambda item: item.kind != "DaemonSet"):
        pods += [item] if item.kind == "Pod" else controllers.pods_of(item)
    if nodes:
        inventory.note("No node is eligible for", controllers.without_nodes)
    return pods


def _pods(inventory: Inventory, nodes: list[Node], admission: Admission) -> list[Pod]:
    pods = []
    for manifest in _arrivals(inventory, nodes):
        if pod := admission.admit(manifest):
            volumes.add_ephemeral_claims(manifest, inventory)
            pods.append(pod)
    names = {node.name for node in nodes}
    astray = [pod.key for pod in pods if pod.node and pod.node not in names and not pod.finished]
    inventory.note("On nodes that the files do not hold, so taking no room", astray)
    newest_ms = max((pod.created_ms for pod in pods), default=0)
    dated = [pod if pod.created_ms else replace(pod, created_ms=newest_ms + n) for n, pod in enumerate(pods, 1)]
    return sorted(dated, key=lambda pod: pod.created_ms)
