"""Rolling out to one team, and several clusters on one Kafka and one Postgres."""

from placelog.stack import ApiServer
from tests.ops.operating import ask, command, eventually, history, status_when
from tests.support.live import Installation, bound_pods, wait_until_bound, wait_until_unschedulable
from tests.support.objects import node, pod


def test_a_limited_profile_and_a_second_cluster_each_keep_to_their_own(
    tmp_path, apiserver, kube, kafka, pg_url, cluster_name
):
    config = tmp_path / "team.yaml"
    config.write_text("namespaces: [team]\nnodeSelector: {pool: team}\n")
    with (
        ApiServer() as other_server,
        other_server.client() as other_kube,
        Installation(tmp_path, apiserver.kubeconfig, cluster_name, kafka.url, pg_url) as first,
        Installation(tmp_path, other_server.kubeconfig, f"{cluster_name}-b", kafka.url, pg_url) as second,
    ):
        first.start("run", "--config", config, name="first")
        second.start("run", name="second")
        for client in (kube, other_kube):
            client.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}})
        kube.create_all([node("theirs", cpu="1", labels={"pool": "team"}), node("roomy", cpu="64")])
        other_kube.create_node(node("elsewhere", cpu="64", labels={"pool": "team"}))

        assert wait_until_bound(kube, kube.create(pod("web", "team", cpu="1"))) == "theirs"
        assert wait_until_bound(other_kube, other_kube.create(pod("web", "team", cpu="1"))) == "elsewhere"
        full = wait_until_unschedulable(kube, kube.create(pod("more", "team", cpu="1")))
        assert full["message"].startswith("0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were outside the")
        assert "namespace" in wait_until_unschedulable(kube, kube.create(pod("outsider")))["message"]
        assert bound_pods(kube) == {"team/web": "theirs"}

        ask(first, "pause")
        assert wait_until_bound(other_kube, other_kube.create(pod("later"))) == "elsewhere"
        eventually(lambda: history(first), [("web", "bound"), ("more", "pending"), ("outsider", "pending")])
        eventually(lambda: history(second), [("web", "bound"), ("later", "bound")])
        assert status_when(second, lambda status: status["ok"])["nodes"] == 1
        for installation, decisions in ((first, 3), (second, 2)):
            verified = ask(installation, "replay", "--verify")
            assert (verified["decisions"], verified["mismatches"]) == (decisions, 0)

        mixed_up = command(second, "doctor", "--kubeconfig", apiserver.kubeconfig)
        assert mixed_up.status == 1
        assert "the ledger differs from the cluster: it lacks node roomy, it lacks node theirs" in mixed_up.text
