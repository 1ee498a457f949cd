"""Schema 0001, as release 0.3.0 left it: before the migration, and after."""

import gzip
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace
from sqlalchemy import text

from placelog.ledger.derived.checking import rebuild
from placelog.ledger.format import earlier
from placelog.ledger.open import open_ledger
from placelog.query.ledger import LedgerQuestions
from placelog.query.port import HistoryQuery, PodRef
from placelog.query.stats.answers import StatsQuery
from placelog.replay.verify import verify
from placelog.runtime.errors import BadInput
from placelog.stack.postgres import postgres_program

RELEASE = Path(__file__).parent / "0.3.0"
VIEWS = ("placelog_history", "placelog_pod_history", "placelog_node_history")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        (tmp_path / "ledger.db").write_bytes(gzip.decompress((RELEASE / "ledger.db.gz").read_bytes()))
        return None
    url = request.getfixturevalue("pg_url")
    subprocess.run([postgres_program("pg_restore"), "--no-owner", "-d", url, RELEASE / "postgres.dump"], check=True)
    return url


async def answers(ledger):
    def views(session):
        results = (session.execute(text(f"SELECT * FROM {view}")) for view in VIEWS)
        return [(list(rows.keys()), sorted(map(str, rows))) for rows in results]

    now_ms = (await ledger.last_round()).time_ms
    questions = LedgerQuestions(ledger, lambda: now_ms)
    return {
        "views": await ledger._database.read(views),
        "history": await questions.history(HistoryQuery(search="URGE")),
        "search": await questions.search("urge"),
        "stats": await questions.stats(StatsQuery(by="queue")),
        "why": replace(await questions.why(PodRef(name="urgent")), freshness=None),
        "pending": (await questions.pending()).groups,
        "node": await questions.node_timeline("node-2"),
        "verified": (await verify(ledger)).passed,
    }


async def test_a_reader_gets_the_same_answers_and_views_before_and_after(url, tmp_path, monkeypatch):
    reader = await open_ledger(url, "default", tmp_path, None)
    before = await answers(reader)
    beat_ms = max(one.beat_ms for one in await reader.services())
    monkeypatch.setattr(earlier, "wall_ms", lambda: beat_ms + 1000)
    with pytest.raises(BadInput, match="older schema, and its services still run"):
        await reader.prune(1)
    assert not await reader.is_migrated()
    await (await open_ledger(url, "default", tmp_path, "live")).close()
    assert await reader.is_migrated()
    assert await answers(reader) == before
    assert (await reader.prune(1)).rounds == 0
    await rebuild(reader)
    rebuilt = await answers(reader)
    await reader.close()

    assert before["verified"] and before["history"].rows
    assert [one.pod for one in before["search"].pods] == ["default/urgent"]
    total = before["stats"].total
    assert min(total.figures.pods, total.figures.preempted, len(total.causes)) > total.figures.cpu_hours == 0
    assert "`placelog rebuild` fills them in" in before["stats"].notes[-1]
    filled = rebuilt["stats"].total.figures
    assert filled.cpu_hours > 0 and replace(filled, cpu_hours=0, gpu_hours=0) == total.figures
    assert (rebuilt["stats"].notes, rebuilt["views"], rebuilt["search"]) == ([], before["views"], before["search"])
