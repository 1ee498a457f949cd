"""Which services are alive and making progress, and so how far the record can be trusted."""

from collections.abc import Iterator, Mapping

from placelog.ledger.beats import Wait
from placelog.ledger.entries import WARNING
from placelog.ledger.sql import SqlLedger
from placelog.query.answers import Freshness, Service, Stall
from placelog.query.beats import Beat
from placelog.query.lookback import watched_until_ms
from placelog.query.port import Visible
from placelog.runtime.text import duration, iso_time

_CONSEQUENCE = {
    "watcher": "changes in the cluster go unseen",
    "decider": "nothing new is recorded or decided",
    "binder": "no Binding is sent",
}
_CAUSES = {
    "paused": "scheduling is paused",
    "stale_watch": "the view of the cluster is not current",
    "behind_log": "the decider is behind the log",
    "binder": "the binder is not carrying out placements",
    "backlog": "the decider is working through a backlog",
    "no_rounds": "the decider is trying no pods",
}
_WITHHELD = "its operators can see why"


async def freshness(
    ledger: SqlLedger, beats: Mapping[str, Beat], shadow: bool, visible: Visible, now_ms: int
) -> Freshness:
    if ledger.archive:
        return Freshness(iso_time(now_ms), iso_time(now_ms), 0, [], [], archive=ledger.archive.name)
    roles = ("watcher", "decider") if shadow else ("watcher", "decider", "binder")
    services = [_service(role, beats.get(role), visible) for role in roles]
    feeders = [beats.get(role) for role in ("watcher", "decider")]
    as_of_ms = min(now_ms - beat.silent_ms if beat else 0 for beat in feeders)
    if any(beat is None or beat.report.held_up for beat in feeders):  # no proof that changes get through
        last = await ledger.last_round()
        recorded_ms = (await watched_until_ms(ledger, last.number) or last.time_ms) if last else 0
        as_of_ms = min(as_of_ms or now_ms, recorded_ms)
    decider = beats.get("decider")
    stall = stall_of(decider.report.stall, visible) if decider and not decider.is_silent else None
    problems = [problem(service) for service in services if service.state != "up" or service.status]
    problems += [stall.message] if stall else []
    if decider and (error := decider.report.config_error):
        problems.append(config_problem(error if visible is None else _WITHHELD))
    return Freshness(
        now=iso_time(now_ms),
        as_of=iso_time(as_of_ms) if as_of_ms else None,
        age_ms=max(0, now_ms - as_of_ms) if as_of_ms else None,
        services=services,
        problems=[*problems, *_doubts(beats)],
        stall=stall,
    )


def problem(service: Service) -> str:
    if service.state == "up":
        return f"the {service.role} warns: {service.status}"
    if service.state == "waiting":
        return f"the {service.role} is held up: {service.status}"
    if service.state == "silent":
        return f"the {service.role} has been silent for {duration(service.silent_ms)}: {_CONSEQUENCE[service.role]}"
    return f"no {service.role} has ever started: {_CONSEQUENCE[service.role]}"


def config_problem(error: str) -> str:
    return f"the config file is not in force, and the decider would not start with it: {error}"


def stall_of(wait: Wait | None, visible: Visible = None) -> Stall | None:
    if wait is None:
        return None
    waited_ms = round(1000 * wait.seconds)
    if visible is None:
        return Stall(waited_ms, wait.cause, wait.pod, wait.message)
    return Stall(waited_ms, wait.cause, "", f"pods have waited up to {duration(waited_ms)}: {_CAUSES[wait.cause]}")


def _doubts(beats: Mapping[str, Beat]) -> Iterator[str]:
    for role, beat in beats.items():
        if beat.ahead_ms:
            yield f"the {role}'s clock is {duration(beat.ahead_ms)} ahead of ours, so its silence would not show here"


def _service(role: str, beat: Beat | None, visible: Visible) -> Service:
    if beat is None:
        return Service(role, "never started")
    # A holder is a pod of placelog's own namespace, and a status may name any pod.
    holder, trouble = beat.entry.holder if visible is None else "", beat.report.trouble
    status = trouble.removeprefix(WARNING) if visible is None or not trouble else _WITHHELD
    seen = holder, iso_time(beat.entry.beat_ms), beat.silent_ms, status
    return Service(role, "silent" if beat.is_silent else "waiting" if beat.report.held_up else "up", *seen)
