import asyncio
import sqlite3
import sys
from contextlib import closing

import pytest

from placelog.log import sqlite
from placelog.log.open import open_log
from placelog.log.port import PositionLost
from placelog.runtime.errors import BadInput, Unavailable
from tests.log.reading import values_from

WRITER = """
import asyncio, pathlib, sys
from placelog.log.open import open_log
async def main(cluster, directory, name):
    log = await open_log(None, cluster, pathlib.Path(directory), "live")
    for number in range(30):
        await log.append([f"{name}{number}".encode()])
    await log.close()
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
def path(tmp_path, cluster_name):
    return tmp_path / f"{cluster_name}.log.sqlite"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


async def test_a_waiting_reader_sees_what_other_processes_write(opened, cluster_name, tmp_path, path):
    command = [sys.executable, "-c", WRITER, cluster_name, tmp_path]
    writers = [await asyncio.create_subprocess_exec(*command, name) for name in "ab"]
    log = await opened()
    position, values = (await log.bounds())[0], []
    async with asyncio.timeout(60):
        while len(values) < 60:
            records, position = await log.read(position, 100, 200)
            values += [value.decode() for _, value in records]
    assert [await writer.wait() for writer in writers] == [0, 0]
    assert sorted(values, key=lambda value: value[0]) == [f"{name}{n}" for name in "ab" for n in range(30)]
    assert execute(path, "PRAGMA journal_mode") == [("wal",)]


async def test_many_can_create_the_log_at_once(opened):
    logs = await asyncio.gather(*(opened() for _ in range(12)))
    assert len({await log.bounds() for log in logs}) == 1


async def test_a_reader_in_this_process_needs_no_polling(opened, monkeypatch):
    monkeypatch.setattr(sqlite, "POLL_S", 3600)
    reader, writer = await opened(), await opened()
    reading = asyncio.create_task(reader.read((await reader.bounds())[1], 10, 3600))
    await asyncio.sleep(0.05)
    await writer.append([b"now"])
    assert (await asyncio.wait_for(reading, 30)).records == [(0, b"now")]


async def test_a_deleted_file_is_a_new_incarnation(opened, path):
    writer, reader = await opened(), await opened()
    await writer.append([b"old"])
    _, end = await reader.bounds()
    path.unlink()
    await writer.append([b"new"] * 3)
    with pytest.raises(PositionLost, match="recreated"):
        await reader.read(end, 10, 0)
    assert await values_from(reader) == [b"new"] * 3


async def test_a_locked_file_is_unavailable_until_it_is_freed(opened, path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT_S", 0.01)
    log = await opened()
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable, match="locked"):
            await log.append([b"refused"])
    await log.append([b"stored"])
    assert await values_from(log) == [b"stored"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 2"), "has format 2"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "not a placelog log"),
        (lambda path: path.write_text("notes\n" * 100), "not a database"),
    ],
)
async def test_a_newer_or_foreign_file_is_refused_untouched(opened, path, spoil, cause):
    await (await opened()).close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(BadInput, match=f"{path.name}.*{cause}"):
        await opened()
    assert path.read_bytes() == before


async def test_a_data_dir_that_is_a_file_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match="--data-dir"):
        await open_log(None, "default", tmp_path / "file", "live")
