"""How an installation stands, read from its ledger and its log."""

from collections.abc import Iterator, Mapping, Sequence

from placelog.engine import State
from placelog.ledger.entries import WARNING, CommandCount
from placelog.ledger.sql import SqlLedger
from placelog.log.probe import LogSeen
from placelog.model.facts import Role
from placelog.query.answers import ConfigInForce, Stall
from placelog.query.beats import Beat
from placelog.query.health import config_problem, stall_of
from placelog.query.lookback import config_start, in_force, latest_pause
from placelog.query.refused_bindings import refusals
from placelog.query.status_answers import QUEUES, Lag, Service, Status
from placelog.runtime.text import duration, iso_time

NO_ROUND_MS = 90_000  # an idle decider commits heartbeats every 30 s
SLOW_COMMAND_MS = 60_000
_PAUSED = "scheduling is paused"


async def read_status(
    ledger: SqlLedger, cluster: str, state: State, beats: Mapping[str, Beat], log: LogSeen | str | None
) -> Status:
    """`log` is what was seen of it, or why nothing was, or None if it was not looked for."""
    pause = await latest_pause(ledger, state.round.number) if state.paused else None
    commands, last = await ledger.command_counts(), await ledger.last_round()
    refused, config = await refusals(ledger), await _config_in_force(ledger, state)
    # Rounds and commands carry the decider's time, so they are aged by its clock.
    decider = beats.get("decider")
    now_ms = decider.entry.beat_ms + decider.silent_ms if decider else 0

    roles: Sequence[Role] = ("watcher", "decider", "binder") if state.mode == "live" else ("watcher", "decider")
    services = [_service(role, beats.get(role)) for role in roles]
    problems = [_PAUSED + (f": {pause[1]}" if pause and pause[1] else "")] if state.paused else []
    problems += _service_problems(services)
    if stall := _stall(decider, state):
        problems.append(stall.message)
    if last and now_ms - last.time_ms > NO_ROUND_MS and not problems:
        problems.append(f"no round for {duration(now_ms - last.time_ms)}; do all services use the same log?")
    oldest_ms = _oldest_command_ms(commands)
    if oldest_ms is not None and now_ms - oldest_ms > SLOW_COMMAND_MS and not (stall and stall.cause == "binder"):
        problems.append(f"a Binding or eviction has been unsettled for {duration(now_ms - oldest_ms)}")
    problems += map(str, refused)
    if config_error := decider.report.config_error if decider else "":
        problems.append(config_problem(config_error))

    unread = None
    if isinstance(log, str):
        problems.append(log)
    elif log and last and log.end.incarnation != last.position.incarnation:
        problems.append(f"the ledger does not follow {log.name}: it is another log, or has just been recreated")
    elif log:
        unread = max(log.end.offset - (last.position if last else log.first).offset, 0)

    return Status(
        cluster=cluster,
        mode=state.mode,
        ok=not problems,
        problems=problems,
        services=services,
        paused=state.paused,
        paused_at=iso_time(pause[0]) if pause else None,
        pause_reason=pause[1] if pause else None,
        round=state.round.number,
        lag=Lag(unread, _age_s(last.time_ms if last else None, now_ms), _age_s(oldest_ms, now_ms)),
        nodes=state.cluster.nodes.count,
        pods=len(state.pods),
        pending=queue_sizes(state),
        unsettled=len(state.held),
        stall=stall,
        refusals=refused,
        config=config,
        config_error=config_error or None,
    )


def queue_sizes(state: State) -> dict[str, int]:
    sizes = dict.fromkeys(QUEUES, 0)
    for entry in state.queue.waiting.values():
        result = entry.signature.partition("|")[0]
        if not entry.parked:
            sizes["active"] += 1
        else:
            sizes["gated" if result == "gated" else "backoff" if result in ("", "error") else "unschedulable"] += 1
    return sizes


async def _config_in_force(ledger: SqlLedger, state: State) -> ConfigInForce | None:
    if not state.round.number:
        return None
    start = await config_start(ledger, state.round, (await ledger.cluster()).first_round)
    return await in_force(ledger, start)


def _stall(decider: Beat | None, state: State) -> Stall | None:
    if decider is None or not decider.is_silent:
        return stall_of(decider.report.stall if decider else None)
    if (oldest := state.oldest_ready()) is None:
        return None
    pod = f"{oldest[0].namespace}/{oldest[0].name}"
    message = f"pod {pod} has waited at least {duration(decider.silent_ms)} for its turn: no decider is making rounds"
    return Stall(decider.silent_ms, "no_rounds", pod, message)


def _service(role: Role, beat: Beat | None) -> Service:
    if beat is None:
        return Service(role, "never started")
    entry, report = beat.entry, beat.report
    seen = entry.holder, entry.epoch, iso_time(entry.since_ms), beat.silent_ms / 1000
    if beat.is_silent:
        return Service(role, "silent", *seen)
    if report.trouble == _PAUSED:
        return Service(role, "paused", *seen)
    return Service(role, "waiting" if report.held_up else "up", *seen, report.trouble.removeprefix(WARNING) or None)


def _service_problems(services: Sequence[Service]) -> Iterator[str]:
    for service in services:
        if service.state == "never started":
            yield f"no {service.role} has ever led"
        elif service.state == "silent":
            silent_for = duration(round((service.last_seen_seconds or 0) * 1000))
            yield f"no {service.role} has been heard from for {silent_for}"
        elif service.holdup:
            yield f"the {service.role} {'warns' if service.state == 'up' else 'is held up'}: {service.holdup}"


def _oldest_command_ms(counts: Sequence[CommandCount]) -> int | None:
    """Leaves out the Bindings that may be waiting for a volume, which can rightly take minutes."""
    excused = {"queued"} if any(count.kind == "volumes" for count in counts) else set()
    acting = (count for count in counts if count.kind in ("bind", "evict") and count.state not in excused)
    return min((count.oldest_ms for count in acting), default=None)


def _age_s(then_ms: int | None, now_ms: int) -> float | None:
    return None if then_ms is None else max(now_ms - then_ms, 0) / 1000
