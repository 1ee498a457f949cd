"""Whichever way a search is answered, it finds what a plain look at every name does."""

import random

import pytest

from placelog.ledger.entries import HistoryFilter
from placelog.ledger.reading import search
from placelog.model.notes import PodGone
from placelog.model.pod import Owner
from tests.ledger.records import Decider, decision, run_sql, seen

ODD = ["100%", "a_b", "o'clock", "back\\slash", "x&y|!(z):*", "Caps"]
TEXTS = ["web", "WEB-1", "b", "-", "7", "eb", "nightly", "ployment", "absent", "b-1 w", "%", "_", "'", "\\", "é", *ODD]


@pytest.fixture
async def names(sql, monkeypatch):
    """Most pods are gone, and an earlier release stored the first hundred."""
    monkeypatch.setattr(search, "LATEST_ROWS", 40)
    dice, made, notes = random.Random(1), [], []
    owners = [None, Owner("Deployment", "web"), Owner("Deployment", "web-api"), Owner("Job", "Nightly")]
    for seq in range(1, 301):
        owner = dice.choice(owners)
        name = ODD[seq // 50] if seq % 50 == 1 else f"{dice.choice(['web', 'db', 'axb'])}-{seq}"
        namespace = dice.choice(["shop", "bank"])
        made.append((seq, namespace, name, owner))
        notes.append(seen(name, seq, namespace=namespace, owner=owner))
        notes += [PodGone(1000 + seq, f"uid-{name}", "Deleted")] * (seq % 7 != 0)
    decisions = [decision(seq, pod=name, namespace=namespace) for seq, namespace, name, _ in made]
    await (await Decider.start(sql)).commit(*decisions, notes=notes)
    await run_sql(sql, "UPDATE placelog_pods SET cpu_milli = NULL WHERE seen_ms <= 100")
    return made


def matching(names, text, namespaces):
    for seq, namespace, name, owner in names:
        if namespace in (namespaces or [namespace]):
            in_workload = owner is not None and text.lower() in owner.name.lower()
            if in_workload or text.lower() in name.lower():
                yield seq, (namespace, name), in_workload and (namespace, f"{owner.kind}/{owner.name}")


@pytest.mark.parametrize("namespaces", [None, ["shop"]])
async def test_pods_workloads_and_pages_of_history(sql, names, namespaces):
    for text in TEXTS:
        expected = list(matching(names, text, namespaces))
        found = await sql.search(text, namespaces, 1000)
        assert sorted((one.namespace, one.name) for one in found.pods) == sorted(pod for _, pod, _ in expected), text
        assert (set(found.workloads), found.more) == ({one for _, _, one in expected if one}, False), text
        first = await sql.search(text, namespaces, 5)
        assert (first.pods, first.more) == (found.pods[:5], len(expected) > 5), text
        wanted, seqs = HistoryFilter(search=text, namespaces=namespaces), [seq for seq, _, _ in expected]
        for limit, before, after, page in [
            (0, None, None, seqs[::-1]),
            (3, 200, None, [seq for seq in seqs[::-1] if seq < 200][:3]),
            (30, None, 20, [seq for seq in seqs if seq > 20][:30]),
        ]:
            assert [entry.seq for entry in await sql.history(wanted, limit, before, after)] == page, text
    assert (await sql.search("web", [], 5)).pods == await sql.history(HistoryFilter(search="web", namespaces=[])) == []


async def test_whole_names_come_first_then_what_exists_then_what_went_last(sql):
    notes = [seen("db", 1), PodGone(2, "uid-db", "Deleted"), seen("db", 3, uid="again"), PodGone(4, "again", "Deleted")]
    notes += [seen(f"db-{n}", 10 + n, owner=Owner("StatefulSet", "db" if n == 1 else "db-old")) for n in range(4)]
    notes += [PodGone(20, "uid-db-3", "Deleted"), PodGone(21, "uid-db-2", "Deleted")]
    await (await Decider.start(sql)).commit(notes=notes)
    found = await sql.search("DB", None, 9)
    assert [one.uid for one in found.pods] == ["again", "uid-db-1", "uid-db-0", "uid-db-2", "uid-db-3"]
    assert [workload for _, workload in found.workloads] == ["StatefulSet/db", "StatefulSet/db-old"]


async def test_a_large_workload_does_not_hide_a_small_one(sql, monkeypatch):
    monkeypatch.setattr(search, "_MOST_MATCHES", 5)
    notes = [seen(f"web-{n}", n + 1, owner=Owner("Job", "web-many" if n else "web-one")) for n in range(9)]
    await (await Decider.start(sql)).commit(notes=notes)
    assert (await sql.search("web", None, 3)).workloads == [("default", "Job/web-many"), ("default", "Job/web-one")]


async def test_a_role_without_privileges_gets_the_index_and_uses_it(postgres, connect, cluster_name):
    postgres.sql(f'CREATE ROLE "{cluster_name}" LOGIN')
    postgres.sql(f'CREATE DATABASE "{cluster_name}"')
    postgres.sql(f'GRANT CREATE ON SCHEMA public TO "{cluster_name}"', cluster_name)
    url = postgres.url_for(cluster_name).replace("placelog@", f"{cluster_name}@")
    ledger = await connect(url)
    notes = [note for n in range(200) for note in (seen(f"web-{n}"), PodGone(2, f"uid-web-{n}", "Deleted"))]
    await (await Decider.start(ledger)).commit(notes=notes)

    def scans(session):
        found = search.matches(session, ledger._key, "b-199", None, 5)
        counted = "SELECT pg_stat_get_xact_numscans('placelog_pods_trigrams'::regclass)"
        return [one.name for one in found.pods], session.connection.exec_driver_sql(counted).scalar()

    assert await ledger._database.write(scans) == (["web-199"], 1)
    await ledger.close()
    postgres.drop_database(cluster_name)
