"""Victims, nominations and the cap on evictions."""

from placelog.model import facts
from placelog.model.commands import evict_command_id
from placelog.model.notes import PodPreempted
from tests.engine.driver import Live, placements, results
from tests.engine.manifests import NO_SCHEDULE, budget, resident, terminating
from tests.support.objects import node, pod


def full_node():
    return Live(node("n", cpu="2"), resident("victim", "n", "2"), pod("p", cpu="2", priority=10))


def answer_eviction(live, decision, result):
    live.tell(facts.Outcome(evict_command_id(decision.id, 0), decision.victims[0].uid, result))


def test_only_as_many_victims_as_needed_go_and_a_budget_spares_its_pods():
    others = (resident(name, "n", "1", labels={"app": name}, priority=rank) for rank, name in enumerate("abc"))
    [decision] = Live(node("n", cpu="3"), *others, budget("a"), pod("p", cpu="1", priority=10)).settle()
    assert [victim.name for victim in decision.victims] == ["b"]


def test_equals_are_never_victims_and_a_pod_may_decline_to_preempt():
    meek = pod("meek", cpu="1", priority=10, preemptionPolicy="Never")
    live = Live(node("n", cpu="1"), resident("old", "n", "1"), pod("equal", cpu="1"), meek)
    assert results(live.settle()) == {"meek": "pending", "equal": "pending"}
    assert live.latest["meek"].message.endswith("preemption: not eligible due to preemptionPolicy=Never.")


def test_a_victim_holds_its_room_until_it_is_gone_and_nobody_else_is_evicted_meanwhile():
    live = full_node()
    answer_eviction(live, *live.settle(), "done")
    live.add(node("n2", cpu="2"), resident("bystander", "n2", "2"))
    assert [(one.result, one.node, one.victims) for one in live.settle()] == [("pending", "n", ())]
    live.delete("Pod/victim")
    assert placements(live.settle()) == {"p": "n"}


def test_a_nomination_holds_room_against_equal_and_lower_priority_only():
    live = Live(node("n", cpu="2"), resident("victim", "n", "1"), pod("p", cpu="2", priority=10))
    live.settle()
    live.add(pod("lower", cpu="1"), pod("equal", cpu="1", priority=10))
    assert results(live.settle()) == {"lower": "pending", "equal": "pending"}
    live.add(pod("higher", cpu="1", priority=20))
    assert placements(live.settle()) == {"higher": "n"}


def test_a_higher_preemptor_takes_over_a_nomination():
    live = full_node()
    live.settle()
    live.add(pod("higher", cpu="2", priority=20))
    live.settle()
    assert live.state.nominations == {"Pod/higher": "n"}
    live.delete("Pod/victim")
    assert placements(live.settle()) == {"higher": "n"}


def test_an_unsent_eviction_is_doubted_once_its_preemptor_fits_elsewhere():
    live = full_node()
    [decision] = live.settle()
    assert live.doubts == {}
    live.add(node("roomy"))
    assert placements(live.settle()) == {"p": "roomy"}
    assert list(live.doubts) == [evict_command_id(decision.id, 0)]


def test_a_refused_eviction_is_decided_again_after_backoff():
    live = full_node()
    answer_eviction(live, *live.settle(), "refused")
    assert live.settle() == []
    live.wait(1)
    assert results(live.settle()) == {"p": "nominated"}


def test_an_eviction_that_a_later_list_does_not_show_is_decided_again():
    live = full_node()
    answer_eviction(live, *live.settle(), "done")
    live.sync("Pod")
    live.wait(1)
    assert results(live.settle()) == {"p": "nominated"}


def test_an_eviction_that_a_later_list_shows_is_not_repeated():
    live = full_node()
    answer_eviction(live, *live.settle(), "done")
    live.add(terminating(resident("victim", "n", "2")))
    live.sync("Pod")
    assert live.settle() == []


def test_a_victim_stays_on_record_as_preempted_when_a_second_eviction_of_it_is_withdrawn():
    live = full_node()
    [first] = live.settle()
    answer_eviction(live, first, "done")
    live.add(pod("higher", cpu="2", priority=20))
    live.settle()
    answer_eviction(live, live.latest["higher"], "withdrawn")
    live.round()
    assert [note.decision_id for note in live.notes if isinstance(note, PodPreempted)] == [first.id]


def test_evictions_stop_at_the_cap_and_resume_within_the_next_minute():
    live = Live(max_evictions_per_minute=2)
    for name in "abc":
        live.add(node(name, cpu="1"), resident(f"victim-{name}", name, "1"), pod(name, cpu="1", priority=10))
    assert results(live.settle()) == {"a": "nominated", "b": "nominated", "c": "pending"}
    assert "the cap on evictions per minute is reached (2)" in live.latest["c"].message
    live.wait(59)
    assert live.settle() == []
    live.wait(2)
    assert results(live.settle()) == {"c": "nominated"}


def test_nobody_is_evicted_while_budgets_cannot_be_read():
    live = full_node()
    live.watch(facts.SyncEnd("PodDisruptionBudget", "forbidden"))
    assert "disruption budgets cannot be read" in live.settle()[0].message
    live.sync("PodDisruptionBudget")
    live.wait(1)
    assert results(live.settle()) == {"p": "nominated"}


def test_a_victim_counts_toward_spread_until_it_is_seen_terminating():
    """Or the preemptor would be placed, its eviction withdrawn as needless, and the skew broken for good."""
    rule = {"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    rules, labels = [rule | {"labelSelector": {"matchLabels": {"app": "x"}}}], {"app": "x"}
    victim = resident("victim", "n1", labels=labels)
    new = pod("p", priority=10, labels=labels, topologySpreadConstraints=rules)
    live = Live(node("n1"), node("n2", taints=[NO_SCHEDULE]), victim, new)
    assert results(live.settle()) == {"p": "nominated"}
    live.add(node("n3", taints=[NO_SCHEDULE]))
    assert (results(live.settle()), live.doubts) == ({"p": "pending"}, {})
    live.add(terminating(victim))
    assert placements(live.settle()) == {"p": "n1"}


def test_a_disruption_condition_on_a_pod_that_was_never_deleted_holds_nobody_up():
    live = full_node()
    [decision] = live.settle()
    live.change("Pod/victim", preempted=True)
    answer_eviction(live, decision, "refused")
    live.wait(1)
    assert results(live.settle()) == {"p": "nominated"}
