"""The chaos run's checks can fail, and its proxy does to connections what it claims."""

import socket
import time

import pytest

from tests.chaos.proxy import HOST, Proxy
from tests.chaos.verdict import ledger_differences, undecided_bindings
from tests.chaos.witness import Record
from tests.support.objects import node, pod


def bound(name):
    manifest = pod(name, cpu="3", node="n1") | {"status": {"phase": "Pending"}}
    manifest["metadata"] |= {"uid": name, "annotations": {"placelog.io/decision": "1-1"}}
    return manifest


def decision(**changes):
    return {"id": "1-1", "uid": "a", "node": "n1", "outcome": "bound", "committed_at": 0} | changes


@pytest.fixture
def record():
    record = Record([node("n1", cpu="4")])
    record.saw(bound("a"))
    return record


def test_a_node_that_was_over_filled_for_a_moment_is_reported(record):
    record.saw(bound("a"), deleted=True)
    record.saw(bound("b"))
    assert record.overfilled == []
    record.saw(bound("c"))
    record.saw(bound("b"), deleted=True)
    assert record.overfilled == ["n1 was over-filled by c (decision 1-1)"]


def test_a_binding_needs_its_own_decision_committed_before_it(record):
    assert undecided_bindings(record, [decision()]) == []
    for wrong in ({"id": "1-2"}, {"uid": "b"}, {"node": "n2"}, {"committed_at": time.time() + 1}):
        assert len(undecided_bindings(record, [decision(**wrong)])) == 1


def test_the_ledger_must_agree_with_the_cluster(record):
    live = [{"uid": "a", "node": "n1"}]
    assert ledger_differences(record, [decision()], live) == []
    for outcome in ("binding", "withdrawn", "refused", "gone", "external"):
        assert len(ledger_differences(record, [decision(outcome=outcome)], live)) == 1
    assert len(ledger_differences(record, [decision(), decision(id="1-2", uid="b")], live)) == 1
    assert ledger_differences(record, [decision()], []) == ["only in the cluster: ('a', 'n1')"]


@pytest.fixture
def link():
    with (
        socket.create_server((HOST, 0)) as listener,
        Proxy(listener.getsockname()[1]) as proxy,
        socket.create_connection((HOST, proxy.port), 30) as client,
        listener.accept()[0] as server,
    ):
        server.settimeout(30)
        client.sendall(b"1")
        assert server.recv(1) == b"1"
        yield proxy, client, server


def assert_silent(end):
    end.settimeout(0.2)
    with pytest.raises(TimeoutError):
        end.recv(1)
    end.settimeout(30)


def test_a_cut_closes_both_ends(link):
    proxy, client, server = link
    proxy.set("cut")
    assert (client.recv(1), server.recv(1)) == (b"", b"")


def test_a_stalled_request_lands_after_its_sender_has_gone(link):
    proxy, client, server = link
    proxy.set("stall")
    client.sendall(b"2")
    client.close()
    assert_silent(server)
    proxy.set("open")
    assert server.recv(1) == b"2"


def test_a_black_holed_connection_stays_silent(link):
    proxy, client, server = link
    proxy.set("black-hole")
    proxy.set("open")
    client.sendall(b"2")
    client.close()
    assert_silent(server)
