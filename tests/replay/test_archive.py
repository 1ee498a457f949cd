import gzip
import json
import random

import cramjam
import msgspec
import pytest

from placelog.replay import archive, frames
from placelog.replay.archive import open_archive, write_archive
from placelog.replay.compare import compare
from placelog.replay.span import Wanted
from placelog.replay.verify import verify
from placelog.runtime.errors import BadInput, Damaged, PlacelogError
from tests.replay.recorder import PACK, START_MS
from tests.replay.test_verify import execute


@pytest.fixture
async def saved(day, tmp_path, monkeypatch):
    """An archive with a snapshot and several blocks."""
    monkeypatch.setattr(archive, "BLOCK_BYTES", 3000)
    with open(tmp_path / "day.placelog", "wb") as file:
        await write_archive(day.ledger, Wanted(first_round=2), "default", file)
    return tmp_path / "day.placelog"


def refusal(path, data):
    path.write_bytes(data)
    with pytest.raises(PlacelogError) as caught, open_archive(path):
        pass
    assert str(path) in str(caught.value)
    return caught.value


def contents(path):
    with open(path, "rb") as file:
        reader = frames.FrameReader(file, "")
        return [(frame.kind, frame.last_round, reader.content(frame)) for frame in reader]


def rewrite(path, parts):
    with open(path, "wb") as file:
        writer = frames.FrameWriter(file)
        for part in parts:
            writer.write(*part)


async def test_an_archive_answers_as_its_ledger_does(day, saved):
    with open_archive(saved) as record:
        assert [one async for one in record.rounds(5, 7)] == [one async for one in day.ledger.rounds(5, 7)]
        for time_ms in range(START_MS + 1000, day.now_ms + 900, 900):
            assert (await record.round_at(time_ms)).number == (await day.ledger.round_at(time_ms)).number
        assert await verify(record) == msgspec.structs.replace(await verify(day.ledger, 2), snapshots=0, tables=None)
        assert await compare(record, PACK) == await compare(day.ledger, PACK, Wanted(first_round=2))


@pytest.mark.parametrize("bounds", [(), ("--first-round", 5), ("--first-round", 2, "--last-round", 3)])
async def test_any_range_exports_and_verifies_alone(day, cli, tmp_path, bounds):
    exported = json.loads(cli("export", tmp_path / "out", *bounds, "-o", "json")[1])
    status, out, _ = cli("replay", tmp_path / "out", "--verify", "--data-dir", tmp_path / "none", "-o", "json")
    assert status == 0
    assert json.loads(out)["decisions"] == exported["decisions"] > 0
    assert exported["bytes"] == (tmp_path / "out").stat().st_size


async def test_a_failed_export_leaves_what_was_there(day, cli, tmp_path):
    target = tmp_path / "folder" / "out"
    assert cli("export", target) == (2, "", f"placelog: cannot write {target}: No such file or directory\n")
    target.parent.mkdir()
    target.write_text("precious")
    assert cli("export", target) == (2, "", f"placelog: {target} exists; --force replaces it\n")
    assert cli("export", target, "--force", "--since", "1m")[0] == 1
    await execute(day.ledger, "UPDATE placelog_decisions SET node = 'z' WHERE seq = 2")
    assert "the hash chain is broken at round 2" in cli("export", target, "--force")[2]
    assert [(path.name, path.read_text()) for path in target.parent.iterdir()] == [("out", "precious")]


def test_a_cut_anywhere_is_called_a_cut(saved):
    whole = saved.read_bytes()
    for size in {*range(1, 200), *range(200, len(whole), 41), *range(len(whole) - 200, len(whole))}:
        assert "is cut short" in str(refusal(saved, whole[:size]))


def test_a_changed_bit_anywhere_is_called_damage(saved):
    whole, dice = saved.read_bytes(), random.Random(1)
    for offset in range(15, len(whole), 11):
        changed = bytearray(whole)
        changed[offset] ^= 1 << dice.randrange(8)
        assert "is damaged" in str(refusal(saved, changed))


def test_other_files_are_named(saved, cli, tmp_path):
    whole = saved.read_bytes()
    for data, kind, cause in [
        (b"", BadInput, "is empty"),
        (b"apiVersion: v1\nkind: Pod\n", BadInput, "not a placelog archive; for manifests"),
        (gzip.compress(whole), BadInput, "unpack it first"),
        (whole[:14] + b"\x03" + whole[15:], BadInput, "format 3, newer than this release reads"),
        (whole.replace(b"\r\n", b"\n"), Damaged, "line endings"),
        (whole + whole, Damaged, "follow its end mark"),
    ]:
        error = refusal(saved, data)
        assert type(error) is kind
        assert cause in str(error)
    assert "No such file" in cli("replay", tmp_path / "absent")[2]
    assert "--data-dir" in cli("replay", tmp_path)[2]


def test_nothing_unpacks_beyond_the_limit(saved, monkeypatch):
    parts = contents(saved)
    snapshot = msgspec.msgpack.decode(parts[1][2])
    snapshot["data"] = snapshot["data"][:37] + bytes(cramjam.zstd.compress(bytes(4 << 20)))
    rewrite(saved, [parts[0], (b"S", 1, msgspec.msgpack.encode(snapshot)), *parts[2:]])
    large_snapshot = saved.read_bytes()
    rewrite(saved, [parts[0], (b"R", 9, bytes(4 << 20)), parts[-1]])
    large_block = saved.read_bytes()
    with monkeypatch.context() as patch:
        compress = cramjam.zstd.compress
        patch.setattr(frames.cramjam.zstd, "compress", lambda *_, **__: compress(bytes(4 << 20)))
        rewrite(saved, parts)
    understated = saved.read_bytes()
    monkeypatch.setattr(frames, "MAX_FRAME_BYTES", 1 << 20)
    assert "snapshot does not unpack within 1 MiB" in str(refusal(saved, large_snapshot))
    assert "over the limit of 1 MiB" in str(refusal(saved, large_block))
    assert "does not unpack to its stated size" in str(refusal(saved, understated))


async def test_nonsense_under_sound_checksums_gives_only_clear_errors(saved):
    parts, dice, refused = contents(saved), random.Random(2), 0
    for _ in range(150):
        changed, index = list(parts), dice.randrange(len(parts))
        kind, last_round, content = parts[index]
        at = dice.randrange(len(content))
        changed[index : index + 1] = dice.choice(
            [
                [(kind, last_round, content[:at] + dice.randbytes(1) + content[at + 1 :])],
                [(kind, last_round, content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])],
                [(kind, last_round, content[:at])],
                [(dice.choice([b"H", b"S", b"R", b"?"]), dice.randrange(20), content)],
                [parts[index]] * 2,
                [],
            ]
        )
        rewrite(saved, changed)
        try:
            with open_archive(saved) as record:
                refused += not (await verify(record)).passed
                await compare(record, PACK, Wanted(since_ms=1))
        except PlacelogError:
            refused += 1
    assert refused > 100
