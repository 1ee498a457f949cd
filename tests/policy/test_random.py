from collections import Counter

from tests.engine.driver import placements
from tests.engine.manifests import NO_SCHEDULE, resident
from tests.policy.configs import EXAMPLES, live, loaded
from tests.support.objects import node, pod

NAMES = "abcde"


def place(text, pods, names=NAMES):
    nodes = [node(name, pods=5000) for name in names] + [node("tainted", taints=[NO_SCHEDULE])]
    waiting = [pod(f"p{n}", scheduler="my-scheduler") for n in range(pods)]
    return placements(live(f"{text}\nwindow: 5000", *nodes, resident("big", "a", "3900m"), *waiting).settle())


def test_every_feasible_node_is_as_likely_however_full():
    counts = Counter(place((EXAMPLES / "random.yaml").read_text(), 1500).values())
    assert sorted(counts) == list(NAMES)
    chi_square = sum((count - 300) ** 2 / 300 for count in counts.values())
    # Between the 0.1% and 99.9% points for four degrees of freedom: taking turns would be too even.
    assert 0.09 < chi_square < 18.5


def test_the_seed_alone_changes_the_draws():
    text = "schedulerName: my-scheduler\nstrategy: Random\nseed: "
    first = place(text + "1", 100)
    assert place(text + "1", 100, NAMES[::-1]) == first
    other = place(text + "2", 100)
    assert sum(other[name] == first[name] for name in first) < 40


def test_other_scores_are_off_unless_named():
    assert loaded("strategy: Random").config.profiles[0].scores == (("Random", 1),)
    mixed = loaded("strategy: Random\nscores: {NodeAffinity: 5}").config.profiles[0]
    assert mixed.scores == (("NodeAffinity", 5), ("Random", 1))
    assert [remark.message for remark in loaded("seed: 3").notes] == ["only Random uses a seed"]
