"""placelog run on a real API server, with a real Prometheus that scrapes a test exporter."""

import json
import time
from collections import Counter
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from placelog.stack import free_port, tool
from placelog.stack.server import Server
from tests.support.live import Installation, bound_pods, wait_until_bound
from tests.support.objects import node, pod
from tests.support.servers import wait_for

CONFIG = """
load:
  prometheus: {url: "%s"}
  intervalSeconds: 1
  staleAfterSeconds: 8
  metrics:
    cpu: {query: test_cpu_ratio, nodeLabel: host, spread: true, ceiling: 80}
    typo: {query: "sum(("}
"""


class Prometheus(Server):
    name = "prometheus"

    def __init__(self, target):
        super().__init__()
        self._target, self._address = target, f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"

    def _prepare(self):
        job = {"job_name": "test", "scrape_interval": "500ms", "static_configs": [{"targets": [self._target]}]}
        config = self.write_file("prometheus.yaml", json.dumps({"scrape_configs": [job]}))
        return [tool("prometheus"), f"--config.file={config}", f"--web.listen-address={self._address}"]

    def _is_ready(self):
        try:
            with build_opener(ProxyHandler({})).open(
                f"{self.url}/api/v1/query?query=test_cpu_ratio", timeout=5
            ) as reply:
                return bool(json.load(reply)["data"]["result"])
        except OSError:
            return False


@pytest.fixture
def prometheus():
    registry = CollectorRegistry()
    gauge = Gauge("test_cpu_ratio", "CPU in use", ["host"], registry=registry)
    for name, ratio in {"hot": 0.9, "idle": 0.0, "warm-1": 0.2, "warm-2": 0.2, "elsewhere": float("nan")}.items():
        gauge.labels(name).set(ratio)
    exporter, _ = start_http_server(0, "127.0.0.1", registry)
    try:
        with Prometheus(f"127.0.0.1:{exporter.server_port}") as server:
            yield server
    finally:
        exporter.shutdown()
        exporter.server_close()


def test_pods_avoid_the_hot_node_and_the_run_verifies_without_prometheus(tmp_path, apiserver, kube, prometheus):
    (tmp_path / "config.yaml").write_text(CONFIG % prometheus.url)
    for name in ("hot", "idle", "warm-1", "warm-2"):
        # By requests, the hot node is the emptiest.
        kube.create_node(node(name, cpu="100" if name == "hot" else "10"))
    with Installation(tmp_path, apiserver.kubeconfig, config=tmp_path / "config.yaml") as installed:
        installed.start("run")
        installed.wait_for_output("run", "Sampling cpu load")
        installed.wait_for_output("run", "No sample of typo load")
        assert "parse error" in installed.output("run")

        kube.create_all([pod(f"burst-{n}", cpu="200m") for n in range(40)])
        wait_for(lambda: len(bound_pods(kube)) == 40, 90)
        assert Counter(bound_pods(kube).values()) == {"idle": 20, "warm-1": 10, "warm-2": 10}
        why = installed.run("why", "default/burst-39").stdout
        assert "would be above the cpu load ceiling of 80%" in why
        assert "with newer pods" in why

        # Only the hot node is large enough, and its last sample keeps the pod off it until that goes stale.
        prometheus.kill()
        time.sleep(8)
        assert wait_until_bound(kube, kube.create(pod("large", cpu="20"))) == "hot"
        (remark,) = installed.json("why", "default/large")["remarks"]
        assert "the last sample is stale" in remark
        assert "Cannot reach Prometheus" in installed.output("run")
        status = installed.json("status", check=False)
        assert status["problems"][0].startswith("the watcher warns: no sample of cpu load: Cannot reach Prometheus")
        assert {service["state"] for service in status["services"]} == {"up"}
        assert installed.stop("run") == 0

        verified = installed.json("replay", "--verify")
        assert verified["decisions"] >= 41
        assert verified["mismatches"] == 0
