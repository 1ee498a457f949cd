"""Answering a whole request on one base."""

import time
from contextlib import suppress

from msgspec.structs import replace

from placelog.engine import classes_for
from placelog.inputs.documents import Cursor
from placelog.model.config import Config
from placelog.model.storage import PersistentVolumeClaim
from placelog.plugins.loading import load_plugins
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time
from placelog.sim import devices
from placelog.sim.whatif.answers import Answer, Answers, Base
from placelog.sim.whatif.changes import apply_changes, use_config
from placelog.sim.whatif.forks import Check, OutOfTime, no_limit
from placelog.sim.whatif.manifests import conclude
from placelog.sim.whatif.questions import QUESTIONS
from placelog.sim.whatif.request import MAX_ROWS, kind_of
from placelog.sim.whatif.world import Origin, World

_MOST_UNREAD = 20


def answer(origin: Origin, request: Cursor, *, config: Config | None = None, limit_s: float | None = None) -> Answers:
    """`request` has been checked. `config` comes from a trusted file, and applies ahead of the request's changes."""
    with suppress(BadInput):  # it matters only to a question that keeps this config
        load_plugins(origin.state.config)
    shared = World(origin, no_limit if limit_s is None else _until(time.monotonic() + limit_s))
    if config is not None:
        use_config(shared, config)
    try:
        apply_changes(shared, request["changes"])
    except OutOfTime:
        raise BadInput(f"the changes alone take longer than the limit of {limit_s:g} s") from None
    answers, rows_left = [], MAX_ROWS
    for question in request["questions"]:
        answers.append(_answer_one(shared, question))
        rows_left = _shorten(answers[-1], rows_left)
    return Answers(base=_describe(origin), notes=origin.notes + _cautions(origin) + shared.notes, answers=answers)


def _until(deadline: float) -> Check:
    def check() -> None:
        if time.monotonic() >= deadline:
            raise OutOfTime

    return check


def _answer_one(shared: World, question: Cursor) -> Answer:
    kind = kind_of(question)
    try:
        shared.check()
        world = shared.fork()
        apply_changes(world, question["changes"])
        load_plugins(world.state.config)
        conclude(world, hurry=kind == "scale_up")
        found = QUESTIONS[kind](world, question[kind])
        found.notes = world.notes
        _doubt_devices(world, found)
        _doubt_claims(world.origin, found)
        _doubt_unread(world, found)
        if names := ", ".join(extender.name for extender in world.state.config.extenders):
            found.notes.append(f"Extenders are not called, so the live scheduler may decide otherwise: {names}")
        if any(profile.default_limits for profile in world.state.config.profiles):
            found.notes.append("Default limits are not set, so new pods may need more room")
    except OutOfTime:
        found = Answer(kind=kind, ok=False, complete=False, summary="Time ran out; ask less in one request.")
    found.name = question["name"].get("")
    return found


def _doubt_devices(world: World, found: Answer) -> None:
    """A yes must not rest on devices that only seem free."""
    state = world.state
    pods = filter(None, (state.pods.get(one.uid) for one in found.placements))
    if any(pod.spec.claim_sources or (pod.spec.extended and classes_for(state.context(pod))) for pod in pods):
        found.notes += (cautions := devices.cautions(state))
        if cautions and found.ok:
            found.ok = found.complete = False
            found.summary = "Cannot tell: pods were placed on devices that may be in use."


def _doubt_claims(origin: Origin, found: Answer) -> None:
    """A pod that runs has its claims, so files that lack one say nothing of where the pod could go."""
    state, unknown = origin.state, []
    for index, one in enumerate(() if origin.recorded else found.blockers):
        pods = origin.directory.find(state, [], {one.pod}) if one.kind == "no_room" and one.pod else []
        for name in (use.claim for pod in pods for use in pod.spec.claims):
            if not state.cluster.objects.get(PersistentVolumeClaim, name, pods[0].namespace):
                unknown.append(f"the files lack the PersistentVolumeClaim {name} of {one.pod}")
                found.blockers[index] = replace(one, kind="volume", message=f"the files lack its claim {name}")
                break
    if unknown and not found.ok and len(unknown) == len(found.blockers):
        found.complete, found.summary = False, f"Cannot tell: {unknown[0]}."


def _doubt_unread(world: World, found: Answer) -> None:
    """A yes must not rest on input that was passed over."""
    unread = list(dict.fromkeys(world.unread))
    found.notes += unread[:_MOST_UNREAD]
    if unread and found.ok:
        found.ok = found.complete = False
        found.summary = f"Cannot tell: {unread[0]}{f' (and {len(unread) - 1:,} more)' * (len(unread) > 1)}."


def _shorten(found: Answer, rows_left: int) -> int:
    for listed in (found.blockers, found.pending, found.preempted, found.placements):
        found.omitted += max(0, len(listed) - rows_left)
        del listed[rows_left:]
        rows_left -= len(listed)
    return rows_left


def _cautions(origin: Origin) -> list[str]:
    holdup = origin.state.holdup(origin.state.round.time_ms)
    return [f"The scheduler itself was deciding nothing at this moment: {holdup}"] if holdup else []


def _describe(origin: Origin) -> Base:
    state, start = origin.state, origin.state.round
    counts = {"nodes": state.cluster.nodes.count, "pods": len(state.pods), "pending": len(state.queue.waiting)}
    if not origin.recorded:
        return Base(round=None, offset=None, incarnation=None, time=None, **counts)
    offset, incarnation = start.position.offset, start.position.incarnation
    return Base(round=start.number, offset=offset, incarnation=incarnation, time=iso_time(start.time_ms), **counts)
