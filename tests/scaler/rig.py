"""The scaler, with its own rights on a real API server, beside an engine that is stepped by hand on a virtual clock."""

import json
from pathlib import Path

import yaml

from placelog.inputs.config import read_config
from placelog.inputs.documents import parse_documents
from placelog.ledger.port import Head
from placelog.model.facts import Sampled, decode_fact
from placelog.model.load import sample_of
from placelog.model.rounds import seal
from placelog.runtime.clock import wall_ms
from placelog.runtime.errors import Unavailable
from placelog.scaler.api import Api
from placelog.scaler.service import Scaler
from tests.engine.driver import Live, view_of
from tests.support.objects import node
from tests.support.servers import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples" / "autoscaling"
NAMESPACE = "placelog"
PLACEHOLDERS = f"/api/v1/namespaces/{NAMESPACE}/pods"
GENERAL = {"name": "general", "labels": {"pool": "general"}}
DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def install(apiserver, kube):
    """Apply the example's rights in a namespace at the restricted level. Returns the scaler's kubeconfig."""
    meta = {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": meta})
    for manifest in yaml.safe_load_all((EXAMPLES / "rights.yaml").read_text()):
        kube.create(manifest)
    user = f"system:serviceaccount:{NAMESPACE}:placelog-scaler"
    for attributes in ({"verb": "patch", "resource": "nodes"}, {"verb": "create", "resource": "pods"}):
        review = {"spec": {"user": user, "resourceAttributes": attributes | {"namespace": NAMESPACE}}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(lambda: kube.create(path, review)["status"]["allowed"])  # noqa: B023
    return apiserver.kubeconfig_for(kube.token_for("placelog-scaler", NAMESPACE))


def member(name, pool="general", **keys):
    return node(name, labels={"pool": pool, **keys.pop("labels", {})}, **keys)


def loaded(policy=None, **scale_up):
    config = {
        "load": {"metrics": {"cpu": {"spread": True, "ceiling": 80}}, "lagSeconds": 0},
        "scaleUp": {"nodeGroups": [GENERAL], "delaySeconds": 0} | scale_up,
    }
    return read_config(parse_documents(json.dumps(config | (policy or {})), "config.json")[0])


class Rig:
    """It is the scaler's log and ledger too."""

    def __init__(self, kube, client):
        self.kube, self._api = kube, Api(client, NAMESPACE)
        self.live = Live()
        self.live.wait((wall_ms() - self.live.now_ms) / 1000 + 30)
        self.busy = {}  # percent of CPU, by node
        self.notices, self.log_is_down, self.watcher_is_silent = [], False, False
        self._rounds = []
        self.configure()
        self.restart()

    def configure(self, policy=None, **scale_up):
        read = loaded(policy, **scale_up)
        self.settings = read.local.scale_up
        self.live.configure(read.config)

    def restart(self):
        self.scaler = Scaler(self._api, self, self, "default", lambda: self.settings, lambda: self.live.now_ms)

    def add_busy(self, *manifests, percent=90):
        for manifest in manifests:
            self.kube.create_node(manifest)
            self.busy[manifest["metadata"]["name"]] = percent

    async def step(self, seconds=1):
        """Let time pass, schedule, and give the scaler two turns: it plans only after a turn without changes."""
        self.live.wait(seconds, silent=("Pod",) * self.watcher_is_silent)
        for _ in range(2):
            if not self.watcher_is_silent:
                self._watch()
            for one in (one for one in self.live.settle() if one.result == "placed"):
                binding = {"metadata": {"name": one.name}, "target": {"name": one.node}}
                self.kube.create(f"/api/v1/namespaces/{one.namespace}/pods/{one.name}/binding", binding)
            self.live.round()
            await self.scaler.grow()
        await self.scaler.guard()

    def _watch(self):
        present = {
            view.uid: view for kind in ("nodes", "pods") for view in map(view_of, self.kube.list(f"/api/v1/{kind}"))
        }
        for uid, view in list(self.live.objects.items()):
            if view.kind in ("Pod", "Node") and uid not in present:
                self.live.delete(uid)
        for uid, view in present.items():
            if self.live.objects.get(uid) != view:
                self.live.put(view)
        values = {name: 100 * percent for name, percent in self.busy.items()}
        self.live.watch(Sampled(sample_of("cpu", self.live.now_ms, values)))

    def placeholders(self):
        return self.kube.list(PLACEHOLDERS)

    def orders(self):
        """How many placeholders each order has."""
        ids = [one["metadata"]["labels"]["placelog.io/scale-up-order"] for one in self.placeholders()]
        return {id_: ids.count(id_) for id_ in ids}

    def shielded(self):
        nodes = self.kube.list("/api/v1/nodes")
        return {one["metadata"]["name"] for one in nodes if DISABLED in one["metadata"].get("annotations", {})}

    def said(self, name):
        return [notice.message for notice in self.notices if notice.name == name]

    async def append(self, records):
        if self.log_is_down:
            raise Unavailable("the log is down")
        for fact in map(decode_fact, records):
            self.notices.append(fact.body)
            self.live.fold(fact)

    async def head(self):
        for one in self.live.rounds[len(self._rounds) :]:
            previous = self._rounds[-1].hash if self._rounds else ""
            self._rounds.append(seal(one.start, one.facts, one.attempts, one.exhausted, previous))
        return Head("live", len(self._rounds), self._rounds[-1].hash, 1, {}, 0)

    async def rounds(self, first, last=None):
        for one in self._rounds[first - 1 : last]:
            yield one

    async def snapshot(self, at_most_round=None):
        return None
