"""Opening one cluster's ledger."""

import asyncio
import importlib
import os
import weakref
from pathlib import Path
from typing import get_args

from sqlalchemy import insert, select

from placelog.ledger.databases.database import Database, Session
from placelog.ledger.databases.postgres import NoSuchDatabase, Postgres
from placelog.ledger.databases.sqlite import Sqlite
from placelog.ledger.databases.urls import parse_url
from placelog.ledger.entries import Unpacked
from placelog.ledger.format import schema
from placelog.ledger.format.earlier import Unmigrated, is_migrated
from placelog.ledger.format.tables import clusters, services
from placelog.ledger.sql import SqlLedger
from placelog.model.facts import Mode, Role
from placelog.runtime.errors import BadInput, NotFound, Unavailable

# Alembic keeps its context in module globals, so migrations of different databases must take turns too.
_migrating: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = weakref.WeakKeyDictionary()


async def open_ledger(url: str | None, cluster: str, data_dir: Path, mode: Mode | None) -> SqlLedger:
    """With a mode, migrate the schema and create the cluster as needed. With None, open only what exists."""
    target = parse_url(url, data_dir)
    is_service = mode is not None
    database: Database = (
        _sqlite(target, is_service) if isinstance(target, Path) else Postgres(target, primary_only=is_service)
    )
    try:
        database.cluster = await (_find(database, cluster) if mode is None else _create(database, cluster, mode))
        if mode is None and not await is_migrated(database):
            database = Unmigrated(database)
    except BaseException:
        await database.close()
        raise
    return SqlLedger(database)


async def open_unpacked(archive: Unpacked) -> SqlLedger:
    ledger = await open_ledger(None, archive.cluster, Path(archive.data_dir), None)
    ledger.archive = archive
    return ledger


def _sqlite(path: Path, create: bool) -> Sqlite:
    if os.path.isdir(path):
        raise BadInput(f"{path} is a directory, not a SQLite database")
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            raise NotFound(f"there is no ledger at {path}; check --db or --data-dir")
    except (FileExistsError, NotADirectoryError):
        raise BadInput(f"{path.parent} is not a directory; check --db or --data-dir") from None
    except OSError as error:
        raise Unavailable(f"cannot use {path}: {error.strerror}; check --db or --data-dir") from None
    return Sqlite(path, create)


async def _find(database: Database, cluster: str) -> int:
    def keys(session: Session) -> dict[str, int]:
        if schema.revision(session, database.name) is None:
            raise NotFound(f"there is no ledger in {database.name}; check --db or --data-dir")
        return {row.name: row.id for row in session.execute(select(clusters.c.name, clusters.c.id))}

    try:
        known = await database.read(keys)
    except NoSuchDatabase as error:
        raise NotFound(str(error)) from None
    if cluster not in known:
        names = ", ".join(sorted(known)) or "none"
        raise NotFound(f"the ledger in {database.name} has no cluster {cluster!r}; its clusters: {names}")
    return known[cluster]


async def _create(database: Database, cluster: str, mode: Mode) -> int:
    def enrol(session: Session) -> int:
        schema.migrate(session, database.name)  # its lock also covers the cluster's creation
        row = session.execute(select(clusters.c.id, clusters.c.mode).where(clusters.c.name == cluster)).first()
        if row is None:
            return _add_cluster(session, cluster, mode)
        if row.mode != mode:
            raise BadInput(
                f"cluster {cluster!r} in {database.name} was created {row.mode} and cannot run {mode}; "
                "use another --cluster name"
            )
        return int(row.id)

    if not 0 < len(cluster) <= 253 or not cluster.isascii() or not cluster.isprintable():
        raise BadInput("a cluster's name must have 1 to 253 printable ASCII characters")
    if not await is_migrated(database):
        importlib.import_module("alembic.command")  # not while holding the lock
    if isinstance(database, Sqlite):
        await database.use_wal()
    async with _migrating.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        return await database.write(enrol)


def _add_cluster(session: Session, name: str, mode: Mode) -> int:
    zeros = ("decider_epoch", "last_round", "sync_above_epoch", "commands_issued", "latest_ms", "clock_slip_ms")
    row = {"name": name, "mode": mode, "last_hash": "", "first_round": 1} | dict.fromkeys(zeros, 0)
    key: int = session.execute(insert(clusters).values(row).returning(clusters.c.id)).scalar_one()
    vacant = {"cluster": key, "holder": "", "status": "", "epoch": 0, "since_ms": 0, "beat_ms": 0}
    session.execute(insert(services).values([vacant | {"role": role} for role in get_args(Role)]))
    return key
