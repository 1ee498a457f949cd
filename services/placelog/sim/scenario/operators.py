"""Keeps a scenario's stand-ins and replica counts in step with its operators' objects and autoscalers."""

from collections.abc import Callable
from operator import is_

from placelog.inputs.documents import Cursor
from placelog.sim.importers.controllers import WORKLOADS
from placelog.sim.importers.custom.autoscalers import scale
from placelog.sim.importers.custom.objects import Custom
from placelog.sim.importers.custom.owners import stands_for
from placelog.sim.importers.custom.stand_ins import stand_ins
from placelog.sim.importers.manifest import Manifest
from placelog.sim.scenario.objects import owner_of
from placelog.sim.scenario.world import World


class Operators:
    def __init__(self, world: World, report: Callable[[str, Manifest, str], None]) -> None:
        self._world, self._objects, self._report = world, world.objects, report
        self._made: set[tuple[str, str]] = set()
        self._notes: dict[str, None] = {}
        self._passed_over = ""
        self._inputs: list[object] = []  # as they were at the last pass

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *([f"Passed over: {self._passed_over}"] if self._passed_over else [])]

    def change(self, custom: Custom, patch: Cursor | None) -> None:
        """With no patch, it is deleted with what it owns."""
        objects = self._objects
        if patch is not None:
            objects.patch_custom(custom, patch)
            return
        objects.custom.pop((custom.group, custom.kind, custom.key), None)
        for other in list(objects.custom.values()):
            owners = [(one["kind"].value, one["name"].value) for one in other.at["metadata"]["ownerReferences"]]
            if other.namespace == custom.namespace and (custom.kind, custom.name) in owners:
                self.change(other, None)
        for item in objects.of("Pod", *WORKLOADS):
            if owner_of(item) == (custom.kind, custom.key):
                self._delete(item, f"{custom} was deleted")

    def reconcile(self) -> None:
        objects = self._objects
        if not objects.custom and not self._made:
            return
        inputs = [*objects.custom.values(), *objects.of(*WORKLOADS)]
        if len(inputs) == len(self._inputs) and all(map(is_, inputs, self._inputs)):
            return
        self._inputs = inputs
        found = stand_ins(objects)
        for key in sorted(found.superseded):
            objects.remove(objects.objects[key])
        for key in sorted(self._made & objects.objects.keys() - found.objects.keys()):
            self._delete(objects.objects[key], f"{stands_for(objects.objects[key])} no longer wants it")
        for key, new in found.objects.items():
            if (old := objects.objects.get(key)) is None:
                objects.adopt(new)
                self._report("create", new, f"for {stands_for(new) or 'a job'}")
            elif new.at.value != old.at.value:
                new.meta["uid"] = old.meta["uid"]
                objects.objects[key] = new
                if new.at["spec"]["template"].value != old.at["spec"]["template"].value:
                    self._world.roll(new)
        self._made = {key for key, one in found.objects.items() if stands_for(one)}
        scale(objects.of(*WORKLOADS), found.autoscalers)
        self._notes |= dict.fromkeys((*found.notes, *found.unread))
        self._passed_over = ", ".join(f"{count} {kind}" for kind, count in found.passed_over.items())

    def _delete(self, item: Manifest, cause: str) -> None:
        if (item.kind, item.key) in self._objects.objects:
            self._report("delete", item, cause)
            self._world.delete(item)
