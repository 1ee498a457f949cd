"""Two replicas of each service on servers of their own. Each process reaches each server through its own proxy."""

import itertools
import json
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

from placelog.stack import ApiServer, Kafka, Postgres, free_port, running
from tests.chaos.churn import furnish
from tests.chaos.disk import FileSizeLimit, Tmpfs
from tests.chaos.proxy import HOST, Proxy
from tests.chaos.witness import API_TROUBLE, Witness
from tests.support.live import SERVICES, Installation
from tests.support.objects import pod
from tests.support.servers import wait_for

REPLICAS = tuple(f"{service}-{letter}" for service in SERVICES for letter in "ab")
DATABASE = "placelog"
PATIENCE_S = 180


@contextmanager
def chaos_rig(directory, lease_s, mount=False):
    with ExitStack() as cleanup:
        yield Rig(cleanup, directory, lease_s, mount)


class Rig:
    def __init__(self, cleanup, directory, lease_s, mount):
        self.lease_s = lease_s
        self.apiserver, kafka = ApiServer(), Kafka()
        self.postgres = Postgres({"track_commit_timestamp": "on", "max_wal_size": "96MB", "min_wal_size": "32MB"})
        self.servers = {"apiserver": self.apiserver, "kafka": kafka, "postgres": self.postgres}
        for server in self.servers.values():
            cleanup.callback(server.close)
        self.proxies = {
            name: {replica: cleanup.enter_context(Proxy(_port_for_proxy(server))) for replica in REPLICAS}
            for name, server in self.servers.items()
        }
        _advertise_proxies(kafka, self.proxies["kafka"].values())
        self.disks = {name: _disk(cleanup, self.servers[name], mount) for name in ("kafka", "postgres")}
        cleanup.enter_context(running(*self.servers.values()))
        for disk in self.disks.values():
            cleanup.callback(disk.close)  # before the servers delete their directories

        self.kube = cleanup.enter_context(self.apiserver.client())
        furnish(self.kube)
        self.witness = cleanup.enter_context(Witness(self.apiserver, self.kube))
        stores = {"log": kafka.url, "db": self.postgres.create_database(DATABASE)}
        self.services = Installation(directory, self.apiserver.kubeconfig, lease_seconds=lease_s, **stores)
        cleanup.enter_context(self.services)
        self._serial, self._identities, self._last_leader = itertools.count(1), {}, {}
        for replica in REPLICAS:
            self.start(replica)
        for replica in REPLICAS:
            self.wait_until_electable(replica)
        self.time_to_bind()

    def start(self, replica, same_identity=False):
        """With the same identity it is a restarted container, and with a new one a replaced pod."""
        if not same_identity:
            self._identities[replica] = f"{replica}.{next(self._serial)}"
        ports = {name: proxies[replica].port for name, proxies in self.proxies.items()}
        kubeconfig = json.loads(self.apiserver.kubeconfig.read_text())
        kubeconfig["clusters"][0]["cluster"]["server"] = f"https://{HOST}:{ports['apiserver']}"
        env = {
            "PLACELOG_IDENTITY": self._identities[replica],
            "PLACELOG_KUBECONFIG": str(self.apiserver.write_file(f"kubeconfig-{replica}", json.dumps(kubeconfig))),
            "PLACELOG_LOG": f"kafka://{HOST}:{ports['kafka']}",
            "PLACELOG_DB": f"postgresql://placelog@{HOST}:{ports['postgres']}/{DATABASE}",
        }
        with (self.services.directory / f"{replica}.log").open("a") as log:
            log.write(f"{_STARTED}{self._identities[replica]}\n")
        self.services.start(replica.partition("-")[0], name=replica, env=env)

    def wait_until_electable(self, replica):
        def has_read_its_lease():
            latest = self.services.output(replica).rpartition(_STARTED)[2]
            return "Standing by" in latest or "Leading" in latest

        wait_for(has_read_its_lease, PATIENCE_S, 0.2)

    def expect_alive(self, replica):
        status = self.services.processes[replica].poll()
        assert status is None, f"{replica} exited with status {status}, and no fault ended it"

    def lease_holder(self, service):
        """The running replica that holds the service's Lease, if any."""
        lease = self.kube.find(f"/apis/coordination.k8s.io/v1/namespaces/default/leases/placelog-default-{service}")
        holder = lease and lease["spec"].get("holderIdentity")
        return next((replica for replica, identity in self._identities.items() if identity == holder), None)

    def leader(self, service):
        """If the API server is down, or no replica takes the Lease in time, the one that led last."""
        with suppress(AssertionError, *API_TROUBLE):
            self._last_leader[service] = wait_for(lambda: self.lease_holder(service), self.lease_s + 2, 0.2)
        return self._last_leader.get(service) or f"{service}-a"

    def time_to_bind(self, since=None):
        """Create a pod that fits anywhere, and return the seconds from `since` until it is seen bound."""
        since, bindings = since or time.time(), self.witness.record.bindings
        probe = self.kube.create(pod(f"probe-{next(self._serial)}", priorityClassName="urgent"))
        try:
            binding = wait_for(lambda: bindings.get(probe["metadata"]["uid"]), PATIENCE_S)
        except AssertionError:
            status = self.services.run("status", check=False)
            raise AssertionError(f"nothing was bound for {PATIENCE_S} s\n{status.stdout}{status.stderr}") from None
        self.kube.delete(probe, force=True)
        return binding.seen_at - since

    def rows(self, query):
        return json.loads(self.postgres.sql(f"SELECT coalesce(json_agg(found), '[]') FROM ({query}) found", DATABASE))


_STARTED = "--- started as "


def _port_for_proxy(server):
    return free_port() if isinstance(server, Kafka) else server.port


def _advertise_proxies(kafka, proxies):
    """A client goes on to the address that the broker advertises, so each proxy needs a listener that names it."""
    settings = kafka.settings
    settings["advertised.listeners"] = f"PLAINTEXT://{kafka.address}"
    settings["num.network.threads"] = 1
    for index, proxy in enumerate(proxies):
        settings["listeners"] += f",PROXY{index}://{HOST}:{proxy.target_port}"
        settings["advertised.listeners"] += f",PROXY{index}://{HOST}:{proxy.port}"
        settings["listener.security.protocol.map"] += f",PROXY{index}:PLAINTEXT"


def _disk(cleanup, server, mount):
    if mount:
        try:
            disk = Tmpfs(server)
        except PermissionError as error:
            print(f"Cannot mount a tmpfs for {server.name} ({error}); using {FileSizeLimit.method}", file=sys.stderr)
        else:
            cleanup.callback(disk.close)
            return disk
    return FileSizeLimit(server)
