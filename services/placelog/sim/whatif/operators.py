"""What a fork already holds for the operators' objects and the autoscalers among some manifests."""

import msgspec

from placelog.engine import State
from placelog.model.controllers import CONTROLLERS
from placelog.model.pod import Pod
from placelog.sim.importers.custom import owners
from placelog.sim.importers.custom.autoscalers import SCALED
from placelog.sim.importers.files import Inventory, take_object
from placelog.sim.importers.manifest import Manifest
from placelog.sim.rollouts.templates import is_resized
from placelog.sim.whatif.world import World


def present_pods(world: World, workloads: list[Manifest]) -> dict[tuple[str, str], list[Pod]]:
    """By the kind and key of each stand-in. Pods come as they hold room, if they do, the newest last."""
    state = world.state
    found = owners.present(workloads, (state.resident(pod.uid) or pod for pod in state.pods.values()))
    return {key: sorted(pods, key=lambda pod: (pod.created_ms, pod.key)) for key, pods in found.items()}


def changed(state: State, workloads: list[Manifest], theirs: dict[tuple[str, str], list[Pod]]) -> set[tuple[str, str]]:
    """The operators' objects, by namespace and KIND/NAME, with a template that is unlike its present pods.

    A LeaderWorkerSet rolls after any change, also one of a part that cannot be compared.
    """
    return {
        (one.namespace, owners.stands_for(one))
        for one in workloads
        if (pods := theirs.get((one.kind, one.key)))
        and (owners.stands_for(one).startswith("LeaderWorkerSet/") or is_resized(state, one, pods[-1]))
    }


def add_scaled(world: World, inventory: Inventory) -> None:
    """An autoscaler may raise the replicas of a workload that only the cluster has."""
    stated = {(one.kind, one.key) for one in inventory.of(*SCALED)}
    stated |= {
        (kind, f"{one.namespace}/{name}")
        for one in inventory.objects.values()
        for kind, _, name in [owners.stands_for(one).partition("/")]
    }
    for one in (one for one in inventory.autoscalers if one.target not in stated):
        namespace = one.custom.namespace
        pods = world.pods({f"{namespace}/{one.kind}/{one.name}"})
        view = (
            world.state.cluster.objects.get(CONTROLLERS[one.kind], one.name, namespace) if one.kind in SCALED else None
        )
        # A StatefulSet's view lacks its claim templates.
        if view and view.template and view.replicas and one.kind != "StatefulSet":
            if one.least > view.replicas:
                spec = {"replicas": one.least, "template": msgspec.json.decode(view.template)}
                body = {"metadata": {"name": one.name, "namespace": namespace}, "spec": spec}
                take_object(one.kind, one.custom.at.holding(body), inventory)
        elif sum(not pod.terminating for pod in pods) < one.least:
            inventory.unread.append(f"{one.custom} may add pods to a {one.kind} that the manifests lack")
