"""SQLite through aiosqlite, in WAL mode with every commit synced."""

import asyncio
import contextlib
import sqlite3
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, event, exc
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from placelog.ledger.database import Database, Session, T, one_line
from placelog.ledger.wakeups import TOPICS, Topic, Wakeups
from placelog.runtime.errors import BadInput, Damaged, PlacelogError, Unavailable

LOCK_WAIT_S = 10.0
_POLL_S = 0.1
_ADVICE = {
    sqlite3.SQLITE_BUSY: "look for another process that is stopped while writing to it",
    sqlite3.SQLITE_FULL: "free some disk space, or prune the ledger",
}


class _File:
    """What the users of one file in one event loop share."""

    def __init__(self) -> None:
        self.write_turn = asyncio.Lock()  # SQLite's own wait for a lock sleeps and retries
        self.users: weakref.WeakSet[Sqlite] = weakref.WeakSet()


_files: weakref.WeakValueDictionary[tuple[Path, int], _File] = weakref.WeakValueDictionary()


class Sqlite(Database):
    def __init__(self, path: Path, create: bool) -> None:
        self.name = str(path)
        self._wakeups = Wakeups()
        self._poller: asyncio.Task[None] | None = None
        self._running: set[asyncio.Task[Any]] = set()
        self._file = _files.setdefault((path.resolve(), id(asyncio.get_running_loop())), _File())
        self._file.users.add(self)
        self._engine = create_async_engine(
            URL.create(
                "sqlite+aiosqlite", database=path.as_uri(), query={"uri": "true", "mode": "rwc" if create else "rw"}
            ),
            connect_args={"timeout": LOCK_WAIT_S, "isolation_level": None},
            pool_timeout=LOCK_WAIT_S,
            pool_reset_on_return=None,
        )
        event.listen(self._engine.sync_engine, "connect", _configure)

    async def use_wal(self) -> None:
        # This change of mode fails at once, without waiting, when another process is making it too.
        for retries_left in reversed(range(100)):
            try:
                await self.read(lambda session: session.connection.exec_driver_sql("PRAGMA journal_mode = WAL").all())
                return
            except Unavailable as error:
                if not retries_left or "locked" not in str(error):
                    raise
                await asyncio.sleep(0.05)

    async def read(self, work: Callable[[Session], T]) -> T:
        async def run() -> T:
            with self._explained():
                async with self._engine.connect() as connection:
                    return await connection.run_sync(lambda sync: work(Session(sync)))

        return await self._to_the_end(asyncio.create_task(run()))

    async def write(self, work: Callable[[Session], T]) -> T:
        def transact(connection: Connection) -> T:
            session = Session(connection)
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            result = work(session)
            connection.commit()
            for user in self._file.users:
                if user.cluster == self.cluster:
                    user._wakeups.wake(*session.announced)
            return result

        async def run() -> T:
            with self._explained():
                async with asyncio.timeout(2 * LOCK_WAIT_S):
                    await self._file.write_turn.acquire()
                try:
                    async with self._engine.connect() as connection:
                        return await connection.run_sync(transact)
                finally:
                    self._file.write_turn.release()

        return await self._to_the_end(asyncio.create_task(run()))

    async def wait(self, topic: Topic, timeout_s: float) -> None:
        if self._poller is None:
            self._poller = asyncio.create_task(self._poll())
            self._running.add(self._poller)
        await self._wakeups.wait(topic, timeout_s)

    async def close(self) -> None:
        self._file.users.discard(self)
        if self._running:
            await asyncio.wait(self._running)
        await self._engine.dispose()

    async def _to_the_end(self, task: asyncio.Task[T]) -> T:
        """A statement in its thread cannot be cancelled, so a cancelled caller leaves its work to finish."""
        self._running.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()

    async def _poll(self) -> None:
        """Notice the commits of other processes."""
        while self in self._file.users:
            with contextlib.suppress(PlacelogError), self._explained():
                async with self._engine.connect() as connection:
                    await self._poll_on(connection)
                    return
            await asyncio.sleep(_POLL_S)

    async def _poll_on(self, connection: AsyncConnection) -> None:
        known = None
        while self in self._file.users:
            version = (await connection.exec_driver_sql("PRAGMA data_version")).scalar()
            if version != known:
                known = version
                self._wakeups.wake(*TOPICS)
            await asyncio.sleep(_POLL_S)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, exc.TimeoutError):
            raise Unavailable(f"cannot use {self.name}: no answer in time; check the disk's load") from None
        except (exc.DBAPIError, sqlite3.Error) as wrapped:
            error = getattr(wrapped, "orig", None) or wrapped
            code, cause = getattr(error, "sqlite_errorcode", 0) & 0xFF, one_line(error)
            if code == sqlite3.SQLITE_NOTADB:
                raise BadInput(f"{self.name} is not a SQLite database") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT) or cause.startswith("no such"):
                raise Damaged(f"the ledger in {self.name} is not as placelog left it: {cause}") from None
            advice = _ADVICE.get(code, "check the disk, and the permissions of the file and its directory")
            raise Unavailable(f"cannot use {self.name}: {cause}; {advice}") from None


def _configure(connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    for setting in ("synchronous = FULL", "fullfsync = ON", "cache_size = -16000", "journal_size_limit = 67108864"):
        cursor.execute(f"PRAGMA {setting}")
    cursor.close()
