"""The stage of the pipeline that holds a pod."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from placelog.ledger.entries import CommandEntry, HistoryEntry, PodEntry
from placelog.model.devices import Devices
from placelog.query.answers import Freshness, Stage, StageName
from placelog.query.health import problem
from placelog.runtime.text import iso_time


class Setting(NamedTuple):
    now_ms: int
    freshness: Freshness
    shadow: bool
    served: Collection[str] | None  # the scheduler names in the config; None if that is not known

    def troubled(self, *roles: str) -> tuple[str, str]:
        """The likeliest culprit among these services, and its problem. One that is down explains one that waits."""
        ailing = [one for role in roles for one in self.freshness.services if one.role == role and one.state != "up"]
        worst = min(ailing, key=lambda one: one.state == "waiting", default=None)
        return (worst.role, problem(worst)) if worst else ("", "")


def stage_of(
    pod: PodEntry, latest: HistoryEntry | None, commands: Sequence[CommandEntry], setting: Setting, refusal: str = ""
) -> Stage:
    def stage(name: StageName, since_ms: int, detail: str, *roles: str) -> Stage:
        role, trouble = setting.troubled(*roles)
        detail = f"{detail}; {trouble}" if trouble else detail
        return Stage(name, iso_time(since_ms), max(0, setting.now_ms - since_ms), detail, role)

    if pod.gone_ms is not None:
        where = f"from {pod.node}" if pod.node else "before it had a node"
        return stage("gone", pod.gone_ms, f"gone {where} ({pod.gone_reason})")
    if pod.node:
        if pod.bound_ms in (None, pod.seen_ms) and not (latest and latest.outcome == "bound"):
            return stage("bound", pod.seen_ms, f"already on {pod.node} when placelog first saw it")
        by = "" if pod.bound_by else f" by {pod.scheduler_name}" if setting.shadow else " without placelog"
        return stage("bound", pod.bound_ms or pod.seen_ms, f"bound to {pod.node}{by}")
    if not setting.shadow and setting.served is not None and pod.scheduler_name not in setting.served:
        detail = f"its schedulerName is {pod.scheduler_name}, and placelog serves {', '.join(setting.served)}"
        return stage("other-scheduler", pod.seen_ms, detail)
    if setting.shadow and latest is None:
        return stage("other-scheduler", pod.seen_ms, f"waiting for {pod.scheduler_name}", "decider", "watcher")
    outcome = latest.outcome if latest else ""
    if latest is None or outcome in ("refused", "withdrawn", "gone", "superseded", "rejected", "external"):
        since_ms = pod.seen_ms if latest is None else latest.settled_ms or latest.time_ms
        detail = "no decision on it is archived" if setting.freshness.archive else "waiting for its first decision"
        if latest is not None:
            detail = f"waiting to be decided again, as its Binding to {latest.node} was {outcome}"
        if setting.troubled("decider")[0]:
            return stage("paused", since_ms, detail, "decider", "watcher")
        return stage("queued", since_ms, _awaited(commands) or detail, "binder")
    if outcome == "shadow":
        detail = f"{pod.scheduler_name} has not bound it, although placelog finds room on {latest.node}"
        return stage("other-scheduler", latest.time_ms, detail, "decider", "watcher")
    if outcome == "bound":
        detail = f"its Binding to {latest.node} was accepted, and the watcher has yet to confirm it"
        return stage("binding", latest.settled_ms or latest.time_ms, detail, "decider", "watcher")
    if outcome == "binding":
        detail, roles = _binding(latest.node, commands)
        return stage("binding", latest.time_ms, detail, *roles)
    if outcome == "preempting":
        detail = f"waiting for evicted pods to make room on {latest.node}"
        return stage("preempting", latest.time_ms, detail, "decider", "binder", "watcher")
    if outcome == "gated":
        return stage("gated", latest.time_ms, "waiting for its scheduling gates to be removed", "decider", "watcher")
    if outcome == "error":
        return stage("error", latest.time_ms, "placelog could not judge it, and will try again", "decider", "watcher")
    return stage("unschedulable", latest.time_ms, refusal or "no node can take it", "decider", "watcher")


def _awaited(commands: Sequence[CommandEntry]) -> str:
    for entry in commands:
        if entry.command.question is not None:
            return f"waiting for the answer of {', '.join(entry.command.question.extenders)}"
        if entry.command.limits:
            return "waiting for its default limits to be set"
        if entry.command.kind == "release":
            return "waiting for what an earlier placement allocated to be released"
    return ""


def _binding(node: str, commands: Sequence[CommandEntry]) -> tuple[str, tuple[str, ...]]:
    """What the Binding waits for, and the services that must be up for that to happen."""
    by_kind = {entry.command.kind: entry for entry in commands}
    bind, volumes = by_kind.get("bind"), by_kind.get("volumes")
    if bind is None:
        return f"placed on {node}", ("binder", "decider", "watcher")
    if bind.state == "finished":
        result = {"done": "accepted", "gone": "too late"}.get(bind.result, bind.result)
        return f"its Binding to {node} was {result}, and the decider has yet to learn of it", ("decider", "binder")
    if bind.state == "claimed" and bind.command.via:
        return f"its Binding to {node} is left to {bind.command.via}, which has not created it yet", ("binder",)
    if bind.state == "claimed" and any(isinstance(one, Devices) for one in bind.command.other_allocations):
        return f"its Binding to {node} is with the binder, which is writing its claims or awaits their devices", (
            "binder",
        )
    if bind.state == "claimed":
        return f"its Binding to {node} is with the binder, and the API server has not accepted it yet", ("binder",)
    if volumes is not None and volumes.state != "finished":
        claims = ", ".join(choice.claim for choice in volumes.command.volumes)
        return f"its Binding to {node} waits for the volumes of {claims}", ("binder",)
    if bind.command.after and volumes is None:
        return f"its Binding to {node} waits for the volumes of its gang", ("binder",)
    return f"its Binding to {node} is on record, and the binder has not taken it yet", ("binder",)
