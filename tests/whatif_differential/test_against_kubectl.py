"""The short form of benchmarks/whatif_differential.py."""

from tests.whatif_differential.cluster import ControlPlane
from tests.whatif_differential.judging import run_trials

# By seed: the answer, and for a no, what then goes wrong.
EXPECTED = {
    189: ("drain", "yes", ""),
    210: ("drain", "yes", ""),
    207: ("drain", "no", "Job batch failed"),
    225: ("drain", "no", "came to seed-225-n3"),
    234: ("drain", "no", "exited with 1"),
    361: ("fit", "yes", ""),
    367: ("fit", "yes", ""),
    418: ("fit", "no", "mail runs"),
    59: ("make_room", "yes", ""),
    221: ("make_room", "yes", ""),
    116: ("make_room", "no", "found none"),
}
DENIED = 101  # one move makes room


class Denying(ControlPlane):
    """Turns one true yes into a no, which the search for a counter-plan must expose."""

    def ask(self, question):
        reply = super().ask(question)
        if f"seed-{DENIED}/" in str(question):
            reply["answers"][0]["ok"] = False
        return reply


def test_answers_hold_when_kubectl_does_the_same(apiserver, kube, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.whatif_differential.judging.STUCK_S", 12)  # so few clusters cause no backoff
    with Denying(apiserver, kube, tmp_path) as plane:
        trials = {seed: future.result() for seed, future in run_trials(plane, [*EXPECTED, DENIED], at_once=16)}
    assert trials.pop(DENIED).is_wrong
    for seed, trial in trials.items():
        kind, said, fault = EXPECTED[seed]
        assert (trial.kind, trial.said, trial.is_wrong) == (kind, said, False), str(trial)
        assert fault in " ".join(trial.faults), str(trial)
