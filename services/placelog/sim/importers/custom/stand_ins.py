"""Puts built-in workloads and PodGroups in the place of operators' objects, so that no later step knows their kinds."""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from placelog.inputs.documents import Cursor
from placelog.inputs.shapes import NAME, check, open_record
from placelog.model.pod import GANG_LABEL
from placelog.sim.importers.controllers import WORKLOADS
from placelog.sim.importers.custom.autoscalers import read_autoscaler
from placelog.sim.importers.custom.objects import Custom, PodSet, Reading, flag, follow, number
from placelog.sim.importers.custom.owners import BLUE_GREEN, OWNER_UID, STANDS_FOR, present, stands_for
from placelog.sim.importers.custom.table import Row, table
from placelog.sim.importers.custom.unread import holds_template, is_harmless
from placelog.sim.importers.files import Inventory, take_object
from placelog.sim.importers.kinds import shown_kind
from placelog.sim.importers.manifest import Json, Manifest, made, private_copy

MAX_STAND_INS = 10_000

_VOLCANO_GROUP = "scheduling.k8s.io/group-name"
_SUSPENDED, _QUEUED = (
    "Suspended, so with no pods",
    "Counted as if Kueue, whose quotas are not applied, admitted them now",
)
_ENDED = {"succeeded", "failed", "complete", "completed", "aborted", "terminated", "submission_failed"}
_STATES = ("status.state.phase", "status.applicationState.state", "status.jobDeploymentStatus")


def expand(inventory: Inventory) -> None:
    """Call it once all the files are read, as objects refer to each other."""
    _resume_queued(inventory)
    if not inventory.custom:
        return
    found = stand_ins(inventory)
    # Pods arrive in the order of the files.
    order = {key: (position, 1) for position, key in enumerate(inventory.objects)}
    order |= {key: (position, 0) for key, position in found.positions.items()}
    for key in found.superseded:
        del inventory.objects[key]
    inventory.objects = dict(sorted((inventory.objects | found.objects).items(), key=lambda item: order[item[0]]))
    inventory.autoscalers = found.autoscalers
    inventory.passed_over += found.passed_over
    inventory.unread += found.unread
    inventory.notes += found.notes


def _resume_queued(inventory: Inventory) -> None:
    suspended, is_dump = [job for job in inventory.of("Job") if job.spec.get("suspend")], _is_dump(inventory)
    for job in suspended:
        job.spec["suspend"] = not _is_queued(job, is_dump)
    inventory.note(_QUEUED, [job for job in suspended if not job.spec["suspend"]])
    inventory.note(_SUSPENDED, [job for job in suspended if job.spec["suspend"]])


def _is_dump(inventory: Inventory) -> bool:
    return any(pod.stored for pod in inventory.of("Pod"))


def _is_queued(one: Manifest | Custom, is_dump: bool) -> bool:
    """Kueue resumes it in its turn. A dump shows those that it holds back."""
    return one.at["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].present and not (one.stored and is_dump)


class StandIns(Inventory):
    def __init__(self) -> None:
        super().__init__()
        self.positions: dict[tuple[str, str], int] = {}
        self.superseded: set[tuple[str, str]] = set()  # workloads of the files whose pods the stand-ins take over


def stand_ins(inventory: Inventory) -> StandIns:
    return _Expansion(inventory).run()


class _Expansion:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._found = inventory, StandIns()
        self._table = table(inventory.workload_kinds)
        self._customs = list(inventory.custom.values())
        self._pods = inventory.of("Pod")
        self._workloads = {(one.kind, one.key): one for one in inventory.of(*WORKLOADS) if not stands_for(one)}
        self._others = {key: one.at for key, one in self._workloads.items()}
        self._others |= {(one.kind, one.key): one.at for one in self._customs}
        # A dump of pods already shows what each object that was stored with them has led to.
        self._is_dump = _is_dump(inventory)
        self._children: dict[tuple[str, str], list[Manifest | Custom]] = defaultdict(list)
        everything: list[Manifest | Custom] = [*self._pods, *self._workloads.values(), *self._customs]
        for child in everything:
            for owner in child.at["metadata"]["ownerReferences"]:
                self._children[str(owner["kind"].value), f"{child.namespace}/{owner['name'].value}"].append(child)
        self._gone: set[int] = set()

    def run(self) -> StandIns:
        found, known = self._found, []
        for custom in self._customs:
            if row := self._table.get((custom.group, custom.kind)):
                known.append((custom, row))
            elif autoscaler := read_autoscaler(custom):
                found.autoscalers.append(autoscaler)
            else:
                self._pass_over(custom)
        for custom, _ in known:
            if not custom.stored:
                self._supersede(custom)
        idle: dict[str, list[Custom]] = defaultdict(list)
        gangs = []
        for custom, row in known:
            check(custom.at, open_record("metadata", metadata=open_record(name=NAME, namespace=NAME)))
            if id(custom) in self._gone or (custom.stored and any(self._workloads_of(custom))):
                continue
            suspended = flag(follow(custom.at, row.suspend))
            if suspended and (row.periodic or not _is_queued(custom, self._is_dump)):
                idle[_SUSPENDED].append(custom)
            elif row.periodic and custom.stored and self._is_dump:
                idle["Counted only as far as the dump shows them running"].append(custom)
            elif not custom.at["metadata"]["deletionTimestamp"].present and not (row.ends and _has_ended(custom.at)):
                gangs.append(self._read(custom, row))
                idle["Counted one run, as if it were due now, of"] += [custom] * row.periodic
                idle[_QUEUED] += [custom] * suspended
        running = present(found.of(*WORKLOADS), self._pods)
        for custom, reading, members in gangs:
            self._join(custom, reading, members, running)
        for text, about in idle.items():
            found.note(text, about)
        return found

    def _pass_over(self, custom: Custom) -> None:
        self._found.passed_over[shown_kind(custom.kind, custom.group)] += 1
        if is_harmless(custom):
            return
        templated = holds_template(custom.at.value)
        shows_pods = bool(self._children.get((custom.kind, custom.key)))
        if not (custom.stored and self._is_dump and (shows_pods or not templated)):
            cause = "holds a pod template, and is" if templated else "may create or change pods, and is"
            self._found.unread.append(f"{custom} {cause} of a kind that placelog does not read")

    def _workloads_of(self, owner: Custom | Manifest) -> Iterator[Manifest | Custom]:
        for child in self._children.get((owner.kind, owner.key), ()):
            if (child.group, child.kind) in self._table if isinstance(child, Custom) else child.kind != "Pod":
                yield child

    def _supersede(self, owner: Custom | Manifest) -> None:
        """A manifest for an object that the files also show running speaks in place of that object's own workloads."""
        for child in self._workloads_of(owner):
            if id(child) not in self._gone:
                self._gone.add(id(child))
                if isinstance(child, Manifest):
                    self._found.superseded.add((child.kind, child.key))
                self._supersede(child)

    def _read(self, custom: Custom, row: Row) -> tuple[Custom, Reading, dict[str, list[Manifest]]]:
        found, reading, members = self._found, Reading(self._others), defaultdict(list)
        room = MAX_STAND_INS - len(found.objects)
        sets = list(islice(row.read(self._scaled(custom), reading), max(room, 0) + 1))
        if len(sets) > room:
            raise custom.at.error(f"{custom} takes the sets of pods past the limit of {MAX_STAND_INS:,}")
        for pods in sets:
            members[pods.gang].append(self._stand_in(custom, pods))
        for claim in reading.claims:
            if not self._inventory.find("PersistentVolumeClaim", claim["metadata"]["name"], custom.namespace):
                self._add(custom, "PersistentVolumeClaim", claim)
        for key in reading.scaled_down:
            self._workloads["Deployment", key].spec["replicas"] = 0
        found.unread += [f"{custom} {cause}" for cause in dict.fromkeys(reading.unread)]
        return custom, reading, members

    def _scaled(self, custom: Custom) -> Custom:
        """A Rollout's stand-in is scaled later, as a Deployment is."""
        spec = custom.at["spec"]
        for one in self._found.autoscalers:
            if one.target == (custom.kind, custom.key) and custom.kind != "Rollout" and isinstance(spec.value, dict):
                scaled = spec.value | {"replicas": one.bounded(number(spec["replicas"]))}
                return replace(custom, at=custom.at.holding(custom.at.value | {"spec": scaled}))
        return custom

    def _stand_in(self, custom: Custom, pods: PodSet) -> Manifest:
        kind, name, notes = pods.kind or "Job", pods.name, {STANDS_FOR: f"{custom.kind}/{custom.name}"}
        key = kind, f"{custom.namespace}/{name}"
        if key in self._found.objects or (key in self._workloads and key not in self._found.superseded):
            name = f"{name}-{custom.kind.lower()}"
        if pods.blue_green:
            notes[BLUE_GREEN] = "true"
        if not pods.kind:
            notes[OWNER_UID] = custom.at["metadata"]["uid"].get(str(uuid.uuid5(uuid.NAMESPACE_OID, str(custom))))
        pods.template["metadata"]["labels"] |= pods.labels
        # So that a fault names the line of the template, which the stand-in's own paths would not.
        sample = private_copy(pods.template)
        sample["metadata"] |= {"name": name, "namespace": custom.namespace}
        made("Pod", sample, pods.at).view()
        spec = {"parallelism" if kind == "Job" else "replicas": pods.count, "selector": {"matchLabels": pods.labels}}
        meta = {"name": name, "annotations": notes}
        return self._add(custom, kind, {"metadata": meta, "spec": spec | pods.spec | {"template": pods.template}})

    def _add(self, custom: Custom, kind: str, body: Json) -> Manifest:
        body["metadata"]["namespace"] = custom.namespace
        take_object(kind, custom.at.holding(body), self._found)
        key = next(reversed(self._found.objects))
        self._found.positions[key], self._found.objects[key].stored = custom.position, custom.stored
        return self._found.objects[key]

    def _join(
        self,
        custom: Custom,
        reading: Reading,
        members: dict[str, list[Manifest]],
        running: dict[tuple[str, str], list[Manifest]],
    ) -> None:
        """Pods that are there already say which group the others join, if any."""
        for gang, workloads in members.items():
            theirs = [pod for one in workloads for pod in running.get((one.kind, one.key), ())]
            for one in workloads if custom.stored else ():  # Spark adds executors that its object does not state
                if one.kind == "Job":
                    active = sum(pod.is_active for pod in running.get((one.kind, one.key), ()))
                    one.spec["parallelism"] = max(one.spec["parallelism"], active)
            if not gang or any(_group_of(one.spec["template"]) for one in workloads):
                continue
            kind, name = (_group_of(theirs[0].body) or ("", "")) if theirs else ("VolcanoPodGroup", gang)
            if kind not in ("VolcanoPodGroup", "PodGroup"):
                continue
            part, key = ("labels", GANG_LABEL) if kind == "PodGroup" else ("annotations", _VOLCANO_GROUP)
            for one in workloads:
                one.spec["template"]["metadata"][part][key] = name
            stated = self._inventory.find(kind, name, custom.namespace)
            if stated is None or stands_for(stated):
                spec = reading.gangs.get(gang) or {"minMember": sum(one.spec["parallelism"] for one in workloads)}
                meta = {"name": name, "annotations": {STANDS_FOR: f"{custom.kind}/{custom.name}"}}
                self._add(custom, kind, {"metadata": meta, "spec": spec})


def _group_of(pod: Json) -> tuple[str, str] | None:
    meta = pod["metadata"]
    named = {
        "NativePodGroup": pod["spec"].get("schedulingGroup"),
        "PodGroup": meta.get("labels", {}).get(GANG_LABEL),
        "VolcanoPodGroup": meta.get("annotations", {}).get(_VOLCANO_GROUP),
    }
    return next(((kind, str(name)) for kind, name in named.items() if name), None)


def _has_ended(at: Cursor) -> bool:
    states = [follow(at, path) for path in _STATES]
    states += [one["type"] for one in at["status"]["conditions"] if one["status"].value == "True"]
    return any(str(state.value).lower() in _ENDED for state in states)
