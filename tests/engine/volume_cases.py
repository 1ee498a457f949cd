"""Volume cases and their right answers, for both the engine and the real kube-scheduler.

All of them can share one cluster, as each `@` in a name stands for the case's own name.
"""

import json
from typing import NamedTuple

from tests.support.objects import node
from tests.support.storage import (
    HOSTNAME,
    affinity,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    storage_class,
    term,
    user,
    volume,
)

ZONE, BETA_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
NODES = [node("n1", labels={ZONE: "a"}), node("n2", labels={ZONE: "b"}), node("n3")]
ALL = "n1 n2 n3"
# The pod goes to the first feasible node.
_PREFERENCES = [{"weight": weight, "preference": term(HOSTNAME, name)} for name, weight in (("n1", 100), ("n2", 50))]

NO_DISK = "node(s) had no available disk"
IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
TOO_MANY = "node(s) exceed max volume count"
OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
NOTHING = "node(s) didn't find available persistent volumes to bind"
NO_ROOM = "node(s) did not have enough free storage"
NO_ZONE = "node(s) had no available volume zone"
IMMEDIATE = "pod has unbound immediate PersistentVolumeClaims"


class Case(NamedTuple):
    objects: list
    pod: dict
    feasible: list
    volumes: dict  # claim to volume, or to "" for one to provision
    message: str
    limits: dict  # node to driver to count


CASES = {}


def case(name, objects, sources, feasible="", volumes=None, why="", limits=None):
    asked = user(
        "@", *sources, affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": _PREFERENCES}}
    )
    message = why and f"0/3 nodes are available: {why}."
    fields = [objects, asked, feasible.split(), volumes or {}, message, limits or {}]
    CASES[name] = Case(*json.loads(json.dumps(fields).replace("@", name)))


def cluster_of(*cases):
    """Everything but the pods to place."""
    limits = {}
    for one in cases:
        for name, drivers in one.limits.items():
            limits[name] = limits.get(name, {}) | drivers
    return [*NODES, *(csi_node(*item) for item in limits.items()), *(item for one in cases for item in one.objects)]


def gce(read_only=False):
    return {"gcePersistentDisk": {"pdName": "@", "readOnly": read_only}}


def rbd(*monitors):
    return {"rbd": {"image": "@", "monitors": list(monitors)}}


def on_n1(*sources):
    return user("@-old", *sources, node="n1")


EBS = {"awsElasticBlockStore": {"volumeID": "vol-1", "readOnly": True}}
ISCSI = {"iscsi": {"iqn": "iqn.2001-04.com.example:disk", "targetPortal": "portal.example.com", "lun": 0}}
EPHEMERAL = {"ephemeral": {"volumeClaimTemplate": {"spec": claim("template")["spec"]}}}
STATIC, DYNAMIC = storage_class("@"), storage_class("@", "@")

case("disk-written", [on_n1(gce())], [gce(True)], "n2 n3")
case("disk-read", [on_n1(gce(True))], [gce(True)], ALL)
case("disk-ebs", [on_n1(EBS)], [EBS], "n2 n3")
case("disk-iscsi", [on_n1(ISCSI)], [ISCSI], "n2 n3")
case("disk-rbd", [on_n1(rbd("a", "b"))], [rbd("b", "c")], "n2 n3")
case("disk-rbd-apart", [on_n1(rbd("a"))], [rbd("c")], ALL)
case("sole-free", bound("@", "ReadWriteOncePod"), ["@"], ALL)
case("sole-used", [*bound("@", "ReadWriteOncePod"), on_n1("@", gce())], ["@", gce()], why=f"1 {NO_DISK}, 2 {IN_USE}")
case("shared", [*bound("@"), on_n1("@")], ["@"], ALL)

case("no-claim", [], ["@"], why='persistentvolumeclaim "@" not found')
case("no-claim-first", [claim("@")], ["@", "@-2"], why='persistentvolumeclaim "@-2" not found')
case("immediate", [storage_class("@", mode="Immediate"), claim("@", "@")], ["@"], why=IMMEDIATE)
case("no-class", [claim("@", "@")], ["@"], why=IMMEDIATE)
case("half-bound", [STATIC, claim("@", "@", volumeName="@")], ["@"], why=IMMEDIATE)
case(
    "lost",
    [bound("@")[1] | {"status": {"phase": "Lost"}}],
    ["@"],
    why='persistentvolumeclaim "@" bound to non-existent persistentvolume "@"',
)
case(
    "ephemeral",
    [],
    [EPHEMERAL],
    why='waiting for ephemeral volume controller to create the persistentvolumeclaim "@-v0"',
)
case("foreign", bound("@-v0"), [EPHEMERAL], why="PVC default/@-v0 was not created for pod default/@ (pod is not owner)")

case("local", bound("@", on=["n2"]), ["@"], "n2")
case("apart", [*bound("@", on=["n1"]), *bound("@-2", on=["n2"])], ["@", "@-2"], why=f"3 {OUT_OF_REACH}")
case("either", bound("@", nodeAffinity=affinity(term(ZONE, "b"), term(HOSTNAME, "n3"))), ["@"], "n2 n3")
case("not-in", bound("@", nodeAffinity=affinity(term(ZONE, "a", operator="NotIn"))), ["@"], "n2 n3")
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n2"]}]}
case("fields", bound("@", nodeAffinity=affinity(BY_NAME)), ["@"], ALL)

case("zone", bound("@", labels={ZONE: "b"}), ["@"], "n2 n3")
case("zone-beta", bound("@", labels={BETA_ZONE: "b"}), ["@"], "n2 n3")
case("zone-list", bound("@", labels={ZONE: "c__a"}), ["@"], "n1 n3")
case("zone-bad-list", bound("@", labels={ZONE: "c____a"}), ["@"], ALL)
case("region", bound("@", on=["n1", "n2"], labels={REGION: "r"}), ["@"], why=f"1 {OUT_OF_REACH}, 2 {NO_ZONE}")

SIZES = [volume(f"@-{size}", "@", f"{size}Gi", on=["n2"]) for size in (9, 1, 5, 3)]
case("smallest", [STATIC, *SIZES, claim("@", "@", "2Gi")], ["@"], "n2", {"@": "@-3"})
case("too-small", [STATIC, *SIZES, claim("@", "@", "10Gi")], ["@"], why=f"3 {NOTHING}")
case(
    "small-claim-first",
    [STATIC, *SIZES, volume("@-alone", "@", on=["n1"]), claim("@-a", "@", "3Gi"), claim("@-b", "@", "2Gi")],
    ["@-a", "@-b"],
    "n2",
    {"@-b": "@-3", "@-a": "@-5"},
)
case(
    "overlapping",
    [STATIC, volume("@-all", "@", "2Gi"), volume("@-n3", "@", on=["n3"]), claim("@-a", "@"), claim("@-b", "@", "2Gi")],
    ["@-a", "@-b"],
    "n3",
    {"@-a": "@-all", "@-b": "@-n3"},
)
case(
    "unsuitable",
    [
        STATIC,
        volume("@-class", "@-other", labels={"fast": "y"}),
        volume("@-block", "@", labels={"fast": "y"}, volumeMode="Block"),
        volume("@-modes", "@", labels={"fast": "y"}, accessModes=["ReadOnlyMany"]),
        volume("@-attributes", "@", labels={"fast": "y"}, volumeAttributesClassName="gold"),
        volume("@-promised", "@", labels={"fast": "y"}, claimRef={"namespace": "default", "name": "@-other"}),
        volume("@-label", "@"),
        volume("@-right", "@", "20Gi", ["n3"], labels={"fast": "y"}, accessModes=["ReadWriteMany", "ReadWriteOnce"]),
        claim("@", "@", selector={"matchLabels": {"fast": "y"}}),
    ],
    ["@"],
    "n3",
    {"@": "@-right"},
)
case(
    "two-reasons",
    [STATIC, *bound("@", on=["n1"]), volume("@-2", "@", on=["n2"]), claim("@-2", "@")],
    ["@", "@-2"],
    why=f"2 {NOTHING}, 2 {OUT_OF_REACH}",
)

IN_B = storage_class("@", "@", allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}])
case("provision", [DYNAMIC, claim("@", "@")], ["@"], ALL, {"@": ""})
case("existing-first", [DYNAMIC, volume("@", "@", on=["n1"]), claim("@", "@")], ["@"], ALL, {"@": "@"})
case("topologies", [IN_B, volume("@", "@", on=["n3"]), claim("@", "@")], ["@"], "n2 n3", {"@": ""})
case("selected", [DYNAMIC, claim("@", "@", selected="n2"), claim("@-2", "@")], ["@", "@-2"], "n2", {"@": "", "@-2": ""})
case("selected-gone", [DYNAMIC, claim("@", "@", selected="n9")], ["@"], why=f"3 {NOTHING}")
POOLS = [
    capacity("@-a", "@", {ZONE: "a"}, "100Gi", maximumVolumeSize="4Gi"),
    capacity("@-b", "@", {ZONE: "b"}, "5Gi"),
    capacity("@-nowhere", "@", None, "100Gi"),
    capacity("@-other", "@-other", {}, "100Gi"),
]
case("room", [DYNAMIC, csi_driver("@"), *POOLS, claim("@", "@", "5Gi")], ["@"], "n2", {"@": ""})
case("no-room", [IN_B, csi_driver("@"), *POOLS, claim("@", "@", "6Gi")], ["@"], why=f"1 {NO_ROOM}, 2 {NOTHING}")
case("untracked", [DYNAMIC, csi_driver("@", False), *POOLS, claim("@", "@", "6Gi")], ["@"], ALL, {"@": ""})

ONE, TWO = {"n1": {"@": 1}, "n2": {"@": 1}}, {"n1": {"@": 2}}
PAIR = [*bound("@", driver="@"), *bound("@-2", driver="@")]
case("full", [*PAIR, on_n1("@-2")], ["@"], "n2 n3", limits=ONE)
case("full-everywhere", PAIR, ["@", "@-2"], why=f"3 {TOO_MANY}", limits={name: {"@": 1} for name in ALL.split()})
case("mounted-already", [*PAIR, on_n1("@", "@-2")], ["@"], ALL, limits=ONE)
case("other-driver", [*bound("@", driver="@"), *bound("@-2"), on_n1("@-2")], ["@"], ALL, limits=ONE)
case(
    "counted-once",
    [*PAIR, on_n1("@-2"), user("@-2", "@-2", node="n1"), attachment("@-2", "n1", "@")],
    ["@"],
    ALL,
    limits=TWO,
)
case("still-attached", [*PAIR, attachment("@-2", "n1", "@")], ["@"], "n2 n3", limits=ONE)
case("own-attachment", [*PAIR, attachment("@", "n1", "@")], ["@"], "n2 n3", limits=ONE)
case(
    "unbound-counts", [DYNAMIC, claim("@", "@"), claim("@-2", "@"), on_n1("@-2")], ["@"], "n2 n3", {"@": ""}, limits=ONE
)
case(
    "in-tree",
    [
        storage_class("@", "kubernetes.io/cinder"),
        claim("@", "@"),
        on_n1({"cinder": {"volumeID": "inline"}}),
        *bound("@-2", driver=None, cinder={"volumeID": "claimed"}),
        user("@-2", "@-2", node="n2"),
        attachment("@-2", "n3", "cinder.csi.openstack.org"),
    ],
    ["@"],
    "n3",
    {"@": ""},
    limits={name: {"cinder.csi.openstack.org": 1} for name in ALL.split()},
)
