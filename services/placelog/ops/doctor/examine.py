"""Every check in turn. One that fails skips only those that depend on it, and none creates or changes anything."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

from placelog.engine import newer_than_known
from placelog.kube.port import Kube
from placelog.ledger.databases import urls
from placelog.ledger.format.tables import REVISIONS
from placelog.ledger.open import open_ledger
from placelog.ledger.restore import Restored, restore
from placelog.ledger.sql import SqlLedger
from placelog.log.kafka import url as kafka
from placelog.log.probe import LogSeen, probe_log
from placelog.model.config import Config
from placelog.model.facts import Mode, Role
from placelog.model.local import Local
from placelog.ops.doctor import access, cluster, stores
from placelog.ops.doctor.checks import Check, clock_check
from placelog.ops.doctor.objects import list_all
from placelog.ops.rights import Account, Feature, needs_of
from placelog.query.beats import Beats
from placelog.query.health import config_problem
from placelog.query.status import read_status
from placelog.runtime.clock import Clock
from placelog.runtime.errors import NotFound, PlacelogError, Unavailable

_NOT_YET = "the first service to start creates it"


@dataclass(frozen=True)
class Patient:
    """The settings that the services run with."""

    log: str | None
    db: str | None
    cluster: str
    data_dir: Path
    role: Account | None
    shadow: bool
    leader_elect: bool
    lease_namespace: str
    scheduler_name: str  # until the ledger holds a config
    config_file: tuple[Config, Local] | None = None
    placeholder_namespace: str = ""


class Examination:
    def __init__(self, patient: Patient, kube: Kube, clock: Clock) -> None:
        """Raises BadInput for a bad URL."""
        self._patient, self._kube, self._clock = patient, kube, clock
        self._database = urls.parse_url(patient.db, patient.data_dir)
        self._brokers = kafka.parse_url(patient.log).brokers if patient.log else ()
        self._mode: Mode = "shadow" if patient.shadow else "live"
        self._record: tuple[SqlLedger, Restored] | None = None
        self._log: LogSeen | None = None

    async def run(self) -> list[Check]:
        async with AsyncExitStack() as stack:
            steps = self._check_ledger(stack), self._check_log(), self._check_services(), self._check_kubernetes()
            return [check for step in steps async for check in step]

    async def _check_ledger(self, stack: AsyncExitStack) -> AsyncIterator[Check]:
        patient, checks = self._patient, await stores.check_database(self._database, self._clock)
        for check in checks:
            yield check
        if checks[0].result == "failed":
            return
        try:
            ledger = await open_ledger(patient.db, patient.cluster, patient.data_dir, None)
            stack.push_async_callback(ledger.close)
            head, is_migrated = await ledger.head(), await ledger.is_migrated()
            self._record = ledger, await restore(ledger)
        except NotFound as error:
            yield Check("ledger", "warning", f"{str(error).partition('; check')[0]}; {_NOT_YET}")
        except PlacelogError as error:
            yield Check("ledger", "failed", str(error))
        else:
            if patient.shadow and head.mode == "live":
                yield Check("ledger", "failed", f"cluster {patient.cluster} is live; a shadow needs another --cluster")
                return
            self._mode = head.mode
            found = (
                f"schema {REVISIONS[-1]}; cluster {patient.cluster} ({head.mode}) loads up to round {head.last_round:,}"
            )
            if is_migrated:
                yield Check("ledger", "ok", found)
            else:
                yield Check("ledger", "warning", "it has an older schema, which the first new service will migrate")

    async def _check_log(self) -> AsyncIterator[Check]:
        patient = self._patient
        try:
            self._log = await probe_log(patient.log, patient.cluster, patient.data_dir, self._mode)
        except NotFound as error:
            if self._record and self._record[1].state.round.number:
                yield Check("log", "failed", f"{error}, yet the ledger has rounds; check --log and --data-dir")
            else:
                yield Check("log", "warning", f"{error}; {_NOT_YET}")
        except PlacelogError as error:
            yield Check("log", "failed", str(error))
        else:
            for check in stores.check_log(self._log):
                yield check

    async def _check_services(self) -> AsyncIterator[Check]:
        if self._record is None:
            return
        ledger, restored = self._record
        try:
            beats = await Beats(ledger, self._clock).watch(one_machine=isinstance(self._database, Path))
            status = await read_status(ledger, self._patient.cluster, restored.state, beats, self._log)
        except PlacelogError as error:
            yield Check("services", "failed", str(error))
            return
        for problem in status.problems:
            is_config = problem == config_problem(status.config_error or "")
            yield Check("config", "failed", problem) if is_config else Check("services", "warning", problem)
        if status.ok:
            yield Check("services", "ok", f"up: {', '.join(service.role for service in status.services)}")
        if newer := newer_than_known(restored.state):
            yield Check("newer", "warning", f"placelog does not know {'; '.join(newer)}")
        now_ms = self._clock()
        # A clock that is behind cannot be told from a late beat.
        for beat in (beat.entry for beat in beats.values() if beat.entry.beat_ms > now_ms):
            check = clock_check("services.clock", f"the {beat.role}'s", (beat.beat_ms,) * 2, (now_ms, now_ms))
            if check.result != "ok":
                yield check

    async def _check_kubernetes(self) -> AsyncIterator[Check]:
        patient, kube = self._patient, self._kube
        try:
            yield await access.check_version(kube)
        except Unavailable as error:
            yield Check("kubernetes", "failed", str(error))
            return
        user, clock = await access.check_identity(kube, self._clock)
        yield clock
        without: list[Feature] = [] if patient.leader_elect and self._mode == "live" else ["election"]
        config, local = patient.config_file or (self._record[1].state.config if self._record else Config(), Local())
        if not patient.config_file and (config.extenders or any(profile.load for profile in config.profiles)):
            yield Check("rights.config", "skipped", "give --config to check the rights that extenders and load need")
        roles = [role for role in get_args(Role) if self._mode == "live" or role != "binder"]
        roles += ["scaler"] if local.scale_up and self._mode == "live" else []
        needs = needs_of(config, local)
        for role in [patient.role] if patient.role else roles:
            for check in await access.check_rights(
                kube, user, role, without, patient.lease_namespace, needs, patient.placeholder_namespace
            ):
                yield check
        async for check in self._check_objects():
            yield check

    async def _check_objects(self) -> AsyncIterator[Check]:
        try:
            pods = await list_all(self._kube, "Pod")
        except Unavailable as error:
            for name in ("bootstrap", "ledger.cluster"):
                yield _not_run(name, error)
            return
        if self._mode == "live":
            try:
                services = await list_all(self._kube, "Service")
            except Unavailable as error:
                yield _not_run("bootstrap", error)
            else:
                hosts = {"Kafka": [broker.host for broker in self._brokers], "Postgres": self._database_hosts()}
                for check in cluster.check_bootstrap(
                    pods, services, self._schedulers(), hosts, self._patient.lease_namespace
                ):
                    yield check
        if self._record is None or not self._record[1].state.round.number:
            yield Check("ledger.cluster", "skipped", "there is no record to compare with")
            return
        try:
            yield await cluster.check_agreement(self._kube, *self._record, pods)
        except PlacelogError as error:
            yield _not_run("ledger.cluster", error)

    def _schedulers(self) -> list[str]:
        if self._record and (state := self._record[1].state).config_epoch:
            return [profile.scheduler_name for profile in state.config.profiles]
        return [self._patient.scheduler_name]

    def _database_hosts(self) -> list[str]:
        if isinstance(self._database, Path):
            return []
        places = self._database.server.removeprefix("Postgres at ").partition("/")[0].split(",")
        return [host for place in places if (host := unquote(place.rpartition(":")[0] or place).strip("[]"))]


def _not_run(name: str, error: PlacelogError) -> Check:
    """A service's own credentials rightly cannot list everything."""
    return Check(name, "skipped" if isinstance(error, access.Forbidden) else "failed", str(error))
