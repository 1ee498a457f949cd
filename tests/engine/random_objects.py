"""Random views and configs, drawn from few values so that they often meet."""

from placelog.model import controllers, storage, workloads
from placelog.model.config import DEFAULT_FILTERS, Config, FitArgs, Profile
from placelog.model.node import HOSTNAME_LABEL, ZONE_LABEL, Node, Taint
from placelog.model.pod import ClaimUse, HostPort, InlineDisk, PodSpec, PodTerm, Spread, Toleration
from placelog.model.selectors import NodeAffinity, NodeTerm, PreferredNodeTerm, Requirement, selector_of

GI, GPU = 2**30, "example.com/gpu"
NAMESPACES, APPS, GANGS, CLAIMS = ("default", "default", "other"), "ab", ("g1", "g2"), ("c1", "c2", "c3")
KEYS = (HOSTNAME_LABEL, ZONE_LABEL)
TAINTS = (Taint("t", "NoSchedule"), Taint("u", "NoExecute", "1"), Taint("s", "PreferNoSchedule"))
TOLERATIONS = (Toleration("t", "Exists"), Toleration("u", "Equal", "1"), Toleration(op="Exists"))
PORTS = (HostPort(80), HostPort(80, ip="10.0.0.1"), HostPort(80, ip="10.0.0.2"), HostPort(80, "UDP"))


class Draw:
    def __init__(self, rng):
        self.rng, self.pick = rng, rng.choice
        self.node_names = [f"n{index}" for index in range(self.pick((2, 3, 4, 6, 10)))]
        # Each run leans on other features, as with all at once little would fit.
        self.rate = {name: self.pick((0, 0.1, 0.45)) for name in ("node", "ports", "peers", "spread", "gang", "volume")}
        self.priorities = self.pick(((0,), (0, 0, 5, 10), (-1, 0, 5, 10), range(20)))

    def maybe(self, chance):
        return self.rng.random() < self.rate.get(chance, chance)

    def some(self, chance, make):
        return tuple(make() for _ in range(self.pick((1, 1, 2)))) if self.maybe(chance) else ()

    def node(self, uid, name):
        labels = {HOSTNAME_LABEL: name, "rank": self.pick("123")}
        labels |= {ZONE_LABEL: self.pick(("x", "y", "z", ""))} if self.maybe(0.85) else {}
        room = {"cpu": self.pick((2000, 3000, 4000)), "memory": self.pick((3, 8)) * GI, "pods": self.pick((3, 20, 20))}
        return Node(
            uid=uid,
            name=name,
            labels=labels,
            taints=self.some("node", lambda: self.pick(TAINTS)),
            unschedulable=self.maybe(0.04),
            allocatable=room | ({GPU: 2} if self.maybe(0.5) else {}),
            images={"big:1": 900 * 2**20} if self.maybe(0.4) else {},
        )

    def selector(self):
        app = self.pick(APPS)
        rare = (None, (), (Requirement("app", "NotIn", (app,)),), (Requirement("app", "In", tuple(APPS)),))
        return self.pick(rare) if self.maybe(0.25) else selector_of({"app": app})

    def node_term(self):
        name = Requirement("metadata.name", self.pick(("In", "NotIn")), (self.pick(self.node_names),))
        needs = (Requirement(ZONE_LABEL, "In", ("x", "y")), Requirement(ZONE_LABEL, "NotIn", ("x",)))
        needs += (Requirement("rank", "Gt", ("1",)), Requirement(ZONE_LABEL, "DoesNotExist"))
        return NodeTerm(fields=(name,)) if self.maybe(0.3) else NodeTerm((self.pick(needs),))

    def node_affinity(self):
        preferred = self.some(0.6, lambda: PreferredNodeTerm(self.pick((1, 30)), self.node_term()))
        return NodeAffinity(self.some(0.6, self.node_term) or None, preferred)

    def pod_term(self, weight=0):
        scope = self.pick(((("default",), None), (("default",), None), ((), ()), ((), selector_of({"team": "x"}))))
        return PodTerm(self.pick(KEYS), self.selector(), *scope, weight)

    def spread(self):
        policies = self.maybe(0.8), self.maybe(0.3)
        domains = self.pick((1, 1, 1, 3))
        return Spread(self.pick(KEYS), self.pick((1, 1, 2)), self.maybe(0.6), self.selector(), domains, *policies)

    def spec(self):
        requests = {"cpu": self.pick((0, 500, 500, 1000, 1000, 2000)), "memory": self.pick((0, 1, 2)) * GI}
        requests = {name: amount for name, amount in (requests | {GPU: int(self.maybe(0.15))}).items() if amount}
        assumed = {name: amount for name, amount in (("cpu", 100), ("memory", 200 * 2**20)) if name not in requests}
        return PodSpec(
            scheduler_name=self.pick(("placelog",) * 8 + ("second", "foreign")),
            priority=self.pick(self.priorities),
            preempts=self.maybe(0.9),
            requests=requests,
            placed_score_requests=assumed,
            incoming_score_requests=assumed,
            node_selector=selector_of({"rank": self.pick("12")}) if self.maybe("node") and self.maybe(0.3) else (),
            node_affinity=self.node_affinity() if self.maybe("node") else None,
            tolerations=self.some("node", lambda: self.pick(TOLERATIONS)),
            host_ports=self.some("ports", lambda: self.pick(PORTS)),
            affinity=self.some("peers", self.pod_term) if self.maybe(0.6) else (),
            anti_affinity=self.some("peers", self.pod_term),
            preferred_affinity=self.some("peers", lambda: self.pod_term(self.pick((-50, -1, 1, 50)))),
            spread=self.some("spread", self.spread),
            images=(self.pick(("big:1", "small:1")),),
            claims=self.some("volume", lambda: ClaimUse(self.pick(CLAIMS))),
            disks=(InlineDisk("gcePersistentDisk", "d", self.maybe(0.5)),) * (self.maybe("volume") and self.maybe(0.3)),
            gates=("wait",) * self.maybe(0.04),
            unknown_keys=("spec.newKey",) * self.maybe(0.03),
        )

    def other(self):
        """Its UID follows from its name, so a second draw changes the object."""
        namespace, app = self.pick(NAMESPACES), self.pick(APPS)
        budget = {"selector": self.selector(), "disruptions_allowed": self.pick((0, 1))}
        group = {"min_member": self.pick((1, 2, 2, 3)), "min_resources": self.pick(({}, {}, {"cpu": 3000}))}
        kinds = [
            (workloads.Namespace, namespace, "", {"labels": {"team": self.pick("xy")}}),
            (workloads.Service, app, namespace, {"selector": selector_of({"app": self.pick(APPS)})}),
            (controllers.ReplicaSet, "rs", namespace, {"selector": self.selector()}),
            (workloads.PodDisruptionBudget, app, namespace, budget),
            (workloads.PodGroup, self.pick(GANGS), namespace, group),
        ]
        kind, name, namespace, fields = self.pick(self._storage() if self.rate["volume"] and self.maybe(0.6) else kinds)
        return kind(uid=f"{kind.__name__}/{namespace}/{name}", name=name, namespace=namespace, **fields)

    def _storage(self):
        claim, volume, node = self.pick(CLAIMS), self.pick(("v1", "v2", "v3")), self.pick(self.node_names)
        bound = {"volume": volume, "bind_completed": True} if self.maybe(0.4) else {}
        asks = {
            "storage_class": "s",
            "request": GI,
            "access_modes": (self.pick(("ReadWriteOnce", "ReadWriteOncePod")),),
        }
        offers = {"storage_class": "s", "capacity": GI, "access_modes": ("ReadWriteOnce", "ReadWriteOncePod")}
        offers |= {"node_terms": self.some(0.5, self.node_term) or None, "available": self.maybe(0.8)}
        provisioner = self.pick(("csi", "kubernetes.io/no-provisioner"))
        return [
            *[(storage.PersistentVolumeClaim, claim, "default", asks | bound)] * 3,
            *[(storage.PersistentVolume, volume, "", offers | {"driver": "csi", "handle": volume})] * 2,
            (storage.StorageClass, "s", "", {"provisioner": provisioner, "waits_for_consumer": True}),
            (storage.CSINode, node, "", {"limits": {"csi": self.pick((1, 2))}}),
            (storage.VolumeAttachment, "a", "", {"driver": "csi", "node": node, "volume": volume}),
        ]

    def profile(self, name):
        strategy = self.pick(("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"))
        resources = (("cpu", 1), ("memory", 2), (GPU, 3))[: self.pick((2, 3))]
        return Profile(
            name,
            filters=DEFAULT_FILTERS if self.maybe(0.7) else tuple(self.rng.sample(DEFAULT_FILTERS, 12)),
            preemption=self.maybe(0.9),
            gangs=self.maybe(0.9),
            fit=FitArgs(strategy, resources, ((10, 0), (60, 10), (90, 3))),
            balanced_resources=tuple(name for name, _ in resources),
            added_affinity=self.node_affinity() if self.maybe(0.1) else None,
            hard_pod_affinity_weight=self.pick((0, 1, 20)),
            ignore_preferred_terms_of_existing_pods=self.maybe(0.2),
            default_spread=self.some(0.8, self.spread) if self.maybe("spread") else None,
            node_selector=(Requirement("rank", "NotIn", ("3",)),) * self.maybe(0.1),
        )

    def config(self):
        return Config(
            profiles=tuple(map(self.profile, ("placelog", "second")[: self.pick((1, 2))])),
            allowed_unknown_keys=("spec.newKey",) * self.maybe(0.5),
            max_evictions_per_minute=self.pick((2, 600, 600)),
            retry_pending_s=10**6,  # never, so that it hides no missed wake-up
            window=self.pick((3, 512, 512)),
        )
