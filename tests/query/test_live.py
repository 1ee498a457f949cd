"""`why` on the real stack, with each service stopped in turn."""

import asyncio

from placelog.ledger.open import open_ledger
from placelog.query.ledger import LedgerQuestions
from placelog.runtime.errors import NotFound
from tests.query.rig import ref
from tests.support.live import Installation, wait_until_bound
from tests.support.objects import node, pod


async def test_why_names_the_service_that_is_down(tmp_path, apiserver, kube, kubelet, kafka, pg_url, cluster_name):
    async def until_told(name, words):
        """Polls in this process, as starting the command again and again would starve the services."""
        for _ in range(300):
            try:
                told = repr(await questions.why(ref(name)))
            except NotFound as error:
                told = str(error)
            if words in told:
                return
            await asyncio.sleep(0.2)
        raise AssertionError(told)

    kube.create_node(node("a"))
    with Installation(tmp_path, apiserver.kubeconfig, cluster_name, kafka.url, pg_url).start_services() as live:
        wait_until_bound(kube, kube.create(pod("first")))
        ledger = await open_ledger(pg_url, cluster_name, tmp_path, None)
        questions = LedgerQuestions(ledger)
        try:
            live.kill("binder")
            kube.create(pod("unbound"))
            await until_told("unbound", "the binder has been silent")
            answer = live.json("why", "default/unbound")
            assert (answer["stage"]["name"], answer["stage"]["waits_on"]) == ("binding", "binder")
            assert [one["state"] for one in answer["freshness"]["services"]] == ["up", "up", "silent"]
            live.start("binder")
            await until_told("unbound", "bound to a")

            for role, other in (("decider", "watcher"), ("watcher", "decider")):
                live.kill(role)
                kube.create(pod(f"no-{role}"))
                await until_told(f"no-{role}", f"the {role} has been silent")
                done = live.run("why", f"default/no-{role}", check=False)
                assert done.returncode == 1
                assert f"not have been seen yet, as the {role} has been silent" in done.stderr
                assert f"the {other} has been silent" not in done.stderr
                live.start(role)
                await until_told(f"no-{role}", "bound to a")
            assert len(live.json("timeline", "--node", "a")["events"]) >= 5
        finally:
            await ledger.close()
