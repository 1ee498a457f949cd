"""Kubernetes Events: sent after Bindings, from a bounded queue, and at most once each."""

import asyncio
import hashlib
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import quote

from placelog.binder.api import Api, Denied, Setback
from placelog.binder.job import Complaints, delay_s
from placelog.binder.objects import timestamp
from placelog.model.commands import Command
from placelog.runtime.clock import Clock

MAX_QUEUED = 50_000
MAX_NOTE_BYTES = 1024
_TRIES = 8

Reason: TypeAlias = Literal["Scheduled", "FailedScheduling", "Preempted", "DefaultLimitsSet", "DefaultLimitsNotSet"]
_TYPE_AND_ACTION = {
    "Scheduled": ("Normal", "Binding"),
    "FailedScheduling": ("Warning", "Scheduling"),
    "Preempted": ("Normal", "Preempting"),
    "DefaultLimitsSet": ("Normal", "SettingLimits"),
    "DefaultLimitsNotSet": ("Warning", "SettingLimits"),
}


class _Event(NamedTuple):
    command: Command
    reason: Reason
    note: str
    time_ms: int


def cut_note(note: str) -> str:
    raw = note.encode()
    return note if len(raw) <= MAX_NOTE_BYTES else raw[: MAX_NOTE_BYTES - 4].decode(errors="ignore") + " ..."


class Events:
    def __init__(self, api: Api, clock: Clock, holder: str, complaints: Complaints, enabled: bool) -> None:
        self._api, self._clock, self._complaints, self._enabled = api, clock, complaints, enabled
        self._instance = holder.encode()[:128].decode(errors="ignore") or "placelog"
        self._queue: asyncio.Queue[_Event] = asyncio.Queue(MAX_QUEUED)
        self.unsent = 0

    def add(self, command: Command, reason: Reason, note: str) -> None:
        if not self._enabled:
            return
        if self._queue.full():
            self._queue.get_nowait()
            self.unsent -= 1
            self._complaints.warn("events", f"Dropped the oldest Event: {self._queue.maxsize} are waiting to be sent")
        self._queue.put_nowait(_Event(command, reason, note, self._clock()))
        self.unsent += 1

    async def work(self) -> None:
        while True:
            await self._send(await self._queue.get())
            self.unsent -= 1

    async def _send(self, event: _Event) -> None:
        command = event.command
        path = f"/apis/events.k8s.io/v1/namespaces/{quote(command.namespace, safe='')}/events"
        body = self._manifest(event)
        for failures in range(_TRIES):
            try:
                await self._api.send("POST", path, body, urgent=False)
            except Denied as denial:
                if denial.status != 409:
                    self._give_up(event, denial)
                return
            except Setback as setback:
                if failures == _TRIES - 1:
                    self._give_up(event, setback)
                else:
                    await asyncio.sleep(delay_s(command.id, failures, setback))
            else:
                return

    def _give_up(self, event: _Event, error: Denied | Setback) -> None:
        pod = f"{event.command.namespace}/{event.command.name}"
        self._complaints.warn(("event", error.status), f"Dropped the {event.reason} Event of {pod}: {error}")

    def _manifest(self, event: _Event) -> dict[str, object]:
        command = event.command
        # The name follows from the command, so a repeat, by this binder or the next, is refused as a duplicate.
        suffix = hashlib.sha256(f"{command.uid} {command.id} {event.reason}".encode()).hexdigest()[:16]
        kind, action = _TYPE_AND_ACTION[event.reason]
        manifest: dict[str, object] = {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": f"{command.name[:236].rstrip('.-')}.{suffix}", "namespace": command.namespace},
            "eventTime": timestamp(event.time_ms, micro=True),
            "type": kind,
            "reason": event.reason,
            "action": action,
            "note": cut_note(event.note),
            "regarding": _pod_reference(command.uid, command.namespace, command.name),
            "reportingController": command.scheduler_name,
            "reportingInstance": self._instance,
        }
        if command.preemptor:
            manifest["related"] = _pod_reference(*command.preemptor)
        return manifest


def _pod_reference(uid: str, namespace: str, name: str) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid}
