"""Admitting the new objects of files by the files' own classes, LimitRanges and quotas."""

from collections.abc import Iterable

from msgspec.structs import replace

from placelog.engine import Sandbox
from placelog.model.admission import LimitRange, ResourceQuota
from placelog.model.config import Config
from placelog.model.facts import VIEW_VERSION, Upsert
from placelog.model.kinds import AnyView
from placelog.model.moment import Listed
from placelog.model.pod import Pod
from placelog.model.read.admission import quota_amounts
from placelog.model.read.wire import ViewError
from placelog.model.storage import PersistentVolumeClaim
from placelog.sim.admission import RULE_KINDS, Creator, admit_manifest, with_unseen
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.manifest import Manifest


def _rule_view(manifest: Manifest) -> AnyView:
    """Files may hold a quota without the pods that use it, so all of its status counts."""
    view = manifest.view()
    if not isinstance(view, ResourceQuota):
        return view
    try:
        return replace(view, used=quota_amounts(manifest.status.get("used", {}), "status.used"))
    except ViewError as error:
        raise manifest.error(str(error)) from None


def is_running(pod: Manifest) -> bool:
    """A pod that is written with a node tells of one that runs."""
    return pod.stored or bool(pod.spec.get("nodeName"))


def unseen_use(inventory: Inventory) -> dict[str, dict[str, int]]:
    """By the quota's key, what its status counts beyond the objects that the files show to exist."""
    if not any(quota.status.get("used") for quota in inventory.of("ResourceQuota")):
        return {}
    admission = Admission(inventory, ())
    dumped = [one.view() for one in inventory.objects.values() if one.namespace and is_running(one)]
    views = admission.within_quotas([*admission.rules, *dumped])
    return {view.key: view.unseen for view in views if isinstance(view, ResourceQuota)}


class Admission:
    """Give it each pod, and then all the views."""

    def __init__(self, inventory: Inventory, recorded: Iterable[AnyView]) -> None:
        self._inventory = inventory
        self.rules = [
            *(view for view in recorded if view.kind in RULE_KINDS),
            *map(_rule_view, inventory.of(*RULE_KINDS)),
        ]
        self._sandbox = Sandbox(Config(), self.rules)
        # The files may make up for rules that an export lacks.
        stated: Listed = {item.kind: ("ok", VIEW_VERSION) for item in inventory.of(*RULE_KINDS)}
        self.listed = inventory.moment.listed | stated if inventory.moment else {}
        self._sandbox.state.feed.recall(self.listed)
        self._running = {pod.key for pod in inventory.of("Pod") if is_running(pod)}
        self.refused: dict[str, str] = {}

    def admit(self, manifest: Manifest) -> Pod | None:
        admitted = admit_manifest(self._sandbox.state, manifest, recorded=bool(self.listed))
        if manifest.key in self._running and admitted.pod.node:
            return admitted.pod
        self._inventory.unread += [doubt for doubt in admitted.doubts if doubt not in self._inventory.unread]
        if admitted.refusal and (admitted.lacks_class or not manifest.stored):
            self.refused[manifest.key] = admitted.refusal
            return None
        return admitted.pod

    def within_quotas(self, views: list[AnyView]) -> list[AnyView]:
        """Without the new objects that are refused."""
        bounded = {view.namespace for view in self.rules if isinstance(view, LimitRange | ResourceQuota)}
        sandbox, creator, rest = self._sandbox, Creator(), list[AnyView]()
        for view in views:
            if view.namespace in bounded and view.kind not in RULE_KINDS:
                if self._exists(view):
                    sandbox.tell(Upsert(view))
                elif isinstance(view, PersistentVolumeClaim) and view.owner_uid:
                    creator.uncreated[view.kind, view.key] = view
                else:
                    rest.append(view)
        # A quota's status already counts the pods of a dumped workload, though the dump may lack them.
        early = {view.uid for view in rest if isinstance(view, Pod) and self._has_dumped_owner(view)}
        self._create(creator, [view for view in rest if view.uid in early])
        for quota in with_unseen(sandbox.state):
            sandbox.tell(Upsert(quota))
        self._create(creator, [view for view in rest if view.uid not in early])
        gone = {*creator.uncreated, *(("Pod", key) for key in self.refused)}
        quotas = {quota.key: quota for quota in sandbox.state.cluster.objects.everywhere(ResourceQuota)}
        kept = (view for view in views if (view.kind, view.key) not in gone) if gone else views
        return [quotas[view.key] if isinstance(view, ResourceQuota) else view for view in kept]

    def _create(self, creator: Creator, views: list[AnyView]) -> None:
        for view in views:
            if not isinstance(view, Pod):
                self._inventory.notes += filter(None, [creator.put(self._sandbox, view)])
            elif not view.finished and (refusal := creator.create(self._sandbox, view)):
                self.refused[view.key] = refusal

    def _exists(self, view: AnyView) -> bool:
        manifest = self._inventory.objects.get((view.kind, view.key))
        return manifest is None or manifest.stored or (view.kind == "Pod" and view.key in self._running)

    def _has_dumped_owner(self, pod: Pod) -> bool:
        kind, _, name = pod.workload.partition("/")
        owner = self._inventory.find(kind, name, pod.namespace)
        return owner is not None and owner.stored
