"""Random storage classes, CSI objects, volumes and claims."""

import itertools

from tests.differential.dice import HOST, LONG_AGO, NAMESPACES, ZONE, ZONES, manifest, need

_ZONAL, _TRACKED = "zonal.csi.example", "tracked.csi.example"
_SHARED_CLAIMS = 8  # in each namespace


class Storage:
    """`manifests` grows as pods ask for volumes."""

    def __init__(self, dice, nodes):
        self._dice, self._nodes = dice, nodes
        self.manifests = []
        self._numbers = itertools.count()
        self._waiting = set()
        self._add_classes()
        for node in nodes:
            self._add_node(node)
        for namespace in NAMESPACES:
            for number in range(_SHARED_CLAIMS):
                self._add_bound_claim(namespace, f"shared-{number}", "ReadWriteOncePod" if number < 2 else "")
        # Sizes differ, as kube-scheduler chooses among equal volumes in no fixed order.
        for size in dice.sample(range(1000, 20000), 2 * len(nodes)):
            self._add_free_volume(size)

    def volumes(self, namespace, *, bound):
        sources = self._dice.several(lambda: self._source(namespace, bound), 1, self._dice.one(1, 1, 3))
        return [{"name": f"v{index}", **source} for index, source in enumerate(sources)]

    def waits(self, volumes):
        """Whether the scheduler must find a volume for any of these."""
        return any(volume.get("persistentVolumeClaim", {}).get("claimName") in self._waiting for volume in volumes)

    def _source(self, namespace, bound):
        dice, name = self._dice, f"claim-{next(self._numbers)}"
        if dice.chance(22):
            disk = dice.one(
                {"iscsi": {"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}},
                {"rbd": {"monitors": dice.some(("192.0.2.1", "192.0.2.2")), "image": "disk"}},
                {"gcePersistentDisk": {"pdName": "disk"}},
                {"awsElasticBlockStore": {"volumeID": "disk"}},
            )
            return {kind: source | {"readOnly": dice.chance(40)} for kind, source in disk.items()}
        if bound or dice.chance(35):
            name = f"shared-{dice.randrange(_SHARED_CLAIMS)}"
        elif dice.chance(80):
            # Never shared: two pods' writes for one claim would race inside kube-scheduler.
            self._add_waiting_claim(namespace, name)
            self._waiting.add(name)
        elif dice.chance(15):
            return {"ephemeral": {"volumeClaimTemplate": {"spec": _claim_spec("zonal")}}}
        else:
            self._add_unusable_claim(namespace, name)
        return {"persistentVolumeClaim": {"claimName": name}}

    def _add(self, *identity, **body):
        self.manifests.append(manifest(*identity, **body))

    def _add_classes(self):
        waits = {"volumeBindingMode": "WaitForFirstConsumer"}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self._dice.some(ZONES, 2, 3)}]}]
        self._add("StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **waits)
        self._add("StorageClass", "zonal", provisioner=_ZONAL, allowedTopologies=zones, **waits)
        self._add("StorageClass", "tracked", provisioner=_TRACKED, **waits)
        self._add("StorageClass", "immediate", provisioner=_ZONAL)
        self._add("CSIDriver", _ZONAL, spec={})
        self._add("CSIDriver", _TRACKED, spec={"storageCapacity": True})
        for zone in ZONES:
            room = {"capacity": self._dice.one("2Gi", "8Gi", "50Gi")} | self._dice.maybe(
                30, {"maximumVolumeSize": "4Gi"}
            )
            where = self._dice.maybe(90, {"nodeTopology": {"matchLabels": {ZONE: zone}}})
            self._add("CSIStorageCapacity", zone, "shop", storageClassName="tracked", **room, **where)

    def _add_node(self, node):
        dice = self._dice
        drivers = [
            {"name": name, "nodeID": node} | dice.maybe(80, {"allocatable": {"count": dice.randint(0, 4)}})
            for name in dice.some((_ZONAL, _TRACKED))
        ]
        if dice.chance(85):
            self._add("CSINode", node, spec={"drivers": drivers})
        if dice.chance(25):
            volume = f"shop-shared-{dice.randrange(_SHARED_CLAIMS)}"
            spec = {"attacher": _ZONAL, "nodeName": node, "source": {"persistentVolumeName": volume}}
            self._add("VolumeAttachment", node, spec=spec)

    def _reach(self):
        dice = self._dice
        where = dice.one(need(HOST, "In", *dice.some(self._nodes, 1, 3)), need(ZONE, "In", *dice.some(ZONES)))
        return {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [where]}]}}}

    def _add_bound_claim(self, namespace, name, mode):
        dice, volume, modes = self._dice, f"{namespace}-{name}", [mode or "ReadWriteMany"]
        zone_key = dice.one(ZONE, "failure-domain.beta.kubernetes.io/zone")
        labels = dice.maybe(40, {zone_key: "__".join(dice.some(ZONES))})
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": modes,
            "csi": {"driver": dice.one(_ZONAL, _ZONAL, _TRACKED), "volumeHandle": volume},
            "claimRef": {"namespace": namespace, "name": name},
        } | dice.maybe(35, self._reach())
        self._add("PersistentVolume", volume, None, {"labels": labels}, spec=spec)
        self._add_claim_of(volume, namespace, name, modes)

    def _add_claim_of(self, volume, namespace, name, modes, **body):
        meta = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        spec = _claim_spec("") | {"volumeName": volume, "accessModes": modes}
        self._add("PersistentVolumeClaim", name, namespace, meta, spec=spec, **body)

    def _add_free_volume(self, size):
        dice, name = self._dice, f"free-{size}"
        spec = {
            "capacity": {"storage": f"{size}Mi"},
            "accessModes": ["ReadWriteOnce", *dice.some(["ReadWriteMany"], 0, 1)],
            "storageClassName": dice.one("local", "local", "local", "zonal"),
            "volumeMode": "Block" if dice.chance(10) else "Filesystem",
            "csi": {"driver": _ZONAL, "volumeHandle": name},
        } | dice.maybe(90, self._reach())
        meta = {"labels": dice.maybe(50, {"speed": "fast"})}
        self._add("PersistentVolume", name, None, meta, spec=spec, **dice.maybe(90, {"status": {"phase": "Available"}}))

    def _add_waiting_claim(self, namespace, name):
        dice = self._dice
        spec = (
            _claim_spec(dice.one("local", "zonal", "tracked"), dice.one("1Gi", "3Gi", "6G", "15Gi"))
            | dice.maybe(15, {"accessModes": ["ReadWriteMany"]})
            | dice.maybe(10, {"volumeMode": "Block"})
            | dice.maybe(15, {"selector": {"matchLabels": {"speed": "fast"}}})
        )
        meta = dice.maybe(10, {"annotations": {"volume.kubernetes.io/selected-node": dice.choice(self._nodes)}})
        self._add("PersistentVolumeClaim", name, namespace, meta, spec=spec)

    def _add_unusable_claim(self, namespace, name):
        fault = self._dice.one("missing", "immediate", "deleted", "lost", "no volume", "no class")
        if fault in ("immediate", "no class"):
            self._add("PersistentVolumeClaim", name, namespace, spec=_claim_spec(fault.replace(" ", "-")))
        elif fault == "deleted":
            meta = {"finalizers": ["example.com/hold"], "deletionTimestamp": LONG_AGO}
            self._add("PersistentVolumeClaim", name, namespace, meta, spec=_claim_spec("zonal"))
        elif fault == "lost":
            self._add_claim_of("gone", namespace, name, ["ReadWriteOnce"], status={"phase": "Lost"})
        elif fault == "no volume":
            self._add_claim_of("gone", namespace, name, ["ReadWriteOnce"])


def _claim_spec(storage_class, size="1Gi"):
    room = {"requests": {"storage": size}}
    return {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": room}
