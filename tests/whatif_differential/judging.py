"""Ask a question, do the thing with kubectl, and judge from the API server alone whether it worked."""

import json
import shlex
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from tests.whatif_differential.cases import URGENT, WANTED, random_case, size_of, template_of
from tests.whatif_differential.cluster import KINDS, app_of, condition, is_running, node_of
from tests.whatif_differential.model import Layout, Movable, fewest_moves, read_node, read_pod

# Nothing more will happen after this long without a change. kubectl drain retries after 5 s. placelog may take 5 s to
# reopen a watch, and then backs a pod off for up to 10 s if the other clusters' changes have woken many in vain.
STUCK_S = 20
MOST_MOVES = 3  # of the search that checks make-room
_POD_OWNERS = ("ReplicaSet", "StatefulSet", "DaemonSet", "Job")
_SKIP_TIMERS_S = 3
_START_S = 60  # for a first line from kubectl, on a busy machine
_JOB_BACKOFF_S = 10  # doubled for each further failure


@dataclass
class Trial:
    seed: int
    kind: str
    question: dict
    reply: dict
    before: list
    after: list = field(default_factory=list)
    commands: list = field(default_factory=list)
    output: str = ""
    faults: list = field(default_factory=list)  # why it did not work; empty if it did
    counts: Counter = field(default_factory=Counter)

    @property
    def answer(self):
        return self.reply["answers"][0]

    @property
    def said(self):
        return "yes" if self.answer["ok"] else "no" if self.answer["complete"] else "cannot tell"

    @property
    def worked(self):
        return not self.faults

    @property
    def is_wrong(self):
        return (self.said, self.worked) in (("yes", False), ("no", True))

    def __str__(self):
        answer = self.answer
        said = [
            answer["summary"],
            *(f"{one['pod']}: {one['message']}" for one in answer["blockers"] + answer["pending"]),
        ]
        lines = [f"seed {self.seed}, {self.kind}: {self.said}{', which is WRONG' * self.is_wrong}"]
        for title, body in (
            ("placelog said", said + answer["notes"]),
            ("commands", self.commands),
            ("they printed", list(dict.fromkeys(self.output.splitlines()))),
            ("it did not work" if self.faults else "it worked", self.faults),
            ("pods before", _pods_by_node(self.before)),
            ("pods after", _pods_by_node(self.after)),
        ):
            lines += [f"  {title}", *(f"    {line}" for line in body)]
        return "\n".join(lines)

    def save(self, directory):
        """`placelog whatif ask request.json --from before.json` asks it again."""
        directory.mkdir(parents=True, exist_ok=True)
        files = {"before": _as_list([URGENT, *self.before]), "after": _as_list(self.after), "reply": self.reply}
        for name, content in (files | {"request": {"questions": [self.question]}}).items():
            (directory / f"{name}.json").write_text(json.dumps(content, indent=1))
        (directory / "trial.txt").write_text(f"{self}\n")


def run_trials(plane, seeds, at_once, **how):
    """Yields each seed with the future of its Trial, in order."""
    pool = ThreadPoolExecutor(at_once)
    try:
        yield from [(seed, pool.submit(run_trial, plane, random_case(seed, **how))) for seed in seeds]
    finally:
        pool.shutdown(cancel_futures=True)


def run_trial(plane, case):
    with plane.built(case) as watched:
        question = {
            case.kind: case.question or {"pod": f"{case.namespace}/{watched.pods(WANTED)[0]['metadata']['name']}"}
        }
        while True:
            since = watched.changed_at
            if plane.stays_still(watched):
                trial = Trial(case.seed, case.kind, question, plane.ask(question), watched.of(*KINDS))
                if watched.changed_at == since:
                    break
        getattr(_Doing(plane, watched, trial), case.kind)(question[case.kind])
        trial.after = watched.of(*KINDS)
        return trial


class _Doing:
    def __init__(self, plane, watched, trial):
        self.plane, self.watched, self.trial = plane, watched, trial
        self.pods_before = {pod["metadata"]["uid"]: pod for pod in watched.of("Pod")}
        self._skipped_at = None

    def drain(self, question):
        nodes = question["nodes"]
        self.trial.counts.update({f"blocked by {one['kind']}" for one in self.trial.answer["blockers"]})
        flags = [f"--{key.replace('_', '-')}" for key in ("delete_emptydir_data", "force") if question.get(key)]

        def harm():
            new = [pod for pod in self._new_pods() if node_of(pod) in nodes and _owner(pod) != "DaemonSet"]
            return self._harm() + [f"{_name(pod)} came to {node_of(pod)}" for pod in new]

        command = shlex.join(["kubectl", "drain", *nodes, "--ignore-daemonsets", *flags])
        self._run([command], partial(self._not_emptied, nodes), harm)

    def defrag(self, _):
        if self.trial.answer["ok"]:
            self._follow_plan(partial(self._not_emptied, self.trial.answer["plan"]["freed"]))
        else:
            self.trial.faults = ["it was not tried"]
            self.trial.counts["noes, which are not checked"] = 1

    def fit(self, release):
        path = self.plane.write(f"release-{self.trial.seed}.json", "\n".join(map(json.dumps, release)))
        self._run([f"kubectl apply -f {shlex.quote(str(path))}"], lambda: [*filter(None, map(self._unrolled, release))])

    def make_room(self, _):
        trial, found = self.trial, _search(self.watched)

        def lacking():
            started = any(map(is_running, self.watched.pods(WANTED)))
            return self._not_replaced() + ([] if started else self._shortfall(WANTED, 1))

        if trial.answer["ok"]:
            moves = self._follow_plan(lacking)
            trial.counts["plans longer than the search's"] = int(bool(found) and len(found) < len(moves))
            trial.counts["plans that the search missed"] = int(not found)
        elif trial.said == "cannot tell" and trial.answer["plan"]["commands"]:
            self._follow_plan(lacking)
        elif found:
            self._carry_out(found, lacking)
            trial.counts[f"noes whose counter-plan {'failed' if trial.faults else 'worked'}"] = 1
        else:
            trial.faults = [f"a search of all sequences of up to {MOST_MOVES} moves found none"]
            trial.counts["noes with no counter-plan"] = 1

    def _follow_plan(self, lacking):
        plan, counts = self.trial.answer["plan"], self.trial.counts
        self._run(plan["commands"], lacking, self._harm_by_moves)
        # A replacement that moves on has no UID yet, but its name begins as its app's does.
        planned = Counter((move["pod"].partition("/")[2].split("-")[0], move["to_node"]) for move in plan["moves"])
        landed = Counter((app_of(pod), node_of(pod)) for pod in self._new_pods())
        counts["moves planned"] = len(plan["moves"])
        counts["replacements that landed as planned"] = (planned & landed).total()
        return plan["moves"]

    def _carry_out(self, moves, lacking):
        """Cordons steer each replacement to its node."""
        nodes = [_name(node) for node in self.watched.of("Node") if not node["spec"].get("unschedulable")]
        uncordon = f"kubectl uncordon {' '.join(nodes)}"
        for one, to in moves:
            pod = next(pod for pod in self.pods_before.values() if _name(pod) == one.name)
            eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": one.name}})
            self._run([f"kubectl cordon {' '.join(nodes)}", *([f"kubectl uncordon {to}"] if to in nodes else [])], list)
            evict = f"echo '{eviction}' | kubectl create --raw {self.plane.kube.path(pod)}/eviction -f -"
            self._run([evict], self._not_replaced, self._harm_by_moves)
            if self.trial.faults:
                return
        self._run([uncordon], lacking, self._harm_by_moves)

    def _run(self, commands, lacking, harm=list):
        """Until the commands fail, harm is done, nothing is lacking any more, or nothing happens any more."""
        plane, watched = self.plane, self.watched
        printed, printed_at = set(), time.monotonic() + _START_S
        with plane.shell(commands) as (process, output):
            while True:
                status = process.poll()
                faults = harm() + ([f"the commands exited with {status}"] if status else [])
                if faults:
                    break
                faults = lacking() + (["the commands did not end"] if status is None else [])
                if (lines := {*output().splitlines(), status} - {None}) != printed:
                    printed, printed_at = lines, time.monotonic()
                if faults and watched.still_for() > _SKIP_TIMERS_S:
                    self._skip_timers()
                if not faults or min(watched.still_for(), time.monotonic() - printed_at) > self._patience():
                    since = watched.changed_at
                    if plane.stays_still(watched) and since == watched.changed_at and process.poll() == status:
                        break
                time.sleep(0.25)
            self.trial.commands += commands
            self.trial.output += output()
            self.trial.faults = faults

    def _skip_timers(self):
        """Bring forward what controllers would do by themselves within minutes."""
        kube, pods = self.plane.kube, self.watched.of("Pod")
        if pods == self._skipped_at:
            return
        self._skipped_at = pods
        # One that a quota refused backs off, unless its object changes.
        for owner in self.watched.of(*_POD_OWNERS) if self.watched.of("ResourceQuota") else ():
            kube.patch(owner, {"metadata": {"annotations": {"example.com/retry": str(time.time())}}})
        # For two minutes, a budget may take a StatefulSet's new pod for the evicted one of the same name.
        replaced = {_name(pod) for pod in pods if pod["metadata"]["uid"] not in self.pods_before}
        for budget in self.watched.of("PodDisruptionBudget"):
            if stale := replaced.intersection(budget["status"].get("disruptedPods", ())):
                kube.patch(budget, {"status": {"disruptedPods": dict.fromkeys(stale)}}, subresource="status")

    def _patience(self):
        failures = Counter(app_of(pod) for pod in self._removed_pods() if _owner(pod) == "Job")
        short = [job for job in self.watched.of("Job") if job["status"].get("active", 0) < size_of(job)]
        backoffs = [_JOB_BACKOFF_S * 2 ** (failures[_name(job)] - 1) for job in short if failures[_name(job)]]
        return STUCK_S + max(backoffs, default=0)

    def _new_pods(self):
        return [pod for uid, pod in self.watched.all_pods.copy().items() if uid not in self.pods_before]

    def _removed_pods(self):
        return [pod for pod in self.watched.all_pods.copy().values() if "deletionTimestamp" in pod["metadata"]]

    def _harm(self):
        failed = [job for job in self.watched.of("Job") if condition(job, "FailureTarget") or condition(job, "Failed")]
        causes = {_name(pod): condition(pod, "DisruptionTarget").get("reason") for pod in self._removed_pods()}
        preempted = [name for name, cause in causes.items() if cause == "PreemptionByScheduler"]
        return [f"Job {_name(job)} failed" for job in failed] + [f"{name} was preempted" for name in preempted]

    def _harm_by_moves(self):
        bare = [pod for pod in self._removed_pods() if not _owner(pod)]
        return self._harm() + [f"{_name(pod)} was removed, and has no controller" for pod in bare]

    def _not_emptied(self, nodes):
        left = [pod for pod in self.watched.of("Pod") if node_of(pod) in nodes and _owner(pod) != "DaemonSet"]
        return [f"{_name(pod)} is still on {node_of(pod)}" for pod in left] + self._not_replaced()

    def _not_replaced(self):
        running = Counter(app_of(pod) for pod in self.pods_before.values() if is_running(pod) and _owner(pod))
        return [fault for app, count in running.items() for fault in self._shortfall(app, count)]

    def _shortfall(self, app, count):
        pods = self.watched.pods(app)
        if (running := sum(map(is_running, pods))) >= count:
            return []
        causes = {condition(pod, "PodScheduled").get("message") for pod in pods}
        sets = [each for each in self.watched.of("ReplicaSet") if app_of(each) == app]
        causes |= {condition(each, "ReplicaFailure").get("message") for each in sets}
        return [" ".join([f"{app} runs {running} of {count} pods.", *sorted(filter(None, causes))])]

    def _unrolled(self, wanted):
        app, kind = _name(wanted), wanted["kind"]
        live = next((each for each in self.watched.of(kind) if _name(each) == app), None)
        if live is None:
            return f"{kind} {app} does not exist."
        if kind not in ("Job", "Pod") and live["status"].get("observedGeneration") != live["metadata"]["generation"]:
            return f"The controller has not seen {kind} {app}."
        size = live["status"]["desiredNumberScheduled"] if kind == "DaemonSet" else size_of(wanted)
        pods, image = self.watched.pods(app), template_of(wanted)["spec"]["containers"][0]["image"]
        old = sum(pod["spec"]["containers"][0]["image"] != image for pod in pods)
        faults = self._shortfall(app, max(size, len(pods))) + ([f"{app} has {old} old pods."] if old else [])
        return " ".join(faults + ([f"{app} should have {size} pods."] if len(pods) > size else []))


def _search(watched):
    """Moves that a drain without flags would make, and after which the wanted pod fits; best, whoever goes first."""
    layout, movable, allowance = Layout(map(read_node, watched.of("Node"))), [], Counter()
    defaults = next((each["spec"]["limits"][0]["defaultRequest"] for each in watched.of("LimitRange")), {})
    for pod in filter(node_of, watched.of("Pod")):
        layout.on[node_of(pod)].append(read_pod(pod))
    for workload in watched.of("Deployment", "StatefulSet", "Job"):
        app, template, spec = _name(workload), template_of(workload), workload["spec"]
        if "nodeName" in template["spec"] or "volumes" in template["spec"]:
            continue
        allowance[app] = MOST_MOVES if "podFailurePolicy" in spec else spec.get("backoffLimit", MOST_MOVES)
        budgets = [
            one for one in watched.of("PodDisruptionBudget") if one["spec"]["selector"]["matchLabels"]["app"] == app
        ]
        for pod in filter(is_running, watched.pods(app)):
            if len(budgets) < 2 and all(_lets_go(budget, pod) for budget in budgets):
                movable.append(Movable(_name(pod), node_of(pod), read_pod(pod), read_pod(template, defaults)))
    movable.sort(key=lambda one: (one.pod.app, one.node))
    search = partial(fewest_moves, layout, read_pod(watched.pods(WANTED)[0]), movable, allowance, MOST_MOVES)
    rivals = [read_pod(pod) for pod in watched.of("Pod") if not node_of(pod) and app_of(pod) != WANTED]
    return (rivals and search(rivals)) or search()


def _lets_go(budget, pod):
    status = budget["status"]
    if condition(pod, "Ready")["status"] != "True":
        always = budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
        if always or status["currentHealthy"] >= status["desiredHealthy"] > 0:
            return True
    return status["disruptionsAllowed"] > 0


def _name(manifest):
    return manifest["metadata"]["name"]


def _owner(pod):
    return next((owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())), "")


def _as_list(items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _pods_by_node(objects):
    rows = {_name(each): [] for each in objects if each["kind"] == "Node"}
    for pod in (each for each in objects if each["kind"] == "Pod"):
        unready = ", unready" if condition(pod, "Ready").get("status") == "False" else ""
        rows.setdefault(node_of(pod) or "pending", []).append(f"{app_of(pod)} ({read_pod(pod).cpu}m{unready})")
    return [f"{node}: {', '.join(pods)}" for node, pods in rows.items()]
