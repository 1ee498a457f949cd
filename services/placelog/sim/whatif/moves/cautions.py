"""What an answer about moving pods must say that it did not know, or assumed."""

from placelog.model.controllers import CONTROLLERS, Job
from placelog.model.pod import Pod
from placelog.model.workloads import PodDisruptionBudget
from placelog.query.words import some
from placelog.sim.admission import unknown_rules
from placelog.sim.whatif.moves.budgets import controller_of, covering
from placelog.sim.whatif.moves.replacing import may_end_its_run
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
        if world.origin.omits_budgets:
            world.unread.append("kubectl cluster-info dump holds no budgets; add kubectl get pdb,jobs,sts -A -o yaml")
        else:
            world.notes.append("The files hold no PodDisruptionBudget, so the cluster is taken to have none")
    if batch := [pod.key for pod in moved if may_end_its_run(state, pod)]:
        world.unread.append(f"Whether an eviction would end the run of {some(batch)} is up to a controller not at hand")
    owned = [pod for pod in moved if pod.owner and pod.key not in batch]
    unknown = [pod for pod in owned if not controller_of(state, pod)]
    note(world, "Assumed to be created again as they are, as their controllers are not at hand", unknown)
    of_jobs = [pod for pod in owned if isinstance(controller_of(state, pod), Job)]
    note(world, "These Jobs' pods start again, and lose their progress", of_jobs)
    unready = [pod for pod in owned if pod.unready]
    note(world, "Not ready now, so their replacements are taken to be no better", unready)


def note(world: World, text: str, pods: list[Pod]) -> None:
    if pods:
        world.notes.append(f"{text}: {some([pod.key for pod in pods])}")
