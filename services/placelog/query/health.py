"""Which services are alive, and so how far the record can be trusted."""

from placelog.ledger.entries import WARNING, ServiceEntry
from placelog.ledger.sql import SqlLedger
from placelog.query.answers import Freshness, Service
from placelog.query.lookback import watched_until_ms
from placelog.query.port import Visible
from placelog.runtime.text import duration, iso_time

SILENT_AFTER_MS = {"watcher": 15_000, "decider": 10_000, "binder": 10_000}  # they beat every 5, 2 and 2 s

_CONSEQUENCE = {
    "watcher": "changes in the cluster go unseen",
    "decider": "nothing new is recorded or decided",
    "binder": "no Binding is sent",
}


async def freshness(ledger: SqlLedger, shadow: bool, visible: Visible, now_ms: int) -> Freshness:
    beats: dict[str, ServiceEntry] = {entry.role: entry for entry in await ledger.services()}
    roles = ("watcher", "decider") if shadow else ("watcher", "decider", "binder")
    services = [_service(role, beats.get(role), visible, now_ms) for role in roles]
    feeders = [beats.get(role) for role in ("watcher", "decider")]
    as_of_ms = min(beat.beat_ms if beat else 0 for beat in feeders)
    if any(beat is None or beat.held_up for beat in feeders):  # alive, perhaps, but no proof that changes get through
        last = await ledger.last_round()
        recorded_ms = (await watched_until_ms(ledger, last.number) or last.time_ms) if last else 0
        as_of_ms = min(as_of_ms or now_ms, recorded_ms)
    return Freshness(
        now=iso_time(now_ms),
        as_of=iso_time(as_of_ms) if as_of_ms else None,
        age_ms=max(0, now_ms - as_of_ms) if as_of_ms else None,
        services=services,
        problems=[problem(service) for service in services if service.state != "up" or service.status],
    )


def problem(service: Service) -> str:
    if service.state == "up":
        return f"the {service.role} warns: {service.status}"
    if service.state == "waiting":
        return f"the {service.role} is held up: {service.status}"
    if service.state == "silent":
        return f"the {service.role} has been silent for {duration(service.silent_ms)}: {_CONSEQUENCE[service.role]}"
    return f"no {service.role} has ever started: {_CONSEQUENCE[service.role]}"


def _service(role: str, beat: ServiceEntry | None, visible: Visible, now_ms: int) -> Service:
    if beat is None:
        return Service(role, "never started")
    silent_ms = max(0, now_ms - beat.beat_ms)
    # A holder is a pod of placelog's own namespace, and a status may name any pod.
    holder = beat.holder if visible is None else ""
    status = beat.status.removeprefix(WARNING) if visible is None or not beat.status else "its operators can see why"
    if silent_ms > SILENT_AFTER_MS[role]:
        return Service(role, "silent", holder, iso_time(beat.beat_ms), silent_ms, status)
    return Service(role, "waiting" if beat.held_up else "up", holder, iso_time(beat.beat_ms), silent_ms, status)
