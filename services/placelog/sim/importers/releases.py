"""Tells a release from the cluster that it is meant for, where the same files hold both."""

from collections import defaultdict
from typing import cast

from placelog.engine import State
from placelog.inputs.text import STDIN, source_name
from placelog.model.controllers import Job
from placelog.model.pod import Pod
from placelog.sim.importers.controllers import WORKLOADS, Controllers
from placelog.sim.importers.custom.owners import present, stands_for
from placelog.sim.importers.files import Inventory
from placelog.sim.importers.manifest import Manifest
from placelog.sim.rollouts.templates import is_resized


def releases_in(inventory: Inventory) -> list[Manifest]:
    """The workloads that may change what the files show to be running."""
    controllers, sets = Controllers(inventory, []), defaultdict(list)
    for item in inventory.of("ReplicaSet"):
        sets[item.namespace, item.owner.get("name")].append(item.spec["template"]["spec"])
    # A file that holds nodes describes a cluster, but a pipe may carry several files.
    clusters = {node.at.source.name for node in inventory.of("Node")} - {source_name(STDIN)}
    views = inventory.moment.views if inventory.moment else ()
    recorded = {(pod.namespace, pod.workload) for pod in views if isinstance(pod, Pod)}

    def is_release(item: Manifest) -> bool:
        pods = controllers.active_pods(item)
        has_pods = bool(pods) or (item.namespace, f"{item.kind}/{item.name}") in recorded
        first = inventory.first.get((item.kind, item.key))
        if item.kind == "Job":  # it is made again only if it has changed
            if first and first.stored and cast(Job, first.view()).immutable != cast(Job, item.view()).immutable:
                return True
            if item.stored or stands_for(item) or not has_pods:
                return False
            if pods and not is_resized(State("offline"), item, cast(Pod, pods[-1].view())):
                return False
        if first:
            runs = has_pods or first.stored or first.at.source.name in clusters - {item.at.source.name}
            return runs and first.at["spec"].value != item.at["spec"].value
        if not item.stored:
            return has_pods and item.at.source.name not in clusters
        # A dumped Deployment that was then edited.
        templates = sets.get((item.namespace, item.name)) if item.kind == "Deployment" else None
        return has_pods and templates is not None and item.spec["template"]["spec"] not in templates

    workloads = (item for item in inventory.of(*WORKLOADS) if item.kind != "ReplicaSet" or not item.owner)
    return [*filter(is_release, workloads), *_of_operators(inventory)]


def _of_operators(inventory: Inventory) -> list[Manifest]:
    """All the stand-ins of each object that is unlike the pods which were dumped for it."""
    jobs, state = [job for job in inventory.of("Job") if stands_for(job) and not job.stored], State("offline")
    theirs = present(jobs, (pod for pod in inventory.of("Pod") if pod.stored and pod.is_active))
    changed = {
        (job.namespace, stands_for(job))
        for job in jobs
        if (pods := theirs.get((job.kind, job.key))) and is_resized(state, job, cast(Pod, pods[-1].view()))
    }
    return [job for job in jobs if (job.namespace, stands_for(job)) in changed]


def hold_back(inventory: Inventory) -> Inventory:
    """Takes them out, and puts back the definitions that they replaced."""
    held = Inventory()
    for item in releases_in(inventory):
        held.add(inventory.objects[key := (item.kind, item.key)])
        if key in inventory.first:
            inventory.objects[key] = inventory.first[key]
        else:
            del inventory.objects[key]
    for item in inventory.of("StorageClass") if held.objects else ():  # only a manifest says which is the default
        held.add(item)
    return held
