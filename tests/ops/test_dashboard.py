"""The dashboard's queries and the alert for long waits, on a real Prometheus that scrapes a decider at work."""

import asyncio
import json
import math
import re

import pytest
from msgspec.structs import replace
from prometheus_client import start_http_server

from placelog.model.config import Config
from placelog.model.queues import QueueRules
from placelog.ops.monitor import Monitor
from tests.ops.test_services import ROOT, alerts, prometheus
from tests.replay.recorder import START_MS, Recorder, node, pod
from tests.support.live import SERVICES
from tests.support.memory_ledger import MemoryLedger

DASHBOARD = json.loads((ROOT / "deploy/chart/files/dashboard.json").read_text())
CONFIG = Config(queues=(QueueRules("team", ("default",), (("cpu", 8000),)),))


class Watched(Recorder):
    """A decider with its metrics."""

    def __init__(self):
        self.monitor = Monitor("prod", SERVICES, clock=lambda: self.now_ms)
        super().__init__(self.monitor.ledger("decider", MemoryLedger()))

    async def lead(self, *views):
        await self.start(*views, config=CONFIG)
        self.monitor.deciding(self.state)

    def longest_wait(self):
        self.monitor._tally.sample(self.now_ms)
        return self.monitor.registry.get_sample_value("placelog_oldest_pending_seconds", {"placelog_cluster": "prod"})


async def test_the_longest_wait_leaves_out_gates_and_outlasts_a_failover():
    decider = Watched()
    await decider.lead(node("a"))
    await decider.step(replace(pod("gated", gates=("quota",)), created_ms=START_MS), pod("theirs", scheduler="other"))
    await decider.step(seconds=500)
    assert decider.longest_wait() == 0
    await decider.step(pod("huge", cpu=64))
    await decider.step(pod("small"), seconds=70)
    assert decider.longest_wait() == 70
    await decider.lead(*decider.views())
    assert decider.longest_wait() == 71
    await decider.step(node("b", cpu=64))
    assert decider.longest_wait() == 0


async def test_every_query_has_an_answer_and_a_long_wait_raises_its_alert(tmp_path):
    decider = Watched()
    await decider.lead(node("a"))
    await decider.step(pod("huge", cpu=64))
    exporter, _ = start_http_server(0, "127.0.0.1", decider.monitor.registry)
    targets = {(panel["title"], one["refId"]): one for panel in DASHBOARD["panels"] for one in panel["targets"]}

    def series(key):
        query = targets[key]["expr"].replace("$cluster", "prod").replace("$__rate_interval", "1m")
        found = (api("query", query=query) or {"result": []})["result"]
        return [one for one in found if not math.isnan(float(one["value"][1]))]

    async def until(condition):
        """Meanwhile each pod preempts the last."""
        for _ in range(200):
            await decider.step(pod(f"p{decider.now_ms}", cpu=4, priority=(decider.now_ms - START_MS) // 1000))
            decider.longest_wait()
            if condition():
                return
            await asyncio.sleep(0.3)
        pytest.fail(f"no answer to {[key for key in targets if not series(key)]}, or no alert")

    with exporter, prometheus(tmp_path, [exporter.server_port]) as api:
        await until(lambda: all(map(series, targets)))
        for key, target in targets.items():
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == set(series(key)[0]["metric"]), key
        metric, label = re.findall(r"\w+", DASHBOARD["templating"]["list"][1]["query"])[1:]
        assert api(f"label/{label}/values", **{"match[]": metric}) == ["prod"]
        assert ("PlacelogLongWait", None) not in alerts(api, "firing")
        await decider.step(seconds=3600)
        await until(lambda: ("PlacelogLongWait", None) in alerts(api, "firing"))
        assert float(series(("Longest wait", "A"))[0]["value"][1]) > 3600
        assert float(series(("Queues: use as a part of the guarantee", "A"))[0]["value"][1]) == 0.5
        exporter.shutdown()
