"""Terse builders of storage manifests."""

from tests.support.objects import pod

HOSTNAME = "kubernetes.io/hostname"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = "kubernetes.io/no-provisioner"


def _storage(kind, name, **rest):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **rest}


def storage_class(name, provisioner=NO_PROVISIONER, mode="WaitForFirstConsumer", **rest):
    return _storage("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **rest)


def affinity(*terms):
    return {"required": {"nodeSelectorTerms": list(terms)}}


def term(key, *values, operator="In"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def volume(name, storage_class="", size="10Gi", on=(), driver="example.com", labels=None, **spec):
    """An Available volume that the nodes named in `on`, or else all, can reach. With no driver, give a source."""
    base = {"storageClassName": storage_class, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    if driver:
        base["csi"] = {"driver": driver, "volumeHandle": name}
    if on:
        base["nodeAffinity"] = affinity(term(HOSTNAME, *on))
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": base | spec,
        "status": {"phase": "Available"},
    }


def claim(name, storage_class="", size="1Gi", namespace="default", selected=None, **spec):
    base = {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"]}
    annotations = {SELECTED_NODE: selected} if selected else {}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": base | {"resources": {"requests": {"storage": size}}} | spec,
    }


def bound(name, mode="ReadWriteOnce", namespace="default", **volume_args):
    """A volume and a claim of one name, bound to each other."""
    made = volume(name, accessModes=[mode], claimRef={"namespace": namespace, "name": name}, **volume_args)
    holder = claim(name, namespace=namespace, accessModes=[mode], volumeName=name)
    holder["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes"
    return [made | {"status": {"phase": "Bound"}}, holder]


def user(name, *sources, **pod_args):
    """A pod with these volumes: each the name of a claim, or a volume source."""
    sources = [{"persistentVolumeClaim": {"claimName": one}} if isinstance(one, str) else one for one in sources]
    return pod(name, volumes=[{"name": f"v{index}", **source} for index, source in enumerate(sources)], **pod_args)


def csi_node(name, limits):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return _storage("CSINode", name, spec={"drivers": drivers})


def csi_driver(name, tracks_capacity=True):
    return _storage("CSIDriver", name, spec={"storageCapacity": tracks_capacity})


def capacity(name, storage_class, labels, size, **rest):
    topology = {} if labels is None else {"nodeTopology": {"matchLabels": labels}}
    made = _storage("CSIStorageCapacity", name, storageClassName=storage_class, capacity=size, **topology, **rest)
    return made | {"metadata": {"name": name, "namespace": "default"}}


def attachment(volume_name, node_name, driver):
    spec = {"attacher": driver, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return _storage("VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)
