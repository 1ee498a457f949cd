import pytest

from placelog.inputs.config import load_config
from placelog.inputs.config.scale_up import describe
from placelog.model.node import Taint
from placelog.runtime.errors import BadInput
from tests.scaler.rig import EXAMPLES, GENERAL, loaded

ROOM = {"cpu": 1, "memory": "1Gi"}


def test_the_example():
    read = load_config(EXAMPLES / "config.yaml")
    general, gpu = read.local.scale_up.groups
    assert (read.notes, read.unhonoured, read.local.scale_up.max_nodes) == ((), (), 5)
    assert (general.labels, general.max_size, general.template) == ({"pool": "general"}, 20, None)
    assert gpu.template.allocatable == {"cpu": 16_000, "memory": 60 << 30, "nvidia.com/gpu": 4, "pods": 110}
    assert gpu.template.labels == {"kubernetes.io/os": "linux", "pool": "gpu"}
    assert gpu.template.taints == (Taint("nvidia.com/gpu", "NoSchedule"),)


def test_it_is_off_unless_configured_and_no_part_of_the_policy():
    assert load_config(EXAMPLES.parent / "pack.yaml").local.scale_up is None
    assert loaded(maxNodes=1).config.digest() == loaded(maxNodes=2).config.digest()


@pytest.mark.parametrize(
    ("groups", "complaint"),
    [
        ([], "nodeGroups: must not be empty"),
        ([None], r"nodeGroups\[0\]: must be a mapping"),
        ([GENERAL, GENERAL], "listed twice"),
        ([GENERAL, {"name": "ssd", "labels": {"pool": "general", "disk": "ssd"}}], "could be in group general too"),
        ([GENERAL | {"labels": {}}], "at least one label"),
        ([GENERAL | {"labels": {"a b": "c"}}], "is not a label's key"),
        ([GENERAL | {"labels": {"kubernetes.io/hostname": "a"}}], "differs on every node"),
        ([GENERAL | {"template": {"allocatable": {"cpu": 1}}}], "needs an amount of memory"),
        ([GENERAL | {"template": {"allocatable": ROOM | {"cpu": "lots"}}}], r"allocatable\.cpu: .*lots"),
        ([GENERAL | {"template": {"allocatable": ROOM, "labels": {"pool": "x"}}}], 'give this as "general"'),
    ],
)
def test_bad_groups_are_refused_by_place_and_cause(groups, complaint):
    with pytest.raises(BadInput, match=f"^config.json:1: scaleUp.*{complaint}"):
        loaded(nodeGroups=groups)


def test_config_check_describes_it():
    rows = dict(describe(load_config(EXAMPLES / "config.yaml").local.scale_up)[1])
    assert rows["group gpu"] == "pool=gpu, up to 4 node(s); a new node is like its template"
    assert rows["at once"] == "at most 5 node(s) and 100 placeholder(s)"
