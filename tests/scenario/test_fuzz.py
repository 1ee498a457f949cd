"""Whatever a Scenario holds, it gives a result or a message that names the cause."""

import json
import random

from placelog.runtime.errors import BadInput
from tests.scenario.steps import create, delete, done, patch, play, workload
from tests.support.objects import node, pod

JUNK = [None, "", "x", "a/b", -1, 0, 3, 1.5, True, [], [None], ["x"], [{}], {}, {"x": None}, {"$patch": "replace"}]
CLAIM = {"storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
LATE = {"provisioner": "example.com", "volumeBindingMode": "WaitForFirstConsumer"}
SCRATCH = {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]}
WHOLE = {
    "operations": [
        create(0, {"kind": "StorageClass", "metadata": {"name": "late"}} | LATE),
        create(0, {"kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 5}),
        create(0, {"kind": "Namespace", "metadata": {"name": "default"}}),
        create(
            0, {"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": {"minAvailable": 1, "selector": {}}}
        ),
        create(0, node("n")),
        create(0, workload("web", 3, cpu="2", pod_spec=SCRATCH)),
        create(0, workload("logs", kind="DaemonSet", cpu="1m")),
        create(0, workload("job", kind="Job")),
        create(
            0, workload("db", kind="StatefulSet", volumeClaimTemplates=[{"metadata": {"name": "d"}, "spec": CLAIM}])
        ),
        create(1, pod("p", cpu="3", priorityClassName="urgent", tolerations=[{"key": "a", "tolerationSeconds": 2}])),
        patch(2, "Pod", "p", {"metadata": {"labels": {"a": "b"}}, "status": {"phase": "Running"}}),
        patch(2, "Node", "n", {"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}, patchType="merge"),
        patch(3, "Deployment", "web", [{"op": "replace", "path": "/spec/replicas", "value": 2}], patchType="json"),
        patch(
            3, "StatefulSet", "db", {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "b"}]}}}}
        ),
        delete(4, "Deployment", "web", deleteOptions={"propagationPolicy": "Orphan"}),
        delete(5, "Node", "node-1"),
        delete(7, "Namespace", "default"),
        done(7),
    ],
    "expect": [
        {"step": 2, "pod": "p", "labels": {"a": "b"}, "nodeLabels": {"a": "b"}, "distinct": {"a": 1}, "count": 1}
    ],
}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def outcome(seed):
    dice, changed = random.Random(seed), json.loads(json.dumps(WHOLE))
    holder, key = dice.choice([place for part in changed.values() for place in places(part)])
    holder[key] = dice.choice(JUNK)
    try:
        return play(*changed["operations"], expect=changed["expect"]).phase
    except BadInput as error:
        assert str(error).startswith("test.json:"), seed
        return "refused"


def test_one_wrong_value_never_crashes():
    assert play(*WHOLE["operations"]).phase == "Succeeded"
    assert {outcome(seed) for seed in range(100)} >= {"refused", "Failed"}
