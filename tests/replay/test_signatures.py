"""With the public key alone, an auditor sees who made the history and up to when."""

import base64
import hashlib
import json
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from placelog.inputs.keys import private_key, public_keys
from placelog.ledger.derived.checking import rebuild
from placelog.ledger.format import codec
from placelog.ledger.format.tables import clusters, rounds
from placelog.ledger.signing import Signer
from placelog.model.rounds import seal
from placelog.replay.retention import prune
from placelog.replay.signatures import SignatureCheck
from placelog.replay.verify import verify
from placelog.runtime.errors import BadInput
from placelog.runtime.text import iso_time
from tests.replay.recorder import Recorder, node, pod
from tests.replay.test_verify import execute

PEM = serialization.Encoding.PEM


def write_key(path, key=None, protection=None):
    """Returns the file of its public key."""
    key, public = key or Ed25519PrivateKey.generate(), path.with_suffix(".pub")
    protection = protection or serialization.NoEncryption()
    path.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, protection))
    public.write_bytes(key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
    return public


@pytest.fixture
def public(tmp_path):
    return write_key(tmp_path / "signing.key")


def sign(ledger, public, cluster="default"):
    ledger.signer = Signer(lambda: private_key(public.with_suffix(".key")), cluster, 60_000)


async def record(ledger):
    """Rounds 1 to 7, under signatures that end at 3, 5 and 7."""
    recorder = await Recorder(ledger).start(node("a"))
    await recorder.step(pod("one"))
    for name in ("two", "three"):
        await recorder.step(pod(name), seconds=61)
    return recorder


@pytest.fixture
async def signed(ledger, public):
    sign(ledger, public)
    return await record(ledger)


async def audit(ledger, *publics, first=None, last=None):
    return await verify(ledger, first, last, SignatureCheck(public_keys(publics), "default"))


async def rewrite(ledger, number):
    """Change a fact, seal every round from there anew, and mend the tables: all that the database's owner can do."""
    previous = ""
    for one in [one async for one in ledger.rounds(1)]:
        facts = [
            fact.replace(b'"spec":', b'"labels":{"a":"b"},"spec":') if one.start.number == number else fact
            for fact in one.facts
        ]
        sealed = seal(one.start, facts, one.attempts, one.exhausted, previous)
        previous, this = sealed.hash, rounds.c.number == one.start.number
        for change in (
            rounds.update().where(this).values(codec.round_row(sealed)),
            clusters.update().values(last_hash=previous),
        ):
            await ledger.database.write(lambda session, change=change: session.execute(change).close())
    await rebuild(ledger)
    assert (await verify(ledger)).passed


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_every_round_is_signed_and_a_resealed_history_fails(store, request, connect, public, cli):
    url = request.getfixturevalue("pg_url") if store == "postgres" else None
    sign(ledger := await connect(url=url), public)
    recorder = await record(ledger)
    assert [(one.first_round, one.last_round) for one in await ledger.signatures(1)] == [(1, 3), (4, 5), (6, 7)]
    command = ["replay", "--public-key", public, *(["--db", url] if url else [])]
    status, out, _ = cli(*command)
    assert (status, "Rounds 1 to 7 of cluster default are signed" in out) == (0, True)
    assert f"up to {iso_time(recorder.now_ms)}" in out
    await rewrite(ledger, 4)
    status, out, _ = cli(*command)
    assert (status, "the history up to round 5 is not the one that was signed" in out) == (1, True)
    assert "Rounds 1 to 3 of cluster default are signed" in out


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM placelog_signatures", "rounds 1 to 7 are not signed"),
        ("DELETE FROM placelog_signatures WHERE first_round = 4", "rounds 4 to 5 are not signed"),
        ("DELETE FROM placelog_signatures WHERE first_round = 6", "rounds 6 to 7 are not signed"),
        ("UPDATE placelog_signatures SET first_round = 0 WHERE first_round = 1", "was made for rounds 1 to 3"),
        ("UPDATE placelog_signatures SET last_round = 9 WHERE first_round = 6", "was made for rounds 6 to 7"),
        ("UPDATE placelog_signatures SET signature = zeroblob(64)", "is not valid"),
        ("UPDATE placelog_signatures SET statement = CAST(replace(statement, '2023', '2024') AS BLOB)", "is not valid"),
        ("UPDATE placelog_signatures SET statement = 'text'", "is not valid"),
    ],
)
async def test_signatures_that_were_removed_or_edited(signed, public, statement, cause):
    await execute(signed.ledger, statement)
    assert cause in (await audit(signed.ledger, public, last=7)).first_difference.cause


async def test_another_clusters_or_another_keys_signatures(ledger, public, tmp_path, cli):
    sign(ledger, public, "staging")
    await record(ledger)
    assert "is for the cluster 'staging', not 'default'" in (await audit(ledger, public)).first_difference.cause
    assert "which was not given" in (await audit(ledger, write_key(tmp_path / "other.key"))).first_difference.cause
    cli("export", tmp_path / "out")
    command = ["replay", "--archive", tmp_path / "out", "--public-key", public]
    assert (cli(*command)[0], cli(*command, "--cluster", "staging")[0]) == (1, 0)


async def test_a_signer_does_not_vouch_for_what_changed_while_it_was_down(signed, public):
    ledger = signed.ledger
    await rewrite(ledger, 6)
    await execute(ledger, "DELETE FROM placelog_signatures WHERE first_round = 6")
    sign(ledger, public)
    await signed.start(*signed.views())
    result = await audit(ledger, public)
    assert (result.passed, result.first_difference.cause[:28]) == (False, "rounds 6 to 7 are not signed")
    assert [(one.first_round, one.last_round) for one in result.signatures.ranges] == [(1, 5), (8, 8)]


async def test_rounds_cut_off_the_end_show_as_a_gap(signed, public):
    ledger, hash_of_5 = signed.ledger, "(SELECT hash FROM placelog_rounds WHERE number = 5)"
    await execute(ledger, f"UPDATE placelog_clusters SET last_round = 5, last_hash = {hash_of_5}")
    await execute(ledger, "DELETE FROM placelog_rounds WHERE number > 5")
    await rebuild(ledger)
    assert "round 6 is missing" in (await audit(ledger, public)).first_difference.cause
    await execute(ledger, "DELETE FROM placelog_signatures WHERE first_round = 6")
    await signed.start(node("a"))
    result = await audit(ledger, public)
    assert (result.passed, [(one.after_round, one.ms) for one in result.signatures.handovers]) == (True, [(5, 62_000)])


async def test_signing_begins_late_keys_rotate_and_old_signatures_are_pruned(ledger, public, tmp_path, caplog):
    recorder = await Recorder(ledger).start(node("a"))
    sign(ledger, public)
    await recorder.step()
    old = public.rename(tmp_path / "old.pub")
    public.with_suffix(".key").write_text("half a Secret")
    await recorder.step(seconds=60)
    assert "Still signing with the key that was read before" in caplog.text
    write_key(public.with_suffix(".key"))
    await recorder.step(seconds=60)
    assert "verify with --first-round 2" in (await audit(ledger, old, public)).first_difference.cause
    assert not (await audit(ledger, public, first=2)).passed
    (both := tmp_path / "both.pub").write_bytes(f"old\n{old.read_text()}{public.read_text()}".encode("utf-16"))
    result = await audit(ledger, both, first=2)
    assert (result.passed, [(one.first_round, one.last_round) for one in result.signatures.ranges]) == (
        True,
        [(2, 3), (4, 4)],
    )
    await prune(ledger, recorder.now_ms)
    assert (len(await ledger.signatures(1)), (await audit(ledger, public)).passed) == (1, True)


async def test_an_archive_of_any_range_is_signed_to_its_end(signed, public, cli, tmp_path):
    exported = json.loads(cli("export", tmp_path / "out", "--first-round", 2, "--last-round", 4, "-o", "json")[1])
    assert (exported["last_round"], exported["signatures"]) == (5, 2)
    assert "give --public-key" in cli("replay", tmp_path / "out")[2]
    status, out, _ = cli("replay", tmp_path / "out", "--public-key", public, "-o", "json")
    found = json.loads(out)["signatures"]
    assert (status, [(one["first_round"], one["last_round"]) for one in found["ranges"]]) == (0, [(2, 5)])
    (tmp_path / "statement").write_text(found["statement"])
    (tmp_path / "signature").write_bytes(base64.b64decode(found["signature"]))
    check = f"openssl pkeyutl -verify -pubin -inkey {public.name} -rawin -in statement -sigfile signature"
    subprocess.run(check.split(), cwd=tmp_path, check=True)
    der = subprocess.check_output(["openssl", "pkey", "-pubin", "-in", public, "-outform", "DER"])
    assert found["ranges"][0]["key"] == hashlib.sha256(der).hexdigest()[:16]
    await rewrite(signed.ledger, 2)
    cli("export", tmp_path / "out", "--force")
    assert cli("replay", tmp_path / "out", "--public-key", public)[0] == 1


def test_wrong_key_files_are_named_and_never_quoted(tmp_path, public, cli):
    write_key(tmp_path / "ec.key", ec.generate_private_key(ec.SECP256R1()))
    write_key(tmp_path / "locked.key", protection=serialization.BestAvailableEncryption(b"word"))
    for name, cause in (
        ("ec.key", "not an Ed25519"),
        ("locked.key", "passphrase"),
        ("signing.pub", "not a private key"),
    ):
        with pytest.raises(BadInput, match=f"{name}: .*{cause}"):
            private_key(tmp_path / name)
    for name, cause in (
        ("ec.pub", ":1: this PUBLIC KEY is not an Ed25519"),
        ("signing.key", ":1: this PRIVATE KEY is not"),
    ):
        status, _, err = cli("replay", "--public-key", tmp_path / name)
        assert (status, name + cause in err, (tmp_path / name).read_text().split("\n")[1] in err) == (2, True, False)
    assert cli("decider", "--signing-key", tmp_path / "absent")[0::2] == (
        2,
        f"placelog: {tmp_path}/absent: cannot be read: No such file or directory\n",
    )
