"""A seeded small cluster and a question about it.

Each has its own namespace and pool of nodes, so that many share one API server. The seed also fixes where each pod
starts, which a scheduler would leave to the pods' UIDs.
"""

from copy import deepcopy
from dataclasses import dataclass, field

from tests.differential.dice import HOST, ZONE, Dice
from tests.support.objects import node
from tests.whatif_differential.model import Layout, read_node, read_pod

QUESTIONS = ("drain", "fit", "make_room")
POOL = "example.com/pool"
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000}
WANTED = "wanted"  # the app that make-room is asked about
_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1"}
_VERSIONS |= {"PodDisruptionBudget": "policy/v1"}
_APPS = ("web", "db", "cache", "queue", "batch", "edge", "auth", "mail", "search", "report", "cart", "feed")
_FULLNESS = {"drain": (0.15, 0.5), "fit": (0.4, 0.85), "make_room": (0.55, 0.85), "defrag": (0.3, 0.65)}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass
class Case:
    """The lists are in the order of building."""

    seed: int
    kind: str
    namespace: str
    first: list = field(default_factory=list)  # a LimitRange that the pods were admitted under
    workloads: list = field(default_factory=list)
    seats: dict = field(default_factory=dict)  # by app, the node of each pod
    nodes: list = field(default_factory=list)
    daemons: list = field(default_factory=list)
    waiting: list = field(default_factory=list)  # new or grown workloads, each with one pod that fits nowhere
    unready: list = field(default_factory=list)  # each an app and a node
    finished: list = field(default_factory=list)
    last: list = field(default_factory=list)  # budgets, quotas, and a LimitRange that is newer than the pods
    question: object = None  # for make-room, the pod's name is known only once it exists


def kind_of(seed):
    return QUESTIONS[seed % len(QUESTIONS)]


def random_case(seed, kind=None, tight=False):
    """A `tight` one has more spread and backlog and fewer outright blockers, so that order matters more often."""
    return _Maker(seed, kind or kind_of(seed), tight).case


def template_of(workload):
    return workload if workload["kind"] == "Pod" else workload["spec"]["template"]


def size_of(workload):
    return workload["spec"].get("replicas", workload["spec"].get("parallelism", 1))


def _resized(workload, size):
    if workload["kind"] in ("Pod", "DaemonSet"):
        return workload
    return workload | {"spec": workload["spec"] | {"parallelism" if workload["kind"] == "Job" else "replicas": size}}


def _of(app):
    return {"matchLabels": {"app": app}}


class _Maker:
    def __init__(self, seed, kind, tight):
        self.tight = tight
        self.dice = dice = Dice(seed)
        self.case = case = Case(seed, kind, f"seed-{seed}")
        self.defaults = {}
        zones = dice.one("a", "ab", "ab", "abc")
        case.nodes = [self._node(number, zones[number % len(zones)]) for number in range(dice.randint(3, 6))]
        self.layout = Layout(map(read_node, case.nodes))
        if dice.chance(25):
            self.defaults = {"cpu": dice.one("200m", "500m"), "memory": "256Mi"}
            case.first = [self._limit_range(defaultRequest=self.defaults, default={"cpu": "4"}, max={"cpu": "4"})]
        for app in ("agent", "logs")[: dice.one(0, 1, 1, 2)]:
            self._add_daemons(app)
        fullness = dice.uniform(*_FULLNESS[kind]) + 0.15 * (tight and kind == "drain")
        room = sum(each.cpu for each in self.layout.nodes.values())
        for app in _APPS:
            if len(case.workloads) < 2 or sum(pod.cpu for pod in self._pods()) < fullness * room:
                self._add_workload(app)
        if dice.chance(50 if tight else 15):
            self._add_waiting("backlog")
        getattr(self, f"_ask_{case.kind}")()
        for workload in case.workloads:
            self._trouble(workload)
        if dice.chance(45 if kind == "fit" else 25) and not tight:
            case.last.append(self._quota())
        if not case.first and dice.chance(20) and not tight:
            case.last.append(self._later_limit_range())

    def _pods(self):
        return [pod for here in self.layout.on.values() for pod in here]

    def _manifest(self, kind, name, spec):
        metadata = {"name": name, "namespace": self.case.namespace}
        return {"apiVersion": _VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, "spec": spec}

    def _node(self, number, zone):
        dice, pool = self.dice, self.case.namespace
        labels = {POOL: pool, ZONE: f"zone-{zone}", "disk": dice.one("ssd", "ssd", "hdd")}
        effect = dice.one("NoSchedule", "NoSchedule", "PreferNoSchedule")
        taints = [{"key": "dedicated", "effect": effect}] if number and dice.chance(15) else []
        cpu, pods = dice.one(2, 4, 4, 4, 6), dice.one(6, 110, 110, 110, 110)
        made = node(f"{pool}-n{number}", cpu, f"{cpu * dice.one(1, 2, 4)}Gi", labels, taints, pods=pods)
        made["spec"] |= dice.maybe(5 if number else 0, {"unschedulable": True})
        return made

    def _resources(self, cpus=(250, 500, 500, 750, 1000, 1000, 1500)):
        dice = self.dice
        amounts = {"cpu": f"{dice.choice(cpus)}m", "memory": f"{dice.one(128, 256, 512, 1024, 1536)}Mi"}
        ways = [{"requests": amounts}, {"requests": amounts, "limits": amounts}, {"limits": amounts}, {}]
        return dice.choices(ways, (70, 15, 7, 25 if self.defaults else 5))[0]

    def _template(self, app, resources):
        dice = self.dice
        container = {"name": "main", "image": "app:1", "resources": resources}
        spec = {
            "schedulerName": "placelog",
            "containers": [container],
            "nodeSelector": {POOL: self.case.namespace} | dice.maybe(10, {"disk": "ssd"}),
            **dice.maybe(25, {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}),
            **dice.maybe(2, {"tolerations": [{"operator": "Exists"}]}),
            **dice.maybe(0 if self.tight else 8, {"volumes": [{"name": "scratch", "emptyDir": {}}]}),
        }
        return {"metadata": {"labels": {"app": app}}, "spec": spec}

    def _constrain(self, app, spec, kind):
        dice, earlier = self.dice, list(self.case.seats)
        spec |= dice.maybe(12, {"priorityClassName": "urgent"})
        spec["containers"][0] |= dice.maybe(5, {"ports": [{"containerPort": 80, "hostPort": 80}]})
        if dice.chance(22):
            other = dice.choice(earlier) if earlier and dice.chance(25) else app
            term = {"topologyKey": dice.one(HOST, HOST, HOST, ZONE), "labelSelector": _of(other)}
            spec["affinity"] = {"podAntiAffinity": {_REQUIRED: [term]}}
        elif earlier and dice.chance(6):
            term = {"topologyKey": dice.one(HOST, ZONE, ZONE), "labelSelector": _of(dice.choice(earlier))}
            spec["affinity"] = {"podAffinity": {_REQUIRED: [term]}}
        if dice.chance(55 if self.tight else 22):
            rule = {
                "topologyKey": dice.one(HOST, ZONE),
                "maxSkew": dice.one(1, 1, 2),
                "whenUnsatisfiable": dice.one("DoNotSchedule", "DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"),
                "labelSelector": _of(app),
                **dice.maybe(30, {"nodeTaintsPolicy": "Honor"}),
                **dice.maybe(30 if kind == "Deployment" else 0, {"matchLabelKeys": ["pod-template-hash"]}),
            }
            spec["topologySpreadConstraints"] = [rule]

    def _workload(self, kind, app, template):
        dice = self.dice
        if kind == "Pod":
            made = self._manifest(kind, app, template["spec"])
            return made | {"metadata": made["metadata"] | template["metadata"]}
        spec = {"template": template, "selector": _of(app), "replicas": dice.randint(1, 4)}
        if kind == "Deployment":
            surge, unavailable = dice.one((1, 0), (0, 1), (1, 1), (2, 0), ("50%", "50%"), ("100%", 0), (0, "10%"))
            spec |= dice.maybe(45, {"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
            spec |= dice.maybe(10, {"strategy": {"type": "Recreate"}})
        elif kind == "StatefulSet":
            spec |= {"serviceName": app} | dice.maybe(40, {"podManagementPolicy": "Parallel"})
        elif kind == "DaemonSet":
            del spec["replicas"]
            spec |= dice.maybe(30, {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}})
        else:
            template["spec"]["restartPolicy"] = "Never"
            disrupted = {"type": "DisruptionTarget", "status": "True"}
            ignoring = {"rules": [{"action": "Ignore", "onPodConditions": [disrupted]}]}
            spec = {"template": template, "parallelism": dice.randint(1, 2), "backoffLimit": dice.one(0, 1, 1, 6, 6)}
            spec |= dice.maybe(25, {"podFailurePolicy": ignoring})
        return self._manifest(kind, app, spec)

    def _random_workload(self, app):
        (kind,) = self.dice.choices(("Deployment", "StatefulSet", "Job", "Pod"), (55, 23, 15, 7))
        template = self._template(app, self._resources())
        self._constrain(app, template["spec"], kind)
        return self._workload(kind, app, template)

    def _daemon_set(self, app):
        return self._workload("DaemonSet", app, self._template(app, self._resources((100, 200, 250))))

    def _add_daemons(self, app):
        daemons = self._daemon_set(app)
        pod = read_pod(template_of(daemons), self.defaults)
        pod = pod._replace(tolerates=pod.tolerates | {"node.kubernetes.io/unschedulable"})
        names = self.layout.open_to(pod)
        if names == self.layout.places(pod):
            self.case.daemons.append(daemons)
            self._seat(app, pod, names)

    def _seat(self, app, pod, names):
        for name in names:
            self.layout.on[name].append(pod)
            self.case.seats.setdefault(app, []).append(name)

    def _add_workload(self, app):
        dice, case, workload = self.dice, self.case, self._random_workload(app)
        spec, pod = template_of(workload)["spec"], read_pod(template_of(workload), self.defaults)
        pinned = workload["kind"] == "Deployment" and dice.chance(0 if self.tight else 4)
        for _ in range(1 if pinned else size_of(workload)):
            if places := self.layout.places(pod):
                self._seat(app, pod, [dice.choice(places)])
        if seats := case.seats.get(app):
            spec |= {"nodeName": seats[0]} if pinned else {}
            case.workloads.append(_resized(workload, len(seats)))
            if len(seats) < size_of(workload) and not pinned and "priorityClassName" not in spec and dice.chance(25):
                case.waiting.append(_resized(workload, len(seats) + 1))

    def _add_waiting(self, app):
        """A pod that is a little too large for every gap, or that its constraints keep out of those that would do."""
        dice = self.dice
        template = self._template(app, {"requests": {"cpu": "0", "memory": "512Mi"}})
        if dice.chance(40):
            self._constrain(app, template["spec"], "Pod")
            template["spec"].pop("priorityClassName", None)
        requests, cpu = template["spec"]["containers"][0]["resources"]["requests"], 250
        while self.layout.places(read_pod(template)._replace(cpu=cpu)):
            cpu += 250
        requests["cpu"] = f"{cpu + dice.one(0, 0, 250, 500, 1000)}m"
        for limits in self.case.first:
            limits["spec"]["limits"][0] |= {"default": {"cpu": "8"}, "max": {"cpu": "8"}}
        self.case.waiting.append(_resized(self._workload(dice.one("Deployment", "Pod"), app, template), 1))

    def _trouble(self, workload):
        dice, case, app = self.dice, self.case, workload["metadata"]["name"]
        if workload["kind"] == "Pod" and case.kind == "drain" and not case.waiting and dice.chance(25):
            case.finished.append((app, case.seats[app][0]))
        elif dice.chance(12):
            case.unready.append((app, dice.choice(case.seats[app])))
        for name in (app, f"{app}-too")[: dice.choices((0, 1, 2), (66, 32, 2))[0]]:
            size = size_of(workload)
            least = {"minAvailable": dice.one(1, size - 1, size - 1, size, "50%")}
            spec = dice.one(least, {"maxUnavailable": dice.one(0, 1, 1, 1, 1, 2, "25%")}) | {"selector": _of(app)}
            spec = {"maxUnavailable": 1, "selector": _of(app)} if self.tight else spec
            spec |= dice.maybe(35, {"unhealthyPodEvictionPolicy": dice.one("AlwaysAllow", "IfHealthyBudget")})
            case.last.append(self._manifest("PodDisruptionBudget", name, spec))

    def _quota(self):
        dice, pods = self.dice, self._pods()
        spare = dice.one(-1, 0, 0, 1, 2, 4, 8, 16)  # in pods of a middling size
        limits = {
            "pods": str(len(pods) + len(self.case.waiting) + spare),
            "requests.cpu": f"{max(sum(pod.cpu for pod in pods) + 750 * spare, 0)}m",
            "requests.memory": f"{max(sum(pod.memory for pod in pods) + 768 * spare, 0)}Mi",
        }
        hard = {name: limits[name] for name in dice.some(limits)} | dice.maybe(8, {"limits.cpu": "100"})
        deployments = sum(workload["kind"] == "Deployment" for workload in self.case.workloads)
        counted = dice.maybe(10, {"count/deployments.apps": str(deployments + 1)})
        urgent = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["urgent"]}]}
        scoped = {"hard": {"pods": str(dice.randint(0, 4))}, "scopeSelector": urgent}
        return self._manifest("ResourceQuota", "team", scoped if dice.chance(10) else {"hard": hard | counted})

    def _limit_range(self, **limits):
        return self._manifest("LimitRange", "sizes", {"limits": [{"type": "Container", **limits}]})

    def _later_limit_range(self):
        dice = self.dice
        return self._limit_range(
            defaultRequest={"cpu": dice.one("300m", "1"), "memory": "256Mi"},
            **dice.one({}, {"default": {"cpu": dice.one("1", "2")}}, {"max": {"cpu": dice.one("1", "2")}}),
            **dice.maybe(20, {"min": {"cpu": "300m"}}),
        )

    def _ask_drain(self):
        dice = self.dice
        used = sorted({name for each in self.case.workloads for name in self.case.seats[each["metadata"]["name"]]})
        nodes = dice.sample(used, 2 if len(used) > 3 and dice.chance(20) else 1)
        flags = dice.maybe(65, {"delete_emptydir_data": True}) | dice.maybe(55, {"force": True})
        self.case.question = {"nodes": nodes} | flags

    def _ask_defrag(self):
        self.case.question = {"nodes": [each["metadata"]["name"] for each in self.case.nodes]}

    def _ask_make_room(self):
        self._add_waiting(WANTED)

    def _ask_fit(self):
        dice, case = self.dice, self.case
        rolling = [each for each in case.workloads + case.daemons if each["kind"] not in ("Job", "Pod")]
        changed = dice.sample(rolling, min(len(rolling), dice.one(0, 1, 1, 1, 2)))
        names = ("new", "newer")[: dice.one(0, 0, 1) if changed else dice.one(1, 1, 2)]
        added = [self._daemon_set(app) if dice.chance(12) else self._random_workload(app) for app in names]
        case.question = [self._changed(workload) for workload in changed] + added

    def _changed(self, workload):
        dice, workload = self.dice, deepcopy(workload)
        container = template_of(workload)["spec"]["containers"][0]
        if dice.chance(85):
            container["image"] = "app:2"
            cpu = f"{dice.one(250, 500, 1000, 1500, 2500)}m"
            for amounts in container["resources"].values() if dice.chance(45) else ():
                amounts["cpu"] = cpu
        return _resized(workload, max(1, size_of(workload) + dice.one(-1, 0, 0, 0, 1, 2)))
