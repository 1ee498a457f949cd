"""The smallest changes that let a pending pod fit. Objections suggest them, and the engine judges each on a fork."""

import asyncio
import dataclasses
from collections.abc import Iterator
from itertools import chain, filterfalse, islice, product

from msgspec.structs import replace

from placelog.engine import CycleContext, Filtering, PluginError, State, Transaction, concerned, members_with, usage_of
from placelog.ledger.entries import PodEntry
from placelog.model.pod import Pod
from placelog.plugins.loading import load_plugins
from placelog.query import fixes, harm, words
from placelog.query.answers import Change, Counts, Rejection, Remedies, Remedy, SinceChange, Standing
from placelog.query.changes import groups
from placelog.query.changes.undoing import Culprit, Recent, culprit
from placelog.query.fixes import FREES_ROOM, Fix, Way
from placelog.query.moving import by_moving
from placelog.query.port import Visible
from placelog.query.privacy import told
from placelog.query.rejection_details import Inspector
from placelog.query.standing import standing
from placelog.query.trials import Idea, Trial, changed, try_out
from placelog.runtime.errors import BadInput
from placelog.runtime.text import duration, iso_time

MOST_CHANGES = 3
MOST_OFFERED = 6
_MOST_TRIED = 16  # for each number of changes
_MOST_WAYS = 32  # for each node
_MOST_OBJECTIONS = 6  # of one node; several may ask only for room


async def remedies(
    state: State, entry: PodEntry, visible: Visible, now_ms: int, recent: Recent | None = None, with_moves: bool = False
) -> Remedies:
    answer = Remedies(f"{entry.namespace}/{entry.name}", entry.uid, iso_time(state.round.time_ms), [])
    pod = state.pods.get(entry.uid)
    if pod is None or pod.node or pod.terminating or pod.uid in state.held:
        return replace(answer, note="The pod is not waiting for a node.")
    try:
        load_plugins(state.config)
    except BadInput as error:
        return replace(answer, note=told(f"No remedies can be looked for: {error}", visible))
    stands = standing(state, pod, visible, now_ms)
    found, note = await _search(state, pod, stands, visible)
    as_it_is = try_out(state, pod, Idea())
    if with_moves and not as_it_is.fits and not _whatever_the_node(state, pod) and (moving := by_moving(state, pod)):
        found.insert(0, moving)
    if not as_it_is.fits:
        explanation, cause = as_it_is.first.explanation, told(words.parts(as_it_is.first.message)[0], visible)
        rejections = [Rejection(one.plugin, told(one.reason, visible), one.nodes) for one in explanation.rejections]
        answer = replace(answer, now=Counts(explanation.nodes, cause, rejections))
    if recent and (blamed := await culprit(state, pod, recent, private=visible is not None)):
        answer = replace(answer, since_change=_since_change(pod, blamed, recent, now_ms))
        found = _with_undoing(found, pod, blamed) if blamed.can_be_undone else found
    return replace(answer, remedies=found[:MOST_OFFERED], note="" if found else told(note, visible), standing=stands)


def _since_change(pod: Pod, blamed: Culprit, recent: Recent, now_ms: int) -> SinceChange:
    changes, trial = [groups.answer_of(group) for group in blamed.groups], blamed.trial
    who = f"The pods of {pod.workload} stopped fitting after" if pod.workload else "It does not fit since"
    if recent.placed_round >= max(group[-1].change.round for group in blamed.groups):
        who = f"Pods of {pod.workload} were still placed afterwards, but this one would fit without"
    ago = duration(max(0, now_ms - blamed.groups[0][0].change.time_ms))
    texts = "; then ".join(one.text + groups.by_whom(one.manager) for one in changes)
    undone = f"With {'these' if changes[1:] else 'that'} undone, {'' if trial.whole_gang else 'it '}{trial.text}"
    return SinceChange(f"{who} a change {ago} ago: {texts}. {undone}.", changes[0])


def _with_undoing(found: list[Remedy], pod: Pod, blamed: Culprit) -> list[Remedy]:
    """Undoing comes first, in place of a remedy that says the same."""
    changes = [Change("undo", f"if this change is undone: {groups.text_of(group)}") for group in blamed.groups]
    changes += [Change(fixes.Ungate.kind, fixes.Ungate().text(()))] if pod.spec.gates else []
    trial, same = blamed.trial, {fixes.Uncordon.kind, fixes.Recover.kind}
    undo = Remedy(f"{trial.text} {' and '.join(one.text for one in changes)}", changes, trial.fits, trial.examples)
    others = (
        one
        for one in found
        if (one.fits, one.examples) != (trial.fits, trial.examples) or not {each.kind for each in one.changes} <= same
    )
    return [undo, *others]


async def _search(state: State, pod: Pod, stands: Standing | None, visible: Visible) -> tuple[list[Remedy], str]:
    """The remedies, best first, or else why there are none."""
    if limits := tuple(_limits_raised(stands)):
        state = changed(state, pod, Idea(limits))
        usage_of(state.cluster)  # counted once here, and not in each trial's fork
    needed = _whatever_the_node(state, pod) + limits
    plain = try_out(state, pod, Idea(needed))
    if plain.fits:
        nodes = words.count(plain.fits, "node")
        if needed:
            return [_remedy(Idea(needed), plain)], ""
        if extenders := concerned(state.context(pod), "filter"):
            names = words.some([extender.name for extender in extenders])
            return [], f"It passes placelog's filters on {nodes}; the rest is up to {names}."
        return [], f"It fits on {nodes} as it is, and needs only another try."
    try:
        ideas = _ideas(_first_misfit(state, pod, needed), visible)
    except PluginError as error:
        return [], f"The nodes cannot be judged: {error}."
    harmful: list[Remedy] = []
    for size in range(1, MOST_CHANGES + 1):
        found = await _working(state, pod, needed, [idea for idea in ideas if _size(idea.fixes) == size])
        harmful = harmful or [remedy for remedy in found if remedy.caution]
        if harmless := [remedy for remedy in found if not remedy.caution]:
            return harmless + harmful, ""
    none = f"No combination of up to {MOST_CHANGES} changes"
    if stands and stands.only_waits:
        return harmful, f"{none} would let it start without waiting."
    if refusals := [one.reason for one in plain.first.explanation.rejections if not one.nodes]:
        return harmful, f"This must be mended first: {refusals[0]}."
    return harmful, (
        f"{none} makes it fit: it needs another node, volume or device. "
        "Nodes that are leaving, or of another OS or architecture, do not count."
    )


async def _working(state: State, pod: Pod, needed: Way, ideas: list[Idea]) -> list[Remedy]:
    found: dict[frozenset[Fix], tuple[int, Remedy]] = {}
    for idea in ideas[:_MOST_TRIED]:
        await asyncio.sleep(0)  # each trial is short, but together they would hold up other requests
        # Nodes differ in which resources they lack, and one node is enough to name.
        but_for_room = frozenset(fix for fix in idea.fixes if not isinstance(fix, fixes.FreeRoom))
        checked = None if but_for_room in found else _checked(state, pod, needed, idea)
        if checked and (caution := _caution(state, pod, checked[0])) is not None:
            found[but_for_room] = _rank(idea.fixes), replace(_remedy(*checked), caution=caution)
    return [remedy for _, remedy in sorted(found.values(), key=lambda one: (one[0], -one[1].fits))]


def _size(way: Way) -> int:
    """Pods that leave free every resource at once."""
    return sum(fix.rank != FREES_ROOM for fix in way) + any(fix.rank == FREES_ROOM for fix in way)


def _rank(way: Way) -> int:
    return max((fix.rank for fix in way), default=0)


def _checked(state: State, pod: Pod, needed: Way, idea: Idea) -> tuple[Idea, Trial] | None:
    """One change can raise a new objection, as a wider selector does for spread, so the nearest node may not do."""
    nearest = idea._replace(fixes=needed + idea.fixes)
    if (trial := try_out(state, pod, nearest)).fits:
        # A gang's members all shrink, so each may keep more than the room that was left for the last.
        return _least_cut(state, pod, nearest, trial) if trial.whole_gang else (nearest, trial)
    utmost = idea._replace(fixes=needed + idea.utmost)
    if idea.utmost and (trial := try_out(state, pod, utmost)).fits:
        return _least_cut(state, pod, utmost, trial)
    return None


def _whatever_the_node(state: State, pod: Pod) -> Way:
    needed: list[Fix] = [fixes.Ungate()] if pod.spec.gates else []
    if state.profile_for(pod) is None:
        needed.append(fixes.NameScheduler(state.config.profiles[0].scheduler_name))
    return tuple(needed)


def _limits_raised(stands: Standing | None) -> Iterator[Fix]:
    for one in stands.shortages if stands else ():
        if one.limit_of:
            yield fixes.RaiseLimit(one.limit_of, one.resource, one.total, one.total - one.free + one.needed)


def _first_misfit(state: State, pod: Pod, needed: Way) -> CycleContext:
    """In a gang, what must change shows only once the members that do fit have taken their room."""
    fork = changed(state, pod, Idea(needed))
    trial = Transaction(fork, state.round.time_ms)
    misfits = (
        member for member in members_with(fork, fork.pods[pod.uid]) if trial.try_place(member).result != "placed"
    )
    return trial.context(next(misfits, fork.pods[pod.uid]))


def _ideas(ctx: CycleContext, visible: Visible) -> list[Idea]:
    """Each distinct set of changes that would open some node, the likeliest to be offered first."""
    inspector = Inspector(ctx, visible)
    alike: dict[frozenset[Fix], list[tuple[float, str, Way]]] = {}
    nodes = sorted(filter(None, ctx.cluster.nodes.views), key=lambda node: node.name)
    for node in filterfalse(harm.is_leaving, nodes):
        for way in _ways_onto([finding.ways for finding in inspector.findings(node)]):
            alike.setdefault(frozenset(way), []).append((sum(fix.size for fix in way), node.name, way))
    wasted = {node.name for node in nodes if harm.wastes_accelerators(ctx.pod.spec, node)}

    def order(options: list[tuple[float, str, Way]]) -> tuple[int, ...]:
        way = options[0][2]
        return all(name in wasted for _, name, _ in options), _rank(way), len(way), -len(options)

    ideas = []
    for options in sorted(alike.values(), key=order):
        size, nearest, way = min(options, key=lambda option: (option[1] in wasted, *option[:2]))
        if any(fix.rank == FREES_ROOM for fix in way):
            ideas.append(Idea(way, [nearest]))
            continue
        utmost = {fix: fix for fix in sorted(chain(*(option[2] for option in options)), key=lambda fix: fix.size)}
        cheapest = [name for cost, name, _ in options if cost <= size]
        ideas.append(Idea(way, cheapest, tuple(utmost[fix] for fix in way)))
    return ideas


def _ways_onto(choices: list[tuple[Way, ...]]) -> Iterator[Way]:
    if not 0 < len(choices) <= _MOST_OBJECTIONS:
        return
    for choice in islice(product(*choices), _MOST_WAYS):
        way = tuple(dict.fromkeys(chain(*choice)))
        if _size(way) <= MOST_CHANGES and not {fixes.AskLess, fixes.FreeRoom} <= set(map(type, way)):
            yield way


def _least_cut(state: State, pod: Pod, idea: Idea, trial: Trial) -> tuple[Idea, Trial]:
    """Raise each lowered request as far as the pod still fits."""
    for cut in idea.fixes:
        if isinstance(cut, fixes.AskLess):
            idea, trial = _bisected(state, pod, idea, trial, cut)
    return idea, trial


def _bisected(state: State, pod: Pod, idea: Idea, trial: Trial, cut: fixes.AskLess) -> tuple[Idea, Trial]:
    step = 2**20 if words.is_bytes(cut.resource) else 1
    fitting, failing = cut.amount // step, -(-cut.asked // step)
    while failing - fitting > 1:
        middle = (fitting + failing) // 2
        lighter = dataclasses.replace(cut, amount=middle * step)
        candidate = idea._replace(fixes=tuple(lighter if fix == cut else fix for fix in idea.fixes))
        if (result := try_out(state, pod, candidate)).fits:
            fitting, idea, trial = middle, candidate, result
        else:
            failing = middle
    return idea, trial


def _remedy(idea: Idea, trial: Trial) -> Remedy:
    changes = [Change(fix.kind, fix.text(idea.nodes)) for fix in idea.fixes]
    changes.sort(key=lambda change: change.text.startswith("if "))  # "with … and if …" reads better than the reverse
    text = f"{trial.text} {' and '.join(change.text for change in changes)}"
    return Remedy(text, changes, trial.fits, trial.examples)


def _caution(state: State, pod: Pod, idea: Idea) -> str | None:
    """None if it must not be offered at all, as it leads only to another OS or architecture."""
    if not any(isinstance(fix, fixes.Tolerate | fixes.DropSelector | fixes.DropNodeAffinity) for fix in idea.fixes):
        return ""
    fork = changed(state, pod, idea)
    loosened, nodes = fork.pods[pod.uid], fork.cluster.nodes
    opened = [node for row in Filtering(fork.context(loosened)).feasible.tolist() if (node := nodes.views[row])]
    if opened and all(harm.foreign(state.context(pod), opened)):
        return None
    tolerated = [fix.taint for fix in idea.fixes if isinstance(fix, fixes.Tolerate)]
    return "; ".join(harm.cautions(state.context(pod), opened, tolerated))
