"""What an answer about moving pods must say that it did not know, or assumed."""

from placelog.model.controllers import CONTROLLERS, Job
from placelog.model.pod import Pod
from placelog.model.workloads import PodDisruptionBudget
from placelog.query.words import some
from placelog.sim.admission import unknown_rules
from placelog.sim.whatif.moves.budgets import controller_of, covering
from placelog.sim.whatif.world import World


def caution(world: World, moved: list[Pod]) -> None:
    state = world.state
    kinds = {pod.owner.kind for pod in moved if pod.owner and pod.owner.kind in CONTROLLERS}
    if moved and (cause := state.feed.lacks("Pod")):
        world.unread.append(f"Readiness, local data, templates and the autoscalers' annotations are not known: {cause}")
    elif moved:
        kinds |= {"PodDisruptionBudget", *(["Deployment"] if any(covering(state, pod) for pod in moved) else [])}
        world.unread += [
            f"{kind}s are not known: {cause}" for kind in sorted(kinds) if (cause := state.feed.lacks(kind))
        ]
        world.unread += unknown_rules(state)
    if moved and not world.origin.recorded and not state.cluster.objects.everywhere(PodDisruptionBudget):
        world.notes.append("The files hold no PodDisruptionBudget, so the cluster is taken to have none")
    owned = [(pod, controller_of(state, pod)) for pod in moved if pod.owner]
    note(
        world,
        "Assumed to be created again as they are, as their controllers are not at hand",
        [pod for pod, by in owned if not by],
    )
    note(
        world,
        "These Jobs' pods start again, and lose their progress",
        [pod for pod, by in owned if isinstance(by, Job)],
    )
    note(
        world,
        "Not ready now, so their replacements are taken to be no better",
        [pod for pod, _ in owned if pod.unready],
    )


def note(world: World, text: str, pods: list[Pod]) -> None:
    if pods:
        world.notes.append(f"{text}: {some([pod.key for pod in pods])}")
