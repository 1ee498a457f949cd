"""Preemption cases. Each has its own namespace and nodes, so that one run of kube-scheduler judges them all."""

from tests.differential.dice import HOST, LONG_AGO, ZONE, Dice, manifest
from tests.differential.random_constraints import REQUIRED
from tests.support import objects

PREEMPTOR = "new"
_PORT = {"containers": [{"name": "main", "image": "nginx", "ports": [{"containerPort": 80, "hostPort": 80}]}]}


class Case:
    """Nodes are numbered from 1. `expected` is the victims' names, or a part of what the message says of preemption."""

    def __init__(self, name, expected=None, cpus=(2, 2), zones=None):
        self.name, self.expected = name, expected
        self.manifests = [manifest("Namespace", name)]
        for number, cpu in enumerate(cpus, 1):
            labels = {"case": name, ZONE: f"{name}-{zones[number - 1] if zones else number}"}
            self.manifests.append(objects.node(self.node(number), cpu, labels=labels))

    def node(self, number):
        return f"{self.name}-{number}"

    def _pod(self, name, priority, cpu, app, **spec):
        pod = objects.pod(name, self.name, cpu, None, "default-scheduler", {"app": app}, priority=priority, **spec)
        self.manifests.append(pod)
        return pod

    def running(self, name, node, priority, cpu=1, *, app="plain", minute=0, evicted=False, **spec):
        pod = self._pod(name, priority, cpu, app, node=self.node(node), **spec)
        pod["status"] = {} if minute is None else {"startTime": f"2020-01-01T00:{minute:02}:00Z"}
        if evicted:
            pod["metadata"]["deletionTimestamp"] = LONG_AGO
            mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
            pod["status"]["conditions"] = [mark]
        return self

    def nominee(self, node, priority, cpu, **spec):
        """A pod that fits nowhere, and so keeps its nomination."""
        pod = self._pod("nominee", priority, cpu, "plain", preemptionPolicy="Never", nodeSelector={"no": "x"}, **spec)
        pod["status"] = {"nominatedNodeName": self.node(node)}
        return self

    def budget(self, app, allowed=0, disrupted=()):
        spec = {"selector": {"matchLabels": {"app": app}} if app else {}, "minAvailable": 1}
        status = {"disruptionsAllowed": allowed, "disruptedPods": dict.fromkeys(disrupted, LONG_AGO)}
        self.manifests.append(manifest("PodDisruptionBudget", app or "all", self.name, spec=spec, status=status))
        return self

    def arrives(self, priority=1000, cpu=2, *, app="new", nominated=None, **spec):
        pod = self._pod(PREEMPTOR, priority, cpu, app, nodeSelector={"case": self.name}, **spec)
        if nominated:
            pod["status"] = {"nominatedNodeName": self.node(nominated)}
        return self


def term(kind, app, key=HOST, **more):
    selector = {"matchLabels": {"app": app}}
    return {"affinity": {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": selector, **more}]}}}


def spread(app):
    rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}


def _one(name, expected, cpu=2):
    return Case(name, expected, (cpu,))


CHOSEN = [
    Case("lowest-top-priority", {"b", "c"}).running("a", 1, 20, 2).running("b", 2, 10).running("c", 2, 10).arrives(),
    Case("lowest-sum", {"c", "d"})
    .running("a", 1, 10)
    .running("b", 1, 9)
    .running("c", 2, 10)
    .running("d", 2, 1)
    .arrives(),
    Case("negative-sum", {"a"}).running("a", 1, -5, 2).running("b", 2, -5).running("c", 2, -5).arrives(),
    Case("latest-start", {"b"}).running("a", 1, 5, 2, minute=1).running("b", 2, 5, 2, minute=2).arrives(),
    Case("not-started", {"a"}).running("a", 1, 5, 2, minute=None).running("b", 2, 5, 2, minute=2).arrives(),
    _one("reprieve-by-priority", {"b"}).running("a", 1, 9).running("b", 1, 1).arrives(cpu=1),
    _one("reprieve-by-start", {"a"}).running("a", 1, 5, minute=2).running("b", 1, 5, minute=1).arrives(cpu=1),
    _one("reprieve-what-fits", {"a"}, 4).running("a", 1, 9, 3).running("b", 1, 1).arrives(),
    _one("reprieve-budgeted-first", {"a"}).running("a", 1, 9).running("b", 1, 1, app="db").budget("db").arrives(cpu=1),
    Case("budget-spared", {"b"}).running("a", 1, 1, 2, app="db").running("b", 2, 9, 2).budget("db").arrives(),
    Case("budget-allows", {"a"}).running("a", 1, 1, 2, app="db").running("b", 2, 9, 2).budget("db", 1).arrives(),
    Case("budget-counts-down", {"c"})
    .running("a", 1, 1, app="db")
    .running("b", 1, 2, app="db")
    .running("c", 2, 9, 2)
    .budget("db", 1)
    .arrives(),
    Case("budget-already-spent-on-it", {"a"})
    .running("a", 1, 1, 2, app="db")
    .running("b", 2, 9, 2)
    .budget("db", disrupted=["a"])
    .arrives(),
    Case("budget-empty-selector", {"a", "b"})
    .running("a", 1, 1)
    .running("b", 1, 2)
    .running("c", 2, 9, 2)
    .budget("")
    .arrives(),
    _one("budget-broken-at-need", {"a"}).running("a", 1, 1, 2, app="db").budget("db").arrives(),
    # kubernetes/kubernetes#128307: a node is judged by its most important victim, not by the first to break a budget.
    Case("top-victim-outside-budget", {"c"})
    .running("a", 1, 1000)
    .running("b", 1, 0, app="db")
    .running("c", 2, 100, 2, app="db")
    .budget("db")
    .arrives(10000),
    _one("port", {"a"}).running("a", 1, 9, **_PORT).running("b", 1, 1).arrives(**_PORT),
    _one("own-anti-affinity", {"a"}, 8)
    .running("a", 1, 9, app="db")
    .running("b", 1, 1)
    .arrives(**term("podAntiAffinity", "db")),
    _one("victims-anti-affinity", {"a"}, 8)
    .running("a", 1, 9, **term("podAntiAffinity", "new"))
    .running("b", 1, 1)
    .arrives(),
    Case("spread", {"b", "c"}, (8, 1))
    .running("a", 1, 3, app="other")
    .running("b", 1, 2, app="new")
    .running("c", 1, 1, app="new")
    .arrives(**spread("new")),
    _one("nominee-above", {"a", "b"}).running("a", 1, 1).running("b", 1, 2).nominee(1, 1000, 1).arrives(cpu=1),
    _one("nominee-below", {"a"}).running("a", 1, 1).running("b", 1, 2).nominee(1, 500, 1).arrives(cpu=1),
    _one("nominee-repels", "1 node(s) didn't satisfy existing pods anti-affinity rules", 8)
    .running("a", 1, 1)
    .nominee(1, 1000, 1, **term("podAntiAffinity", "new"))
    .arrives(**term("podAntiAffinity", "db")),
    _one("never", "not eligible due to preemptionPolicy=Never.").running("a", 1, 1).arrives(preemptionPolicy="Never"),
    _one("equal-priority", "1 No preemption victims found for incoming pod").running("a", 1, 1000).arrives(),
    _one("too-big", "Preemption is not helpful for scheduling.").running("a", 1, 1).arrives(cpu=3),
    _one("not-enough", "1 Insufficient cpu").running("a", 1, 1).running("b", 1, 2000).arrives(nominated=1),
    _one("needs-its-victim", "1 node(s) didn't match pod affinity rules")
    .running("a", 1, 1, app="db")
    .arrives(**term("podAffinity", "db")),
    Case("no-eviction-across-nodes", "1 node(s) didn't match pod anti-affinity rules", (8, 1), zones="aa")
    .running("a", 1, 1)
    .running("b", 2, 1, app="db")
    .arrives(**term("podAntiAffinity", "db", ZONE)),
    Case("victim-still-leaving", "not eligible due to a terminating pod on the nominated node.")
    .running("a", 1, 1, 2, evicted=True)
    .running("b", 2, 1, 2)
    .arrives(nominated=1),
]


def random_case(seed):
    """Three full nodes. Start times all differ, as kube-scheduler breaks a full tie in no fixed way."""
    dice = Dice(seed)
    case = Case(f"random-{seed}", cpus=(4, 4, 4), zones=dice.one("abc", "aab"))
    minutes = dice.sample(range(60), 12)
    for node in (1, 2, 3):
        for cpu in dice.one((1, 1, 1, 1), (1, 1, 2), (1, 3), (2, 2)):
            minute, app = minutes.pop(), dice.one("db", "web", "new")
            repels = dice.maybe(10, term("podAntiAffinity", "new", dice.one(HOST, ZONE)))
            case.running(f"p{minute}", node, dice.one(-5, 0, 0, 10, 10, 2000), cpu, app=app, minute=minute, **repels)
    for app in dice.some(("db", "web", "new"), 0, 3):
        case.budget(app, dice.one(0, 0, 1, 2))
    wish = dice.one({}, {}, spread("new"), term("podAntiAffinity", "web"), term("podAffinity", "db", ZONE))
    if dice.chance(30):
        # kube-scheduler heeds a nominee's anti-affinity only at times: see test_departures.py.
        repels = dice.maybe(50 * ("affinity" in wish), term("podAntiAffinity", "new"))
        case.nominee(dice.randint(1, 3), dice.one(500, 1500), 1, **repels)
    return case.arrives(cpu=dice.randint(1, 3), **wish)
