import json
import subprocess

import pytest

from placelog.runtime.errors import BadInput
from placelog.sim.importers.cluster import load_cluster
from placelog.stack import tool
from tests.support.objects import node, pod

LOG = "logs for container main of pod default/a"


def test_cluster_info_dump_in_each_of_its_forms(apiserver, kube, tmp_path):
    kube.create_node(node("n"))
    kube.create_all([pod("a"), pod("b", "kube-system")])
    dump = [tool("kubectl"), "--kubeconfig", apiserver.kubeconfig, "cluster-info", "dump"]
    for form, more in (("json", ["-A"]), ("yaml", [])):
        printed = subprocess.run([*dump, "-o", form, *more], capture_output=True, check=True).stdout
        assert f"==== START {LOG} ====".encode() in printed
        (tmp_path / f"{form}.txt").write_bytes(printed)
        subprocess.run(
            [*dump, "-o", form, *more, "--output-directory", tmp_path / form], capture_output=True, check=True
        )
        for name in (f"{form}.txt", form):
            cluster = load_cluster([tmp_path / name])
            assert ([one.name for one in cluster.nodes], {one.name for one in cluster.pods}) == (["n"], {"a", "b"})
            assert ["without --all-namespaces" in cause for cause in cluster.unread] == ([] if more else [True])


def test_a_log_may_hold_anything(tmp_path):
    log = (
        json.dumps(pod("logged")).encode()
        + b"\n---\n\0\xff {{ x }}\n==== END logs for container b of pod c/d ====\nno end"
    )
    first = json.dumps(pod("a")).encode() + f"\n==== START {LOG} ====\n".encode() + log
    whole, file = first + f"==== END {LOG} ====\n".encode(), tmp_path / "dump"
    file.write_bytes(whole + json.dumps(pod("b")).encode())
    assert [one.name for one in load_cluster([file]).pods] == ["a", "b"]
    file.write_bytes(whole + json.dumps(pod("b", cpu="lots")).encode())
    with pytest.raises(BadInput, match="dump:8: "):
        load_cluster([file])
    file.write_bytes(first)
    assert "ends inside a container's log" in load_cluster([file]).unread[0]


@pytest.mark.parametrize("name", ["kustomization.yaml", "kustomization.yml", "Kustomization"])
def test_a_kustomization_that_changes_anything_must_be_rendered(name, tmp_path):
    (base := tmp_path / "my base").mkdir()
    (base / "a.json").write_text(json.dumps(pod("a")))
    (base / name).write_text("resources: [a.json]")
    assert len(load_cluster([tmp_path]).pods) == 1
    for text, given in (
        ("resources: [a.json]", base / name),
        ("resources: [a.json, ../other]", base),
        ("resources: [a.json]\nnamePrefix: b-", tmp_path),
    ):
        (base / name).write_text(text)
        with pytest.raises(BadInput, match=f"kubectl kustomize '{base}' "):
            load_cluster([given])
