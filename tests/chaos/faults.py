"""The faults. Each one strikes, lasts a seeded while, and is lifted; none helps placelog to recover."""

import base64
import http.client
import json
import signal
import time
from contextlib import closing

from tests.chaos.proxy import HOST
from tests.support.live import SERVICES

SERVERS = ("apiserver", "kafka", "postgres")


def kill(rig, dice, service):
    replica = rig.leader(service)
    rig.expect_alive(replica)
    rig.services.kill(replica)
    time.sleep(dice.uniform(0, rig.lease_s))
    rig.start(replica, same_identity=dice.random() < 0.3)


def pause(rig, dice, service):
    """Mostly for longer than the Lease, so that it wakes beside its successor."""
    process = rig.services.processes[rig.leader(service)]
    process.send_signal(signal.SIGSTOP)
    time.sleep(rig.lease_s * dice.uniform(0.8, 2.2))
    process.send_signal(signal.SIGCONT)


def restart(rig, dice, server):
    rig.servers[server].restart()


def crash(rig, dice, server):
    rig.servers[server].kill()
    time.sleep(dice.uniform(0, 2))
    rig.servers[server].start()


def fill_disk(rig, dice, server):
    with rig.disks[server].full():
        time.sleep(dice.uniform(1, 4))
    # Kafka halts on a full disk, and so does Postgres if its WAL is hit. Their supervisor would start them again.
    time.sleep(2)
    if server == "kafka":
        rig.servers[server].kill()  # it may still be on its way down
    rig.servers[server].start()


def _network_fault(mode, most_s):
    def fault(rig, dice, server):
        """For every process, or for one leader alone."""
        proxies, service = rig.proxies[server], dice.choice((*SERVICES, None, None))
        struck = [proxies[rig.leader(service)]] if service else list(proxies.values())
        for proxy in struck:
            proxy.set(mode)
        time.sleep(dice.uniform(0.2, most_s))
        for proxy in struck:
            proxy.set("open")

    return fault


def compact(rig, dice, _):
    """Drop all of etcd's history. The write ensures a revision that has not been compacted yet."""
    revision = _etcd(rig, "put", {"key": base64.b64encode(b"/chaos").decode()})["header"]["revision"]
    _etcd(rig, "compaction", {"revision": revision, "physical": True})


def _etcd(rig, path, body):
    with closing(http.client.HTTPConnection(HOST, rig.apiserver.etcd.port, timeout=60)) as connection:
        connection.request("POST", f"/v3/kv/{path}", json.dumps(body))
        response = connection.getresponse()
        reply = json.loads(response.read())
    assert response.status == 200, reply
    return reply


# By what they take hold of. The faults of one group follow each other, while those of different groups overlap.
GROUPS = {
    **{service: {"kill": kill, "pause": pause} for service in SERVICES},
    "apiserver": {"restart": restart, "crash": crash},
    **{store: {"restart": restart, "crash": crash, "full-disk": fill_disk} for store in ("kafka", "postgres")},
    **{
        f"{server}-link": {
            mode: _network_fault(mode, most_s) for mode, most_s in (("cut", 2), ("stall", 7), ("black-hole", 4))
        }
        for server in SERVERS
    },
    "etcd": {"compact": compact},
}


def inject(rig, dice, group, kind):
    GROUPS[group][kind](rig, dice, group.removesuffix("-link"))
