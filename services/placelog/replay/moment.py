"""The cluster as it stood at one moment."""

from msgspec.structs import replace

from placelog.engine import State
from placelog.model import versions
from placelog.model.kinds import AnyView
from placelog.model.moment import ClusterMoment
from placelog.replay.span import TimedRecording, state_after
from placelog.runtime.errors import NotFound
from placelog.runtime.text import iso_time


def views_of(state: State) -> list[AnyView]:
    """Placements that are on their way count as bound. Pods come last, with the waiting ones in the queue's order."""
    nodes = sorted((node for node in state.cluster.nodes.views if node is not None), key=lambda node: node.name)
    others = sorted(state.cluster.objects, key=lambda view: (view.kind, view.key))
    pods = [
        state.resident(uid) or replace(pod, nominated_node=state.nominations.get(uid, ""))
        for uid, pod in state.pods.items()
    ]
    ticks = {uid: entry.tick for uid, entry in state.queue.waiting.items()}
    return [*nodes, *others, *sorted(pods, key=lambda pod: (ticks.get(pod.uid, 0), pod.created_ms, pod.key, pod.uid))]


async def cluster_at(source: TimedRecording, time_ms: int) -> ClusterMoment:
    found = await source.round_at(time_ms)
    if found is None:
        raise NotFound(f"the record does not reach back to {iso_time(time_ms)}")
    state = (await state_after(source, found.number)).state
    minor = min(state.cluster.minor, versions.NEWEST)
    config = replace(state.config, kubernetes_minor=minor) if minor > versions.OLDEST else state.config
    views, listed = tuple(views_of(state)), state.feed.listed()
    return ClusterMoment(time=iso_time(found.time_ms), round=found.number, config=config, views=views, listed=listed)
